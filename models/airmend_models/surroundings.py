"""What the readings around one gap say of its station: learned once, and used for each of the gap's hours."""

from typing import NamedTuple

import numpy as np

from airmend_models import kriging
from airmend_models.arrays import Array, Network
from airmend_models.compiled import part
from airmend_models.kriging import BEFORE, FEW, LONG, NEIGHBOURS, ONE, ROOT_LONG, SHORT, SPAN, ZERO, Bounds

# Rows of `series`, each over the span. RESIDUAL is the station's z less what its neighbours make of it.
Z, CHANGE, SLOPE, RESIDUAL, SUPPORT, DAILY_Z, DAILY_RESIDUAL, OTHER = range(8)
LAST_BEFORE, FIRST_AFTER = np.int64(BEFORE - 1), np.int64(BEFORE)
# Items of `habits`.
HOURS, MEAN, CHANGE_SQUARE, RECENT_CHANGE_SQUARE, SQUARE, RECENT_SQUARE, RECENT_RESIDUAL, MEMORY = range(8)


class Surroundings(NamedTuple):
    series: Array
    habits: Array
    relations: Array  # (neighbours, RELATION_SIZE)
    errors: Array  # (neighbours, SPAN)
    covariance: Array  # (neighbours, neighbours), the lower half
    ranks: Array  # (neighbours,) each one's column in `Network.neighbours`

    @staticmethod
    def empty() -> "Surroundings":
        widths = kriging.RELATION_SIZE, SPAN, NEIGHBOURS
        shapes = (OTHER + 1, SPAN), (MEMORY + 1,), *((NEIGHBOURS, width) for width in widths)
        return Surroundings._make([*(np.zeros(shape, np.float32) for shape in shapes), np.zeros(NEIGHBOURS, np.int64)])


@part
def _study_station(series: Array, habits: Array) -> None:
    """The station's own level and restlessness, from `series[Z]`."""
    z, change, slope = series[Z], series[CHANGE], series[SLOPE]
    change[0] = np.nan
    for at in range(SPAN - 1):
        change[at + 1] = z[at + 1] - z[at]
    change[BEFORE] = np.nan
    hours = total = changes = square = recent_changes = recent_square = ZERO
    for at in range(SPAN):
        known, changed = z[at] == z[at], change[at] == change[at]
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
    habits[HOURS], habits[MEAN] = hours, total / hours if hours > 0 else ZERO
    habits[CHANGE_SQUARE] = (square + 0.25) / (changes + 1)
    habits[RECENT_CHANGE_SQUARE] = (recent_square + habits[CHANGE_SQUARE]) / (recent_changes + 1)


@part
def _study_residuals(errors: Array, covariance: Array, count: int, series: Array, habits: Array) -> None:
    """How the station strays from its neighbours: how far, how lately, and for how long."""
    residual, support = series[RESIDUAL], series[SUPPORT]
    for at in range(SPAN):
        residual[at] = support[at] = ZERO
    for other in range(count):
        weight = ONE / (covariance[other, other] * covariance[other, other])
        for at in range(SPAN):
            residual[at] += weight * errors[other, at]
            support[at] += weight if errors[other, at] != ZERO else ZERO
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
    for at in range(BEFORE - 1):
        carried += LONG[at] * residual[at] * residual[at + 1]
    for at in range(BEFORE + 1, SPAN):
        carried += LONG[at] * residual[at] * residual[at - 1]
    habits[SQUARE] = (square + habits[CHANGE_SQUARE]) / (hours + 1)
    habits[RECENT_SQUARE] = (recent_square + habits[SQUARE]) / (recent + 1)
    habits[RECENT_RESIDUAL] = recent_total / (recent + 1)
    habits[MEMORY] = min(max((carried + 3 * habits[SQUARE]) / (square + 4 * habits[SQUARE]), 0.2), 0.97)


@part
def _study_days(series: Array) -> None:
    """The usual daily cycles of z and of the residual. Their first 24 items start with the hour after the reading."""
    cycle, residual = series[DAILY_Z], series[DAILY_RESIDUAL]
    for hour in range(24):
        cycle[hour] = residual[hour] = ZERO
    days = ONE
    for day in range(0, BEFORE, 24):
        days += series[Z, day + 12] == series[Z, day + 12]
        for hour in range(24):
            cycle[hour] += series[CHANGE, day + hour]
            residual[hour] += series[RESIDUAL, day + hour]
    drift = level = ZERO
    for hour in range(24):
        drift += cycle[hour] / np.float32(24)
    for hour in range(24):
        level += (cycle[hour] - drift) / days
        cycle[hour], residual[hour] = level, residual[hour] / days


@part
def choose_neighbours(pm25: Array, candidates: Array, hour: int, ranks: Array) -> tuple[int, bool]:
    """Sets `ranks` for one hour. Returns how many there are, and whether they have changed."""
    count = reporting = 0
    while count < min(NEIGHBOURS, len(candidates)) and candidates[count] >= 0:
        reporting += pm25[candidates[count], hour] == pm25[candidates[count], hour]
        count += 1
    spare, changed = count, False
    for place in range(count - 1, -1, -1):
        rank = place
        if pm25[candidates[place], hour] != pm25[candidates[place], hour]:
            while reporting < FEW and rank == place and spare < len(candidates) and candidates[spare] >= 0:
                if pm25[candidates[spare], hour] == pm25[candidates[spare], hour]:
                    rank, reporting = spare, reporting + 1
                spare += 1
        changed |= ranks[place] != rank
        ranks[place] = rank
    return count, changed


@part
def study(network: Network, gap: Bounds, count: int, learned: Surroundings) -> None:
    """Fills in the rest of `learned` for the first `count` of its `ranks`."""
    series, habits, relations, errors, covariance, ranks = learned
    kriging.read_span(network.pm25[gap.station], gap, series[Z])
    _study_station(series, habits)
    latitude, longitude = network.latitude[gap.station], network.longitude[gap.station]
    squeeze = np.cos(np.radians(latitude))
    for place in range(count):
        other, km = network.neighbours[gap.station, ranks[place]], network.km[gap.station, ranks[place]]
        relation = relations[place]
        east = ((network.longitude[other] - longitude + 180) % 360 - 180) * squeeze
        north = network.latitude[other] - latitude
        scale = km / (np.sqrt(east * east + north * north) + 1e-12)
        relation[kriging.EAST], relation[kriging.NORTH] = east * scale, north * scale
        relation[kriging.APART] = kriging.variogram(km * km)
        kriging.read_span(network.pm25[other], gap, series[OTHER])
        kriging.relate(series[Z], series[SLOPE], habits[MEAN], series[OTHER], errors[place], relation)
        kriging.relate_changes(series[CHANGE], series[OTHER], relation)
    kriging.covary(errors, relations, count, 2 * habits[CHANGE_SQUARE], covariance)
    _study_residuals(errors, covariance, count, series, habits)
    _study_days(series)


@part
def error_at(errors: Array, series: Array, place: int, at: int) -> float:
    """A neighbour's error in one hour of the span, or the others' if it was silent."""
    error = errors[place, at]
    return error / ROOT_LONG[at] if error != 0 else series[RESIDUAL, at]
