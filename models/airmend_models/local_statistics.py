"""What the span around one gap says of its station and its neighbours: learned once, for all of the gap's hours.

Everything is in z. The residual is the station's z less what its neighbours make of it.
"""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import Record, part, record_type
from airmend_models.kriging import estimate_covariance, variogram
from airmend_models.relations import RELATION, relate_changes, relate_levels
from airmend_models.span import BEFORE, LONG, ONE, ROOT_LONG, SHORT, SPAN, ZERO, Gap, read_span
from airmend_models.visible import has_reading

NEIGHBOURS = 16
# When fewer than FEW of those report, silent ones give their places to the nearest CANDIDATES that do.
FEW, CANDIDATES = 8, 32
LEAST_MEMORY, MOST_MEMORY = 0.2, 0.97

_SERIES = np.float32, SPAN
LOCAL_STATISTICS = record_type(
    # The station over the span.
    z=_SERIES,  # NaN where it has no reading
    change=_SERIES,  # since the hour before; 0 where unknown, as in the next two
    slope=_SERIES,  # from the hour before to the hour after
    residual=_SERIES,
    # Its usual daily cycles, starting with the hour after the last reading before the gap.
    daily_z=(np.float32, 24),
    daily_residual=(np.float32, 24),
    # Its weighted means.
    hours=np.float32,  # with a reading
    mean=np.float32,
    change_square=np.float32,
    recent_change_square=np.float32,
    residual_square=np.float32,
    recent_residual_square=np.float32,
    recent_residual=np.float32,
    memory=np.float32,  # the share of a residual that is left an hour later
    # Its neighbours, each in one of the first `count` places.
    count=np.int64,
    relations=(RELATION, NEIGHBOURS),
    errors=(np.float32, (NEIGHBOURS, SPAN)),  # times ROOT_LONG; 0 where unknown
    covariance=(np.float32, (NEIGHBOURS, NEIGHBOURS)),  # of the errors; the lower half
    # Room to work in.
    neighbour_z=_SERIES,
    support=_SERIES,
)


@part
def choose_neighbours(gap: Gap, candidates: Array, km: Array, local: Record) -> bool:
    """Gives out the places for the gap's hour, and returns whether any has changed hands."""
    count = reporting = 0
    while count < min(NEIGHBOURS, len(candidates)) and candidates[count] >= 0:
        reporting += has_reading(gap.readings, candidates[count], gap.hour)
        count += 1
    local.count = count

    spare, changed = count, False
    for place in range(count - 1, -1, -1):  # the farthest silent neighbour is replaced first
        rank = place
        if reporting < FEW and not has_reading(gap.readings, candidates[place], gap.hour):
            while rank == place and spare < len(candidates) and candidates[spare] >= 0:
                if has_reading(gap.readings, candidates[spare], gap.hour):
                    rank, reporting = spare, reporting + 1
                spare += 1
        relation = local.relations[place]
        changed |= relation.station != candidates[rank]
        relation.station, relation.km = candidates[rank], km[rank]
    return changed


@part
def learn(gap: Gap, latitude: Array, longitude: Array, local: Record) -> None:
    """Fills in the rest of `local`, once its neighbours are chosen."""
    read_span(gap, gap.station, local.z)
    _learn_station(local)
    squeeze = np.cos(np.radians(latitude[gap.station]))
    for place in range(local.count):
        relation = local.relations[place]
        east = ((longitude[relation.station] - longitude[gap.station] + 180) % 360 - 180) * squeeze
        north = latitude[relation.station] - latitude[gap.station]
        km_per_degree = relation.km / (np.sqrt(east * east + north * north) + 1e-12)
        relation.east_km, relation.north_km = east * km_per_degree, north * km_per_degree
        relation.variogram = variogram(relation.km * relation.km)
        read_span(gap, relation.station, local.neighbour_z)
        relate_levels(local.z, local.slope, local.mean, local.neighbour_z, local.errors[place], relation)
        relate_changes(local.change, local.neighbour_z, relation)
    estimate_covariance(local.errors, local.relations, local.count, 2 * local.change_square, local.covariance)
    _learn_residuals(local)
    _learn_daily_cycles(local)


