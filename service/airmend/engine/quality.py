"""Doubts about readings. Nothing here alters one.

Flags follow from the raw readings of closed hours alone, so they end the same however late a reading came.
docs/quality.md explains the rules.
"""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import CELL, NEVER, Flag, Status
from airmend.engine.state import State
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array, Network
from airmend_models.compiled import kernel, part

# Instruments read a little below zero in clean air. Sentinels such as -99 and 9999 lie outside.
LOWEST, HIGHEST = -50.0, 9000.0

# Readings are compared as ratios of levels, pm25 + OFFSET, so that the noise of clean air counts for little.
OFFSET = 15.0
NEIGHBOURS = 8
SPIKE_RATIO = 2.5
SUPPORT_RATIO = 2.0  # a reading is borne out by one that is no more than this many times lower
SPIKE_SPAN_HOURS = 6  # how far off the readings before and after a spike may lie
SATURATED = 500 + OFFSET  # faulty instruments often rest at the top of their range

# A run of equal readings gathers evidence each hour: by how much its likest neighbour has moved away, as a log ratio.
STUCK_EVIDENCE = 1.5
MOST_EVIDENCE = STUCK_EVIDENCE / 2
LEAST_EVIDENCE = STUCK_EVIDENCE / 24
LONELY_EVIDENCE = STUCK_EVIDENCE / 12
WITNESSES = 3
LIVELY_HOURS = 24
QUIET_RUN = 24  # the shortest stuck run at a station whose readings often repeat anyway

OBSERVED, STUCK, SPIKE = Status.OBSERVED.value, Flag.STUCK.value, Flag.SPIKE.value
EARLIER, LATER, NONE = np.array([-1, 1, NEVER])


class Doubts(NamedTuple):
    """Observations whose flags should change."""

    slot: Array
    hour: Array
    flags: Array


NO_DOUBTS = Doubts(*np.empty((3, 0), np.int64))


def plausible(pm25: Array) -> Array:
    """False for nulls, sentinels and impossible values, which are gaps and not observations."""
    return (pm25 >= LOWEST) & (pm25 <= HIGHEST)


class Checks:
    def __init__(self, state: State) -> None:
        self._window, self._stations = state.window, state.stations

    def review(self, network: Network) -> Doubts:
        """Call once the window's last hour has closed, while `changed_from` still tells of late readings."""
        window = self._window
        changes = np.empty((window.cells.size, 3), np.int32)  # room that is not written takes no memory
        count = _review(window.cells, window.closed, network.neighbours, self._stations.changed_from, changes)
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


@kernel
def _review(cells: Array, closed: int, neighbours: Array, changed_from: Array, changes: Array) -> int:
    count, oldest = 0, closed - WINDOW_HOURS + 1
    for slot in range(len(cells)):
        news = changed_from[slot]
        for place in range(min(NEIGHBOURS, neighbours.shape[1])):
            if neighbours[slot, place] >= 0:
                news = min(news, changed_from[neighbours[slot, place]])
        if news > closed and np.isnan(_raw(cells, closed, slot, closed)) & np.isnan(
            _raw(cells, closed, slot, closed - 1)
        ):
            continue
        # Each run of equal readings is judged whole, from the last one that began before the news.
        news = max(min(news, closed), oldest)
        first = _nearest(cells, closed, slot, news, EARLIER)
        if first == NONE:
            first = _nearest(cells, closed, slot, news - 1, LATER)
        else:
            first = _run_end(cells, closed, slot, first, EARLIER)
        while first != NONE:
            last = _run_end(cells, closed, slot, first, LATER)
            flags = _judge(cells, closed, neighbours, slot, first, last)
            for hour in range(first, last + 1):
                cell = cells[slot, hour % WINDOW_HOURS]
                if cell["status"] == OBSERVED and cell["flags"] != flags:
                    changes[count, 0], changes[count, 1], changes[count, 2] = slot, hour, flags
                    count += 1
            first = _nearest(cells, closed, slot, last, LATER)
    return count


@part
def _raw(cells: Array, closed: int, slot: int, hour: int) -> float:
    """An observation, flagged or not, or NaN."""
    cell = cells[slot, hour % WINDOW_HOURS]
    return cell["pm25"] if closed - WINDOW_HOURS < hour <= closed and cell["status"] == OBSERVED else np.nan


@part
def _level(cells: Array, closed: int, slot: int, hour: int) -> float:
    value = _raw(cells, closed, slot, hour)
    return OFFSET if value < 0 else value + OFFSET


@part
def _nearest(cells: Array, closed: int, slot: int, hour: int, direction: int) -> int:
    """The hour of the nearest reading after or before this hour, or NONE."""
    room = closed - hour if direction > 0 else hour - closed + WINDOW_HOURS - 1
    for distance in range(1, room + 1):
        if cells[slot, (hour + direction * distance) % WINDOW_HOURS]["status"] == OBSERVED:
            return hour + direction * distance
    return NONE


