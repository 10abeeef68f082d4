"""What the window says about the air at some stations."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from airmend.alerts.indices import SPAN_HOURS, averaged, weighted, weights
from airmend.engine.batches import Status
from airmend.engine.engine import Engine
from airmend.engine.quality import NEIGHBOURS, OFFSET, SPIKE_RATIO, SUPPORT_RATIO
from airmend.engine.window import usable
from airmend.views import cells_back_from, newest_reading, trusted
from airmend_models.arrays import Array

WEIGHTY_HOURS = 6  # an older spike weighs under 1% in a NowCast


class Evidence(NamedTuple):
    hour: Array
    average: Array  # the one that the scale applies to; NaN where too few hours are present
    own: Array  # the hour's own value


def values(engine: Engine, slots: Array, cells: Array, *, fills: bool) -> Array:
    """The readings that nobody doubts, and if asked the fills. Muting a station doubts its earlier readings too."""
    pm25 = trusted(cells) if fills else usable(cells)
    if (muted := engine.stations.muted[slots]).any():
        pm25[muted[:, None] & (cells["status"] == Status.OBSERVED.value)] = np.nan
    return pm25


def gather(engine: Engine, average: str, slots: Array) -> tuple[Evidence, Evidence]:
    """By measurements alone at the newest reading, and at the newest hour with fills where they are needed."""
    hour, span = newest_reading(engine, slots), SPAN_HOURS[average]
    pm25 = values(engine, slots, cells_back_from(engine, slots, hour, span), fills=False)
    measured = Evidence(hour, averaged(average, pm25), pm25[:, 0])
    newest = Evidence(np.maximum(hour, engine.window.closed), measured.average.copy(), measured.own.copy())
    if len(gaps := np.flatnonzero((hour < newest.hour) | np.isnan(measured.average))):
        pm25 = values(engine, slots[gaps], cells_back_from(engine, slots[gaps], newest.hour[gaps], span), fills=True)
        newest.average[gaps], newest.own[gaps] = averaged(average, pm25), pm25[:, 0]
    return measured, newest


def interval(engine: Engine, average: str, slots: Array, hour: Array) -> tuple[Array, Array]:
    """The 90% interval of an average that rests on fills, taking their errors to move together."""
    cells = cells_back_from(engine, slots, hour, SPAN_HOURS[average])
    pm25, filled = values(engine, slots, cells, fills=True), cells["status"] == Status.FILLED.value
    weight = weights(average, pm25)
    weight[(filled & np.isnan(cells["lower"])).any(axis=1)] = np.nan
    lower, upper = (weighted(weight, np.where(filled, cells[side], pm25)) for side in ("lower", "upper"))
    return lower, upper


def chance_above(bound: Array, value: Array, lower: Array, upper: Array) -> Array:
    """Reads each side of a 90% interval as half of a normal distribution."""
    spread = np.where(value > bound, value - lower, upper - value) / ndtri(0.95)
    return ndtr((value - bound) / np.maximum(spread, 1e-6))


def awaits_checks(engine: Engine, slots: Array, hour: Array) -> Array:
    """Which stations should raise nothing until the checks have run, when the next hour closes: those whose highest
    unchecked reading follows a doubted one, or is a leap that no station nearby has made too."""
    if not engine.settings.checks:
        return np.zeros(len(slots), bool)
    checked_until = np.minimum(engine.stations.changed_from[slots] - 1, engine.window.closed)
    unchecked = hour[:, None] - np.arange(WEIGHTY_HOURS) > checked_until[:, None]
    levels = np.nan_to_num(usable(cells_back_from(engine, slots, hour, WEIGHTY_HOURS)) + OFFSET) * unchecked
    level, hour = levels.max(axis=1), hour - levels.argmax(axis=1)
    before = cells_back_from(engine, slots, hour - 1, 3)
    doubted = (level > 0) & (before["status"][:, 0] == Status.OBSERVED.value) & (before["flags"][:, 0] > 0)
    leapt = level > SPIKE_RATIO * (np.fmin.reduce(before["pm25"], axis=1).clip(0) + OFFSET)
    if len(rows := np.flatnonzero(leapt)):
        nearby = engine.network().neighbours[slots[rows], :NEIGHBOURS]
        row, place = np.nonzero(nearby >= 0)
        seen = usable(cells_back_from(engine, nearby[row, place].astype(int), hour[rows[row]], 1))[:, 0]
        leapt[rows[row[SUPPORT_RATIO * (seen + OFFSET) >= level[rows[row]]]]] = False
    return leapt | doubted
