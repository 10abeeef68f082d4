"""Made-up wildfire smoke, in the units of PM2.5: narrow, moving, and up to a hundred times a usual background."""

import numpy as np
from scipy.signal import lfilter

from airmend_models.arrays import Array

KM_PER_DEGREE = 111


def _gusts(shape: int | tuple[int, ...], memory: float, rng: np.random.Generator) -> Array:
    """Noise with a spread of 1, which keeps `memory` of itself each hour."""
    noise: Array = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape))
    return noise


def _fire(place: Array, hours: int, rng: np.random.Generator) -> Array:
    """A fire that burns for days near a station. Its plume widens downwind, and swings with the wind."""
    time = np.arange(hours)
    origin = rng.choice(place[:, 0]) + np.exp(rng.uniform(1.5, 4.5) + 2j * np.pi * rng.random())
    wind = 2 * np.pi * rng.random() + rng.uniform(0.4, 1.5) * _gusts(hours, 0.97, rng)
    wind += rng.uniform(0, 0.6) * np.sin(time * np.pi / 12 + 2 * np.pi * rng.random())
    km = np.abs(place - origin)
    late = np.maximum(time - (km / rng.uniform(8, 30)).astype(int), 0)  # the hour in which the smoke set out
    off_axis = 2 * np.sin((np.angle(place - origin) - wind[late]) / 2) * km
    burning = 0.6 * _gusts(hours, 0.9, rng) - ((time - rng.integers(hours)) / rng.uniform(24, 150)) ** 2
    across = off_axis / (rng.uniform(2, 10) + km * rng.uniform(0.15, 0.6))
    plume: Array = np.exp(rng.uniform(4.5, 7.5) + burning[late] - across**2) / (1 + km / 30)
    return plume


def _cloud(place: Array, hours: int, rng: np.random.Generator) -> Array:
    """A patch from a distant fire, which swells, drifts across and fades, within hours or over days."""
    duration, reach = np.exp(rng.uniform(1, 4)), np.exp(rng.uniform(2.3, 5))
    since_peak = (np.arange(hours) - rng.integers(hours)) / duration
    track = rng.choice(place[:, 0]) + since_peak * reach * (rng.normal() + 1j * rng.normal())
    away = np.abs(place - track) ** 2 / reach**2 + since_peak**2
    cloud: Array = np.exp(rng.uniform(3.5, 6.8) + 0.3 * _gusts(hours, 0.9, rng) - away)
    return cloud


def smoke(latitude: Array, longitude: Array, hours: int, rng: np.random.Generator) -> Array:
    """(stations, hours), for stations near the equator."""
    place = np.nan_to_num(longitude + 1j * latitude)[:, None] * KM_PER_DEGREE
    aloft = sum(kind(place, hours, rng) for kind in (_fire, _cloud) for _ in range(rng.integers(1, 4)))
    # How much reaches a monitor depends on its valley, where smoke pools at night, and on chance.
    night = np.sin(np.arange(hours) * np.pi / 12 + 2 * np.pi * rng.random() + rng.normal(0, 0.7, place.shape))
    local = rng.normal(0, 0.5, place.shape) + rng.uniform(0, 1, place.shape) * night
    local += _gusts((len(place), hours), 0.85, rng)
    at_monitors: Array = aloft * np.exp(rng.uniform(0.1, 0.6) * local)
    return at_monitors
