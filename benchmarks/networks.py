"""The real networks as arrays, without the periods on which airmend is scored."""

from pathlib import Path

import numpy as np
import pandas as pd

from airmend.engine.stations import standard_offset_hours
from airmend_models.arrays import Network
from airmend_models.local_statistics import CANDIDATES
from airmend_models.spatial import nearest

NETWORKS = Path(__file__).parents[2] / "shared" / "data" / "networks"
# Each network's share of the training examples: more for the long and the varied.
TRAINING_NETWORKS = {
    "poland-gios": 3.0,
    "london-laqn": 1.3,
    "london-kdd2018": 0.8,
    "us-northwest-2015": 1.7,
    "kolkata-lowcost": 0.6,
    "beijing-uci": 2.0,
}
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
    return Network(values, *nearest(latitude, longitude, max_neighbours), latitude, longitude, midnight), table.index


def training_networks(networks: Path) -> dict[str, Network]:
    """Each network up to its test period: its last quarter, at most 120 days."""
    cut = {}
    for name in TRAINING_NETWORKS:
        network, times = load(networks / name)
        hours = (times < SMOKE_SPLIT[name]).sum() if name in SMOKE_SPLIT else len(times) - min(len(times) // 4, 2880)
        cut[name] = network._replace(values=network.values[:, :hours].copy())
    return cut


def aqi36_training_months(networks: Path) -> Network:
    """AQI-36's eight training months, with a blank day for each test month. Its original labels are 9 h ahead."""
    network, times = load(networks / "aqi-36")
    labels = times + pd.Timedelta(hours=9)
    test = labels.month.isin(AQI36_TEST_MONTHS)
    network.values[:, test] = np.nan
    return network._replace(values=np.ascontiguousarray(network.values[:, ~test | (labels.day == 1)]))
