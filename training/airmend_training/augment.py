"""Makes other networks out of the few that there are."""

import numpy as np
from scipy.signal import lfilter

from airmend_models.arrays import Array, Network
from airmend_models.local_statistics import CANDIDATES
from airmend_models.pollutants import PM25
from airmend_models.spatial import nearest


def _thin(network: Network, rng: np.random.Generator) -> Array:
    """Which stations stay: mostly all, sometimes very few."""
    reporting = np.flatnonzero(np.isfinite(network.values).any(axis=1))
    share = rng.choice([1, rng.uniform(0.1, 1)], p=[0.7, 0.3])
    return rng.permutation(reporting)[: max(1, round(share * len(reporting)))]


def _rearrange(latitude: Array, longitude: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Turned, mirrored and stretched onto the equator, so that no prevailing wind or density is learned."""
    if np.isnan(latitude).all() or rng.random() < 0.03:
        return np.full_like(latitude, np.nan), np.full_like(latitude, np.nan)
    centre = np.nanmean(latitude)
    east = (longitude - np.nanmax(longitude) + 180) % 360 - 180
    plane = east * np.cos(np.radians(centre)) * rng.choice([-1, 1]) + 1j * (latitude - centre)
    plane *= np.exp(rng.uniform(-1.2, 0.4) + 2j * np.pi * rng.random())
    return plane.imag.copy(), plane.real.copy()


def _plumes(latitude: Array, longitude: Array, hours: int, rng: np.random.Generator) -> Array:
    """Smoke: patches that swell, drift and fade, far above anything in the station's past."""
    smoke, time = np.zeros((len(latitude), hours)), np.arange(hours)
    place = np.nan_to_num(longitude + 1j * latitude)[:, None]
    for _ in range(1 + hours // 200):
        peak, duration, reach = rng.integers(hours), rng.uniform(4, 40), rng.uniform(0.1, 0.8)
        track = rng.choice(place[:, 0]) + (time - peak) / duration * reach * (rng.normal() + 1j * rng.normal())
        gusts = lfilter([0.15], [1, -0.9], rng.normal(size=hours) + 0.7 * rng.normal(size=smoke.shape))
        spread = np.abs(place - track) ** 2 / reach**2 + ((time - peak) / duration) ** 2
        smoke += np.exp(rng.uniform(3.5, 6.5) + gusts - spread)
    return smoke


def _drift(values: Array, longitude: Array, rng: np.random.Generator) -> Array:
    """A wind that brings each change to one side of the network hours before the other."""
    downwind = np.nan_to_num(longitude)
    delay = ((downwind - downwind.min()) / (np.ptp(downwind) + 0.1) * rng.uniform(1, 6)).round().astype(int)
    return np.take_along_axis(values, np.maximum(np.arange(values.shape[1]) - delay[:, None], 0), axis=1)


def augment(network: Network, rng: np.random.Generator) -> Network:
    kept = _thin(network, rng)
    latitude, longitude = _rearrange(network.latitude[kept], network.longitude[kept], rng)
    values = network.values[kept] * np.exp(rng.uniform(-0.8, 0.8))
    stations, shift = (len(kept), 1), 5 / network.pollutant.model_factor
    unit = PM25.model_factor / network.pollutant.model_factor  # the concentrations below were chosen for PM25
    if rng.random() < 0.25:
        values = _drift(values, longitude, rng)
    if rng.random() < 0.4:  # sharper or softer episodes
        values = values * (np.abs(values) / (30 * unit) + 0.2) ** rng.uniform(-0.2, 0.2)
    if rng.random() < 0.08:
        values = values + unit * _plumes(latitude, longitude, values.shape[1], rng)
    if rng.random() < 0.3:  # other instruments
        values = values * np.exp(rng.normal(0, 0.15, stations)) + rng.normal(0, unit, stations)
    if rng.random() < 0.2:
        noise = rng.exponential(0.2, stations) * np.sqrt((np.abs(values) + shift) * unit)
        values = ((values + noise * rng.normal(size=values.shape)) / unit).round() * unit
    midnight = (network.midnight[kept] + rng.integers(-1, 2)) % 24
    neighbours, km = nearest(latitude, longitude, CANDIDATES)
    values = np.ascontiguousarray(values, np.float32)
    return Network(values, neighbours, km, latitude, longitude, midnight, network.pollutant)
