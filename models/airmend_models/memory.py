"""Long memory: a robust ridge regression of a station on its neighbours, their lags and the time of day, over months.

All is in z. The region's anomaly is a weighted mean of how far each neighbour is from its own long mean, and a
neighbour's departure is its anomaly less the region's, or 0 where it is silent. The regression explains the station's z
less the region's anomaly.
"""

from typing import Any

import numpy as np
from scipy.linalg import cho_solve, cholesky

from airmend_models.arrays import Array, Network
from airmend_models.compiled import Record, kernel, part, record_type
from airmend_models.pollutants import Pollutant
from airmend_models.span import ONE, ZERO
from airmend_models.transform import to_z

MEMORY_HOURS = 96 * 24
HALF_LIFE_HOURS = 30 * 24
# A station needs this many readings for a fit, and a neighbour this share of them to be part of it.
FEWEST_HOURS, LEAST_OVERLAP = 48, 0.25
PLACES = 16
RIDGE = 100.0  # in hours
# Readings are kept as z in steps of 1 / Z_STEPS, which fits two bytes. 0 stands for no reading.
Z_STEPS, NO_READING = 400, 0

# The terms of the regression. A live fill has only the first LIVE_TERMS, as the rest lie an hour ahead.
HARMONICS = 5
NOW = 2 * HARMONICS
BEHIND = NOW + PLACES
LIVE_TERMS = AHEAD = BEHIND + 1 + PLACES
TERMS = AHEAD + 1 + PLACES

FIT = record_type(
    made=np.int64,  # the first `as_of` hour that may use it
    neighbours=(np.int64, PLACES),  # their identities, in the first `count` places
    count=np.int32,
    hours=np.float32,  # the weighted hours that it was fitted to; 0 if there is no fit
    error=np.float32,  # the mean absolute residual
    mean=np.float32,  # the station's
    means=(np.float32, PLACES),  # of each neighbour
    live=(np.float32, LIVE_TERMS),
    settled=(np.float32, TERMS),
    cycle=(np.float32, 24),  # the station's mean in each hour after midnight
)

_ANGLE = np.arange(24) * np.pi / 12
_DAY = np.stack([_ANGLE**0, np.sin(_ANGLE), np.cos(_ANGLE), np.sin(2 * _ANGLE), np.cos(2 * _ANGLE)], 1).astype("f4")
_NEARNESS = (1 / (np.arange(PLACES) + 3) ** 2).astype(np.float32)
_RECENCY = (0.5 ** (np.arange(MEMORY_HOURS)[::-1] / HALF_LIFE_HOURS)).astype(np.float32)


def pack(values: Array, pollutant: Pollutant) -> Array:
    """Readings, or NaN, as the uint16 that `remember` takes."""
    packed = np.empty(values.shape, np.uint16)
    _pack(np.ascontiguousarray(values, np.float32).ravel(), np.float32(pollutant.model_factor), packed.ravel())
    return packed


@kernel
def _pack(values: Array, factor: float, packed: Array) -> None:
    for at in range(len(values)):
        packed[at] = NO_READING if np.isnan(values[at]) else min(to_z(values[at], factor) * Z_STEPS + 0.5, 65535)


def remember(past: Array, last_hour: int, network: Network, stations: Array) -> Array:
    """A FIT for each of `stations`, from the MEMORY_HOURS up to `last_hour`. The caller sets `made`.

    `past[station, hour % MEMORY_HOURS]` holds the packed readings, with hours counted as `network.memory.origin` is.
    A fit depends on those hours of the station and of its nearest neighbours that reported with it, and on no more.
    """
    assert network.memory is not None
    fits = np.zeros(len(stations), FIT)
    hours = np.arange(last_hour + 1 - MEMORY_HOURS, last_hour + 1)
    for fit, station in zip(fits, stations.tolist(), strict=True):
        rows = network.neighbours[station]
        series = np.roll(past[np.append(station, rows[rows >= 0])], -(hours[0] % MEMORY_HOURS), axis=1)
        known = series != NO_READING
        if (count := np.count_nonzero(known[0])) < FEWEST_HOURS:
            continue
        chosen = np.flatnonzero(np.count_nonzero(known[1:] & known[0], axis=1) >= LEAST_OVERLAP * count)[:PLACES]
        fit["count"], fit["neighbours"][: len(chosen)] = len(chosen), network.memory.identity[rows[chosen]]
        time_of_day = (hours - network.memory.origin - network.midnight[station]) % 24
        _regress(series[0], series[1 + chosen], time_of_day, fit)
    return fits


