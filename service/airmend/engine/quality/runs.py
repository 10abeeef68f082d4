"""Judges each run of equal readings: one reading may be a spike, and several may be stuck or saturated."""

import numpy as np

from airmend.engine.batches import FOREVER, Flag
from airmend.engine.quality.levels import (
    EARLIER,
    LATER,
    NEIGHBOURS,
    NONE,
    OBSERVED,
    Ring,
    level_at,
    next_reported,
    reading_at,
)
from airmend.engine.quality.spikes import (
    SPAN_HOURS,
    SPIKE_RATIO,
    SUPPORT_RATIO,
    highest_nearby,
    is_leap,
    is_lone_leap,
    is_spike,
    smoke_nearby,
)
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array
from airmend_models.compiled import kernel, part

# A run gathers evidence each hour: by how much its likest neighbour has moved away, as a log ratio.
STUCK_EVIDENCE = 1.5
MOST_EVIDENCE = STUCK_EVIDENCE / 2
LEAST_EVIDENCE = STUCK_EVIDENCE / 24
LONELY_EVIDENCE = STUCK_EVIDENCE / 12
WITNESSES = 3
LIVELY_HOURS = 24
QUIET_RUN = 24  # the shortest stuck run at a station whose readings often repeat anyway
HIGHEST_FLOOR = 0.2  # as a share of the offset, which is 3 µg/m³ of PM2.5
# A gas within this many steps of its monitor's rounding from zero repeats while the air changes. Its neighbours' moves
# then count only beyond the leeway, as a log ratio.
FEW_STEPS, FLAT_LEEWAY = 10.5, 0.25

SMOKE_RATIO = 4.0  # smoke that saturates a monitor is borne out by a neighbour no more than this many times lower
# How many readings at a ceiling are believed: once the neighbours' smoke has gone, if they never saw any, and at most.
AFTER_SMOKE_RUN, LONE_SMOKE_RUN, SMOKE_RUN = 12, 24, 72

STUCK, SPIKE = Flag.STUCK.value, Flag.SPIKE.value


@kernel
def review_runs(ring: Ring, changed_from: Array, changes: Array) -> int:
    """Lists the observations whose `stuck` or `spike` should change, as rows of slot, hour and flags. Counts them."""
    count, closed, oldest = 0, ring.closed, ring.closed - WINDOW_HOURS + 1
    for slot in range(len(ring.cells)):
        news = changed_from[slot]
        for place in range(min(NEIGHBOURS, ring.neighbours.shape[1])):
            if ring.neighbours[slot, place] >= 0:
                news = min(news, changed_from[ring.neighbours[slot, place]])
        newest, previous = reading_at(ring, slot, closed), reading_at(ring, slot, closed - 1)
        if news > closed and np.isnan(newest) and np.isnan(previous):
            continue
        # Each run is judged whole, from the last one that began before the news.
        news = max(min(news, closed), oldest)
        first = next_reported(ring, slot, news, EARLIER)
        first = next_reported(ring, slot, news - 1, LATER) if first == NONE else _run_end(ring, slot, first, EARLIER)
        while first != NONE:
            last = _run_end(ring, slot, first, LATER)
            flag, flagged_from = _judge(ring, slot, first, last)
            for hour in range(first, last + 1):
                cell = ring.cells[slot, hour % WINDOW_HOURS]
                flags = cell["flags"] & ~(STUCK | SPIKE) | flag * (hour >= flagged_from)
                if cell["status"] == OBSERVED and cell["flags"] != flags:
                    changes[count, 0], changes[count, 1], changes[count, 2] = slot, hour, flags
                    count += 1
            first = next_reported(ring, slot, last, LATER)
    return count


@part
def _run_end(ring: Ring, slot: int, hour: int, direction: int) -> int:
    value = reading_at(ring, slot, hour)
    while True:
        further = next_reported(ring, slot, hour, direction)
        if reading_at(ring, slot, further) != value:
            return hour
        hour = further


@part
def _judge(ring: Ring, slot: int, first: int, last: int) -> tuple[int, int]:
    """The flag of a run, or 0, and the hour from which it applies."""
    # Once what led up to a run has left the window, the flags that rested on it stand.
    aged = first - LIVELY_HOURS <= ring.closed - WINDOW_HOURS
    if aged:
        for hour in range(first, last + 1):
            cell = ring.cells[slot, hour % WINDOW_HOURS]
            if cell["status"] == OBSERVED and cell["flags"] & (STUCK | SPIKE):
                return cell["flags"] & (STUCK | SPIKE), hour
    if first == last:
        return SPIKE * is_spike(ring, slot, first), first
    if _is_saturated(ring, slot, first, last, aged):
        return STUCK, _outlasts_smoke(ring, slot, first, last)
    lively = _was_lively(ring, slot, first) and not _is_at_floor(ring, slot, first)
    unlikely = lively or level_at(ring, slot, first) >= ring.very_high
    if unlikely and is_lone_leap(ring, slot, first, last):
        return STUCK, first
    return STUCK * _is_left_behind(ring, slot, first, last, lively), first


