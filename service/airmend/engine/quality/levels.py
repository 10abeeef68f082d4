"""How the compiled checks read a ring of cells, in which `cells[slot, hour % width]` holds the hours up to `closed`."""

import numpy as np

from airmend.engine.batches import NEVER, Status
from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.pollutants import PM25

# Readings are compared as ratios of levels, pm25 + OFFSET, so that the noise of clean air counts for little.
OFFSET = PM25.ratio_offset
NEIGHBOURS = 8

OBSERVED = Status.OBSERVED.value
EARLIER, LATER, NONE = np.array([-1, 1, NEVER])


@part
def reading_at(cells: Array, closed: int, slot: int, hour: int) -> float:
    """An observation, flagged or not, or NaN."""
    width = cells.shape[1]
    cell = cells[slot, hour % width]
    return cell["value"] if closed - width < hour <= closed and cell["status"] == OBSERVED else np.nan


@part
def level_at(cells: Array, closed: int, slot: int, hour: int) -> float:
    value = reading_at(cells, closed, slot, hour)
    return OFFSET if value < 0 else value + OFFSET


@part
def next_reported(cells: Array, closed: int, slot: int, hour: int, direction: int) -> int:
    """The hour of the nearest reading after or before this hour, or NONE."""
    width = cells.shape[1]
    room = closed - hour if direction > 0 else hour - closed + width - 1
    for distance in range(1, room + 1):
        if cells[slot, (hour + direction * distance) % width]["status"] == OBSERVED:
            return hour + direction * distance
    return NONE
