"""Learned neighbours: how each has differed from a station around a gap, and the best mix of those that report.

Everything here is in z = sqrt(pm25 + SHIFT), in which errors are about as large in smoke as in clean air. Relations
are learned afresh from the window for each gap, so a late reading counts as soon as it is there.
"""

from typing import NamedTuple

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part

NEIGHBOURS = 16
# When fewer than FEW of those report, silent ones give their places to the nearest CANDIDATES that do.
FEW, CANDIDATES = 8, 32
SHIFT = np.float32(5.0)
ZERO, ONE = np.float32(0), np.float32(1)

# The span that is learned from: the hours up to the last reading before the gap, then those from the first after it.
BEFORE, AFTER = 13 * 24, 48
SPAN = BEFORE + AFTER
_HOURS_AWAY = np.concatenate([np.arange(BEFORE)[::-1], np.arange(AFTER)])
SHORT = (0.5 ** (_HOURS_AWAY / 8)).astype(np.float32)
LONG = (0.5 ** (_HOURS_AWAY / 200) + SHORT).astype(np.float32)
ROOT_LONG = np.sqrt(LONG)

# What distance alone says counts for this many hours of overlap.
PRIOR_HOURS = np.float32(6)
RIDGE = 0.04

# Columns of a neighbour's relation to the station. The error is the station's z less the neighbour's, less the bias.
OVERLAP, BIAS, RECENT_ERROR, RECENT_SQUARE, LAG, RECENT_LAG, GAIN, FOLLOWS, EXPLAINS, EAST, NORTH, APART = range(12)
RELATION_SIZE = 12


class Bounds(NamedTuple):
    """Where a gap lies, as columns of `Network.pm25`."""

    station: int
    before: int  # the station's reading before the gap, or -1
    after: int  # and after it
    floor: int  # the first hour that may be read
    horizon: int  # and the last


@part
def to_z(pm25: float) -> float:
    shifted = pm25 + SHIFT
    return np.sqrt(np.float32(0.25) if shifted < np.float32(0.25) else shifted)


def from_z(z: Array) -> Array:
    pm25: Array = np.maximum(z, 0) ** 2 - SHIFT
    return pm25


@part
def read_span(pm25: Array, gap: Bounds, z: Array) -> None:
    """One station's z over the span around a gap."""
    for at in range(SPAN):
        z[at] = np.nan
    for side in range(2):
        if side == 0:
            count = min(BEFORE, gap.before + 1 - gap.floor) if gap.before >= 0 else 0
            source, target = pm25[gap.before + 1 - count :], z[BEFORE - count :]
        else:
            count = min(AFTER, gap.horizon + 1 - gap.after) if gap.after >= 0 else 0
            source, target = pm25[max(gap.after, 0) :], z[BEFORE:]
        for at in range(count):
            target[at] = to_z(source[at])


@part
def relate(own: Array, slope: Array, mean: float, other: Array, error: Array, relation: Array) -> None:
    """Learns one neighbour's `relation`, and its `error` in each hour times ROOT_LONG, 0 where unknown."""
    overlap = total = ZERO
    for at in range(SPAN):
        difference = own[at] - other[at]
        known = difference == difference
        overlap += LONG[at] if known else ZERO
        total += LONG[at] * (difference if known else ZERO)
    bias = total / (overlap + ONE)
    recent = recent_error = recent_square = lag = recent_lag = gain = level_square = ZERO
    for at in range(SPAN):
        miss, level = own[at] - other[at] - bias, other[at] + bias - mean
        known = miss == miss
        miss, level = (miss if known else ZERO), (level if known else ZERO)
        error[at] = ROOT_LONG[at] * miss
        short, long = SHORT[at] * miss, LONG[at] * miss
        recent += SHORT[at] if known else ZERO
        recent_error += short
        recent_square += short * miss
        recent_lag += short * slope[at]
        lag += long * slope[at]
        gain += long * level
        level_square += LONG[at] * level * level
    relation[OVERLAP], relation[BIAS] = overlap, bias
    relation[RECENT_ERROR], relation[RECENT_SQUARE] = recent_error / (recent + 1), recent_square / (recent + 0.1)
    relation[LAG], relation[RECENT_LAG] = lag / (overlap + PRIOR_HOURS), recent_lag / (recent + 1)
    relation[GAIN] = gain / (level_square + PRIOR_HOURS)


