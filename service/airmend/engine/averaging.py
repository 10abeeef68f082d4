"""From samples to hourly readings, for files and for the topic alike. docs/samples.md explains the rules.

What becomes of a sample follows from the stamps around it alone, so the order of their arrival does not matter.
"""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import HOUR_S, source_hour
from airmend_models.arrays import Array
from airmend_models.compiled import kernel, part
from airmend_models.pollutants import Pollutant

QUARTER_S = HOUR_S // 4  # every zone's hours start on a quarter of the UTC hour
JITTER_S = 30
MIN_COVERAGE = 0.75
MEAN_DECIMALS = 9  # so that the mean of 12.3 and 12.5 is 12.4, and not a hair over

# An hour is judged among this many of the station's stamps on either side, from the week around it.
CONTEXT = 16
CONTEXT_S = 7 * 24 * HOUR_S
SHORT_GAP_S = 45 * 60  # between two samples; a longer gap is an outage, or the time between two hours' readings
TELLING_GAPS = 3  # so many short gaps show a rhythm
HOURLY_RUN = 6  # so many gaps of whole hours show that a station has begun or ceased to sample

# A value that is as high as instruments go is absurd if it is this many times the level of the samples on both sides.
ABSURD_RATIO = 10.0

# A sample's share of its hour, or one of these.
WHOLE, STRAY, ABSURD = -1.0, -2.0, -3.0
# The fields of `Samples` that these rules read.
SAMPLE = np.dtype(
    [("time", "<i8"), ("value", "<f8"), ("period_s", "<i4"), ("offset_s", "<i2"), ("ends", "?"), ("valid", "?")]
)
EARLIER, LATER = np.array([-1, 1])


class Verdicts(NamedTuple):
    """One for each sample."""

    start: Array  # of its hour, in seconds
    share: Array  # of its hour that it covers; WHOLE for the hour's own value; STRAY or ABSURD if it is left out


class Means(NamedTuple):
    """One for each hour that has samples."""

    last: Array  # the position of its last sample
    value: Array  # NaN if the samples cover too little of it


def order_of(samples: Array) -> Array:
    """A key that sorts one station's samples by time. A stated hour's mean is no repeat of its first sample."""
    key: Array = 2 * samples["time"] + (samples["period_s"] < HOUR_S)
    return key


def standing(station: Array, samples: Array, pollutant: Pollutant) -> Array:
    """For sorted samples, the position of the one that counts for each one's station and time.

    As with hours, a later value replaces an earlier one, and only a retraction takes one away.
    """
    key, position = order_of(samples), np.arange(len(samples))
    new = np.append(True, (key[1:] != key[:-1]) | (station[1:] != station[:-1]))[: len(key)]
    if new.all():
        return position
    tells = new | pollutant.plausible(samples["value"]) | ~samples["valid"]
    counted: Array = np.maximum.reduceat(position * tells, np.flatnonzero(new))[new.cumsum() - 1]
    return counted


def judge(station: Array, samples: Array, pollutant: Pollutant) -> Verdicts:
    """For distinct samples, sorted by station and `order_of`."""
    start = source_hour(samples["time"], samples["ends"], samples["offset_s"])
    value = np.where(samples["valid"] & pollutant.plausible(samples["value"]), samples["value"], np.nan)
    firsts = np.flatnonzero(np.diff(station.astype(np.int64), prepend=-1, append=-1))
    share, gaps = np.empty(len(samples)), np.empty(len(samples), np.int64)
    _judge(
        firsts, np.ascontiguousarray(samples), value, (pollutant.ratio_offset, pollutant.saturated), start, share, gaps
    )
    return Verdicts(start, share)


