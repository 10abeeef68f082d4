"""The inputs that come from the span around a gap."""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.base import FRESH_HOURS, Base
from airmend_models.compiled import Record, part
from airmend_models.inputs import or_zero, scale
from airmend_models.learned_inputs import BORDER, BORDER_HOURS
from airmend_models.local_statistics import NEIGHBOURS, error_at
from airmend_models.span import (
    FIRST_AFTER,
    LAST_BEFORE,
    ZERO,
    Gap,
    change_between,
    closeness,
    has_an_end,
    interpolate,
    share_of_later,
    z_at,
)

BORDER_SCALES = BORDER.scales


@part
def neighbour_corrections(gap: Gap, place: int, local: Record, observed: Record, base: Base, row: Record) -> None:
    relation, level = local.relations[place], observed.level[place]
    other, since, until = relation.station, observed.since[place], observed.until[place]
    row.to_level = np.float32(level - base.z)
    row.recent_error = relation.recent_error
    row.start_error = error_at(local, place, LAST_BEFORE)
    row.end_error = error_at(local, place, FIRST_AFTER)
    row.error_before_start = error_at(local, place, LAST_BEFORE - 1)
    row.error_after_end = error_at(local, place, FIRST_AFTER + 1)
    row.to_bridged_level = row.to_level + base.share_before * row.start_error + base.share_after * row.end_error
    row.step_back = change_between(gap, other, since, since - 1)
    row.step_ahead = change_between(gap, other, until, until + 1)
    row.two_steps_back = change_between(gap, other, since, since - 2)
    row.two_steps_ahead = change_between(gap, other, until, until + 2)
    row.change_while_silent = change_between(gap, other, since, until)
    row.step_from_start = change_between(gap, other, gap.before, gap.before - 1)
    row.step_from_end = change_between(gap, other, gap.after, gap.after + 1)
    row.error_at_level = relation.gain * (level - local.mean)
    row.bias = relation.bias


@part
def neighbour_context(gap: Gap, place: int, local: Record, observed: Record, row: Record) -> None:
    relation = local.relations[place]
    row.heard = 1
    row.kriging_weight = observed.weight[place]
    row.last_within_hours = closeness(gap.hour, observed.since[place], FRESH_HOURS)
    row.next_within_hours = closeness(gap.hour, observed.until[place], FRESH_HOURS)
    row.error_size = np.sqrt(local.covariance[place, place])
    row.recent_error_size = np.sqrt(relation.recent_square)
    row.overlap = relation.overlap / (relation.overlap + 24)
    row.ends_known = (local.errors[place, LAST_BEFORE] != 0) + (local.errors[place, FIRST_AFTER] != 0)
    row.lag = np.float64(relation.lag) / (local.change_square + local.residual_square)
    row.recent_lag = np.float64(relation.recent_lag) / (local.recent_change_square + local.recent_residual_square)
    row.gain = relation.gain
    row.follows = relation.follows
    row.explains = relation.explains
    row.root_distance = np.sqrt(relation.km) + 0.1
    row.east = relation.east_km / row.root_distance
    row.north = relation.north_km / row.root_distance


@part
def other_estimates(by_ses_idw: float, by_dcceof: float, base: Base, row: Record) -> None:
    row.to_ses_idw = or_zero(by_ses_idw - base.z)
    row.to_dcceof = or_zero(by_dcceof - base.z)
    row.has_ses_idw = not np.isnan(by_ses_idw)
    row.has_dcceof = not np.isnan(by_dcceof)


@part
def station_corrections(gap: Gap, local: Record, base: Base, row: Record) -> None:
    station = gap.station
    row.to_kriged = base.kriged.z - base.z
    row.start_residual = base.kriged.residual_before
    row.end_residual = base.kriged.residual_after
    row.recent_residual = local.recent_residual
    row.step_from_start = change_between(gap, station, gap.before, gap.before - 1)
    row.step_from_end = change_between(gap, station, gap.after, gap.after + 1)
    row.to_start = or_zero(z_at(gap, station, gap.before) - base.z)
    row.to_end = or_zero(z_at(gap, station, gap.after) - base.z)
    row.to_line = or_zero(interpolate(gap, station, gap.before, gap.after) - base.z)
    row.to_mean = local.mean - base.z if has_an_end(gap) else 0.0
    row.to_yesterday = or_zero(z_at(gap, station, gap.hour - 24) - base.z)


