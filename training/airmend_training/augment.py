"""Makes other networks out of the few that there are."""

import numpy as np

from airmend_models.arrays import Array, Network
from airmend_models.local_statistics import CANDIDATES
from airmend_models.pollutants import DEFAULT_POLLUTANT
from airmend_models.spatial import nearest
from airmend_models.transform import SQRT_SHIFT
from airmend_training.smoke import smoke

SMOKE_SHARE = 0.25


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


def _drift(network: Network, rng: np.random.Generator) -> None:
    """A wind that brings each change to one side of the network hours before the other."""
    downwind = np.nan_to_num(network.longitude)
    delays = ((downwind - downwind.min()) / (np.ptp(downwind) + 0.1) * rng.uniform(1, 6)).round().astype(int)
    for readings in (network.values, *(network.companions or ())[1:]):
        for station, delay in enumerate(delays):
            readings[station] = np.roll(readings[station], delay, axis=-1)


def _other_instruments(values: Array, rng: np.random.Generator) -> Array:
    """Other calibrations, and sometimes more noise in whole numbers."""
    stations = len(values), 1
    if rng.random() < 0.3:
        values = values * np.exp(rng.normal(0, 0.15, stations)) + rng.normal(0, 1, stations)
    if rng.random() < 0.15:
        noise = rng.exponential(0.2, stations) * np.sqrt(np.abs(values) + SQRT_SHIFT)
        values = (values + noise * rng.standard_normal(values.shape, np.float32)).round()
    return values


def augment(network: Network, smoke_hours: int, rng: np.random.Generator) -> Network:
    """Smoke comes only in the last `smoke_hours`, so that all which was learned before is of clean air."""
    network = network.select(_thin(network, rng))
    latitude, longitude = _rearrange(network.latitude, network.longitude, rng)
    neighbours, km = nearest(latitude, longitude, CANDIDATES)
    midnight = (network.midnight + rng.integers(-1, 2)) % 24
    network = network._replace(neighbours=neighbours, km=km, latitude=latitude, longitude=longitude, midnight=midnight)
    if rng.random() < 0.2:
        _drift(network, rng)

    level, factor = np.float32(np.exp(rng.uniform(-0.7, 0.7))), np.float32(network.pollutant.model_factor)
    values = network.values * (level * factor)
    if network.companions:
        network.companions.values[:] *= level * np.exp(rng.normal(0, 0.1, (len(network.companions.pollutants), 1)))
    elif rng.random() < 0.4:  # sharper or softer episodes
        values *= (np.abs(values) / 30 + 0.2) ** np.float32(rng.uniform(-0.2, 0.2))
    if not network.companions and network.pollutant == DEFAULT_POLLUTANT and rng.random() < SMOKE_SHARE:
        values[:, -smoke_hours:] += smoke(latitude, longitude, smoke_hours, rng)
    return network._replace(values=np.ascontiguousarray(_other_instruments(values, rng) / factor, np.float32))
