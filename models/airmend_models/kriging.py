"""Learned neighbours: how each has differed from a station around a gap, and the best mix of those that report.

Everything here is in z = sqrt(pm25 + SHIFT), in which errors are about as large in smoke as in clean air. Relations
are learned afresh from the window for each gap, so a late reading counts as soon as it is there.
"""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part

NEIGHBOURS = 16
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
PRIOR_HOURS = 6.0
RIDGE = 0.04

# Columns of a neighbour's relation to the station. The error is the station's z less the neighbour's, less the bias.
OVERLAP, BIAS, RECENT_ERROR, RECENT_SQUARE, LAG, RECENT_LAG, GAIN, EAST, NORTH = range(9)
RELATION_SIZE = 9


@part
def to_z(pm25: float) -> float:
    shifted = pm25 + SHIFT
    return np.sqrt(np.float32(0.25) if shifted < np.float32(0.25) else shifted)


def from_z(z: Array) -> Array:
    pm25: Array = np.maximum(z, 0) ** 2 - SHIFT
    return pm25


@part
def read_span(pm25: Array, before: int, after: int, floor: int, horizon: int, z: Array) -> None:
    """One station's z around a gap whose bordering readings are at `before` and `after`, each -1 if there is none."""
    for at in range(SPAN):
        z[at] = np.nan
    for side in range(2):
        if side == 0:
            count = min(BEFORE, before + 1 - floor) if before >= 0 else 0
            source, target = pm25[before + 1 - count :], z[BEFORE - count :]
        else:
            count = min(AFTER, horizon + 1 - after) if after >= 0 else 0
            source, target = pm25[max(after, 0) :], z[BEFORE:]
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
def _variogram(east: float, north: float) -> float:
    """The shape of the prior: how differences grow with distance in km."""
    return ONE + np.float32(0.5) * np.sqrt(np.sqrt(east * east + north * north))


@part
def covary(errors: Array, relations: Array, count: int, usual_variance: float, covariance: Array) -> None:
    """The covariance of the neighbours' errors, drawn towards a prior by distance where the overlap is short."""
    measured, expected = usual_variance, 2.0
    for one in range(count):
        for two in range(one + 1):
            total = ZERO
            for at in range(SPAN):
                total += errors[one, at] * errors[two, at]
            covariance[one, two] = total
        measured += covariance[one, one]
        expected += relations[one, OVERLAP] * _variogram(relations[one, EAST], relations[one, NORTH])
    prior = PRIOR_HOURS * measured / expected / 2
    for one in range(count):
        east, north = relations[one, EAST], relations[one, NORTH]
        for two in range(one + 1):
            shared = _variogram(east, north) + _variogram(relations[two, EAST], relations[two, NORTH])
            if one != two:
                shared -= _variogram(east - relations[two, EAST], north - relations[two, NORTH])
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
    return 1 / precision