@part
def daily_corrections(gap: Gap, local: Record, row: Record) -> None:
    if gap.before < 0:
        row.usual_residual = row.usual_residual_bend = row.usual_cycle_bend = 0
        return
    cycle, usual = local.daily_z, local.daily_residual
    # The cycles begin with the hour after the start, so the start is their last hour. There the cycle of z is 0.
    start, now, end = 23, (gap.hour - gap.before - 1) % 24, (gap.after - gap.before - 1) % 24
    share = share_of_later(gap.hour, gap.before, gap.after)
    row.usual_residual = (usual[(now + 23) % 24] + 2 * usual[now] + usual[(now + 1) % 24]) / 4
    row.usual_residual_bend = usual[now] - (1 - share) * usual[start] - share * usual[end]
    row.usual_cycle_bend = cycle[now] - share * cycle[end]


@part
def kriged_corrections(neighbours: Array, row: Record) -> None:
    before_start = after_end = step_back = step_ahead = ZERO
    for place in range(NEIGHBOURS):
        neighbour = neighbours[place]
        before_start += neighbour.kriging_weight * neighbour.error_before_start
        after_end += neighbour.kriging_weight * neighbour.error_after_end
        step_back += neighbour.kriging_weight * neighbour.step_back
        step_ahead += neighbour.kriging_weight * neighbour.step_ahead
    row.residual_before_start = before_start
    row.residual_after_end = after_end
    row.region_step_back = step_back
    row.region_step_ahead = step_ahead


@part
def station_context(gap: Gap, local: Record, base: Base, row: Record) -> None:
    row.start_within_hours = closeness(gap.hour, gap.before, FRESH_HOURS)
    row.end_within_hours = closeness(gap.hour, gap.after, FRESH_HOURS)
    row.start_within_days = closeness(gap.hour, gap.before, 24.0)
    row.end_within_days = closeness(gap.hour, gap.after, 24.0)
    row.way_through_gap = share_of_later(gap.hour, gap.before, gap.after)
    row.start_share = base.share_before
    row.end_share = base.share_after
    row.memory = local.memory
    row.freshness = base.freshness
    row.reporting = np.sqrt(base.used) if base.freshness == 1 else 0
    row.history = local.hours / (local.hours + 48)
    row.kriging_error = np.sqrt(base.kriged.variance)
    row.disagreement = base.kriged.disagreement
    row.change_size = np.sqrt(local.change_square)
    row.recent_change_size = np.sqrt(local.recent_change_square)
    row.recent_residual_size = np.sqrt(local.recent_residual_square)
    row.base = base.z
    row.log_spread = np.log(base.spread)


@part
def time_of_day(hours_since_midnight: int, row: Record) -> None:
    angle = hours_since_midnight % 24 * (np.pi / 12)
    sine, cosine = np.float32(np.sin(angle)), np.float32(np.cos(angle))
    row.day_sine = sine
    row.day_cosine = cosine
    row.half_day_sine = 2 * sine * cosine
    row.half_day_cosine = 2 * cosine * cosine - 1


@part
def describe_borders(local: Record, spread: float, row: Record, borders: Array) -> None:
    for side, (edge, outwards) in enumerate(((LAST_BEFORE, -1), (FIRST_AFTER, 1))):
        for away in range(BORDER_HOURS):
            at = edge + outwards * away
            if not np.isnan(local.z[at]):
                row.from_edge = local.z[at] - local.z[edge]
                row.known = 1
                row.residual = local.residual[at]
                scale(row.quantities, BORDER_SCALES, spread, borders[side, BORDER_HOURS - 1 - away])
