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
    local_peak: float  # no lower level is a spike
    may_lie_flat: bool  # a gas can stay for days within one step of its monitor's rounding


def ring_of(cells: Array, closed: int, neighbours: Array, pollutant: Pollutant) -> Ring:
    offset, top = float(pollutant.ratio_offset), pollutant.saturated
    levels = 0.99 * top + offset, 0.3 * top + offset, pollutant.local_peak + offset  # a top of 499.9 counts
    return Ring(cells, closed, neighbours, offset, *levels, pollutant.molar_mass is not None)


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
