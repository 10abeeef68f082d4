"""Finds sensors whose gain or offset has changed, by comparing each with the median of its neighbours.

Every few hours the last week is judged afresh from its readings, so a verdict does not depend on when they came.
All that is carried from one judgement to the next is the fault, if any, that was open when that week began.
"""

import numpy as np

from airmend.engine.batches import NEVER, Flag
from airmend.engine.quality.distortions import NO_FAULT, Fault, index_table
from airmend.engine.quality.doubts import NO_DOUBTS, Doubts
from airmend.engine.quality.levels import OBSERVED
from airmend.engine.quality.onsets import USUAL_PAIRS, next_fault
from airmend.engine.quality.pairs import PAIR, Histories, history_of, median_nearby, pair_up, position, unit_of, without
from airmend.engine.quality.repairs import mended_at
from airmend.engine.state import State
from airmend.engine.store import Column, Stored, Value
from airmend.engine.window import HISTORY_HOURS
from airmend_models.arrays import Array, Network
from airmend_models.compiled import kernel, part

EVERY_HOURS = 6
# Long enough for a verdict that looks three days ahead, at readings that come three days late.
JUDGED_HOURS = 6 * 24 + EVERY_HOURS
PERMANENT_HOURS = 60 * 24  # a change that has lasted this long is the station's new level

MISCALIBRATED = Flag.MISCALIBRATED.value


class Calibration(Stored):
    judged_from = Value("calibration/judged_from", np.array([NEVER]))  # the flags of earlier hours are final
    open_fault = Column("calibration/open_fault", np.array(NO_FAULT))  # the one that covers that hour
    latest_span = Column("calibration/latest_span", np.array([NEVER, NEVER]))  # the latest fault's first hour, and end

    def __init__(self, state: State) -> None:
        super().__init__(state.store)
        self._window, self._stations = state.window, state.stations
        self._scale = unit_of(state.pollutant), index_table(state.pollutant)

    def review(self, network: Network, pending: Doubts, *, last: bool) -> Doubts:
        """The changes to `miscalibrated`. `pending` holds the other checks' changes, which are not stored yet."""
        return self._judge(network, pending) if last or self._window.closed % EVERY_HOURS == 0 else self._carry_on()

    def _carry_on(self) -> Doubts:
        """Flags the new readings of sensors that were faulty at the last judgement."""
        window = self._window
        if not len(slots := np.flatnonzero(self.latest_span[:, 1] > window.closed)):
            return NO_DOUBTS
        news = min(self._stations.changed_from[slots].min(), window.closed)
        hours = np.arange(max(news, window.oldest), window.closed + 1)
        since = self.latest_span[slots, :1]
        faulty = (hours >= since) & (since >= self._fresh_from(slots)[:, None])
        return self._changes(slots, hours, faulty, faulty)

    def _judge(self, network: Network, pending: Doubts) -> Doubts:
        window, fresh_from = self._window, self._fresh_from(slice(None))
        next_start = window.closed - JUDGED_HOURS
        start = max(int(self.judged_from[0]), next_start - EVERY_HOURS)
        self.judged_from[0], hours = next_start, np.arange(start, window.closed + 1)
        if (network.neighbours[:, :1] < 0).all() and (self.latest_span == NEVER).all():
            return NO_DOUBTS  # there is nothing to compare, so the kernel need not even be compiled
        was_faulty = self.latest_span[:, 1] > start
        histories = self._histories(np.union1d(np.flatnonzero(was_faulty), pending.slot), hours, pending)
        faulty = np.zeros((len(fresh_from), len(hours)), bool)
        bounds = window.origin, start, next_start, window.closed
        given = histories, *self._scale, bounds, fresh_from, self.open_fault.copy()
        found = faulty, self.open_fault, self.latest_span
        _find_faults(np.arange(len(faulty)), network.neighbours, USUAL_PAIRS, *given, *found)
        # The few suspects are judged again on all their history, and without the neighbours that were faulty before.
        if len(suspects := np.flatnonzero(self.latest_span[:, 1] > start)):
            neighbours, onset = network.neighbours[suspects], self.latest_span[suspects, :1]
            since, until = np.moveaxis(self.latest_span[neighbours], -1, 0)
            culprit = (neighbours >= 0) & (since <= onset) & (onset <= until + EVERY_HOURS)
            _find_faults(suspects, np.where(culprit, -1, neighbours), HISTORY_HOURS, *given, *found)
        if not len(slots := np.union1d(np.flatnonzero(was_faulty), suspects)):
            return NO_DOUBTS
        return self._changes(slots, hours, faulty[slots], hours >= fresh_from[slots, None])

    def _fresh_from(self, slots: Array | slice) -> Array:
        """A station that has moved, or that reports again after it was retired, is not compared with its past."""
        fresh: Array = np.maximum(self._stations.moved_at[slots], self._stations.retired_at[slots] + 1)
        return fresh

    def _histories(self, slots: Array, hours: Array, pending: Doubts) -> Histories:
        """The history, in which these stations' hours are as they would be without this check's earlier verdicts."""
        window = self._window
        amended, row = window.history[slots], np.full(len(window.history), -1)
        if len(slots):
            row[slots] = np.arange(len(slots))
            cells = window.cells[slots[:, None], hours % window.cells.shape[1]]
            flags = cells["flags"].copy()
            slot, hour, new_flags = (column[pending.hour >= hours[0]] for column in pending)
            flags[row[slot], hour - hours[0]] = new_flags
            sound = (cells["status"] == OBSERVED) & (flags | MISCALIBRATED == MISCALIBRATED)
            amended[:, hours - window.origin] = np.where(sound, cells["value"], np.nan)
        return window.history, amended, row

    def _changes(self, slots: Array, hours: Array, faulty: Array, judged: Array) -> Doubts:
        flags = self._window.block(slots, hours, "flags")
        observed = self._window.block(slots, hours, "status") == OBSERVED
        row, column = np.nonzero(observed & judged & (faulty != (flags & MISCALIBRATED > 0)))
        return Doubts(slots[row], hours[column], flags[row, column].astype(np.int64) ^ MISCALIBRATED)


