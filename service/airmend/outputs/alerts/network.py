"""Alerts about the monitors: one is silent or its newest reading is doubted, or many are out at once.

Every shard keeps this state for every station, so it survives a change in the number of shards.
"""

import math

import numpy as np

from airmend.engine.batches import Flag
from airmend.engine.store import Store
from airmend.engine.view import LONG_AGO, EngineView, is_reading
from airmend.outputs.alerts.delays import Delays
from airmend.outputs.alerts.levels import level_of
from airmend.outputs.alerts.messages import Alert, Composer
from airmend.outputs.alerts.recency import Recency
from airmend.outputs.alerts.settings import AlertSettings
from airmend.outputs.alerts.state import NetworkState
from airmend.outputs.alerts.wording import monitor_summary, outage_summary
from airmend_models.arrays import Array

# Stations that fall silent within this many hours of an outage's start belong to it, and get as long after its end.
OUTAGE_SPREAD_HOURS = 2
# After this long, a leap that nothing has followed no longer says anything about the air.
UNCONFIRMED_HOURS = 24
FAULTS = {"stuck": Flag.STUCK.value, "miscalibrated": Flag.MISCALIBRATED.value}
LOOKED, OUTAGE_BEGAN, OUTAGE_ENDED = range(3)  # the places in `NetworkState.hours`


