"""Air quality indices. Hours come as (stations, hours), newest first, NaN where missing."""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.pollutants import Scale

SPAN_HOURS = {"nowcast": 12, "hour": 1, "24h": 24}
FEWEST_HOURS_OF_24 = 16  # India's rule


def weights(average: str, hours: Array) -> Array:
    """Each hour's share in the average that a scale applies to. A row is NaN where too few hours are present."""
    hours = np.asfortranarray(hours)  # numpy works across many stations faster than along a few hours
    present = ~np.isnan(hours)
    weight = present.astype(float)
    if average == "nowcast":
        highest = np.fmax.reduce(hours, axis=1, initial=1e-9)
        steadiness = np.fmax(np.fmin.reduce(hours, axis=1) / highest, 0.5)
        weight *= np.exp(np.arange(hours.shape[1])[:, None] * np.log(steadiness)).T
        enough = present[:, :3].sum(axis=1) >= 2
    else:
        enough = present.sum(axis=1) >= (FEWEST_HOURS_OF_24 if average == "24h" else 1)
    return weight / np.where(enough, weight.sum(axis=1), np.nan)[:, None]


def weighted(weight: Array, hours: Array) -> Array:
    """Negative readings count as 0."""
    return (weight * np.fmax(hours, 0, order="F")).sum(axis=1)


def averaged(average: str, hours: Array, decimals: int = 1) -> Array:
    """The US EPA's NowCast, the hour or the 24 h mean, truncated. NaN where too few hours are present."""
    # Without the nudge, twelve readings of 9.1 sum to just under 9.1 and truncate to 9.0.
    return np.floor(weighted(weights(average, hours), hours) * 10**decimals + 1e-3) / 10**decimals


def band_of(scale: Scale, averages: Array) -> Array:
    """Positions in `scale.bands`; -1 for NaN."""
    return np.where(np.isnan(averages), -1, np.searchsorted(scale.bounds, averages))


def index_of(scale: Scale, averages: Array) -> Array:
    """The scale's number, such as the US AQI. NaN for a scale that has only bands."""
    if not scale.index_at:
        return np.full(len(averages), np.nan)
    tops, indices = np.array([(0, 0), *scale.index_at]).T
    piece = np.clip(tops.searchsorted(averages), 1, len(tops) - 1)
    low, first = tops[piece - 1], indices[piece - 1]
    if scale.step:
        low, first = low + scale.step * (piece > 1), first + (piece > 1)
    index = first + (averages - low) / (tops[piece] - low) * (indices[piece] - first)
    index = np.ceil(index - 1e-9) if scale.rounds_up else np.floor(index + 0.5)
    # Rounding must not take a value that is just inside a band back to the last index of the band below.
    lowest = indices[piece - 1] + (piece > 1)
    return np.clip(index, lowest, np.inf if scale.open_ended else indices[-1])
