import polars as pl
import pytest

from airmend.cli.demo.network import SimulatedNetwork


@pytest.fixture(scope="session")
def tables():
    """The readings and the stations of a small network, one of them with markup for a name."""
    network = SimulatedNetwork(8, seed=1)
    network.ids[:] = ["<script>", *(f'<img src=x onerror="alert({at})">' for at in range(6)), "001001"]
    readings = network.take(12 * 24).readings()
    time = pl.Series(readings.time * 1000).cast(pl.Datetime("ms", "UTC"))
    return (
        pl.DataFrame({"station": readings.station.tolist(), "time": time, "pm25": readings.value}),
        pl.DataFrame({"station": network.ids.tolist(), "latitude": network.latitude, "longitude": network.longitude}),
    )
