"""The base estimate of one hour: the neighbours kriged, plus the residuals at the gap's ends as they fade."""

from typing import NamedTuple

import numpy as np

from airmend_models import kriging as kr
from airmend_models import surroundings as su
from airmend_models.arrays import Array, Network
from airmend_models.compiled import part
from airmend_models.kriging import NEIGHBOURS, Bounds, to_z
from airmend_models.surroundings import Surroundings, error_at

# A neighbour with no reading this close to the hour has nothing to say.
STALE_HOURS = 72
# With no neighbour reporting, a residual is the best guide there is, and fades only slowly.
BLACKOUT_MEMORY = 0.95
LEAST_SPREAD = 0.03
BACK, FORTH = np.int64(-1), np.int64(1)


class Sightings(NamedTuple):
    """The neighbours in one hour."""

    level: Array  # z plus the bias, drawn between the readings at `since` and `until`; NaN if stale
    weight: Array
    since: Array  # the hour itself if it reported, or -1
    until: Array
    chosen: Array  # the rest is room for kriging
    solved: Array
    factor: Array

    @staticmethod
    def empty() -> "Sightings":
        numbers, places = np.empty((3 + NEIGHBOURS, NEIGHBOURS), np.float32), np.empty((3, NEIGHBOURS), np.int64)
        return Sightings(numbers[0], numbers[1], places[0], places[1], places[2], numbers[2], numbers[3:])


class Base(NamedTuple):
    z: float  # NaN if there is nothing to go by
    spread: float  # a rough size of its error
    kriged: float
    variance: float
    disagreement: float
    used: int
    freshness: float  # 1 if a neighbour reported, less the longer the blackout
    share_before: float  # of the residual before the gap
    share_after: float
    residual_before: float
    residual_after: float


@part
def nearest_reading(pm25: Array, hour: int, last: int, step: int) -> int:
    """The first hour with a reading from `hour` to `last`, or -1."""
    while (last - hour) * step >= 0:
        if pm25[hour] == pm25[hour]:
            return hour
        hour += step
    return -1


@part
def closeness(hour: int, other: int, half_hours: float) -> float:
    return 0.0 if other < 0 else half_hours / (half_hours + abs(hour - other))


@part
def share_of_later(hour: int, earlier: int, later: int) -> float:
    """The later end's weight in a straight line between two hours, of which one may be -1."""
    if later < 0 or later == earlier:
        return 0.0
    return 1.0 if earlier < 0 else (hour - earlier) / (later - earlier)


@part
def between(pm25: Array, hour: int, earlier: int, later: int) -> float:
    if earlier < 0 or later < 0 or earlier == later:
        return to_z(pm25[max(earlier, later)]) if max(earlier, later) >= 0 else np.nan
    share = share_of_later(hour, earlier, later)
    return (1 - share) * to_z(pm25[earlier]) + share * to_z(pm25[later])


@part
def _sight(
    network: Network, gap: Bounds, hour: int, count: int, learned: Surroundings, seen: Sightings
) -> tuple[int, float]:
    """Chooses the neighbours that report, or in a blackout the freshest. Returns their number and freshness."""
    freshness = 0.0
    for place in range(count):
        other = network.pm25[network.neighbours[gap.station, learned.ranks[place]]]
        since = nearest_reading(other, hour, max(gap.floor, hour - STALE_HOURS), BACK)
        until = nearest_reading(other, hour, min(gap.horizon, hour + STALE_HOURS), FORTH)
        seen.level[place] = between(other, hour, since, until) + learned.relations[place, kr.BIAS]
        seen.since[place], seen.until[place] = since, until
        seen.weight[place] = max(closeness(hour, since, 2.0), closeness(hour, until, 2.0))
        freshness = max(freshness, seen.weight[place])
    used = 0
    for place in range(count):
        if seen.weight[place] > 0.8 * freshness:
            seen.chosen[used] = place
            used += 1
        seen.weight[place] = 0
    return used, freshness


@part
def estimate_base(network: Network, gap: Bounds, hour: int, count: int, learned: Surroundings, seen: Sightings) -> Base:
    own, (series, habits, _, errors, covariance, _) = network.pm25[gap.station], learned
    used, freshness = _sight(network, gap, hour, count, learned, seen)
    kriged = residual_before = residual_after = disagreement = 0.0
    if used:
        variance = kr.krige(covariance, seen.chosen, used, seen.factor, seen.solved)
        for at in range(used):
            place, weight = seen.chosen[at], seen.solved[at]
            seen.weight[place] = weight
            kriged += weight * seen.level[place]
            residual_before += weight * error_at(errors, series, place, su.LAST_BEFORE)
            residual_after += weight * error_at(errors, series, place, su.FIRST_AFTER)
        for at in range(used):
            disagreement += abs(seen.solved[at] * (seen.level[seen.chosen[at]] - kriged))
    else:
        variance = habits[su.SQUARE]
        kriged = habits[su.MEAN] if max(gap.before, gap.after) >= 0 else np.nan
        residual_before = to_z(own[gap.before]) - kriged if gap.before >= 0 else 0.0
        residual_after = to_z(own[gap.after]) - kriged if gap.after >= 0 else 0.0

    # The bridge of a first-order autoregression between its two known ends.
    log_memory = np.log(habits[su.MEMORY] if freshness == 1 else BLACKOUT_MEMORY)
    from_before = np.exp(log_memory * (hour - gap.before)) if gap.before >= 0 else 0.0
    from_after = np.exp(log_memory * (gap.after - hour)) if gap.after >= 0 else 0.0
    share_before = (
        from_before * (1 - from_after * from_after) / (1 - from_before * from_before * from_after * from_after)
    )
    share_after = from_after * (1 - from_before * share_before)
    z = kriged + share_before * residual_before + share_after * residual_after

    squares = habits[su.CHANGE_SQUARE] + habits[su.RECENT_CHANGE_SQUARE] + habits[su.RECENT_SQUARE]
    spread = np.sqrt((squares + variance + disagreement * disagreement) / 5) + LEAST_SPREAD
    return Base(
        z,
        spread,
        kriged,
        variance,
        disagreement,
        used,
        freshness,
        share_before,
        share_after,
        residual_before,
        residual_after,
    )
