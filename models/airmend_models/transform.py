"""The scales on which the models work, because a concentration's error grows with its level."""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.pollutants import Pollutant

LEAST_SQUARE = np.float32(0.25)  # keeps z real, and its slope finite, for a reading far below zero


@part
def to_z(value: float, shift: float) -> float:
    """z = sqrt(value + `Pollutant.sqrt_shift`), in which errors are about as large in smoke as in clean air."""
    shifted = value + shift
    return np.sqrt(LEAST_SQUARE if shifted < LEAST_SQUARE else shifted)


def from_z(z: Array, pollutant: Pollutant) -> Array:
    values: Array = np.maximum(z, 0) ** 2 - pollutant.sqrt_shift
    return values


def to_log(values: Array, pollutant: Pollutant) -> Array:
    return np.log(np.maximum(values, 0) + pollutant.log_shift)


def from_log(logs: Array, pollutant: Pollutant) -> Array:
    return np.exp(logs) - pollutant.log_shift
