"""A station's readings, each beside the median of its neighbours' readings in that hour."""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part, record_type
from airmend_models.pollutants import Pollutant

WITNESSES = 5

# `own` and `nearby` are in units of `unit_of(pollutant)`, and a level is such a value plus 1.
# `reported` is the station's reading as it came.
# `ratio` is the log of the station's level over its neighbours'. `sum` and `squares` add up the ratios before it.
PAIR = record_type(hour="i8", own="f8", nearby="f8", ratio="f8", sum="f8", squares="f8", reported="f8")

# The window's history; other rows that stand in for some stations' rows; and each station's stand-in, or -1.
Histories = tuple[Array, Array, Array]


def unit_of(pollutant: Pollutant) -> float:
    """Days of readings average out the noise of clean air, so their levels need less added than single readings do."""
    return pollutant.ratio_offset / 5


@part
def history_of(histories: Histories, slot: int) -> Array:
    history, stand_ins, stand_in = histories
    row: Array = history[slot] if stand_in[slot] < 0 else stand_ins[stand_in[slot]]
    return row


@part
def median_nearby(histories: Histories, neighbours: Array, first: int, recent: int, end: int, out: Array) -> int:
    """Writes each column's median among the nearest five that have reported since `recent`. Returns their number."""
    a = b = c = d = e = np.full(max(end - first, 0), np.nan, np.float32)
    witnesses = 0
    for other in neighbours:
        if witnesses == WITNESSES:
            break
        if other < 0:
            continue
        row, last = history_of(histories, other), end - 1
        while last >= recent and np.isnan(row[last]):
            last -= 1
        if last >= recent:
            a, b, c, d, e, witnesses = row[first:end], a, b, c, d, witnesses + 1
    medians = out[first:end]
    for at in range(len(medians)):
        medians[at] = _median(a[at], b[at], c[at], d[at], e[at])
    return witnesses


@part
def _median(a: float, b: float, c: float, d: float, e: float) -> float:
    """The median of those that are not NaN, or infinity. A sorting network has no branches, so it runs on vectors."""
    count = 5 - np.isnan(a) - np.isnan(b) - np.isnan(c) - np.isnan(d) - np.isnan(e)
    a, b = _in_order(_nan_last(a), _nan_last(b))
    d, e = _in_order(_nan_last(d), _nan_last(e))
    c, e = _in_order(_nan_last(c), e)
    c, d = _in_order(c, d)
    a, d = _in_order(a, d)
    a, c = _in_order(a, c)
    b, e = _in_order(b, e)
    b, d = _in_order(b, d)
    b, c = _in_order(b, c)
    lower = c if count == 5 else b if count >= 3 else a
    upper = c if count >= 4 else b if count >= 2 else a
    return (lower + upper) / 2


@part
def _nan_last(value: float) -> float:
    return np.float32(np.inf) if np.isnan(value) else value  # type: ignore[return-value]


@part
def _in_order(one: float, other: float) -> tuple[float, float]:
    return one if one < other else other, other if one < other else one


@part
def pair_up(own: Array, nearby: Array, first: int, end: int, origin: int, unit: float, room: Array) -> Array:
    """The pairs of the columns in which both have a value. Column 0 is the hour `origin`."""
    count = 0
    for column in range(first, end):
        # A low value that repeats may be the least that the monitor reports, which gives no ratio.
        at_floor = column > first and 0 < own[column] == own[column - 1] <= unit
        if own[column] + nearby[column] < np.inf and not at_floor:
            pair, mine, theirs = room[count], max(own[column], 0.0) / unit, max(nearby[column], 0.0) / unit
            pair["hour"], pair["own"], pair["nearby"] = origin + column, mine, theirs
            pair["ratio"] = np.log(np.float32((mine + 1) / (theirs + 1)))
            pair["reported"] = own[column]
            count += 1
    return _add_up(room[:count])


@part
def without(pairs: Array, first: int, end: int) -> Array:
    """Drops some pairs, in place."""
    for at in range(end, len(pairs)):
        pairs[at - end + first] = pairs[at]
    return _add_up(pairs[: len(pairs) - end + first])


@part
def _add_up(pairs: Array) -> Array:
    total = squares = 0.0
    for pair in pairs:
        pair["sum"], pair["squares"] = total, squares
        total, squares = total + pair["ratio"], squares + pair["ratio"] ** 2
    return pairs


@part
def mean_ratio(pairs: Array, first: int, end: int) -> float:
    return float((pairs[end - 1]["sum"] + pairs[end - 1]["ratio"] - pairs[first]["sum"]) / (end - first))


@part
def position(pairs: Array, hour: int, start: int) -> int:
    """The position, from `start` on, of the first pair at or after this hour."""
    while start < len(pairs) and pairs[start]["hour"] < hour:
        start += 1
    return start
