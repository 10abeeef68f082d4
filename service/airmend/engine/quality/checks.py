"""Runs the checks over the engine's window, or over a whole history."""

from collections.abc import Iterator

import numpy as np

from airmend.engine.batches import NEVER, Flag, Status, blank_cells
from airmend.engine.quality.calibration import Calibration
from airmend.engine.quality.doubts import NO_DOUBTS, Doubts
from airmend.engine.quality.levels import ring_of
from airmend.engine.quality.runs import review_runs
from airmend.engine.state import State
from airmend.engine.store import Stored, Value
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array, Network


class Checks(Stored):
    reviewed = Value("checks/reviewed", np.array([NEVER]))

    def __init__(self, state: State) -> None:
        super().__init__(state.store)
        self._window, self._stations, self._calibration = state.window, state.stations, Calibration(state)

    def review(self, network: Network) -> Doubts:
        """Call once the window's last hour has closed, while `changed_from` still tells of late readings.

        Call again for the same hour if no more will come: checks that wait for their turn then run at once.
        """
        window = self._window
        last, self.reviewed[0] = self.reviewed[0] == window.closed, window.closed
        changes = np.empty((window.cells.size, 3), np.int32)  # room that is not written takes no memory
        ring = ring_of(window.cells, window.closed, network.neighbours, network.pollutant)
        count = review_runs(ring, self._stations.changed_from, changes)
        runs = Doubts(*changes[:count].T.astype(np.int64, order="C")) if count else NO_DOUBTS
        return _combine(runs, self._calibration.review(network, runs, last=last))


def _combine(runs: Doubts, calibration: Doubts) -> Doubts:
    """Where both change one reading, each has the say on its own flags."""
    if not len(runs.slot) or not len(calibration.slot):
        return runs if len(runs.slot) else calibration
    slot, hour, flags = map(np.concatenate, zip(runs, calibration, strict=True))
    keys, first, count = np.unique(key_of(slot, hour), return_index=True, return_counts=True)
    return Doubts(*split_key(keys), flags[first] ^ Flag.MISCALIBRATED.value * (count > 1))


def replay_checks(network: Network) -> Iterator[tuple[int, Doubts]]:
    """Checks a whole history as the engine would, without its fills. Yields each hour, and what its close changed."""
    stations, hours = network.values.shape
    state = State(stations, shard=0, shards=1, pollutant=network.pollutant)
    state.stations.grow(stations)
    state.window.grow(stations)
    checks, window = Checks(state), state.window
    for hour in [*range(hours), hours - 1] if hours else []:
        if hour > window.closed:
            window.roll(hour)
            slot = np.flatnonzero(np.isfinite(network.values[:, hour]))
            cells = blank_cells(len(slot))
            cells["value"], cells["status"] = network.values[slot, hour], Status.OBSERVED
            window.write(slot, np.full(len(slot), hour), cells)
        if len((doubts := checks.review(network)).slot):
            cells = window.read(doubts.slot, doubts.hour)
            cells["flags"] = doubts.flags
            window.write(doubts.slot, doubts.hour, cells)
            yield hour, doubts


def doubted(network: Network) -> Array:
    """Which readings of a whole history the checks flag. They are no truth to score against or to train on."""
    flagged = np.zeros(network.values.shape, bool)
    for _, (slot, hour, flags) in replay_checks(network):
        flagged[slot, hour] = flags
    return flagged