@part
def relate_changes(change: Array, other: Array, relation: Array) -> None:
    """How much of the neighbour's hourly changes the station follows, and how much of its own they explain."""
    together = theirs = ours = ZERO
    for at in range(SPAN - 1):
        step = other[at + 1] - other[at]
        known = (step == step) & (change[at + 1] != ZERO)
        step, own = (step if known else ZERO), (change[at + 1] if known else ZERO)
        together += LONG[at] * step * own
        theirs += LONG[at] * step * step
        ours += LONG[at] * own * own
    relation[FOLLOWS], relation[EXPLAINS] = (together + 0.5) / (theirs + 1), (together + 0.5) / (ours + 1)


@part
def variogram(square_km: float) -> float:
    """The shape of the prior: how differences grow with distance."""
    return ONE + np.float32(0.5) * np.sqrt(np.sqrt(square_km))


@part
def _sum_products(errors: Array, count: int, sums: Array) -> None:
    """The lower half of errors @ errors.T, in tiles of two by four that load each row once."""
    for one in range(0, count, 2):
        for two in range(0, one + 1, 4):
            upper, lower = errors[one], errors[one + 1]
            a, b, c, d = errors[two], errors[two + 1], errors[two + 2], errors[two + 3]
            ua = ub = uc = ud = la = lb = lc = ld = ZERO
            for at in range(SPAN):
                ua, ub, uc, ud = (
                    ua + upper[at] * a[at],
                    ub + upper[at] * b[at],
                    uc + upper[at] * c[at],
                    ud + upper[at] * d[at],
                )
                la, lb, lc, ld = (
                    la + lower[at] * a[at],
                    lb + lower[at] * b[at],
                    lc + lower[at] * c[at],
                    ld + lower[at] * d[at],
                )
            for column, (above, below) in enumerate(((ua, la), (ub, lb), (uc, lc), (ud, ld))):
                sums[one, two + column], sums[one + 1, two + column] = above, below


@part
def covary(errors: Array, relations: Array, count: int, usual_variance: float, covariance: Array) -> None:
    """The covariance of the neighbours' errors, drawn towards a prior by distance where the overlap is short."""
    _sum_products(errors, count, covariance)
    measured, expected = usual_variance, 2.0
    for one in range(count):
        measured += covariance[one, one]
        expected += relations[one, OVERLAP] * relations[one, APART]
    prior = np.float32(PRIOR_HOURS * measured / expected / 2)
    for one in range(count):
        for two in range(one + 1):
            east, north = relations[one, EAST] - relations[two, EAST], relations[one, NORTH] - relations[two, NORTH]
            between = variogram(east * east + north * north) if one != two else ZERO
            shared = relations[one, APART] + relations[two, APART] - between
            hours = np.sqrt((relations[one, OVERLAP] + PRIOR_HOURS) * (relations[two, OVERLAP] + PRIOR_HOURS))
            covariance[one, two] = (covariance[one, two] + prior * shared) / hours
        covariance[one, one] = covariance[one, one] * (1 + RIDGE) + 1e-4


@part
def krige(covariance: Array, chosen: Array, count: int, factor: Array, weights: Array) -> float:
    """Ordinary kriging: the `weights` of the first `count` `chosen` neighbours, which sum to 1, and the variance."""
    for row in range(count):  # Cholesky, solving forwards on the way
        weights[row] = 1
        for column in range(row + 1):
            rest = covariance[chosen[row], chosen[column]]
            for at in range(column):
                rest -= factor[row, at] * factor[column, at]
            if column < row:
                factor[row, column] = rest * factor[column, column]
                weights[row] -= factor[row, column] * weights[column]
            else:
                factor[row, row] = 1 / np.sqrt(max(rest, 1e-5))
        weights[row] *= factor[row, row]
    precision = ZERO
    for row in range(count - 1, -1, -1):
        weights[row] *= factor[row, row]
        precision += weights[row]
        for at in range(row):
            weights[at] -= factor[row, at] * weights[row]
    for row in range(count):
        weights[row] /= precision
    return 1 / float(precision)