def means(station: Array, samples: Array, verdicts: Verdicts, pollutant: Pollutant) -> Means:
    sampled = np.flatnonzero((verdicts.share > 0) | (verdicts.share == ABSURD))
    station, samples, start, share = (column[sampled] for column in (station, samples, *verdicts))
    ends_hour = np.append((start[1:] != start[:-1]) | (station[1:] != station[:-1]), True)[: len(start)]
    hour, good = ends_hour.cumsum() - ends_hour, (share > 0) & samples["valid"] & pollutant.plausible(samples["value"])
    count, covered, total = (
        np.bincount(hour[good], weights, ends_hour.sum()) for weights in (None, share[good], samples["value"][good])
    )
    mean = total / np.where(covered >= MIN_COVERAGE - 1e-9, count, np.nan)
    return Means(sampled[ends_hour], mean.round(MEAN_DECIMALS))


@kernel
def _judge(
    firsts: Array, samples: Array, value: Array, limits: tuple[float, float], start: Array, share: Array, gaps: Array
) -> None:
    """Goes through each station's hours. `start` comes in as the source's hour of each, and `gaps` is room to sort."""
    for station in range(len(firsts) - 1):
        begin, end = firsts[station], firsts[station + 1]
        first = begin
        while first < end:
            last = first
            while last + 1 < end and start[last + 1] == start[first]:
                last += 1
            low, high = _context(samples, first, begin, EARLIER), _context(samples, last, end - 1, LATER)
            _judge_hour(samples, low, first, last, high, start, share, gaps)
            for row in range(first, last + 1):
                if share[row] > 0 and _is_absurd(value, low, row, high, limits[0], limits[1]):
                    share[row] = ABSURD
            first = last + 1


