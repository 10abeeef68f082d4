"""Ordinary kriging: the mix of neighbours, with weights that sum to 1, whose error has the least variance.

The covariance of the neighbours' errors is measured over the span around the gap. A variogram, which knows only their
distances, stands in where they overlap little. Variances are in z².
"""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.relations import PRIOR_HOURS
from airmend_models.span import ONE, ZERO

# Each variance grows by this share and this amount, so that two neighbours that are alike still give a solution.
RIDGE, NUGGET = 0.04, 1e-4


@part
def variogram(square_km: float) -> float:
    """The shape of the prior: a difference's variance grows with the root of the distance."""
    return ONE + np.float32(0.5) * np.sqrt(np.sqrt(square_km))


@part
def sum_products(errors: Array, count: int, sums: Array) -> None:
    """The lower half of errors @ errors.T, in tiles of two rows by four, which load each row once for several sums."""
    for one in range(0, count, 2):
        for two in range(0, one + 1, 4):
            upper, lower = errors[one], errors[one + 1]
            a, b, c, d = errors[two], errors[two + 1], errors[two + 2], errors[two + 3]
            upper_a = upper_b = upper_c = upper_d = lower_a = lower_b = lower_c = lower_d = ZERO
            for at in range(errors.shape[1]):
                upper_a += upper[at] * a[at]
                upper_b += upper[at] * b[at]
                upper_c += upper[at] * c[at]
                upper_d += upper[at] * d[at]
                lower_a += lower[at] * a[at]
                lower_b += lower[at] * b[at]
                lower_c += lower[at] * c[at]
                lower_d += lower[at] * d[at]
            sums[one, two], sums[one + 1, two] = upper_a, lower_a
            sums[one, two + 1], sums[one + 1, two + 1] = upper_b, lower_b
            sums[one, two + 2], sums[one + 1, two + 2] = upper_c, lower_c
            sums[one, two + 3], sums[one + 1, two + 3] = upper_d, lower_d


@part
def estimate_covariance(errors: Array, relations: Array, count: int, usual_variance: float, covariance: Array) -> None:
    """Fills the lower half of `covariance` for the first `count` neighbours, from their weighted `errors`."""
    sum_products(errors, count, covariance)

    # The prior is scaled so that it expects the variance that was measured.
    measured, expected = usual_variance, 2.0
    for one in range(count):
        measured += covariance[one, one]
        expected += relations[one].overlap * relations[one].variogram
    prior = np.float32(PRIOR_HOURS * measured / expected / 2)

    for one in range(count):
        for two in range(one + 1):
            first, second = relations[one], relations[two]
            east, north = first.east_km - second.east_km, first.north_km - second.north_km
            between = variogram(east * east + north * north) if one != two else ZERO
            shared = first.variogram + second.variogram - between
            hours = np.sqrt((first.overlap + PRIOR_HOURS) * (second.overlap + PRIOR_HOURS))
            covariance[one, two] = (covariance[one, two] + prior * shared) / hours
        covariance[one, one] = covariance[one, one] * (1 + RIDGE) + NUGGET


@part
def krige(covariance: Array, chosen: Array, count: int, factor: Array, weights: Array) -> float:
    """Sets the `weights` of the first `count` `chosen` neighbours, and returns the variance of their mix.

    It solves covariance @ weights = 1 and scales the result. `factor` is room for the Cholesky factor, whose diagonal
    is kept as its inverse.
    """
    for row in range(count):  # factorise, and solve forwards on the way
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
    for row in range(count - 1, -1, -1):  # solve backwards
        weights[row] *= factor[row, row]
        precision += weights[row]
        for at in range(row):
            weights[at] -= factor[row, at] * weights[row]
    for row in range(count):
        weights[row] /= precision
    return 1 / float(precision)
