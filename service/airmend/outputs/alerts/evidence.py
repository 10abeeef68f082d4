"""What the window says about the air at some stations."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from airmend.engine.batches import HOUR_S, Flag, Status
from airmend.engine.quality import SUPPORT_RATIO
from airmend.engine.view import EngineView, is_doubted, is_reading, trusted
from airmend.engine.window import usable
from airmend.outputs.alerts.indices import SPAN_HOURS, averaged, weighted, weights
from airmend_models.arrays import Array

WEIGHTY_HOURS = 6  # an older spike weighs under 1% in a NowCast
LASTING_FAULTS = (Flag.STUCK | Flag.MISCALIBRATED).value


class Evidence(NamedTuple):
    hour: Array
    average: Array  # the one that the scale applies to; NaN where too few hours are present
    own: Array  # the hour's own value

    def select(self, rows: Array) -> "Evidence":
        return Evidence(*(column[rows] for column in self))


def either(first: Array, one: Evidence, other: Evidence) -> Evidence:
    return Evidence(*(np.where(first, *pair) for pair in zip(one, other, strict=True)))


def values(view: EngineView, slots: Array, cells: Array, *, fills: bool) -> Array:
    """The readings that nobody doubts, and if asked the fills. Muting a station doubts its earlier readings too."""
    hourly = trusted(cells) if fills else usable(cells)
    if (muted := view.muted[slots]).any():
        hourly[muted[:, None] & is_reading(cells)] = np.nan
    return hourly


def gather(view: EngineView, average: str, slots: Array) -> tuple[Evidence, Evidence]:
    """By measurements alone at the newest reading, and at the newest hour with fills where they are needed."""
    hour, span = view.newest_reading(slots), SPAN_HOURS[average]
    hourly = values(view, slots, view.cells_back_from(slots, hour, span), fills=False)
    measured = Evidence(hour, averaged(average, hourly, view.pollutant.decimals), hourly[:, 0])
    newest = Evidence(np.maximum(hour, view.closed), measured.average.copy(), measured.own.copy())
    if len(gaps := np.flatnonzero((hour < newest.hour) | np.isnan(measured.average))):
        hourly = values(view, slots[gaps], view.cells_back_from(slots[gaps], newest.hour[gaps], span), fills=True)
        newest.average[gaps], newest.own[gaps] = averaged(average, hourly, view.pollutant.decimals), hourly[:, 0]
    return measured, newest


def interval(view: EngineView, average: str, slots: Array, hour: Array) -> tuple[Array, Array]:
    """The 90% interval of an average that rests on fills, taking their errors to move together."""
    cells = view.cells_back_from(slots, hour, SPAN_HOURS[average])
    hourly, filled = values(view, slots, cells, fills=True), cells["status"] == Status.FILLED.value
    weight = weights(average, hourly)
    weight[(filled & np.isnan(cells["lower"])).any(axis=1)] = np.nan
    lower, upper = (weighted(weight, np.where(filled, cells[side], hourly)) for side in ("lower", "upper"))
    return lower, upper


def chance_above(bound: Array, value: Array, lower: Array, upper: Array) -> Array:
    """Reads each side of a 90% interval as half of a normal distribution."""
    spread = np.where(value > bound, value - lower, upper - value) / ndtri(0.95)
    return ndtr((value - bound) / np.maximum(spread, 1e-6))


def awaits_checks(view: EngineView, slots: Array, hour: Array) -> Array:
    """Which stations should raise nothing until the checks have run, when the next hour closes: those whose highest
    unchecked reading follows a doubted one, comes from a faulty sensor, or is a leap that nobody nearby has made."""
    if not view.checks:
        return np.zeros(len(slots), bool)
    checked_until = view.checked_until(slots)
    readings = usable(view.cells_back_from(slots, hour, WEIGHTY_HOURS))
    unchecked = ~np.isnan(readings) & (hour[:, None] - np.arange(WEIGHTY_HOURS) > checked_until[:, None])
    candidates = np.where(unchecked, readings, -np.inf)
    highest, highest_at, newest = candidates.max(axis=1), hour - candidates.argmax(axis=1), candidates[:, 0]
    follows_doubt = is_doubted(view.cells_at(slots, highest_at - 1))
    faulty = view.last_reading(slots, checked_until)["flags"] & LASTING_FAULTS > 0
    # A station that is hours ahead of a late network would wait as long for the checks, with its smoke going on.
    goes_on = (newest < highest) & (newest * SUPPORT_RATIO >= highest)
    lone = view.lone_leaps(slots, highest_at)
    return unchecked.any(axis=1) & (faulty | ((follows_doubt | lone) & ~goes_on))


def may_be_a_sample(view: EngineView, slots: Array, hour: Array, now: float) -> Array:
    """Whether a reading is its station's only one, in an hour that has not ended. It may be the first of several
    samples, which the engine cannot tell from an hourly value until the second comes."""
    early = now < view.start_s(slots, hour) + HOUR_S
    if len(rows := np.flatnonzero(early)):
        early[rows] = ~is_reading(view.last_reading(slots[rows], hour[rows] - 1))
    return early
