"""The spike rule: a reading that leaps from the station's last one, and that no neighbour bears out."""

import numpy as np

from airmend.engine.batches import as_bytes, blank_cells
from airmend.engine.quality.levels import EARLIER, LATER, NEIGHBOURS, Ring, level_at, next_reported, ring_of
from airmend.engine.window import Window
from airmend_models.arrays import Array, Network
from airmend_models.compiled import kernel, part

SPIKE_RATIO = 2.5
SUPPORT_RATIO = 2.0  # a reading is borne out by one that is no more than this many times lower
SPAN_HOURS = 6  # how far off the readings before and after a spike may lie


def lone_leaps(window: Window, network: Network, slots: Array, hours: Array) -> Array:
    """Which of these readings leap with no neighbour to bear them out so far. Open hours count, as far as they are in.

    False where a station has no reading in that hour.
    """
    # Each reading gets rows of its own in a small ring: its station, then each neighbour, up to the next hour.
    stations = np.column_stack([slots, network.neighbours[slots, :NEIGHBOURS]])
    slot, hour = np.broadcast_arrays(stations[:, :, None], hours[:, None, None] + np.arange(-SPAN_HOURS, 2))
    known = (slot >= 0) & (hour >= window.oldest)
    cells = blank_cells(slot.size).reshape(slot.shape)
    as_bytes(cells)[known] = as_bytes(window.read(slot[known].astype(np.int64), hour[known].astype(np.int64)))
    lone = np.empty(len(slots), bool)
    rows = np.arange(stations.size, dtype=np.int32).reshape(stations.shape)
    neighbours = rows[:, 1:].repeat(stations.shape[1], axis=0)
    _find_lone_leaps(ring_of(cells.reshape(-1, slot.shape[2]), SPAN_HOURS + 1, neighbours, network.pollutant), lone)
    return lone


@kernel
def _find_lone_leaps(ring: Ring, lone: Array) -> None:
    hour, rows_each = ring.closed - 1, ring.neighbours.shape[1] + 1
    for reading in range(len(lone)):
        lone[reading] = is_lone_leap(ring, reading * rows_each, hour, hour)


@part
def is_spike(ring: Ring, slot: int, hour: int) -> bool:
    if not is_lone_leap(ring, slot, hour, hour):
        return False
    after = level_beside(ring, slot, hour, LATER)
    if np.isnan(after):  # until the next reading is in, only quiet neighbours tell a spike from the start of smoke
        return not np.isnan(highest_nearby(ring, slot, hour))
    return after * SUPPORT_RATIO < level_at(ring, slot, hour)


@part
def is_lone_leap(ring: Ring, slot: int, first: int, last: int) -> bool:
    """Whether a run of equal readings began with a leap that no neighbour bears out."""
    level = level_at(ring, slot, first)
    leaps = level >= ring.local_peak and is_leap(ring, slot, first, last)
    return leaps and not highest_nearby(ring, slot, first) * SUPPORT_RATIO >= level


@part
def is_leap(ring: Ring, slot: int, first: int, last: int) -> bool:
    level, before = level_at(ring, slot, first), level_beside(ring, slot, first, EARLIER)
    if np.isnan(before) and level >= ring.very_high:
        before = highest_nearby(ring, slot, first)
    if np.isnan(before) and first == last:
        before = level_beside(ring, slot, last, LATER)
    return level > SPIKE_RATIO * before


@part
def level_beside(ring: Ring, slot: int, hour: int, direction: int) -> float:
    beside = next_reported(ring, slot, hour, direction)
    return level_at(ring, slot, beside) if abs(beside - hour) <= SPAN_HOURS else np.nan


@part
def highest_nearby(ring: Ring, slot: int, hour: int) -> float:
    """The highest level among the neighbours within an hour of this one, or NaN."""
    return _highest_nearby(ring, slot, hour, np.False_)


@part
def smoke_nearby(ring: Ring, slot: int, hour: int) -> float:
    """As `highest_nearby`, but a neighbour's spike counts only as far as its readings on either side bear it out."""
    return _highest_nearby(ring, slot, hour, np.True_)


@part
def _highest_nearby(ring: Ring, slot: int, hour: int, lasting: np.bool_) -> float:
    """One neighbour that has rested at a very high level for hours may be stuck, so it takes two of those to count."""
    highest, resting = np.nan, np.nan
    for place in range(min(NEIGHBOURS, ring.neighbours.shape[1])):
        other = int(ring.neighbours[slot, place])
        if other < 0:
            continue
        level = np.nan
        for when in range(hour - 1, hour + 2):
            theirs = level_at(ring, other, when)
            if lasting:
                beside = np.fmax(level_at(ring, other, when - 1), level_at(ring, other, when + 1))
                theirs = SUPPORT_RATIO * beside if theirs > SUPPORT_RATIO * beside else theirs
            level = np.fmax(level, theirs)
        if level >= ring.very_high and level == level_at(ring, other, hour - SPAN_HOURS):
            level, resting = np.minimum(level, resting), np.fmax(level, resting)
        highest = np.fmax(highest, level)
    return highest
