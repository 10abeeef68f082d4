"""A gap, and the span of hours around it from which the learned profile learns.

The span leaves the gap out: it is the hours up to the station's last reading before the gap, followed by those from
its first reading after it. All values here are in z (see transform.py).
"""

from typing import NamedTuple

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.transform import to_z
from airmend_models.visible import Visible, copy_hours, earliest_reading, latest_reading, value_at

BEFORE, AFTER = 13 * 24, 48
SPAN = BEFORE + AFTER
# Where the gap's two ends lie in the span.
LAST_BEFORE, FIRST_AFTER = np.int64(BEFORE - 1), np.int64(BEFORE)

# The weight of each hour of the span: in a recent statistic, with a half-life of 8 h, and in a lasting one.
_HOURS_AWAY = np.concatenate([np.arange(BEFORE)[::-1], np.arange(AFTER)])
SHORT = (0.5 ** (_HOURS_AWAY / 8)).astype(np.float32)
LONG = (0.5 ** (_HOURS_AWAY / 200) + SHORT).astype(np.float32)
ROOT_LONG = np.sqrt(LONG)

# A plain 0 or 1 would turn a float32 sum into a float64 one, which is half as fast.
ZERO, ONE = np.float32(0), np.float32(1)


class Gap(NamedTuple):
    """One missing station-hour, and what its estimate may read."""

    readings: Visible
    factor: float  # float32, for `to_z`
    station: int
    hour: int
    before: int  # the hour of the station's last reading before the gap, or NO_HOUR
    after: int  # and of its first after it


@part
def find_gap(readings: Visible, factor: float, station: int, hour: int) -> Gap:
    before = latest_reading(readings, station, readings.first, hour - 1)
    after = earliest_reading(readings, station, hour + 1, readings.last)
    return Gap(readings, factor, station, hour, before, after)


@part
def has_an_end(gap: Gap) -> bool:
    """Whether the station has a reading on either side."""
    return max(gap.before, gap.after) >= 0


@part
def z_at(gap: Gap, station: int, hour: int) -> float:
    """Any station's z, or NaN."""
    return to_z(value_at(gap.readings, station, hour), gap.factor)


@part
def change_between(gap: Gap, station: int, hour: int, other: int) -> float:
    """From a station's z at `hour` to its z at `other`; 0 if either is unknown."""
    change = z_at(gap, station, other) - z_at(gap, station, hour)
    return 0.0 if np.isnan(change) else change


@part
def read_span(gap: Gap, station: int, z: Array) -> None:
    """Fills `z` with any station's z over the span. The side of an end that is missing is all NaN."""
    copy_hours(gap.readings, station, gap.before + 1 - BEFORE, z[:BEFORE])
    copy_hours(gap.readings, station, gap.after if gap.after >= 0 else -AFTER, z[BEFORE:])
    for at in range(SPAN):
        z[at] = to_z(z[at], gap.factor)


@part
def closeness(hour: int, other: int, half_hours: float) -> float:
    """1 for the same hour, a half for one that is `half_hours` away, and 0 for NO_HOUR."""
    return 0.0 if other < 0 else half_hours / (half_hours + abs(hour - other))


@part
def share_of_later(hour: int, earlier: int, later: int) -> float:
    """The later end's weight in a straight line between two hours, of which one may be NO_HOUR."""
    if later < 0 or later == earlier:
        return 0.0
    return 1.0 if earlier < 0 else (hour - earlier) / (later - earlier)


@part
def interpolate(gap: Gap, station: int, earlier: int, later: int) -> float:
    """A station's z in the gap's hour, on a line between two readings. With one it is that one, and with none NaN."""
    if earlier < 0 or later < 0 or earlier == later:
        return z_at(gap, station, max(earlier, later))
    share = share_of_later(gap.hour, earlier, later)
    return (1 - share) * z_at(gap, station, earlier) + share * z_at(gap, station, later)