@kernel
def _find_faults(
    slots: Array,
    neighbours: Array,
    earlier_readings: int,
    histories: Histories,
    unit: float,
    index: Array,
    hours: tuple[int, int, int, int],
    fresh_from: Array,
    fault_at_start: Array,
    faulty: Array,
    open_fault: Array,
    latest_span: Array,
) -> None:
    """Marks these stations' faulty hours from `start` on, and notes the fault that is open at `next_start`."""
    origin, start, next_start, closed = hours
    recent, end = start - origin, closed + 1 - origin
    room, nearby = np.empty(end, PAIR), np.empty(end, np.float32)
    for row, slot in enumerate(slots):
        own = history_of(histories, slot)
        first = _back_from(own, recent, earlier_readings, max(fresh_from[slot] - origin, 0))
        witnesses = median_nearby(histories, neighbours[row], first, recent, end, nearby)
        pairs = pair_up(own, nearby, first, end, origin, unit, room)
        since, kind, size, usual, scatter = fault_at_start[slot]
        at, fault = position(pairs, start, np.int64(0)), Fault(since, kind, size, usual, scatter)
        open_fault[slot, 0], latest_span[slot, 0], latest_span[slot, 1] = np.nan, NEVER, NEVER
        faulty[slot] = False
        while True:
            if not fault.since >= fresh_from[slot]:
                at, fault = next_fault(pairs, at, closed, witnesses, index)
            if np.isnan(fault.since):
                break
            onset = int(fault.since)
            until = min(mended_at(pairs, position(pairs, onset + 1, at), fault, index), onset + PERMANENT_HOURS)
            faulty[slot, max(onset - start, 0) : max(until - start, 0)] = True
            latest_span[slot, 0], latest_span[slot, 1] = onset, until
            if onset < next_start < until:
                for field, value in enumerate(fault):
                    open_fault[slot, field] = value
            # A fault's hours tell nothing of what is usual.
            pairs, fault = without(pairs, at, position(pairs, until, at)), NO_FAULT


@part
def _back_from(own: Array, column: int, readings: int, limit: int) -> int:
    """The column that lies this many of a station's readings before another, but none before `limit`."""
    while readings and column > limit:
        column -= 1
        readings -= not np.isnan(own[column])
    return max(column, limit)