def outage_size(stations: int) -> int:
    """How many stations must fall silent together for an outage: 5% and at least five, or most of a small network."""
    return min(max(5, math.ceil(stations / 20)), max(2, stations // 2 + 1))


class NetworkAlerts:
    def __init__(
        self, view: EngineView, store: Store, settings: AlertSettings, delays: Delays, recency: Recency
    ) -> None:
        self._view, self._state, self._delays, self._recency = view, NetworkState(store), delays, recency
        self._scale, self._silent_after_h = settings.chosen_scale(view.pollutant), settings.silent_after_h
        self._compose = Composer(view, recency)

    def follow(self) -> list[Alert]:
        view, looked = self._view, int(self._state.hours[LOOKED])
        if view.closed == looked:
            return self._end_silences()
        self._state.hours[LOOKED] = view.closed
        slots = view.expected()
        self._delays.learn(slots, looked)
        self._keep_last_readings(slots)
        alerts = self._end_silences()
        if not self._recency.alerting:
            return alerts + self._end_doubts_of_the_retired()
        slots = slots[~view.muted[slots]]
        return alerts + self._begin_silences(slots) + self._review_doubts(slots)

    def firing(self, kind: str) -> Array:
        """The stations that have an alert of this kind, or are part of the outage."""
        return np.flatnonzero(self._state.since(kind) > LONG_AGO)

    def latest(self, kind: str, most: int) -> list[Alert]:
        slots = self.firing(kind)
        if kind == "outage":
            return self._report_outage(len(slots)) if len(slots) else []
        return self._report(kind, slots[np.argsort(-self._state.since(kind)[slots], kind="stable")[:most]])

    def overdue(self, slots: Array) -> Array:
        return self._delays.has_missed(slots, self._silent_after_h) & ~self._view.virtual[slots]

    def ends_in_leap(self, slots: Array) -> Array:
        """Whether a station's newest reading is a spike, high enough to alert, that may yet have been smoke."""
        hour = self._view.newest_reading(slots)
        cells = self._view.cells_at(slots, hour)
        is_spike = cells["flags"] & Flag.SPIKE.value > 0
        return is_spike & (level_of(self._scale, cells["value"]) > 0) & (self._view.closed - hour <= UNCONFIRMED_HOURS)

    # Silence

    def _keep_last_readings(self, slots: Array) -> None:
        heard = self._view.last_heard(slots)
        quiet = heard < self._view.closed
        cells = self._view.cells_at(slots[quiet], heard[quiet])
        self._state.last_reading[slots[quiet][is_reading(cells)]] = cells["value"][is_reading(cells)]

    def _begin_silences(self, slots: Array) -> list[Alert]:
        silent_since, out_since, hours = self._state.since("silent"), self._state.since("outage"), self._state.hours
        if self._view.closed <= hours[OUTAGE_ENDED] + OUTAGE_SPREAD_HOURS:  # the last few may be on their way
            return []
        crowd, slots = outage_size(len(slots)), slots[self.overdue(slots)]
        slots = slots[(silent_since[slots] == LONG_AGO) & (out_since[slots] == LONG_AGO)]
        since = self._view.last_heard(slots) + 1
        if len(slots) >= crowd:
            out_since[slots] = since
            if hours[OUTAGE_BEGAN] == LONG_AGO:
                hours[OUTAGE_BEGAN] = np.sort(since)[len(since) // 2]
            return self._report_outage(len(self.firing("outage")))
        joins = np.abs(since - hours[OUTAGE_BEGAN]) <= OUTAGE_SPREAD_HOURS
        out_since[slots[joins]], silent_since[slots[~joins]] = since[joins], since[~joins]
        return self._report("silent", slots[~joins])

    def _end_silences(self) -> list[Alert]:
        slots = self.firing("silent")
        alerts = self._resolve("silent", slots[~self._still_silent(slots)], "returned") if len(slots) else []
        return alerts if self._state.hours[OUTAGE_BEGAN] == LONG_AGO else alerts + self._end_outage()

    def _end_outage(self) -> list[Alert]:
        out_since, hours, slots = self._state.since("outage"), self._state.hours, self.firing("outage")
        silent = self._still_silent(slots)
        out_since[slots[~silent]] = LONG_AGO
        if silent.sum() > outage_size(len(self._view.expected())) // 2:
            return []
        alerts = self._report_outage(int(silent.sum()), "returned")
        out_since[slots], hours[OUTAGE_BEGAN], hours[OUTAGE_ENDED] = LONG_AGO, LONG_AGO, self._view.closed
        return alerts

    def _still_silent(self, slots: Array) -> Array:
        return self.overdue(slots) & self._view.is_active(slots) & ~self._view.muted[slots]

    # Doubted readings

    def _review_doubts(self, slots: Array) -> list[Alert]:
        view, heard = self._view, self._view.last_heard(slots)
        flags = view.cells_at(slots, heard)["flags"]
        unknown = (heard > view.checked_until(slots)) | (heard < view.oldest)
        alerts = self._review_leaps(slots[flags & Flag.SPIKE.value > 0])
        for kind, flag in FAULTS.items():
            was_faulty = self._state.since(kind)[slots] > LONG_AGO
            alerts += self._review_faults(kind, slots[np.where(unknown, was_faulty, flags & flag > 0)])
        return alerts

    def _review_faults(self, kind: str, faulty: Array) -> list[Alert]:
        firing = self.firing(kind)
        if np.array_equal(faulty, firing):
            return []
        begun = np.setdiff1d(faulty, firing)
        ended = self._resolve(kind, np.setdiff1d(firing, faulty), "cleared")
        return ended + self._begin(kind, begun[~self.overdue(begun)])

    def _review_leaps(self, spiked: Array) -> list[Alert]:
        """A spike is told from the start of smoke by the next reading, so without one the air is unknown."""
        view, since, firing = self._view, self._state.since("unconfirmed"), self.firing("unconfirmed")
        if not len(spiked) and not len(firing):
            return []
        leapt = spiked[self.ends_in_leap(spiked)]
        ended = firing[~np.isin(firing, leapt) | (view.last_heard(firing) != since[firing])]
        returned, lapsed = view.newest_reading(ended) > since[ended], view.closed - since[ended] > UNCONFIRMED_HOURS
        alerts = self._resolve("unconfirmed", ended, np.select([returned, lapsed], ["returned", "no_data"], "cleared"))
        begun = (since[leapt] == LONG_AGO) & self._delays.has_missed(leapt, 1)
        return alerts + self._begin("unconfirmed", leapt[begun])

    def _end_doubts_of_the_retired(self) -> list[Alert]:
        alerts = []
        for kind in ("unconfirmed", *FAULTS):
            if len(slots := self.firing(kind)):
                alerts += self._resolve(kind, slots[~self._view.is_active(slots)], "retired")
        return alerts

    # Messages

    def _begin(self, kind: str, slots: Array) -> list[Alert]:
        self._state.since(kind)[slots] = self._view.last_heard(slots)
        return self._report(kind, slots)

    def _resolve(self, kind: str, slots: Array, reason: str | Array) -> list[Alert]:
        """`reason` is for the stations that are neither retired nor muted."""
        if not len(slots):
            return []
        reasons = np.select([~self._view.is_active(slots), self._view.muted[slots]], ["retired", "muted"], reason)
        alerts = self._report(kind, slots, reasons.tolist())
        self._state.since(kind)[slots] = LONG_AGO
        return alerts

    def _report(self, kind: str, slots: Array, reasons: list | None = None) -> list[Alert]:
        if not len(slots):
            return []
        closed, since = self._view.closed, self._state.since(kind)[slots]
        reasons, readings = reasons or [None] * len(slots), self._last_readings(slots)
        rows = zip(reasons, readings, (closed + 1 - since).tolist(), strict=True)
        summaries = [monitor_summary(kind, *row, self._view.pollutant.unit) for row in rows]
        hour = np.full(len(slots), closed)
        return self._compose.for_stations(kind, slots, since, hour, summary=summaries, reason=reasons, value=readings)

    def _last_readings(self, slots: Array) -> list[float | None]:
        cells = self._view.last_reading(slots, self._view.newest_reading(slots))
        readings = np.where(is_reading(cells), cells["value"], self._state.last_reading[slots])
        return [None if math.isnan(value) else value for value in readings.tolist()]

    def _report_outage(self, silent: int, reason: str | None = None) -> list[Alert]:
        since, summary = int(self._state.hours[OUTAGE_BEGAN]), outage_summary(silent, reason)
        return self._compose.for_network(
            "outage", since, self._view.closed, summary=[summary], reason=[reason], stations=[silent]
        )