@part
def _level_beside(cells: Array, closed: int, slot: int, hour: int, direction: int) -> float:
    beside = _nearest(cells, closed, slot, hour, direction)
    return _level(cells, closed, slot, beside) if abs(beside - hour) <= SPIKE_SPAN_HOURS else np.nan


@part
def _run_end(cells: Array, closed: int, slot: int, hour: int, direction: int) -> int:
    value = _raw(cells, closed, slot, hour)
    while True:
        further = _nearest(cells, closed, slot, hour, direction)
        if _raw(cells, closed, slot, further) != value:
            return hour
        hour = further


@part
def _judge(cells: Array, closed: int, neighbours: Array, slot: int, first: int, last: int) -> int:
    """The flags of a run of equal readings, which may be a single one."""
    earlier_flags = cells[slot, first % WINDOW_HOURS]["flags"]
    if earlier_flags and first - LIVELY_HOURS <= closed - WINDOW_HOURS:  # their grounds have left the window
        return int(earlier_flags)
    level, before = _level(cells, closed, slot, first), _level_beside(cells, closed, slot, first, EARLIER)
    if np.isnan(before) and level >= SATURATED:
        before = _highest_nearby(cells, closed, neighbours, slot, first)
    if np.isnan(before) and first == last:
        before = _level_beside(cells, closed, slot, last, LATER)
    jumped, nearby = level > SPIKE_RATIO * before, np.nan
    if jumped:
        nearby = _highest_nearby(cells, closed, neighbours, slot, first)
    alone = jumped and not nearby * SUPPORT_RATIO >= level
    if first == last:
        if not alone:
            return 0
        after = _level_beside(cells, closed, slot, last, LATER)
        # Until the next reading is in, only quiet neighbours tell a spike from the start of smoke.
        return SPIKE if after * SUPPORT_RATIO < level or (np.isnan(after) and not np.isnan(nearby)) else 0
    lively = _was_lively(cells, closed, slot, first)
    if alone and (lively or level >= SATURATED):
        return STUCK
    return STUCK if _is_left_behind(cells, closed, neighbours, slot, first, last, lively) else 0


@part
def _highest_nearby(cells: Array, closed: int, neighbours: Array, slot: int, hour: int) -> float:
    """The highest level among the neighbours within an hour of this one, or NaN."""
    highest = np.nan
    for place in range(min(NEIGHBOURS, neighbours.shape[1])):
        other = int(neighbours[slot, place])
        for when in range(hour - 1, hour + 2):
            level = _level(cells, closed, other, when) if other >= 0 else np.nan
            # One that has been as high for hours is no sign of new smoke: it may be stuck.
            held = level >= SATURATED and level == _level(cells, closed, other, hour - 2)
            if not held and (level > highest or np.isnan(highest)):
                highest = level
    return highest


@part
def _was_lively(cells: Array, closed: int, slot: int, hour: int) -> bool:
    """Whether the station's readings mostly changed from one to the next in the day before this hour."""
    changes, repeats, previous = -1, 0, np.nan
    for earlier in range(hour - LIVELY_HOURS, hour):
        value = _raw(cells, closed, slot, earlier)
        if not np.isnan(value):
            changes, repeats, previous = changes + (value != previous), repeats + (value == previous), value
    return changes >= max(repeats, 3)


@part
def _is_left_behind(
    cells: Array, closed: int, neighbours: Array, slot: int, first: int, last: int, lively: bool
) -> bool:
    """Whether the air has changed too much, or for too long, for this run to be true."""
    level = _level(cells, closed, slot, first)
    since = _nearest(cells, closed, slot, first, EARLIER) if lively else first
    own_change = level / _level(cells, closed, slot, since)
    readings, evidence = 0, 0.0
    for hour in range(first, last + 1):
        if np.isnan(_raw(cells, closed, slot, hour)):
            continue
        witnesses, least, highest = 0, MOST_EVIDENCE, 0.0
        for place in range(min(NEIGHBOURS, neighbours.shape[1])):
            other = int(neighbours[slot, place])
            theirs = _level(cells, closed, other, hour) if other >= 0 else np.nan
            highest = theirs if theirs > highest else highest
            change = theirs / _level(cells, closed, other, since)
            if witnesses < WITNESSES and not np.isnan(change):
                witnesses, least = witnesses + 1, min(least, abs(np.log(change / own_change)))
        readings += 1
        evidence += max(least, LEAST_EVIDENCE * lively) if witnesses else LONELY_EVIDENCE * lively
        if readings > 1 and level >= SATURATED and 0 < highest * SUPPORT_RATIO < level:
            return True
        if evidence >= STUCK_EVIDENCE and (lively or readings >= QUIET_RUN):
            return True
    return False
