"""The learned model's inputs, the same in training and in service.

A base estimate (kriging, plus the residuals at the gap's ends as they fade) and a spread come first. The inputs are
differences from that base in units of that spread, and none names a station, so they mean the same on any network.
"""

from typing import NamedTuple

import numpy as np

from airmend_models import kriging as kr
from airmend_models import surroundings as su
from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Method, Network
from airmend_models.compiled import kernel, part
from airmend_models.dcceof import dcceof
from airmend_models.kriging import BEFORE, NEIGHBOURS, ROOT_LONG, SPAN, to_z
from airmend_models.ses_idw import ses_idw

INPUTS_VERSION = 1

# The first inputs of each kind are candidate corrections, which the model mixes; the rest say how far to trust them.
STATION_CORRECTIONS, STATION_INPUTS = 20, 44
NEIGHBOUR_CORRECTIONS, NEIGHBOUR_INPUTS = 12, 26
SES_IDW_INPUT, DCCEOF_INPUT, HAS_SES_IDW, HAS_DCCEOF = 0, 1, 20, 21
HEARD_INPUT, WEIGHT_INPUT = 12, 13
# The LSTM reads towards the gap from each side: z, whether it is known, and the residual, four hours a step.
STEPS, STEP_HOURS = 4, 4
STEP_INPUTS = 3 * STEP_HOURS

# A neighbour with no reading this close to the hour has nothing to say.
STALE_HOURS = 48
LEAST_SPREAD = 0.03
# Columns of `sightings`: a neighbour's z at the hour, or drawn between its readings at the hours SINCE and UNTIL.
LEVEL, SINCE, UNTIL, WEIGHT = range(4)


class Features(NamedTuple):
    station: Array  # (gaps, STATION_INPUTS)
    neighbours: Array  # (gaps, NEIGHBOURS, NEIGHBOUR_INPUTS)
    borders: Array  # (gaps, 2, STEPS, STEP_INPUTS)
    base: Array  # (gaps,) in z; NaN where there is nothing to go by
    spread: Array  # (gaps,) in z

    def method(self) -> Array:
        """The estimators that feed each value."""
        fed = (
            (self.station[:, HAS_SES_IDW] > 0) * Method.SES_IDW.value
            + (self.station[:, HAS_DCCEOF] > 0) * Method.DCCEOF.value
            + self.neighbours[:, :, HEARD_INPUT].any(axis=1) * Method.KRIGING.value
            + self.borders[:, :, -1, -2].any(axis=1) * Method.LSTM.value
        )
        method: Array = fed.astype(np.uint8)
        return method


