"""What the readings around one gap say of its station: learned once, and used for each of the gap's hours."""

import numpy as np

from airmend_models import kriging
from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.kriging import BEFORE, LONG, ONE, ROOT_LONG, SHORT, SPAN, ZERO

# Rows of `series`, each over the span. RESIDUAL is the station's z less what its neighbours make of it.
Z, CHANGE, SLOPE, RESIDUAL, SUPPORT, DAILY_Z, DAILY_RESIDUAL = range(7)
SERIES_COUNT = 7
# Items of `habits`.
HOURS, MEAN, CHANGE_SQUARE, RECENT_CHANGE_SQUARE, SQUARE, RECENT_SQUARE, RECENT_RESIDUAL, MEMORY = range(8)
HABIT_COUNT = 8


@part
def study_station(series: Array, habits: Array) -> None:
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
def study_residuals(errors: Array, covariance: Array, count: int, series: Array, habits: Array) -> None:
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
def study_days(series: Array) -> None:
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
def study(
    pm25: Array,
    station: int,
    neighbours: Array,
    bounds: tuple[int, int, int, int],
    series: Array,
    habits: Array,
    relations: Array,
    errors: Array,
    covariance: Array,
) -> None:
    """Learns the rest from `pm25`. `bounds` are the hours of the bordering readings, then the first and last to read."""
    before, after, floor, horizon = bounds
    kriging.read_span(pm25[station], before, after, floor, horizon, series[Z])
    study_station(series, habits)
    for place in range(len(neighbours)):
        kriging.read_span(pm25[neighbours[place]], before, after, floor, horizon, series[SUPPORT])
        kriging.relate(series[Z], series[SLOPE], habits[MEAN], series[SUPPORT], errors[place], relations[place])
    kriging.covary(errors, relations, len(neighbours), 2 * habits[CHANGE_SQUARE], covariance)
    study_residuals(errors, covariance, len(neighbours), series, habits)
    study_days(series)
