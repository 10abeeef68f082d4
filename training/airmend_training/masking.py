"""Hides readings in the shapes of real outages."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from airmend_models.arrays import Array


def _log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), count)).round().astype(int)


def outages(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """A (stations, hours) mask: lost hours, stations down for hours to weeks, and providers or networks down."""
    stations, hours = shape
    hidden = rng.random(shape) < rng.uniform(0.01, 0.05)
    count = rng.poisson(stations * hours / rng.uniform(200, 600))
    lengths = np.where(rng.random(count) < 0.02, _log_uniform(rng, 96, 500, count), _log_uniform(rng, 2, 96, count))
    for station, start, length in zip(
        rng.integers(stations, size=count), rng.integers(hours, size=count), lengths, strict=True
    ):
        hidden[station, start : start + length] = True
    count = rng.poisson(hours / 110)
    lengths = np.where(rng.random(count) < 0.04, _log_uniform(rng, 10, 72, count), _log_uniform(rng, 1, 10, count))
    for start, length in zip(rng.integers(hours, size=count), lengths, strict=True):
        hidden[rng.random(stations) < rng.choice([1, 1, 1, 0.8, 0.4]), start : start + length] = True
    return hidden


def borrowed_outages(pm25: Array, hours: int, rng: np.random.Generator) -> Array:
    """The network's own gaps from another time. A break between campaigns lends none, nor a station hardly running."""
    running = np.flatnonzero(maximum_filter1d(np.isfinite(pm25).any(axis=0), 24))
    missing = np.isnan(pm25[:, running.take(rng.integers(len(running)) + np.arange(hours), mode="wrap")])
    borrowed: Array = missing & (missing.mean(axis=1, keepdims=True) < 0.6)
    return borrowed
