"""From an estimator's answer to the value and interval that are published."""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import Flag, Status
from airmend.engine.window import WINDOW_HOURS, Window
from airmend_models.arrays import LOOKBACK_HOURS, Array, Estimates, Gaps, Method, Network
from airmend_models.compiled import kernel
from airmend_models.pollutants import Pollutant
from airmend_models.transform import from_z

# How long a leap may have gone on unseen after its station fell silent.
UNCONFIRMED_HOURS = 12
# An interval reaches below zero if more than its own tail of the station's last week of readings did.
FLOOR_HOURS = 7 * 24
NEGATIVE_SHARE = 0.05
OBSERVED, SPIKE = Status.OBSERVED.value, Flag.SPIKE.value


class Scales(NamedTuple):
    """The factors on intervals, for each kind of fill that is calibrated apart. Each is one number, or one a gap."""

    plain: Array
    helped: Array  # by the station's other instruments
    virtual: Array

    def of(self, estimates: Estimates, virtual: Array | bool) -> Array:
        return np.where(virtual, self.virtual, np.where(is_helped(estimates), self.helped, self.plain))


def is_helped(estimates: Estimates) -> Array:
    helped: Array = estimates.method & Method.COMPANIONS.value > 0
    return helped


@kernel
def _find_floors(values: Array, stations: Array, hours: Array, floors: Array) -> None:
    for gap in range(len(stations)):
        own, last = values[stations[gap]], hours[gap]
        while last > hours[gap] - LOOKBACK_HOURS + FLOOR_HOURS and np.isnan(own[last]):
            last -= 1
        readings, negatives, lowest = 0, 0, 0.0
        for value in own[max(last - FLOOR_HOURS, 0) : last + 1]:
            readings += value == value
            if value < 0:
                negatives, lowest = negatives + 1, min(lowest, value)
        floors[gap] = lowest if negatives > NEGATIVE_SHARE * readings else 0.0


def floors(network: Network, gaps: Gaps) -> Array:
    """How low each interval may reach: to zero or, where the instrument often reads below it, to its lowest reading."""
    _find_floors(network.values, gaps.station, gaps.hour, found := np.empty(len(gaps.hour)))
    return found


@kernel
def _find_leaps(cells: Array, oldest: int, slots: Array, hours: Array, leaps: Array) -> None:
    for gap in range(len(slots)):
        for hour in range(hours[gap] - 1, max(hours[gap] - UNCONFIRMED_HOURS, oldest) - 1, -1):
            cell = cells[slots[gap], hour % WINDOW_HOURS]
            if cell["status"] == OBSERVED:
                leaps[gap] = cell["value"] if cell["flags"] & SPIKE else 0.0
                break


def unconfirmed_leaps(window: Window, gaps: Gaps) -> Array:
    """The reading before each gap, if it is flagged as a spike, or else 0. Silence does not show that it was wrong."""
    _find_leaps(window.cells, window.oldest, gaps.station, gaps.hour, leaps := np.zeros(len(gaps.hour)))
    return leaps


def publishable(
    estimates: Estimates, scale: Array, floor: Array, pollutant: Pollutant, reach: Array | float = 0.0
) -> Array:
    """The value, at least 0, and its scaled interval, from `floor` at most and up to `reach` at least.

    The result is (3, gaps), rounded.
    """
    estimate = estimates.value
    value, lower, upper = estimate + scale * (np.array(estimates[:3], float) - estimate)
    bottomless = estimates.lower < from_z(np.ones(1), pollutant)  # estimators cannot tell such low readings apart
    lower = np.where(bottomless, floor, np.maximum(lower, floor))
    steps = 10**pollutant.decimals
    bounds = np.array([np.maximum(value, 0), lower, np.maximum(upper, np.ceil(reach * steps) / steps)])
    rounded: Array = bounds.round(pollutant.decimals) + 0.0  # never minus zero
    return rounded