def features(network: Network, gaps: Gaps, *, daily: bool) -> Features:
    count = len(gaps.station)
    made = Features(
        np.zeros((count, STATION_INPUTS), np.float32),
        np.zeros((count, NEIGHBOURS, NEIGHBOUR_INPUTS), np.float32),
        np.zeros((count, 2, STEPS, STEP_INPUTS), np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    _describe_gaps(
        network, gaps, ses_idw(network, gaps), dcceof(network, gaps) if daily else np.full(count, np.nan), made
    )
    return made


@part
def _nearest_reading(pm25: Array, hour: int, last: int, step: int) -> int:
    """The first hour with a reading from `hour` to `last`, or -1."""
    for at in range(hour, last + step, step):
        if pm25[at] == pm25[at]:
            return at
    return -1


@part
def _change(pm25: Array, hour: int, step: int, floor: int, horizon: int) -> float:
    """From z at `hour` to z `step` hours away; 0 if either is unknown."""
    if hour < 0 or not floor <= hour + step <= horizon:
        return 0.0
    change = to_z(pm25[hour + step]) - to_z(pm25[hour])
    return change if change == change else 0.0


@part
def _closeness(hour: float, other: float) -> float:
    return 0.0 if other < 0 else 2 / (2 + abs(hour - other))


@part
def _share_of_later(hour: int, earlier: int, later: int) -> float:
    """The later end's weight in a straight line between two hours, of which one may be -1."""
    if later < 0 or later == earlier:
        return 0.0
    return 1.0 if earlier < 0 else (hour - earlier) / (later - earlier)


@part
def _between(pm25: Array, hour: int, earlier: int, later: int) -> float:
    if earlier < 0 or later < 0:
        return to_z(pm25[max(earlier, later)]) if max(earlier, later) >= 0 else np.nan
    share = _share_of_later(hour, earlier, later)
    return (1 - share) * to_z(pm25[earlier]) + share * to_z(pm25[later])


@part
def _error_at(errors: Array, series: Array, place: int, at: int) -> float:
    """A neighbour's error in one hour of the span, or the others' if it was silent."""
    return errors[place, at] / ROOT_LONG[at] if errors[place, at] != 0 else series[su.RESIDUAL, at]


@part
def _describe_borders(series: Array, spread: float, borders: Array) -> None:
    for side in range(2):
        edge, outwards = (BEFORE - 1, -1) if side == 0 else (BEFORE, 1)
        for away in range(STEPS * STEP_HOURS):
            at, place = edge + outwards * away, STEPS * STEP_HOURS - 1 - away
            if series[su.Z, at] == series[su.Z, at]:
                step, first = place // STEP_HOURS, place % STEP_HOURS * 3
                borders[side, step, first] = (series[su.Z, at] - series[su.Z, edge]) / spread
                borders[side, step, first + 1] = 1
                borders[side, step, first + 2] = series[su.RESIDUAL, at] / spread


@kernel
def _describe_gaps(network: Network, gaps: Gaps, by_ses_idw: Array, by_dcceof: Array, made: Features) -> None:
    pm25 = network.pm25
    series, habits = np.empty((su.SERIES_COUNT, SPAN), np.float32), np.empty(su.HABIT_COUNT, np.float32)
    relations, errors = np.empty((NEIGHBOURS, kr.RELATION_SIZE), np.float32), np.empty((NEIGHBOURS, SPAN), np.float32)
    covariance, factor = np.empty((NEIGHBOURS, NEIGHBOURS), np.float32), np.empty((NEIGHBOURS, NEIGHBOURS), np.float32)
    sightings, weights = np.empty((NEIGHBOURS, 4), np.float32), np.empty(NEIGHBOURS, np.float32)
    chosen = np.empty(NEIGHBOURS, np.int64)
    studied, count = (-1, -1, -1, -1), 0
    for gap in range(len(gaps.station)):
        station, hour, horizon = gaps.station[gap], gaps.hour[gap], gaps.horizon[gap]
        own, floor = pm25[station], max(0, horizon - LOOKBACK_HOURS)
        before, after = _nearest_reading(own, hour - 1, floor, -1), _nearest_reading(own, hour + 1, horizon, 1)
        neighbours = network.neighbours[station]

        # 1. Learn the relations, once for all the hours of a gap.
        if studied != (station, before, after, horizon):
            studied, count = (station, before, after, horizon), 0
            squeeze = np.cos(np.radians(network.latitude[station]))
            while count < min(NEIGHBOURS, len(neighbours)) and neighbours[count] >= 0:
                east = ((network.longitude[neighbours[count]] - network.longitude[station] + 180) % 360 - 180) * squeeze
                north = network.latitude[neighbours[count]] - network.latitude[station]
                scale = network.km[station, count] / (np.sqrt(east * east + north * north) + 1e-12)
                relations[count, kr.EAST], relations[count, kr.NORTH] = east * scale, north * scale
                count += 1
            bounds = before, after, floor, horizon
            su.study(pm25, station, neighbours[:count], bounds, series, habits, relations, errors, covariance)

        # 2. Krige the neighbours that report, or in a blackout those whose readings are nearest in time.
        freshest = 0.0
        for place in range(count):
            other = pm25[neighbours[place]]
            since = _nearest_reading(other, hour, max(floor, hour - STALE_HOURS), -1)
            until = _nearest_reading(other, hour, min(horizon, hour + STALE_HOURS), 1)
            sightings[place, LEVEL] = _between(other, hour, since, until) + relations[place, kr.BIAS]
            sightings[place, SINCE], sightings[place, UNTIL], sightings[place, WEIGHT] = since, until, 0
            freshest = max(freshest, _closeness(hour, since), _closeness(hour, until))
        used = 0
        for place in range(count):
            if (
                max(_closeness(hour, sightings[place, SINCE]), _closeness(hour, sightings[place, UNTIL]))
                > 0.8 * freshest
            ):
                chosen[used] = place
                used += 1
        kriged, variance = 0.0, habits[su.SQUARE]
        residual_before = residual_after = residual_earlier = residual_later = disagreement = 0.0
        if used:
            variance = kr.krige(covariance, chosen, used, factor, weights)
            for at in range(used):
                place, weight = chosen[at], weights[at]
                sightings[place, WEIGHT] = weight
                kriged += weight * sightings[place, LEVEL]
                residual_before += weight * _error_at(errors, series, place, BEFORE - 1)
                residual_earlier += weight * _error_at(errors, series, place, BEFORE - 2)
                residual_after += weight * _error_at(errors, series, place, BEFORE)
                residual_later += weight * _error_at(errors, series, place, BEFORE + 1)
            for at in range(used):
                disagreement += abs(weights[at] * (sightings[chosen[at], LEVEL] - kriged))
        elif max(before, after) >= 0:
            kriged = habits[su.MEAN]
            residual_before = to_z(own[before]) - kriged if before >= 0 else 0.0
            residual_after = to_z(own[after]) - kriged if after >= 0 else 0.0
        else:  # neighbours that fell silent longer ago than STALE_HOURS are all there is
            kriged = np.nan
            for place in range(count - 1, -1, -1):
                other = pm25[neighbours[place]]
                since = _nearest_reading(other, hour, floor, -1)
                if since >= 0:
                    kriged = to_z(other[since])

        # 3. The base: the residuals at both ends fade into the gap, as in a first-order autoregression.
        memory = float(habits[su.MEMORY]) if freshest == 1 else 0.95
        from_before = memory ** float(hour - before) if before >= 0 else 0.0
        from_after = memory ** float(after - hour) if after >= 0 else 0.0
        both = 1 - (from_before * from_after) ** 2
        base = kriged + from_before * (1 - from_after**2) / both * residual_before
        base += from_after * (1 - from_before**2) / both * residual_after
        restless = habits[su.CHANGE_SQUARE] + habits[su.RECENT_CHANGE_SQUARE]
        spread = np.sqrt((restless + variance + habits[su.RECENT_SQUARE] + disagreement**2) / 5) + LEAST_SPREAD
        made.base[gap], made.spread[gap] = base, spread
        if base != base:
            continue

        # 4. Each neighbour's story.
        per_spread = 1 / spread
        slope_scale = 1 / (habits[su.CHANGE_SQUARE] + habits[su.SQUARE])
        recent_slope_scale = 1 / (habits[su.RECENT_CHANGE_SQUARE] + habits[su.RECENT_SQUARE])
        region_before = region_after = 0.0
        for place in range(count):
            other, row, relation = pm25[neighbours[place]], made.neighbours[gap, place], relations[place]
            level, since, until = sightings[place, LEVEL], int(sightings[place, SINCE]), int(sightings[place, UNTIL])
            if level != level:
                continue
            row[0] = (level - base) * per_spread
            row[1] = relation[kr.RECENT_ERROR] * per_spread
            row[2] = _error_at(errors, series, place, BEFORE - 1) * per_spread
            row[3] = _error_at(errors, series, place, BEFORE) * per_spread
            row[4] = _change(other, since, -1, floor, horizon) * per_spread
            row[5] = _change(other, until, 1, floor, horizon) * per_spread
            row[6] = _change(other, since, -2, floor, horizon) * per_spread
            row[7] = _change(other, until, 2, floor, horizon) * per_spread
            row[8] = _change(other, since, until - since, floor, horizon) * per_spread
            row[9] = relation[kr.GAIN] * (level - habits[su.MEAN]) * per_spread
            row[10] = relation[kr.BIAS] * per_spread
            row[11] = _change(other, before, -1, floor, horizon) * per_spread
            row[HEARD_INPUT], row[WEIGHT_INPUT] = 1, sightings[place, WEIGHT]
            row[14], row[15] = _closeness(hour, since), _closeness(hour, until)
            row[16] = np.sqrt(covariance[place, place]) * per_spread
            row[17] = np.sqrt(relation[kr.RECENT_SQUARE]) * per_spread
            row[18] = relation[kr.OVERLAP] / (relation[kr.OVERLAP] + 24)
            row[19] = 3 * relation[kr.LAG] * slope_scale
            row[20] = 2 * relation[kr.RECENT_LAG] * recent_slope_scale
            row[21] = 3 * relation[kr.GAIN]
            root_km = np.sqrt(network.km[station, place]) + 0.1
            row[22], row[23], row[24] = root_km / 4, relation[kr.EAST] / root_km / 4, relation[kr.NORTH] / root_km / 4
            row[25] = (errors[place, BEFORE - 1] != 0) + (errors[place, BEFORE] != 0)
            region_before += row[WEIGHT_INPUT] * row[4]
            region_after += row[WEIGHT_INPUT] * row[5]

        # 5. The station's own.
        row, share = made.station[gap], _share_of_later(hour, before, after)
        if by_ses_idw[gap] == by_ses_idw[gap]:
            row[SES_IDW_INPUT], row[HAS_SES_IDW] = (to_z(np.float32(by_ses_idw[gap])) - base) * per_spread, 1
        if by_dcceof[gap] == by_dcceof[gap]:
            row[DCCEOF_INPUT], row[HAS_DCCEOF] = (to_z(np.float32(by_dcceof[gap])) - base) * per_spread, 1
        row[2], row[3], row[4] = (kriged - base) * per_spread, region_before, region_after
        row[5], row[6] = residual_before * per_spread, residual_after * per_spread
        row[7], row[8] = residual_earlier * per_spread, residual_later * per_spread
        row[9] = habits[su.RECENT_RESIDUAL] * per_spread
        row[10] = _change(own, before, -1, floor, horizon) * per_spread
        row[11] = _change(own, after, 1, floor, horizon) * per_spread
        if before >= 0:
            cycle, usual, phase = series[su.DAILY_Z], series[su.DAILY_RESIDUAL], (hour - before - 1) % 24
            row[12] = (to_z(own[before]) - base) * per_spread
            row[13] = (usual[(phase + 23) % 24] + 2 * usual[phase] + usual[(phase + 1) % 24]) / 4 * per_spread
            row[14] = (usual[phase] - (1 - share) * usual[23] - share * usual[(after - before - 1) % 24]) * per_spread
            row[15] = (cycle[phase] - share * cycle[(after - before - 1) % 24]) * per_spread
        if after >= 0:
            row[16] = (to_z(own[after]) - base) * per_spread
        if max(before, after) >= 0:
            row[17] = (_between(own, hour, before, after) - base) * per_spread
            row[18] = (habits[su.MEAN] - base) * per_spread
            if 0 <= hour - 24 - floor and own[hour - 24] == own[hour - 24]:
                row[19] = (to_z(own[hour - 24]) - base) * per_spread
        row[22], row[23] = 2 * _closeness(hour, before), 2 * _closeness(hour, after)
        row[24], row[25] = _closeness(hour / 12, before / 12), _closeness(hour / 12, after / 12)
        row[26], row[27], row[28], row[29], row[30] = (
            share,
            from_before,
            from_after,
            2 * habits[su.MEMORY] - 1,
            freshest,
        )
        row[31], row[32] = np.sqrt(used) / 2 if freshest == 1 else 0, habits[su.HOURS] / (habits[su.HOURS] + 48)
        row[33], row[34] = np.sqrt(variance) * per_spread, disagreement * per_spread
        row[35] = np.sqrt(habits[su.CHANGE_SQUARE]) * per_spread
        row[36] = np.sqrt(habits[su.RECENT_CHANGE_SQUARE]) * per_spread
        row[37] = np.sqrt(habits[su.RECENT_SQUARE]) * per_spread
        row[38], row[39] = (base - 5) / 3, np.log(spread) + 1
        angle = (hour - network.midnight[station]) % 24 * (np.pi / 12)
        row[40], row[41] = np.sin(angle), np.cos(angle)
        row[42], row[43] = 2 * row[40] * row[41], 2 * row[41] ** 2 - 1
        _describe_borders(series, spread, made.borders[gap])
