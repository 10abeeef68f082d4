"""The scales on which the models work, because a concentration's error grows with its level."""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.pollutants import Pollutant

SQRT_SHIFT, LOG_SHIFT = np.float32(5), 10.0
LEAST_SQUARE = np.float32(0.25)  # keeps z real, and its slope finite, for a reading far below zero


@part
def to_z(value: float, factor: float) -> float:
    """z = sqrt(value * `Pollutant.model_factor` + 5), in which errors are about as large in smoke as in clean air."""
    shifted = value * factor + SQRT_SHIFT
    return np.sqrt(LEAST_SQUARE if shifted < LEAST_SQUARE else shifted)


def from_z(z: Array, pollutant: Pollutant) -> Array:
    values: Array = (np.maximum(z, 0) ** 2 - SQRT_SHIFT) / pollutant.model_factor
    return values


def to_log(values: Array, pollutant: Pollutant) -> Array:
    return np.log(np.maximum(values, 0) * pollutant.model_factor + LOG_SHIFT)


def from_log(logs: Array, pollutant: Pollutant) -> Array:
    return (np.exp(logs) - LOG_SHIFT) / pollutant.model_factor
