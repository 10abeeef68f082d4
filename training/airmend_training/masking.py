"""Hides readings in the shapes of real outages."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from airmend_models.arrays import Array, Companions
from airmend_models.outages import LOST_HOURS, STATION_OUTAGES, OutageKind

# Each kind, and its share of the stations' outages or of the blackouts.
STATION_MIX = {STATION_OUTAGES: 0.98, OutageKind(96, 500): 0.02}
BLACKOUT_MIX = {OutageKind(1, 10): 0.96, OutageKind(10, 72): 0.04}
HOURS_PER_BLACKOUT = 110
# The share of the stations that a blackout takes: mostly all, and sometimes those of one provider.
BLACKOUT_REACH = (1, 1, 1, 0.8, 0.4)
# The share of the companions that report nonsense while the instrument beside them is down.
FAULTY_SHARE = 0.02


def outages(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """A (stations, hours) mask: lost hours, stations down for hours to weeks, and providers or networks down."""
    stations, hours = shape
    hidden = LOST_HOURS.draw(rng.uniform(0.01, 0.05), shape, rng).mask(shape)
    hours_per_outage = rng.uniform(200, 600)
    for kind, share in STATION_MIX.items():
        hidden |= kind.draw(share / hours_per_outage, shape, rng).mask(shape)
    for kind, share in BLACKOUT_MIX.items():
        blackouts = kind.draw(share / HOURS_PER_BLACKOUT, (1, hours), rng)
        for start, length in zip(blackouts.start, blackouts.length, strict=True):
            hidden[rng.random(stations) < rng.choice(BLACKOUT_REACH), start : start + length] = True
    return hidden


def surviving(companions: Companions, hidden: Array, rng: np.random.Generator) -> Companions:
    """What is left of the other instruments: some fail with the `hidden` readings, some alone, and some go wrong."""
    values = companions.values.copy()
    stations = len(values)
    shared = rng.choice([0, rng.random()], p=[0.6, 0.4])
    for kind, pollutant in enumerate(companions.pollutants):
        own = values[:, kind]
        wrong = hidden & (rng.random((stations, 1)) < FAULTY_SHARE)
        own[wrong] = own[wrong] * rng.choice([0, 0, 0.2, 5]) + rng.choice([0, 1, 20]) / pollutant.model_factor
        own[STATION_OUTAGES.draw(1 / 1500, own.shape, rng).mask(own.shape)] = np.nan
        if rng.random() < 0.15:
            own[:] = np.nan
    power_cuts = hidden & (rng.random((stations, 1)) < shared)
    values.transpose(0, 2, 1)[power_cuts] = np.nan
    return companions._replace(values=values)


def borrowed_outages(values: Array, hours: int, rng: np.random.Generator) -> Array:
    """The network's own gaps from another time. A break between campaigns lends none, nor a station hardly running."""
    running = np.flatnonzero(maximum_filter1d(np.isfinite(values).any(axis=0), 24))
    missing = np.isnan(values[:, running.take(rng.integers(len(running)) + np.arange(hours), mode="wrap")])
    borrowed: Array = missing & (missing.mean(axis=1, keepdims=True) < 0.6)
    return borrowed
