"""What every estimator takes and returns."""

from enum import IntFlag
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# No estimator reads further back from a gap's horizon, so a rolling window gives the same fill as a whole file.
LOOKBACK_HOURS = 21 * 24


class Method(IntFlag):
    SES_IDW = 1
    DCCEOF = 2
    KRIGING = 4
    LSTM = 8


class Network(NamedTuple):
    """The readings that may feed a fill, and where they were taken."""

    pm25: Array  # float32 (stations, hours) in µg/m³, C order, NaN where missing
    neighbours: Array  # int32 (stations, k), nearest first, padded with -1
    km: Array  # float32 (stations, k), the distance to each neighbour
    latitude: Array  # float64 (stations,), NaN where unknown
    longitude: Array  # float64 (stations,)
    midnight: Array  # int64 (stations,) in 0..23: a column that holds the first hour of a local standard day


class Gaps(NamedTuple):
    """Missing station-hours, as int64 positions in `Network.pm25`. Sorted by station, then hour, they fill fastest."""

    station: Array
    hour: Array
    horizon: Array  # the last column that the estimate may read; a live fill's is its own hour

    def select(self, which: Array | slice) -> "Gaps":
        return Gaps(self.station[which], self.hour[which], self.horizon[which])


class Estimates(NamedTuple):
    """One estimate per gap, in µg/m³. NaN where there is no value or no interval."""

    pm25: Array
    lower: Array
    upper: Array
    method: Array  # uint8, bits of Method


class Profile(Protocol):
    """A way to combine the estimators. A gap's estimate never depends on which other gaps are asked for."""

    version: str
    max_neighbours: int

    def live(self, network: Network, gaps: Gaps) -> Estimates: ...

    def daily(self, network: Network, gaps: Gaps) -> Estimates: ...


def at_own_hour(station: Array, hour: Array) -> Gaps:
    """Gaps as a live fill sees them."""
    hour = np.asarray(hour, np.int64)
    return Gaps(np.asarray(station, np.int64), hour, hour)
