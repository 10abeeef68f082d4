"""One look at the air of some stations, and the level that each is held at afterwards.

Each station is held at two levels: by its measurements alone, and by its newest hour with fills included. Its alert
is at the higher, so an estimate can raise an alert and can never clear a measured one.
"""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import Flag
from airmend.engine.view import EngineView
from airmend.outputs.alerts.evidence import Evidence, awaits_checks, either, gather, may_be_a_sample, values
from airmend.outputs.alerts.levels import MARGIN, judge, level_of, overrule
from airmend.outputs.alerts.recency import Recency
from airmend.outputs.alerts.state import AirState
from airmend_models.arrays import Array
from airmend_models.pollutants import Scale


class News(NamedTuple):
    """The alerts that have something to say."""

    slots: Array
    evidence: Evidence
    is_measured: Array
    was_level: Array
    reason: Array  # None unless it is resolved


class Decision:
    def __init__(self, view: EngineView, state: AirState, scale: Scale, recency: Recency, slots: Array) -> None:
        self._view, self._state, self._scale, self._recency, self._slots = view, state, scale, recency, slots
        self._measured, self._newest = gather(view, scale.average, slots)
        self._by_measured, self._by_newest = state.by_measured.take(slots), state.by_newest.take(slots)

    def make(self) -> News:
        """Updates the state."""
        was_level, was_measured = self._state.alert["level"][self._slots], self._rests_on_measurements()
        muted, withdrawn = self._withdraw_levels_without_ground()
        measured_counts, newest_counts = self._hours_that_count(was_level)
        self._move_levels(measured_counts, newest_counts)
        confirmed = measured_counts & (self._measured.hour == self._newest.hour)
        lapsed = self._drop_estimates(confirmed, newest_counts)

        level = np.maximum(self._by_measured["level"], self._by_newest["level"])
        cleared_by_measurement = confirmed | (was_measured & measured_counts)
        is_measured = np.where(level, self._rests_on_measurements(), cleared_by_measurement)
        evidence = either(is_measured, self._measured, self._newest)
        self._save(level, was_level, evidence.hour)

        # A change of band is news, and so is a measurement that bears an estimate out.
        rows = np.flatnonzero((level != was_level) | ((level > 0) & is_measured & ~was_measured))
        ending = np.select([muted[rows], withdrawn[rows], lapsed[rows]], ["muted", "withdrawn", "no_data"], "cleared")
        reason = np.where(level[rows], np.array(None), ending)
        return News(self._slots[rows], evidence.select(rows), is_measured[rows], was_level[rows], reason)

    def _rests_on_measurements(self) -> Array:
        return self._by_measured["level"] >= self._by_newest["level"]

    def _withdraw_levels_without_ground(self) -> tuple[Array, Array]:
        """A level loses its ground when the value that raised it is taken back, or the whole sensor is doubted."""
        held = self._by_measured["level"] > 0
        muted = held & self._view.muted[self._slots]
        withdrawn = muted | self._miscalibrated(held) | self._taken_back(self._by_measured, fills=False)
        estimate_withdrawn = withdrawn | self._taken_back(self._by_newest, fills=True)
        overrule(self._scale, self._by_measured, self._measured.average, withdrawn)
        overrule(self._scale, self._by_newest, self._newest.average, estimate_withdrawn)
        return muted, withdrawn

    def _miscalibrated(self, held: Array) -> Array:
        """A fault's first hour is only an estimate, so the reading that raised the level may not be flagged itself."""
        miscalibrated = held.copy()
        if len(rows := np.flatnonzero(held)):
            slots = self._slots[rows]
            flags = self._view.cells_at(slots, self._view.last_heard(slots))["flags"]
            miscalibrated[rows] = flags & Flag.MISCALIBRATED.value > 0
        return miscalibrated

    def _taken_back(self, held: Array, *, fills: bool) -> Array:
        taken_back = (held["level"] > 0) & (held["raised_at"] >= self._view.oldest)
        if len(rows := np.flatnonzero(taken_back)):
            slots = self._slots[rows]
            cells = self._view.cells_back_from(slots, held["raised_at"][rows].astype(int), 1)
            value = np.maximum(values(self._view, slots, cells, fills=fills)[:, 0], 0)
            taken_back[rows] = ~(self._view.pollutant.digits(value) >= MARGIN * held["raised_by"][rows])
        return taken_back

    def _hours_that_count(self, level: Array) -> tuple[Array, Array]:
        """Whether the newest reading, and the newest hour, are recent and can be relied on yet."""
        view, slots, measured, newest = self._view, self._slots, self._measured, self._newest
        recent_reading, recent_hour = (self._recency.allows(slots, each.hour) for each in (measured, newest))
        waiting = recent_reading & (level_of(self._scale, np.fmax(measured.average, newest.average)) > level)
        if len(rows := np.flatnonzero(waiting)):
            rising, hour = slots[rows], measured.hour[rows]
            waiting[rows] = awaits_checks(view, rising, hour) | may_be_a_sample(view, rising, hour, self._recency.now)
        self._state.alert["waiting"][slots] = waiting
        return recent_reading & ~waiting & ~np.isnan(measured.average), recent_hour & ~waiting

    def _move_levels(self, measured_counts: Array, newest_counts: Array) -> None:
        for held, (hour, average, own), counts in (
            (self._by_measured, self._measured, measured_counts),
            (self._by_newest, self._newest, newest_counts & ~np.isnan(self._newest.average)),
        ):
            judge(self._scale, held, hour, average, self._view.pollutant.digits(own), counts)

    def _drop_estimates(self, confirmed: Array, newest_counts: Array) -> Array:
        """An estimate gives way at once to a measurement of its hour. Returns where it lapses for want of any value."""
        newest, view = self._newest, self._view
        lapsed = newest_counts & np.isnan(newest.average) & (newest.hour <= view.closed)
        lapsed &= ~view.awaits_fill(self._slots)
        overrule(self._scale, self._by_newest, newest.average, lapsed | (confirmed & ~self._rests_on_measurements()))
        return lapsed

    def _save(self, level: Array, was_level: Array, hour: Array) -> None:
        state, slots, opened = self._state, self._slots, (was_level == 0) & (level > 0)
        state.by_measured[slots], state.by_newest[slots] = self._by_measured, self._by_newest
        state.alert["level"][slots], state.alert["since"][slots[opened]] = level, hour[opened]
