"""Hides readings in the shapes of real outages."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from airmend_models.arrays import Array
from airmend_models.outages import LOST_HOURS, STATION_OUTAGES, OutageKind

# Each kind, and its share of the stations' outages or of the blackouts.
STATION_MIX = {STATION_OUTAGES: 0.98, OutageKind(96, 500): 0.02}
BLACKOUT_MIX = {OutageKind(1, 10): 0.96, OutageKind(10, 72): 0.04}
HOURS_PER_BLACKOUT = 110
# The share of the stations that a blackout takes: mostly all, and sometimes those of one provider.
BLACKOUT_REACH = (1, 1, 1, 0.8, 0.4)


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


def borrowed_outages(values: Array, hours: int, rng: np.random.Generator) -> Array:
    """The network's own gaps from another time. A break between campaigns lends none, nor a station hardly running."""
    running = np.flatnonzero(maximum_filter1d(np.isfinite(values).any(axis=0), 24))
    missing = np.isnan(values[:, running.take(rng.integers(len(running)) + np.arange(hours), mode="wrap")])
    borrowed: Array = missing & (missing.mean(axis=1, keepdims=True) < 0.6)
    return borrowed