@part
def _judge_hour(
    samples: Array, low: int, first: int, last: int, high: int, start: Array, share: Array, gaps: Array
) -> None:
    """The hour's samples are `first` to `last`, and its context `low` to `high`."""
    interval_s = _interval_s(samples, low, first, last, high, gaps)
    has_own_mean = False
    for row in range(first, last + 1):
        sample = samples[row]
        stamp = _snapped(sample["time"])
        if sample["period_s"] == HOUR_S:
            own_start = stamp if stamp % QUARTER_S == 0 else start[row] + HOUR_S * (stamp - start[row] > HOUR_S // 2)
            has_own_mean |= own_start == start[row]
            start[row], share[row] = own_start, WHOLE
        elif has_own_mean:
            share[row] = STRAY
        elif sample["period_s"] or interval_s:
            share[row] = 1 / round(HOUR_S / (sample["period_s"] or interval_s))
        elif stamp % QUARTER_S == 0 and _keeps_minute(samples, low, row, high):
            start[row], share[row] = stamp - HOUR_S * sample["ends"], WHOLE
        else:
            share[row] = 1 if _drifts_hourly(samples, low, high) else STRAY


@part
def _context(samples: Array, row: int, limit: int, direction: int) -> int:
    far = row
    while far != limit and abs(far - row) < CONTEXT:
        if abs(samples[far + direction]["time"] - samples[row]["time"]) > CONTEXT_S:
            break
        far += direction
    return far


@part
def _gap_s(samples: Array, row: int) -> int:
    """To the next stamp; 0 from a stated hour's, which says nothing about samples."""
    stated = samples[row]["period_s"] == HOUR_S or samples[row + 1]["period_s"] == HOUR_S
    return 0 if stated else samples[row + 1]["time"] - samples[row]["time"]


@part
def _short_gaps(samples: Array, low: int, high: int, gaps: Array) -> int:
    """Puts the short gaps between two stamps into `gaps`, in order of length, and counts them."""
    count = 0
    for row in range(low, high):
        gap = _gap_s(samples, row)
        if 0 < gap <= SHORT_GAP_S:
            place = count
            while place and gaps[place - 1] > gap:
                gaps[place], place = gaps[place - 1], place - 1
            gaps[place], count = gap, count + 1
    return count


@part
def _mostly_short(samples: Array, low: int, high: int, fewest: int) -> bool:
    short = long = 0
    for row in range(low, high):
        gap = _gap_s(samples, row)
        short, long = short + (0 < gap <= SHORT_GAP_S), long + (gap > SHORT_GAP_S)
    return short > long and short >= fewest


@part
def _in_hourly_run(samples: Array, low: int, row: int, high: int) -> bool:
    """Whether the few stamps before this one, or the few after it, are all at its minute of the hour."""
    before = row - low >= HOURLY_RUN and _at_minute_of(samples, row - HOURLY_RUN, row, row) > HOURLY_RUN
    return before or (high - row >= HOURLY_RUN and _at_minute_of(samples, row, row, row + HOURLY_RUN) > HOURLY_RUN)


@part
def _interval_s(samples: Array, low: int, first: int, last: int, high: int, gaps: Array) -> int:
    """The time between the station's samples around this hour, or 0 if it reports hourly or less."""
    on_the_hour = (_snapped(samples[first]["time"]) + samples[first]["offset_s"]) % HOUR_S == 0
    if first == last and on_the_hour and _in_hourly_run(samples, low, first, high):
        return 0
    telling = np.int64(TELLING_GAPS)
    on_one_side = _mostly_short(samples, low, last, telling) or _mostly_short(samples, first, high, telling)
    if not on_one_side and not _mostly_short(samples, low, high, np.int64(1)):
        return 0
    count = _short_gaps(samples, first, last, gaps)
    if count < TELLING_GAPS:
        count = _short_gaps(samples, low, high, gaps)
    return gaps[(count - 1) // 4]  # the lower quartile is the interval, whatever is missing


@part
def _snapped(time: int) -> int:
    """An hourly logger's clock wanders by seconds. But 08:59:59 is a way to write the end of the hour from 08:00."""
    nearest = (time + QUARTER_S // 2) // QUARTER_S * QUARTER_S
    return nearest if abs(time - nearest) <= JITTER_S and time - nearest != -1 else time


@part
def _at_minute_of(samples: Array, low: int, row: int, high: int) -> int:
    """How many of the stamps are at the same minute of their hour as this one."""
    same, stamp = 0, _snapped(samples[row]["time"])
    for other in range(low, high + 1):
        same += (_snapped(samples[other]["time"]) - stamp) % HOUR_S == 0
    return same


@part
def _keeps_minute(samples: Array, low: int, row: int, high: int) -> bool:
    return 2 * _at_minute_of(samples, low, row, high) > high + 1 - low or _in_hourly_run(samples, low, row, high)


@part
def _drifts_hourly(samples: Array, low: int, high: int) -> bool:
    """Whether the station reports about once an hour, but mostly not on a quarter of it."""
    off_quarter = about_an_hour = 0
    for row in range(low, high + 1):
        off_quarter += _snapped(samples[row]["time"]) % QUARTER_S != 0
        about_an_hour += row < high and abs(_gap_s(samples, row) - HOUR_S) < QUARTER_S
    return 2 * off_quarter > high + 1 - low and 2 * about_an_hour >= max(high - low, 1)


@part
def _flank(value: Array, row: int, limit: int, direction: int) -> tuple[float, int]:
    """The nearest other value in one direction, or NaN, and how often this one is repeated on the way."""
    repeats = 0
    for other in range(row + direction, limit + direction, direction):
        if value[other] == value[row]:
            repeats += 1
        elif not np.isnan(value[other]):
            return value[other], repeats
    return np.nan, repeats


@part
def _is_absurd(value: Array, low: int, row: int, high: int, offset: float, saturated: float) -> bool:
    """An error code, such as -1, 0 or 999.9, cuts into the series with no way to it or back."""
    if not (value[row] <= 0 or value[row] >= saturated):
        return False
    (before, repeats), (after, more) = _flank(value, row, low, EARLIER), _flank(value, row, high, LATER)
    if np.isnan(before + after) and value[row] >= 0 and repeats + more:  # clean air or smoke, for all that is known
        return False
    if value[row] <= 0:
        return np.fmin(before, after) > offset
    return value[row] + offset > ABSURD_RATIO * (max(np.fmax(before, after), 0) + offset)
