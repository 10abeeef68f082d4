"""Runs the checks over the engine's window, or over a whole history."""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import CELL, Status
from airmend.engine.quality.runs import review_runs
from airmend.engine.state import State
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array, Network
from airmend_models.pollutants import PM25


class Doubts(NamedTuple):
    """Observations whose flags should change."""

    slot: Array
    hour: Array
    flags: Array


NO_DOUBTS = Doubts(*np.empty((3, 0), np.int64))


def plausible(pm25: Array) -> Array:
    """False for nulls, sentinels and impossible values, which are gaps and not observations."""
    return (pm25 >= PM25.lowest) & (pm25 <= PM25.highest)


class Checks:
    def __init__(self, state: State) -> None:
        self._window, self._stations = state.window, state.stations

    def review(self, network: Network) -> Doubts:
        """Call once the window's last hour has closed, while `changed_from` still tells of late readings."""
        window = self._window
        changes = np.empty((window.cells.size, 3), np.int32)  # room that is not written takes no memory
        count = review_runs(window.cells, window.closed, network.neighbours, self._stations.changed_from, changes)
        return Doubts(*changes[:count].T.astype(np.int64, order="C")) if count else NO_DOUBTS


def doubted(network: Network) -> Array:
    """Which readings of a whole history the checks flag. They are no truth to score against or to train on."""
    stations, hours = network.pm25.shape
    state, flagged = State(stations, shard=0, shards=1), np.zeros((stations, hours), bool)
    state.stations.grow(stations)
    state.window.grow(stations)
    checks, window = Checks(state), state.window
    for hour, values in enumerate(network.pm25.T):
        cells = np.zeros(stations, CELL)
        cells["pm25"], cells["status"] = values, np.where(np.isnan(values), Status.EMPTY, Status.OBSERVED)
        window.closed = hour
        window.column(hour)[:] = cells
        slot, when, flags = checks.review(network)
        window.cells["flags"][slot, when % WINDOW_HOURS] = flags
        flagged[slot, when] = flags
    return flagged
