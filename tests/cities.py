"""Small made-up networks as the estimators see them."""

import numpy as np

from airmend_models.arrays import Companions, Gaps, Memory, Network
from airmend_models.memory import FIT, MEMORY_HOURS, pack, remember
from airmend_models.pollutants import POLLUTANTS
from airmend_models.spatial import nearest


def network_of(values, latitude, longitude, limit=16):
    latitude, longitude = np.array(latitude, float), np.array(longitude, float)
    midnight = np.full(len(latitude), 5)
    values = np.ascontiguousarray(values, np.float32)
    return Network(values, *nearest(latitude, longitude, limit), latitude, longitude, midnight)


def city_air(stations, hours, rng):
    """Shared weather, a daily cycle of each station's own, and noise."""
    weather = np.convolve(rng.normal(size=hours + 47), 0.9 ** np.arange(48), "valid") * 0.2
    cycle = 0.3 * np.sin((np.arange(hours) + rng.uniform(0, 4, (stations, 1))) * np.pi / 12)
    return rng.uniform(20, 40, (stations, 1)) * np.exp(weather + cycle + rng.normal(0, 0.05, (stations, hours)))


def city(stations=8, days=12, seed=0):
    """A network with single lost hours, one station's outage and a 10 h blackout."""
    rng = np.random.default_rng(seed)
    values = city_air(stations, days * 24, rng)
    values[rng.random(values.shape) < 0.08] = np.nan
    values[0, -90:-60] = values[:, -40:-30] = np.nan
    return network_of(values, 50 + rng.uniform(0, 0.5, stations), 20 + rng.uniform(0, 0.5, stations))


def with_memory(network, hours_before=24):
    """Each station has a fit to all but the last hours."""
    hours, everyone = network.values.shape[1], np.arange(len(network.values))
    memory = Memory(np.zeros((len(everyone), 1), FIT), everyone, 0)
    past = np.full((len(everyone), MEMORY_HOURS), np.nan)
    known = np.arange(max(0, hours - hours_before - MEMORY_HOURS), hours - hours_before)
    past[:, known % MEMORY_HOURS] = network.values[:, known]
    network = network._replace(memory=memory)
    memory.fits[:, 0] = remember(pack(past, network.pollutant), known[-1], network, everyone)
    return network


def with_companions(network, **readings):
    values = np.stack(list(readings.values()), axis=1).astype(np.float32)
    return network._replace(companions=Companions(tuple(POLLUTANTS[name] for name in readings), values))


def gaps_of(network, days_later=None):
    """Every missing hour, as seen live or from a day close that many days after its own."""
    station, hour = map(np.ascontiguousarray, np.nonzero(np.isnan(network.values)))
    if days_later is None:
        return Gaps(station, hour, hour)
    close = hour - (hour - network.midnight[station]) % 24 + 26 + 24 * days_later
    return Gaps(station, hour, np.minimum(close, network.values.shape[1] - 1))
