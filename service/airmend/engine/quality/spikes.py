"""The spike rule: a reading that leaps from the station's last one, and that no neighbour bears out."""

import numpy as np

from airmend.engine.batches import as_bytes, blank_cells
from airmend.engine.quality.levels import EARLIER, LATER, NEIGHBOURS, OFFSET, level_at, next_reported
from airmend.engine.window import Window
from airmend_models.arrays import Array, Network
from airmend_models.compiled import kernel, part
from airmend_models.pollutants import PM25

SPIKE_RATIO = 2.5
SUPPORT_RATIO = 2.0  # a reading is borne out by one that is no more than this many times lower
SPAN_HOURS = 6  # how far off the readings before and after a spike may lie
# Most instruments' ranges end here or above, and faulty ones often rest there. The margin is for a top such as 499.9.
VERY_HIGH = 0.99 * PM25.saturated + OFFSET


def lone_leaps(window: Window, network: Network, slots: Array, hours: Array) -> Array:
    """Which of these readings leap with no neighbour to bear them out so far. Open hours count, as far as they are in.

    False where a station has no reading in that hour.
    """
    # Each reading gets a small ring of its own: a row for its station and for each neighbour, up to the next hour.
    stations = np.column_stack([slots, network.neighbours[slots, :NEIGHBOURS]])
    slot, hour = np.broadcast_arrays(stations[:, :, None], hours[:, None, None] + np.arange(-SPAN_HOURS, 2))
    known = (slot >= 0) & (hour >= window.oldest)
    cells = blank_cells(slot.size).reshape(slot.shape)
    as_bytes(cells)[known] = as_bytes(window.read(slot[known].astype(np.int64), hour[known].astype(np.int64)))
    lone = np.empty(len(slots), bool)
    _find_lone_leaps(cells, np.arange(1, stations.shape[1], dtype=np.int32)[None], lone)
    return lone


@kernel
def _find_lone_leaps(rings: Array, neighbours: Array, lone: Array) -> None:
    station, hour = np.int64(0), np.int64(SPAN_HOURS)
    for row in range(len(rings)):
        lone[row] = is_lone_leap(rings[row], hour + 1, neighbours, station, hour, hour, SUPPORT_RATIO)


@part
def is_spike(cells: Array, closed: int, neighbours: Array, slot: int, hour: int) -> bool:
    if not is_lone_leap(cells, closed, neighbours, slot, hour, hour, SUPPORT_RATIO):
        return False
    after = level_beside(cells, closed, slot, hour, LATER)
    if np.isnan(after):  # until the next reading is in, only quiet neighbours tell a spike from the start of smoke
        return not np.isnan(highest_nearby(cells, closed, neighbours, slot, hour))
    return after * SUPPORT_RATIO < level_at(cells, closed, slot, hour)


@part
def is_lone_leap(cells: Array, closed: int, neighbours: Array, slot: int, first: int, last: int, ratio: float) -> bool:
    """Whether a run of equal readings began with a leap to over `ratio` times the level of every neighbour."""
    level, before = level_at(cells, closed, slot, first), level_beside(cells, closed, slot, first, EARLIER)
    if np.isnan(before) and level >= VERY_HIGH:
        before = highest_nearby(cells, closed, neighbours, slot, first)
    if np.isnan(before) and first == last:
        before = level_beside(cells, closed, slot, last, LATER)
    return level > SPIKE_RATIO * before and not highest_nearby(cells, closed, neighbours, slot, first) * ratio >= level


@part
def level_beside(cells: Array, closed: int, slot: int, hour: int, direction: int) -> float:
    beside = next_reported(cells, closed, slot, hour, direction)
    return level_at(cells, closed, slot, beside) if abs(beside - hour) <= SPAN_HOURS else np.nan


@part
def highest_nearby(cells: Array, closed: int, neighbours: Array, slot: int, hour: int) -> float:
    """The highest level among the neighbours within an hour of this one, or NaN.

    One neighbour that has rested at a very high level for hours may be stuck, so it takes two of those to count.
    """
    highest, resting = np.nan, np.nan
    for place in range(min(NEIGHBOURS, neighbours.shape[1])):
        other = int(neighbours[slot, place])
        if other < 0:
            continue
        level = np.nan
        for when in range(hour - 1, hour + 2):
            level = np.fmax(level, level_at(cells, closed, other, when))
        if level >= VERY_HIGH and level == level_at(cells, closed, other, hour - SPAN_HOURS):
            level, resting = np.minimum(level, resting), np.fmax(level, resting)
        highest = np.fmax(highest, level)
    return highest
