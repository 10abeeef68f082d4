"""What every estimator takes and returns."""

from enum import IntFlag
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from airmend_models.pollutants import PM25, Pollutant

Array = NDArray[Any]

# No estimator reads further back from a gap's `as_of`, so a rolling window gives the same fill as a whole file.
LOOKBACK_HOURS = 21 * 24


class Method(IntFlag):
    SES_IDW = 1
    DCCEOF = 2
    KRIGING = 4
    LSTM = 8
    COMPANIONS = 16


class Companions(NamedTuple):
    """The readings of the stations' other instruments, in the rows and hours of `Network.values`."""

    pollutants: tuple[Pollutant, ...]  # neither their order nor one with no readings changes an estimate
    values: Array  # float32 (stations, pollutants, hours), each in its own unit, C order, NaN where missing


class Memory(NamedTuple):
    """What has been learned over months, by `memory.remember`."""

    fits: Array  # memory.FIT (stations, any number), C order. A gap uses the latest that was made by its `as_of`
    identity: Array  # int64 (stations,), by which a fit knows its neighbours: distinct, and new after a move
    origin: int  # the hour of column 0 of `Network.values`, as the fits count hours


class Network(NamedTuple):
    """The readings that may feed a fill, and where they were taken."""

    values: Array  # float32 (stations, hours) in the pollutant's unit, C order, NaN where missing
    neighbours: Array  # int32 (stations, k), nearest first, padded with -1
    km: Array  # float32 (stations, k), the distance to each neighbour
    latitude: Array  # float64 (stations,), NaN where unknown
    longitude: Array  # float64 (stations,)
    midnight: Array  # int64 (stations,) in 0..23: a column that holds the first hour of a local standard day
    pollutant: Pollutant = PM25
    companions: Companions | None = None
    memory: Memory | None = None

    def select(self, rows: Array) -> "Network":
        """A copy of these stations. Each keeps its neighbours up to the first that is not among them."""
        renumbered = np.full(len(self.values) + 1, -1, np.int32)
        renumbered[rows] = np.arange(len(rows))
        neighbours = renumbered[self.neighbours[rows]]
        neighbours[np.logical_or.accumulate(neighbours < 0, axis=1)] = -1
        companions, memory = self.companions, self.memory
        return Network(
            self.values[rows],
            neighbours,
            self.km[rows],
            self.latitude[rows],
            self.longitude[rows],
            self.midnight[rows],
            self.pollutant,
            companions and companions._replace(values=companions.values[rows]),
            memory and memory._replace(fits=memory.fits[rows], identity=memory.identity[rows]),
        )

    def without(self, hidden: Array) -> "Network":
        """A copy that lacks the readings where `hidden` is True."""
        return self._replace(values=np.where(hidden, np.float32("nan"), self.values))

    def isolated(self) -> "Network":
        """The same readings, with no station a neighbour of another."""
        shape = len(self.values), 1
        return self._replace(neighbours=np.full(shape, -1, np.int32), km=np.full(shape, np.inf, np.float32))


class Gaps(NamedTuple):
    """The questions to an estimator: what was the value at this station and hour, going by what was known `as_of`?

    All three are int64 positions in `Network.values`. Sorted by station, then hour, gaps fill fastest.
    """

    station: Array
    hour: Array
    as_of: Array  # the last hour that the estimate may read: a live fill's own hour, or an earlier one for a forecast

    def select(self, which: Array | slice) -> "Gaps":
        return Gaps(self.station[which], self.hour[which], self.as_of[which])


class Estimates(NamedTuple):
    """One estimate per gap, in the pollutant's unit. NaN where there is no value or no interval."""

    value: Array
    lower: Array
    upper: Array
    method: Array  # uint8, bits of Method


class Profile(Protocol):
    """A way to combine the estimators. A gap's estimate never depends on which other gaps are asked for."""

    version: str
    max_neighbours: int
    remembers: bool  # whether it reads `Network.memory`

    def live(self, network: Network, gaps: Gaps) -> Estimates: ...

    def daily(self, network: Network, gaps: Gaps) -> Estimates: ...


def at_own_hour(station: Array, hour: Array) -> Gaps:
    """Gaps as a live fill sees them."""
    hour = np.asarray(hour, np.int64)
    return Gaps(np.asarray(station, np.int64), hour, hour)