@part
def error_at(local: Record, place: int, at: int) -> float:
    """A neighbour's error in one hour of the span, or the others' if it was silent."""
    error = local.errors[place, at]
    return error / ROOT_LONG[at] if error != 0 else local.residual[at]


@part
def trust_in(local: Record, place: int) -> float:
    """A neighbour's weight in the residual, in which those with a small variance count far more."""
    trust: float = ONE / (local.covariance[place, place] * local.covariance[place, place])
    return trust


@part
def _learn_station(local: Record) -> None:
    """The station's own level, and how much it changes in an hour."""
    z, change, slope = local.z, local.change, local.slope
    for at in range(SPAN - 1):
        change[at + 1] = z[at + 1] - z[at]
    change[0] = change[BEFORE] = np.nan  # neither has its hour before in the span

    hours = total = changes = square = recent_changes = recent_square = ZERO
    for at in range(SPAN):
        known, changed = not np.isnan(z[at]), not np.isnan(change[at])
        change[at] = change[at] if changed else ZERO
        hours += LONG[at] if known else ZERO
        total += LONG[at] * (z[at] if known else ZERO)
        changes += LONG[at] if changed else ZERO
        recent_changes += SHORT[at] if changed else ZERO
        square += LONG[at] * change[at] * change[at]
        recent_square += SHORT[at] * change[at] * change[at]
    for at in range(SPAN - 1):
        slope[at] = change[at] + change[at + 1]
    slope[SPAN - 1] = ZERO

    local.hours = hours
    local.mean = total / hours if hours > 0 else ZERO
    # Each mean square counts a prior as one more hour: a change of 0.5, and then the lasting statistic.
    local.change_square = (square + 0.25) / (changes + 1)
    local.recent_change_square = (recent_square + local.change_square) / (recent_changes + 1)


@part
def _learn_residuals(local: Record) -> None:
    """How the station strays from its neighbours: how far, how lately, and for how long."""
    residual, support, errors = local.residual, local.support, local.errors
    for at in range(SPAN):
        residual[at] = support[at] = ZERO
    for place in range(local.count):
        weight = trust_in(local, place)
        for at in range(SPAN):
            residual[at] += weight * errors[place, at]
            support[at] += weight if errors[place, at] != ZERO else ZERO

    hours = square = recent = recent_square = recent_total = carried = ZERO
    for at in range(SPAN):
        known = support[at] > ZERO
        value = residual[at] / (support[at] * ROOT_LONG[at]) if known else ZERO
        residual[at] = value
        hours += LONG[at] if known else ZERO
        recent += SHORT[at] if known else ZERO
        square += LONG[at] * value * value
        recent_square += SHORT[at] * value * value
        recent_total += SHORT[at] * value
    for at in range(BEFORE - 1):  # each hour with the next one towards the gap
        carried += LONG[at] * residual[at] * residual[at + 1]
    for at in range(BEFORE + 1, SPAN):
        carried += LONG[at] * residual[at] * residual[at - 1]

    local.residual_square = (square + local.change_square) / (hours + 1)
    local.recent_residual_square = (recent_square + local.residual_square) / (recent + 1)
    local.recent_residual = recent_total / (recent + 1)
    memory = (carried + 3 * local.residual_square) / (square + 4 * local.residual_square)  # 3/4 with few hours
    local.memory = min(max(memory, LEAST_MEMORY), MOST_MEMORY)


@part
def _learn_daily_cycles(local: Record) -> None:
    """The cycle of z is the running sum of each hour's mean change, less the drift over a whole day."""
    cycle, residual = local.daily_z, local.daily_residual
    for hour in range(24):
        cycle[hour] = residual[hour] = ZERO
    days = ONE
    for day in range(0, BEFORE, 24):
        days += not np.isnan(local.z[day + 12])
        for hour in range(24):
            cycle[hour] += local.change[day + hour]
            residual[hour] += local.residual[day + hour]
    drift = level = ZERO
    for hour in range(24):
        drift += cycle[hour] / np.float32(24)
    for hour in range(24):
        level += (cycle[hour] - drift) / days
        cycle[hour], residual[hour] = level, residual[hour] / days