@part
def _is_saturated(ring: Ring, slot: int, first: int, last: int, aged: bool) -> bool:
    """Whether smoke took the station to the end of its range: by a climb, or by a leap that neighbours bear out."""
    level, lowest, previous = level_at(ring, slot, first), np.nan, np.nan
    if level < ring.lowest_ceiling:
        return False
    for hour in range(first - LIVELY_HOURS, first):
        earlier = level_at(ring, slot, hour)
        if earlier > level:
            return False
        if hour >= first - SPAN_HOURS and not np.isnan(earlier):
            lowest, previous = np.fmin(lowest, earlier), earlier
    if previous > SPIKE_RATIO * lowest and previous * SPIKE_RATIO**2 >= level:
        return True
    # Neighbours in the air that the station itself was just reading bear out less than those in new smoke.
    nearby = smoke_nearby(ring, slot, first)
    borne_out = nearby * (SMOKE_RATIO if nearby >= SUPPORT_RATIO * previous else SPIKE_RATIO) >= level
    return level >= ring.very_high and (aged or borne_out or not is_leap(ring, slot, first, last))


@part
def _outlasts_smoke(ring: Ring, slot: int, first: int, last: int) -> int:
    """The hour from which a run at the ceiling is no longer believed, or FOREVER."""
    level = level_at(ring, slot, first)
    readings, alone, alone_from, patience = 0, 0, first, LONE_SMOKE_RUN
    for hour in range(first, last + 1):
        if np.isnan(reading_at(ring, slot, hour)):
            continue
        readings, alone = readings + 1, alone + 1
        if highest_nearby(ring, slot, hour) * SMOKE_RATIO >= level:
            alone, alone_from, patience = 0, hour + 1, AFTER_SMOKE_RUN
        if alone > patience or readings > SMOKE_RUN:
            return min(alone_from, hour)
    return FOREVER


@part
def _was_lively(ring: Ring, slot: int, hour: int) -> bool:
    """Whether the station's readings mostly changed from one to the next in the day before this hour."""
    changes, repeats, previous = -1, 0, np.nan
    for earlier in range(hour - LIVELY_HOURS, hour):
        value = reading_at(ring, slot, earlier)
        if not np.isnan(value):
            changes, repeats, previous = changes + (value != previous), repeats + (value == previous), value
    return changes >= max(repeats, 3)


@part
def _is_at_floor(ring: Ring, slot: int, hour: int) -> bool:
    """Whether this may be the least that the monitor reports, and repeats in cleaner air. Dead monitors read 0."""
    value = reading_at(ring, slot, hour)
    if not 0 < value <= HIGHEST_FLOOR * ring.offset:
        return False
    lower = False
    for earlier in range(hour - LIVELY_HOURS, hour):
        lower |= reading_at(ring, slot, earlier) < value
    return not lower


@part
def _lies_flat(ring: Ring, slot: int, hour: int) -> bool:
    """Whether this gas is so low that rounding hides its changes. The day before shows how fine the rounding is."""
    step, previous = np.inf, np.nan
    for earlier in range(hour - LIVELY_HOURS, hour + 1):
        value = reading_at(ring, slot, earlier)
        if 0 < abs(value - previous) < step:
            step = abs(value - previous)
        previous = previous if np.isnan(value) else value
    return previous <= FEW_STEPS * step and previous + ring.offset < ring.lowest_ceiling


@part
def _is_left_behind(ring: Ring, slot: int, first: int, last: int, lively: bool) -> bool:
    """Whether the air has changed too much, or for too long, for this run to be true."""
    level = level_at(ring, slot, first)
    since = next_reported(ring, slot, first, EARLIER) if lively else first
    own_change = level / level_at(ring, slot, since)
    flat = ring.may_lie_flat and _lies_flat(ring, slot, first)
    lively, leeway = lively and not flat, FLAT_LEEWAY * flat
    readings, evidence = 0, 0.0
    for hour in range(first, last + 1):
        if np.isnan(reading_at(ring, slot, hour)):
            continue
        witnesses, least, highest = 0, MOST_EVIDENCE, 0.0
        for place in range(min(NEIGHBOURS, ring.neighbours.shape[1])):
            other = int(ring.neighbours[slot, place])
            theirs = level_at(ring, other, hour) if other >= 0 else np.nan
            highest = theirs if theirs > highest else highest
            change = theirs / level_at(ring, other, since)
            if witnesses < WITNESSES and not np.isnan(change):
                witnesses, least = witnesses + 1, min(least, abs(np.log(change / own_change)) - leeway)
        readings += 1
        evidence += max(least, LEAST_EVIDENCE * lively) if witnesses else LONELY_EVIDENCE * lively
        if readings > 1 and level >= ring.very_high and 0 < highest * SUPPORT_RATIO < level:
            return True
        if evidence >= STUCK_EVIDENCE and (lively or readings >= QUIET_RUN):
            return True
    return False