def _regress(own: Array, others: Array, time_of_day: Array, fit: Record) -> None:
    z, weight = own / np.float32(Z_STEPS), _RECENCY * (own != NO_READING)
    fit["hours"] = weight.sum()
    fit["mean"] = mean = z @ weight / fit["hours"]
    fit["cycle"] = (np.bincount(time_of_day, weight * z) + mean) / (np.bincount(time_of_day, weight) + 1)

    terms, region = np.zeros((MEMORY_HOURS, TERMS), np.float32), np.empty(MEMORY_HOURS, np.float32)
    room = np.full((MEMORY_HOURS, PLACES), np.nan, np.float32)
    _list_terms(others, weight, time_of_day, fit["means"], room, region, terms)
    weight *= np.isfinite(region)
    target = np.nan_to_num(z - region - mean)
    if weight.sum() < 1:
        return
    # Least squares, and then again with less weight on large residuals, which comes near the least absolute error.
    rough = _ridge(terms[:, :BEHIND], target, weight)[1]
    miss = np.abs(target - terms[:, :BEHIND] @ rough.astype(np.float32))
    usual = miss @ weight / weight.sum() + 1e-3
    fit["live"], fit["settled"] = _ridge(terms, target, weight * usual / np.maximum(miss, usual))
    fit["error"] = np.abs(target - terms @ fit["settled"]) @ weight / weight.sum()
    fit["live"][0] += mean
    fit["settled"][0] += mean


def _ridge(terms: Array, target: Array, weight: Array) -> tuple[Array, Array]:
    """The coefficients of the live terms alone, and those of all."""
    root = np.sqrt(weight, dtype=np.float32)
    weighted = terms * root[:, None]
    gram, moments = (weighted.T @ weighted).astype(float), (target * root) @ weighted
    penalty = RIDGE * gram.diagonal()[NOW:BEHIND].mean() / gram[0, 0] + 1e-2
    factor = cholesky(gram + penalty * np.eye(len(gram)), check_finite=False)
    live = cho_solve((factor[:LIVE_TERMS, :LIVE_TERMS], False), moments[:LIVE_TERMS], check_finite=False)
    return live, cho_solve((factor, False), moments, check_finite=False)


@kernel
def _list_terms(
    others: Array, weight: Array, time_of_day: Array, means: Array, departures: Array, region: Array, terms: Array
) -> None:
    for place in range(len(others)):
        total = hours = ZERO
        for at in range(MEMORY_HOURS):
            total += weight[at] * np.float32(others[place, at])
            hours += weight[at] if others[place, at] != NO_READING else ZERO
        means[place] = total / hours / Z_STEPS
        for at in range(MEMORY_HOURS):
            packed = others[place, at]
            departures[at, place] = packed * np.float32(1 / Z_STEPS) - means[place] if packed else np.nan
    for at in range(MEMORY_HOURS):
        region[at] = find_departures(departures, at)
    for at in range(MEMORY_HOURS):
        if weight[at] > 0 and not np.isnan(region[at]):
            write_terms(departures, region, at, time_of_day[at], terms[at])


@part
def find_departures(anomalies: Array, at: int) -> float:
    """Turns one hour's anomalies into departures, and returns the region's: NaN if all neighbours are silent."""
    total = weights = ZERO
    for place in range(PLACES):
        known = not np.isnan(anomalies[at, place])
        total += _NEARNESS[place] * (anomalies[at, place] if known else ZERO)
        weights += _NEARNESS[place] * (ONE if known else ZERO)
    region: Any = total / weights
    for place in range(PLACES):
        anomalies[at, place] = ZERO if np.isnan(anomalies[at, place]) else anomalies[at, place] - region
    return float(region)


@part
def write_terms(departures: Array, region: Array, at: int, time_of_day: int, terms: Array) -> None:
    """The terms for one hour. An hour beside it in which all are silent counts as the same as this one."""
    behind = at - 1 if at > 0 and not np.isnan(region[at - 1]) else at
    ahead = at + 1 if at + 1 < len(region) and not np.isnan(region[at + 1]) else at
    for harmonic in range(HARMONICS):
        terms[harmonic] = _DAY[time_of_day, harmonic]
        terms[HARMONICS + harmonic] = _DAY[time_of_day, harmonic] * region[at]
    terms[BEHIND], terms[AHEAD] = region[behind] - region[at], region[ahead] - region[at]
    for place in range(PLACES):
        terms[NOW + place] = departures[at, place]
        terms[BEHIND + 1 + place] = departures[behind, place]
        terms[AHEAD + 1 + place] = departures[ahead, place]
