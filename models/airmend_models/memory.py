"""Long memory: a robust ridge regression of a station on its neighbours, their lags and the time of day, over months.

All is in z. The regression explains the station's z less the region's anomaly, by the terms of terms.py.
"""

import numpy as np

from airmend_models.arrays import Array, Network
from airmend_models.compiled import Record, kernel, part, record_type
from airmend_models.kriging import sum_products
from airmend_models.pollutants import Pollutant
from airmend_models.span import ZERO
from airmend_models.terms import BEHIND, LIVE_TERMS, NOW, PLACES, TERMS, find_departures, write_terms
from airmend_models.transform import to_z

MEMORY_HOURS = 96 * 24
HALF_LIFE_HOURS = 30 * 24
# A station needs this many readings for a fit, and a neighbour this share of them to be part of it.
FEWEST_HOURS, LEAST_OVERLAP = 48, 0.25
RIDGE_HOURS = 100.0
# An hour counts for less where the station strays from the region by more than this many times its usual distance.
OUTLYING = np.float32(2.5)
# Readings are kept as z in steps of 1 / Z_STEPS, which fits two bytes. 0 stands for no reading.
Z_STEPS, NO_READING = 400, 0

FIT = record_type(
    made=np.int64,  # the first `as_of` hour that may use it
    neighbours=(np.int64, PLACES),  # their identities, in the first `count` places
    count=np.int32,
    hours=np.float32,  # the weighted hours that it was fitted to; 0 if there is no fit
    error=np.float32,  # the root mean square residual
    mean=np.float32,  # the station's
    means=(np.float32, PLACES),  # of each neighbour
    live=(np.float32, LIVE_TERMS),
    settled=(np.float32, TERMS),
    cycle=(np.float32, 24),  # the station's mean in each hour after midnight
)

# The row after the terms is what they explain. `sum_products` takes rows in fours.
TARGET, _ROWS = TERMS, TERMS // 4 * 4 + 4
_ROOM = record_type(
    departures=(np.float32, (PLACES, MEMORY_HOURS + 2)),
    region=(np.float32, MEMORY_HOURS + 2),
    weight=(np.float32, MEMORY_HOURS + 2),
    terms=(np.float32, (_ROWS, MEMORY_HOURS)),
)
_LOWER_HALF = np.tri(_ROWS, dtype=bool)
_RECENCY = (0.5 ** (np.arange(MEMORY_HOURS)[::-1] / HALF_LIFE_HOURS)).astype(np.float32)
_Z_STEP = np.float32(1 / Z_STEPS)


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
    fits, room, sums = np.zeros(len(stations), FIT), np.zeros(1, _ROOM), np.zeros((_ROWS, _ROWS))
    first = last_hour + 1 - MEMORY_HOURS
    for at, station in enumerate(stations.tolist()):
        fit, rows = fits[at], network.neighbours[station]
        series = np.roll(past[np.append(station, rows[rows >= 0])], -first, axis=1)
        known = series != NO_READING
        if (count := np.count_nonzero(known[0])) < FEWEST_HOURS:
            continue
        overlap = np.array([np.count_nonzero(hours) for hours in known[1:] & known[0]])
        chosen = np.flatnonzero(overlap >= LEAST_OVERLAP * count)[:PLACES]
        fit["count"], fit["neighbours"][: len(chosen)] = len(chosen), network.memory.identity[rows[chosen]]
        time_of_day = (first - network.memory.origin - int(network.midnight[station])) % 24
        _summarise(series[0], series[1 + chosen], time_of_day, fits[at : at + 1], room, sums)
        if len(chosen):
            _solve(np.where(_LOWER_HALF, sums, sums.T), fit)
    return fits


def _solve(sums: Array, fit: Record) -> None:
    """Solves the normal equations, for the live terms alone and for all."""
    gram, moments, hours = sums[:TERMS, :TERMS], sums[TARGET, :TERMS], sums[0, 0]
    penalised = gram + (RIDGE_HOURS * gram.diagonal()[NOW:BEHIND].mean() / hours + 0.01) * np.eye(TERMS)
    fit["live"] = np.linalg.solve(penalised[:LIVE_TERMS, :LIVE_TERMS], moments[:LIVE_TERMS])
    fit["settled"] = slopes = np.linalg.solve(penalised, moments)
    fit["error"] = np.sqrt(max(sums[TARGET, TARGET] - slopes @ (2 * moments - gram @ slopes), 0) / hours)


@kernel
def _summarise(own: Array, others: Array, time_of_day: int, fits: Array, rooms: Array, sums: Array) -> None:
    """Sets the fit's means, and the lower half of the weighted `sums` of products of the terms and the target."""
    fit, room = fits[0], rooms[0]
    _learn_cycle(own, time_of_day, fit)
    departures, region, weight, terms = room.departures, room.region, room.weight, room.terms
    for place in range(PLACES):
        for at in range(MEMORY_HOURS + 2):
            departures[place, at] = np.nan
    for place in range(len(others)):
        total = hours = ZERO
        for at in range(MEMORY_HOURS):
            shared = _RECENCY[at] if (own[at] != NO_READING) & (others[place, at] != NO_READING) else ZERO
            total, hours = total + shared * np.float32(others[place, at]), hours + shared
        fit.means[place] = mean = total / hours * _Z_STEP
        for at in range(MEMORY_HOURS):
            if others[place, at] != NO_READING:
                departures[place, at + 1] = np.float32(others[place, at]) * _Z_STEP - mean
    find_departures(departures, np.int64(MEMORY_HOURS + 2), region, weight)
    write_terms(departures, region, np.int64(MEMORY_HOURS), time_of_day, terms)

    total = hours = ZERO
    for at in range(MEMORY_HOURS):
        known = (own[at] != NO_READING) & (not np.isnan(region[at + 1]))
        terms[TARGET, at] = np.float32(own[at]) * _Z_STEP - fit.mean - region[at + 1] if known else ZERO
        weight[at] = _RECENCY[at] if known else ZERO
        total, hours = total + weight[at] * abs(terms[TARGET, at]), hours + weight[at]
    limit = OUTLYING * total / hours + _Z_STEP
    for at in range(MEMORY_HOURS):
        weight[at] = np.sqrt(weight[at] * limit / max(abs(terms[TARGET, at]), limit))
    for row in range(TARGET + 1):
        for at in range(MEMORY_HOURS):
            terms[row, at] = terms[row, at] * weight[at] if weight[at] > ZERO else ZERO
    sum_products(terms, np.int64(TARGET + 1), sums)


@part
def _learn_cycle(own: Array, time_of_day: int, fit: Record) -> None:
    """The station's mean, and that in each hour of the day."""
    total = 0.0
    for hour in range(24):
        hour_total = hours = 0.0
        for at in range((hour - time_of_day) % 24, MEMORY_HOURS, 24):
            hour_total += _RECENCY[at] * own[at] * _Z_STEP
            hours += _RECENCY[at] * (own[at] != NO_READING)
        fit.cycle[hour] = hour_total / hours
        total, fit.hours = total + hour_total, fit.hours + hours
    fit.mean = total / fit.hours
    for hour in range(24):
        fit.cycle[hour] = fit.mean if np.isnan(fit.cycle[hour]) else fit.cycle[hour]
