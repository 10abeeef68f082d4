"""How the compiled checks read the latest hours of a station and its neighbours."""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import NEVER, Status
from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.pollutants import Pollutant

NEIGHBOURS = 8

OBSERVED = Status.OBSERVED.value
EARLIER, LATER, NONE = np.array([-1, 1, NEVER])


class Ring(NamedTuple):
    """Readings are compared as ratios of levels, the value plus `offset`, so that clean air's noise counts little."""

    cells: Array  # `cells[slot, hour % width]` holds the hours up to `closed`
    closed: int
    neighbours: Array
    offset: float
    very_high: float  # most instruments' ranges end at this level or above, and faulty ones often rest there
    lowest_ceiling: float  # from this level to `very_high`, only a steep climb shows that a range ends


def ring_of(cells: Array, closed: int, neighbours: Array, pollutant: Pollutant) -> Ring:
    offset, top = float(pollutant.ratio_offset), pollutant.saturated
    return Ring(cells, closed, neighbours, offset, 0.99 * top + offset, 0.3 * top + offset)  # a top of 499.9 counts


@part
def reading_at(ring: Ring, slot: int, hour: int) -> float:
    """An observation, flagged or not, or NaN."""
    closed, width = ring.closed, ring.cells.shape[1]
    cell = ring.cells[slot, hour % width]
    return cell["value"] if closed - width < hour <= closed and cell["status"] == OBSERVED else np.nan


@part
def level_at(ring: Ring, slot: int, hour: int) -> float:
    value = reading_at(ring, slot, hour)
    return ring.offset if value < 0 else value + ring.offset


@part
def next_reported(ring: Ring, slot: int, hour: int, direction: int) -> int:
    """The hour of the nearest reading after or before this hour, or NONE."""
    closed, width = ring.closed, ring.cells.shape[1]
    room = closed - hour if direction > 0 else hour - closed + width - 1
    for distance in range(1, room + 1):
        if ring.cells[slot, (hour + direction * distance) % width]["status"] == OBSERVED:
            return hour + direction * distance
    return NONE
