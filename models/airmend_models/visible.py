"""The readings that an estimate may use: those up to its `as_of` hour, and at most LOOKBACK_HOURS before that.

Estimators read `Network.values` only through this module, so none can look ahead. To them, an hour that is out of
bounds is an hour with no reading.
"""

from typing import Any, NamedTuple

import numpy as np

from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Network
from airmend_models.compiled import kernel, part

NO_HOUR = -1
NO_VALUE: Any = np.float32("nan")


class Visible(NamedTuple):
    """A network's readings as of one hour."""

    values: Array
    first: int
    last: int


@part
def visible_as_of(values: Array, as_of: int) -> Visible:
    return Visible(values, max(as_of - LOOKBACK_HOURS, 0), min(as_of, values.shape[1] - 1))


@part
def is_visible(readings: Visible, hour: int) -> bool:
    return (readings.first <= hour) & (hour <= readings.last)


@part
def value_at(readings: Visible, station: int, hour: int) -> float:
    """A station's reading, or NaN."""
    value: float = readings.values[station, hour] if is_visible(readings, hour) else NO_VALUE
    return value


@part
def has_reading(readings: Visible, station: int, hour: int) -> bool:
    return not np.isnan(value_at(readings, station, hour))


@part
def latest_reading(readings: Visible, station: int, start: int, end: int) -> int:
    """The last hour from `start` to `end`, both included, in which a station has a reading, or NO_HOUR."""
    for hour in range(min(end, readings.last), max(start, readings.first) - 1, -1):
        if not np.isnan(readings.values[station, hour]):
            return hour
    return NO_HOUR


@part
def earliest_reading(readings: Visible, station: int, start: int, end: int) -> int:
    """The first such hour, or NO_HOUR."""
    for hour in range(max(start, readings.first), min(end, readings.last) + 1):
        if not np.isnan(readings.values[station, hour]):
            return hour
    return NO_HOUR


@part
def copy_hours(readings: Visible, station: int, start: int, target: Array) -> None:
    """Fills `target` with a station's readings from the hour `start` on, and NaN where it has none."""
    first, end = max(start, readings.first), min(start + len(target), readings.last + 1)
    if end - first < len(target):
        for at in range(len(target)):
            target[at] = np.nan
    source, inside = readings.values[station, first:], target[first - start :]
    for at in range(end - first):
        inside[at] = source[at]


def look_up(network: Network, cells: Gaps) -> tuple[Array, Array]:
    """For numpy code: the reading of each station-hour or NaN, and whether its hour is visible at all."""
    found, visible = np.empty(len(cells.hour)), np.empty(len(cells.hour), bool)
    _look_up(network.values, *cells, found, visible)
    return found, visible


@kernel
def _look_up(values: Array, stations: Array, hours: Array, as_ofs: Array, found: Array, visible: Array) -> None:
    for at in range(len(stations)):
        readings = visible_as_of(values, as_ofs[at])
        found[at], visible[at] = value_at(readings, stations[at], hours[at]), is_visible(readings, hours[at])
