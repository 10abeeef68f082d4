"""The real networks as arrays, without the periods on which airmend is scored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from airmend.engine.stations import standard_offset_hours
from airmend_models.arrays import Companions, Network
from airmend_models.local_statistics import CANDIDATES
from airmend_models.pollutants import POLLUTANTS
from airmend_models.spatial import nearest

NETWORKS = Path(__file__).parents[2] / "shared" / "data" / "networks"
# Each network's share of the training examples: more for the long and the varied. beijing-multi has the PM2.5 of
# beijing-uci. Where a network has other pollutants, each of those gets OTHER_SHARE of its share again.
TRAINING_NETWORKS = {
    "poland-gios": 3.0,
    "london-laqn": 1.3,
    "london-kdd2018": 0.7,
    "us-northwest-2015": 1.8,
    "kolkata-lowcost": 0.5,
    "aberdeen-lowcost": 0.3,
    "beijing-multi": 3.6,
    "delhi": 1.3,
    "madrid": 0.9,
    "taiwan-epa": 1.4,
    "china-north-2019": 1.6,
    "china-west-2019": 0.8,
    "china-central-pm25-2019": 1.8,
}
OTHER_SHARE = 0.1
# Half of this network's smoke is for training and half for scoring.
SMOKE_SPLIT = {"us-northwest-2015": pd.Timestamp("2015-08-24T00:00Z")}
AQI36_TEST_MONTHS = (3, 6, 9, 12)


def load(folder: Path, column: str = "pm25", max_neighbours: int = CANDIDATES) -> tuple[Network, pd.DatetimeIndex]:
    """A whole network, and the time of each of its hours."""
    table = pd.read_parquet(folder / "readings.parquet").pivot(index="time", columns="station", values=column)
    table = table.asfreq("h")
    places = pd.read_csv(folder / "stations.csv", dtype={"station": str}, index_col="station").loc[table.columns]
    latitude, longitude = places.latitude.to_numpy(copy=True), places.longitude.to_numpy(copy=True)
    first = table.index[0].ceil("h")
    midnight = np.array([(-standard_offset_hours(zone, first.year) - first.hour) % 24 for zone in places.timezone])
    values = np.array(table.astype(np.float32).T, order="C")
    places = *nearest(latitude, longitude, max_neighbours), latitude, longitude, midnight
    return Network(values, *places, POLLUTANTS[column]), table.index


def before_test(folder: Path) -> dict[str, Network]:
    """Each pollutant of a network, up to the test period: its last quarter, at most 120 days."""
    found = {}
    for name in (name for name in POLLUTANTS if name in pq.read_schema(folder / "readings.parquet").names):
        network, times = load(folder, name)
        split = SMOKE_SPLIT.get(folder.name, times[-min(len(times) // 4, 2880)])
        values = network.values[:, times < split]
        found[name] = network._replace(values=np.where(network.pollutant.plausible(values), values, np.nan).copy())
    return found


def training_networks(networks: Path) -> dict[str, Network]:
    """The PM2.5 of each."""
    return {name: before_test(networks / name)["pm25"] for name in TRAINING_NETWORKS}


def with_companions(pollutants: dict[str, Network], name: str) -> Network:
    """One of a network's pollutants, at the stations that measure it, with the others beside it."""
    network, others = pollutants[name], [other for key, other in pollutants.items() if key != name]
    if others:
        values = np.stack([other.values for other in others], axis=1)
        network = network._replace(companions=Companions(tuple(other.pollutant for other in others), values))
    network = network.select(np.flatnonzero(np.isfinite(network.values).any(axis=1)))
    neighbours, km = nearest(network.latitude, network.longitude, CANDIDATES)
    return network._replace(neighbours=neighbours, km=km)


def aqi36_training_months(networks: Path) -> Network:
    """AQI-36's eight training months, with a blank day for each test month. Its original labels are 9 h ahead."""
    network, times = load(networks / "aqi-36")
    labels = times + pd.Timedelta(hours=9)
    test = labels.month.isin(AQI36_TEST_MONTHS)
    network.values[:, test] = np.nan
    return network._replace(values=np.ascontiguousarray(network.values[:, ~test | (labels.day == 1)]))
