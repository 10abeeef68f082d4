"""The learned model's inputs, the same in training and in service.

They are differences from the base estimate in units of its spread, and none names a station, so they mean the same
on any network. Changing one means a new INPUTS_VERSION.
"""

from typing import NamedTuple

import numpy as np

from airmend_models import kriging as kr
from airmend_models import surroundings as su
from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Method, Network
from airmend_models.base import (
    BACK,
    FORTH,
    Base,
    Sightings,
    between,
    closeness,
    estimate_base,
    nearest_reading,
    share_of_later,
)
from airmend_models.compiled import kernel, part
from airmend_models.dcceof import dcceof
from airmend_models.kriging import NEIGHBOURS, Bounds, to_z
from airmend_models.ses_idw import ses_idw
from airmend_models.surroundings import FIRST_AFTER, LAST_BEFORE, Surroundings, error_at

INPUTS_VERSION = 1

# The first inputs of each kind are candidate corrections, which the model mixes; the rest say how far to trust them.
STATION_CORRECTIONS, STATION_INPUTS = 20, 44
NEIGHBOUR_CORRECTIONS, NEIGHBOUR_INPUTS = 16, 32
HEARD_INPUT, WEIGHT_INPUT = 16, 17
# The LSTM reads towards the gap from each side: z, whether it is known, and the residual, four hours a step.
STEPS, STEP_HOURS = 4, 4
STEP_INPUTS = 3 * STEP_HOURS

SES_IDW, DCCEOF, KRIGING, LSTM = (method.value for method in Method)


class Features(NamedTuple):
    station: Array  # (gaps, STATION_INPUTS)
    neighbours: Array  # (gaps, NEIGHBOURS, NEIGHBOUR_INPUTS)
    borders: Array  # (gaps, 2, STEPS, STEP_INPUTS)
    base: Array  # (gaps,) in z; NaN where there is nothing to go by
    spread: Array  # (gaps,) in z
    method: Array  # (gaps,) the estimators that had something to say


def features(network: Network, gaps: Gaps, *, daily: bool) -> Features:
    by_dcceof = dcceof(network, gaps) if daily else np.full(len(gaps.station), np.nan)
    return describe(network, gaps, ses_idw(network, gaps), by_dcceof)


