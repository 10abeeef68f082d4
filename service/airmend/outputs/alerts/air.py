"""Air quality alerts: which stations to look at after each step, and the messages that follow."""

import numpy as np

from airmend.engine.batches import Records, Status, hour_of
from airmend.engine.store import Store
from airmend.engine.view import LONG_AGO, EngineView
from airmend.outputs.alerts.decision import Decision, News
from airmend.outputs.alerts.evidence import either, gather
from airmend.outputs.alerts.indices import SPAN_HOURS
from airmend.outputs.alerts.messages import Alert, Composer
from airmend.outputs.alerts.recency import Recency
from airmend.outputs.alerts.state import AirState
from airmend.outputs.alerts.wording import ENDINGS, describe
from airmend_models.arrays import Array
from airmend_models.pollutants import Scale

KIND = "air_quality"


class AirAlerts:
    def __init__(self, view: EngineView, store: Store, scale: Scale, recency: Recency) -> None:
        self._view, self._state, self.scale, self._recency = view, AirState(store), scale, recency
        self._span, self._lowest = SPAN_HOURS[scale.average], scale.bounds[scale.first_alerting - 1]
        self._rules = np.array([self._span, scale.first_alerting, *scale.bounds], float)
        self._compose = Composer(view, recency)

    def follow(self, records: Records) -> list[Alert]:
        alerts = self._end_the_obsolete()
        self._note_high_values(records)
        # An average is no higher than its highest hour, so only stations with a high one need working out.
        if not (self._state.alert["last_high"] > LONG_AGO).any():
            return alerts
        slots = self._keep_the_high(self._with_news(records))
        enabled = self._view.alerts[slots]
        if len(judged := slots[enabled & self._can_move(slots)]):
            alerts += self._report(Decision(self._view, self._state, self.scale, self._recency, judged).make())
        if not self._recency.alerting:  # these may turn out to be the last hours of a feed that is late
            self._state.alert["waiting"][slots] = True
        self._state.alert["waiting"][slots[~enabled]] = True  # so that they fire as soon as they are turned on
        return alerts

    def firing(self) -> Array:
        slots = np.flatnonzero(self._state.alert["level"])
        return slots[self._view.owns(slots)] if len(slots) else slots

    def worst(self, most: int) -> list[Alert]:
        """The open alerts with their latest values, by band and then by value."""
        state, slots = self._state, self.firing() if self._same_rules() else np.empty(0, int)
        is_measured = state.by_measured["level"][slots] >= state.by_newest["level"][slots]
        evidence = either(is_measured, *gather(self._view, self.scale.average, slots))
        rows = np.lexsort((-evidence.average, -state.alert["level"][slots]))[:most]
        slots, evidence, is_measured = slots[rows], evidence.select(rows), is_measured[rows]
        return self._report(News(slots, evidence, is_measured, np.zeros(len(slots), int), np.full(len(slots), None)))

    def _note_high_values(self, records: Records) -> None:
        if len(high := np.flatnonzero(records.cell["value"] > self._lowest)):
            slot, hour = records.slot[high], hour_of(records.time[high])
            matters = (slot >= 0) & (hour > self._recency.too_old - self._span)
            np.maximum.at(self._state.alert["last_high"], slot[matters], hour[matters].astype(np.int32))

    def _with_news(self, records: Records) -> Array:
        """The watched stations that have a new record, were left waiting, or have been muted under an alert."""
        view, alert = self._view, self._state.alert
        rows = np.flatnonzero((alert["last_high"] > LONG_AGO)[records.slot] & (records.slot >= 0))
        slot, hour = records.slot[rows], hour_of(records.time[rows])
        # A back-fill may take an alert's ground away, but opens none.
        back_fill = (hour < view.latest[slot]) & (records.cell["status"][rows] == Status.OBSERVED.value)
        back_fill[back_fill] = hour[back_fill] < view.newest_reading(slot[back_fill])
        due = (alert["waiting"] > 0) | (view.muted & (self._state.by_measured["level"] > 0))
        due[slot[~back_fill | (alert["level"][slot] > 0)]] = True
        return np.flatnonzero(due)

    def _keep_the_high(self, slots: Array) -> Array:
        """Stops watching stations that have no alert and whose high values have left their average."""
        view, alert = self._view, self._state.alert
        hour = np.where(view.virtual[slots], view.closed, view.last_heard(slots))
        high = (alert["last_high"][slots] > hour - self._span) | (alert["level"][slots] > 0)
        alert["last_high"][slots[~high]], alert["waiting"][slots] = LONG_AGO, False
        return slots[high & view.owns(slots) & view.is_active(slots)]

    def _can_move(self, slots: Array) -> Array:
        """Old hours raise nothing, but they can withdraw an alert."""
        newest_hour = np.maximum(self._view.latest[slots], self._view.closed)
        return self._recency.allows(slots, newest_hour) | (self._state.alert["level"][slots] > 0)

    def _same_rules(self) -> bool:
        return self._state.rules.tobytes() == self._rules.tobytes()

    def _end_the_obsolete(self) -> list[Alert]:
        """Resolves the alerts of stations that are retired or turned off, or all of them if the scale has changed."""
        view, state, slots, same_rules = self._view, self._state, self.firing(), self._same_rules()
        state.rules = self._rules
        if len(slots) and same_rules:
            slots = slots[~(view.is_active(slots) & view.alerts[slots])]
        if not len(slots):
            return []
        for held in (state.by_measured, state.by_newest, state.alert):
            held["level"][slots] = 0
        state.alert["waiting"][slots[~view.alerts[slots]]] = True
        reasons = np.where(same_rules, np.where(view.is_active(slots), "disabled", "retired"), "settings").tolist()
        since = state.alert["since"][slots]
        hour = np.maximum(since.astype(int), view.closed)
        summaries = [ENDINGS[reason] for reason in reasons]
        return self._compose.for_stations(KIND, slots, since, hour, reason=reasons, summary=summaries)

    def _report(self, news: News) -> list[Alert]:
        slots, evidence, is_measured, was_level, reason = news
        if not len(slots):
            return []
        alert = self._state.alert.take(slots)
        details = describe(self._view, self.scale, slots, evidence, is_measured, alert["level"], reason.tolist())
        previous = [self.scale.bands[level] if level else None for level in was_level.tolist()]
        return self._compose.for_stations(KIND, slots, alert["since"], evidence.hour, previous_band=previous, **details)
