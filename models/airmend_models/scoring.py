"""How good estimates are. An error is an estimate less the truth, in the pollutant's unit.

No measure skips a NaN, so a method cannot gain by leaving hard cases out. A measure of no cases is NaN.
"""

from typing import NamedTuple

import numpy as np

from airmend_models.arrays import Array


class Errors(NamedTuple):
    """MAE, and equations 6 to 9 of Tan et al. (2022), Environ. Res. Lett. 17, 034014."""

    mae: float  # mean absolute error
    rmse: float  # root mean square error
    r2: float  # the share of the truth's variance that is explained
    nmb: float  # normalised mean bias
    fe: float  # fractional error


def mae(error: Array) -> float:
    """The mean absolute error."""
    return _mean(np.abs(error))


def bias(error: Array) -> float:
    """The mean error, which is positive where estimates run high."""
    return _mean(error)


def errors(estimate: Array, truth: Array) -> Errors:
    """Every measure. One that would divide by zero, as R² does for a constant truth, is NaN."""
    error = estimate - truth
    mean_square, mean_truth = _mean(error**2), _mean(truth)
    return Errors(
        mae=mae(error),
        rmse=mean_square**0.5,
        r2=1 - _ratio(mean_square, _mean((truth - mean_truth) ** 2)),
        nmb=_ratio(bias(error), mean_truth),
        fe=_ratio(mae(error), _mean(estimate + truth) / 2),
    )


def covered(lower: Array, upper: Array, truth: Array) -> Array:
    """1 where an interval holds the truth, 0 where it does not, and NaN where there is no interval."""
    return np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))


def coverage(is_covered: Array) -> float:
    """The share of intervals that held the truth, from what `covered` returns."""
    return _mean(is_covered)


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else np.nan


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 1e-9 else np.nan