def describe(network: Network, gaps: Gaps, by_ses_idw: Array, by_dcceof: Array) -> Features:
    count = len(gaps.station)
    made = Features(
        np.zeros((count, STATION_INPUTS), np.float32),
        np.zeros((count, NEIGHBOURS, NEIGHBOUR_INPUTS), np.float32),
        np.zeros((count, 2, STEPS, STEP_INPUTS), np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
        np.zeros(count, np.uint8),
    )
    others = np.array([by_ses_idw, by_dcceof], np.float32)
    # numba types plain tuples several times faster than named ones.
    _describe(*map(tuple, (network, gaps, Surroundings.empty(), Sightings.empty(), made)), others)
    return made


@kernel
def _describe(network_: tuple, gaps_: tuple, learned_: tuple, seen_: tuple, made_: tuple, others: Array) -> None:
    network, gaps, made = Network(*network_), Gaps(*gaps_), Features(*made_)
    learned, seen = Surroundings(*learned_), Sightings(*seen_)
    studied = (-1, -1, -1, -1)
    for at in range(len(gaps.station)):
        station, hour, horizon = gaps.station[at], gaps.hour[at], gaps.horizon[at]
        own, floor = network.pm25[station], max(0, horizon - LOOKBACK_HOURS)
        before, after = nearest_reading(own, hour - 1, floor, BACK), nearest_reading(own, hour + 1, horizon, FORTH)
        gap = Bounds(station, before, after, floor, horizon)
        count, others_now = su.choose_neighbours(network.pm25, network.neighbours[station], hour, learned.ranks)
        if others_now or studied != (station, before, after, horizon):
            studied = station, before, after, horizon
            su.study(network, gap, count, learned)
        base = estimate_base(network, gap, hour, count, learned, seen)
        made.base[at], made.spread[at] = base.z, base.spread
        if base.z != base.z:
            continue
        row, method = made.station[at], KRIGING * (base.used > 0) + LSTM * (max(before, after) >= 0)
        for place in range(count):
            if seen.level[place] == seen.level[place]:
                _describe_neighbour(network, gap, hour, place, learned, seen, base, made.neighbours[at, place])
        for other in range(2):
            if others[other, at] == others[other, at]:
                row[other], row[STATION_CORRECTIONS + other] = to_z(others[other, at]) - base.z, 1
                method += DCCEOF if other else SES_IDW
        _offer_corrections(own, gap, hour, learned, base, made.neighbours[at], row)
        _describe_situation(gap, hour, hour - network.midnight[station], learned.habits, base, row)
        _describe_borders(learned.series, base.spread, made.borders[at])
        made.method[at] = method


@part
def _change(pm25: Array, gap: Bounds, hour: int, other: int) -> float:
    """From z at `hour` to z at `other`; 0 if either is unknown."""
    if hour < 0 or not gap.floor <= other <= gap.horizon:
        return 0.0
    change = to_z(pm25[other]) - to_z(pm25[hour])
    return change if change == change else 0.0


@part
def _describe_neighbour(
    network: Network, gap: Bounds, hour: int, place: int, learned: Surroundings, seen: Sightings, base: Base, row: Array
) -> None:
    series, habits, relations, errors, covariance, ranks = learned
    other, relation = network.pm25[network.neighbours[gap.station, ranks[place]]], relations[place]
    level, since, until = seen.level[place], seen.since[place], seen.until[place]
    # Its own estimate, and its errors at the ends of the gap.
    row[0], row[1] = level - base.z, relation[kr.RECENT_ERROR]
    row[2], row[3] = error_at(errors, series, place, LAST_BEFORE), error_at(errors, series, place, FIRST_AFTER)
    row[4], row[5] = error_at(errors, series, place, LAST_BEFORE - 1), error_at(errors, series, place, FIRST_AFTER + 1)
    row[6] = row[0] + base.share_before * row[2] + base.share_after * row[3]
    # Where it came from and where it went: a neighbour upwind is early, and one downwind is late.
    row[7], row[8] = _change(other, gap, since, since - 1), _change(other, gap, until, until + 1)
    row[9], row[10] = _change(other, gap, since, since - 2), _change(other, gap, until, until + 2)
    row[11] = _change(other, gap, since, until)
    row[12], row[13] = _change(other, gap, gap.before, gap.before - 1), _change(other, gap, gap.after, gap.after + 1)
    row[14], row[15] = relation[kr.GAIN] * (level - habits[su.MEAN]), relation[kr.BIAS]
    per_spread = 1 / base.spread
    for at in range(NEIGHBOUR_CORRECTIONS):
        row[at] *= per_spread
    # How good a witness it is.
    row[HEARD_INPUT], row[WEIGHT_INPUT] = 1, seen.weight[place]
    row[18], row[19] = closeness(hour, since, 2.0), closeness(hour, until, 2.0)
    row[20] = np.sqrt(covariance[place, place]) * per_spread
    row[21] = np.sqrt(relation[kr.RECENT_SQUARE]) * per_spread
    row[22] = relation[kr.OVERLAP] / (relation[kr.OVERLAP] + 24)
    row[23] = (errors[place, LAST_BEFORE] != 0) + (errors[place, FIRST_AFTER] != 0)
    row[24] = 3 * relation[kr.LAG] / (habits[su.CHANGE_SQUARE] + habits[su.SQUARE])
    row[25] = 2 * relation[kr.RECENT_LAG] / (habits[su.RECENT_CHANGE_SQUARE] + habits[su.RECENT_SQUARE])
    row[26], row[27], row[28] = 3 * relation[kr.GAIN], 3 * relation[kr.FOLLOWS] - 1.5, 3 * relation[kr.EXPLAINS] - 1.5
    root_km = np.sqrt(network.km[gap.station, ranks[place]]) + 0.1
    row[29], row[30], row[31] = root_km / 4, relation[kr.EAST] / root_km / 4, relation[kr.NORTH] / root_km / 4


@part
def _offer_corrections(
    own: Array, gap: Bounds, hour: int, learned: Surroundings, base: Base, neighbours: Array, row: Array
) -> None:
    """The station's corrections after the first two, which are to SES-IDW and to DCCEOF."""
    before, after, share = gap.before, gap.after, share_of_later(hour, gap.before, gap.after)
    row[2], row[3], row[4] = base.kriged - base.z, base.residual_before, base.residual_after
    row[5] = learned.habits[su.RECENT_RESIDUAL]
    row[6], row[7] = _change(own, gap, before, before - 1), _change(own, gap, after, after + 1)
    if before >= 0:  # the usual daily cycles, less what the ends of the gap already show of them
        cycle, usual = learned.series[su.DAILY_Z], learned.series[su.DAILY_RESIDUAL]
        phase, end_phase = (hour - before - 1) % 24, (after - before - 1) % 24
        row[8] = to_z(own[before]) - base.z
        row[9] = (usual[(phase + 23) % 24] + 2 * usual[phase] + usual[(phase + 1) % 24]) / 4
        row[10] = usual[phase] - (1 - share) * usual[23] - share * usual[end_phase]
        row[11] = cycle[phase] - share * cycle[end_phase]
    if after >= 0:
        row[12] = to_z(own[after]) - base.z
    if max(before, after) >= 0:
        row[13], row[14] = between(own, hour, before, after) - base.z, learned.habits[su.MEAN] - base.z
    if hour - 24 >= gap.floor and own[hour - 24] == own[hour - 24]:
        row[15] = to_z(own[hour - 24]) - base.z
    for at in range(16):
        row[at] /= base.spread
    for place in range(NEIGHBOURS):  # the residuals an hour further out, and the region's trend
        weight = neighbours[place, WEIGHT_INPUT]
        row[16] += weight * neighbours[place, 4]
        row[17] += weight * neighbours[place, 5]
        row[18] += weight * neighbours[place, 7]
        row[19] += weight * neighbours[place, 8]


@part
def _describe_situation(gap: Bounds, hour: int, since_midnight: int, habits: Array, base: Base, row: Array) -> None:
    row[22], row[23] = 2 * closeness(hour, gap.before, 2.0), 2 * closeness(hour, gap.after, 2.0)
    row[24], row[25] = closeness(hour, gap.before, 24.0), closeness(hour, gap.after, 24.0)
    row[26], row[27], row[28] = share_of_later(hour, gap.before, gap.after), base.share_before, base.share_after
    row[29], row[30] = 2 * habits[su.MEMORY] - 1, base.freshness
    row[31] = np.sqrt(base.used) / 2 if base.freshness == 1 else 0
    row[32] = habits[su.HOURS] / (habits[su.HOURS] + 48)
    row[33], row[34] = np.sqrt(base.variance) / base.spread, base.disagreement / base.spread
    row[35] = np.sqrt(habits[su.CHANGE_SQUARE]) / base.spread
    row[36] = np.sqrt(habits[su.RECENT_CHANGE_SQUARE]) / base.spread
    row[37] = np.sqrt(habits[su.RECENT_SQUARE]) / base.spread
    row[38], row[39] = (base.z - 5) / 3, np.log(base.spread) + 1
    angle = since_midnight % 24 * (np.pi / 12)
    row[40], row[41] = np.sin(angle), np.cos(angle)
    row[42], row[43] = 2 * row[40] * row[41], 2 * row[41] * row[41] - 1


@part
def _describe_borders(series: Array, spread: float, borders: Array) -> None:
    for side in range(2):
        edge, outwards = (LAST_BEFORE, BACK) if side == 0 else (FIRST_AFTER, FORTH)
        for away in range(STEPS * STEP_HOURS):
            at, place = edge + outwards * away, STEPS * STEP_HOURS - 1 - away
            if series[su.Z, at] == series[su.Z, at]:
                step, first = place // STEP_HOURS, place % STEP_HOURS * 3
                borders[side, step, first] = (series[su.Z, at] - series[su.Z, edge]) / spread
                borders[side, step, first + 1] = 1
                borders[side, step, first + 2] = series[su.RESIDUAL, at] / spread
