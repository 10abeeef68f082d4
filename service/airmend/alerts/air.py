"""Air quality alerts.

Each station is held at two levels: by its measurements alone, and by its newest hour with fills included. Its alert
is at the higher, so an estimate can raise an alert and can never clear a measured one.
"""

import numpy as np

from airmend.alerts.evidence import Evidence, awaits_checks, gather, values
from airmend.alerts.indices import SPAN_HOURS
from airmend.alerts.ledger import Ledger
from airmend.alerts.levels import HELD, MARGIN, judge, level_of, overrule
from airmend.alerts.messages import Alert, station_alerts
from airmend.alerts.settings import AlertSettings
from airmend.alerts.wording import ENDINGS, describe
from airmend.engine.batches import HOUR_S, Records, Status, hour_of
from airmend.engine.engine import Engine
from airmend.views import LONG_AGO, awaits_fill, cells_back_from, is_active, last_heard, newest_reading
from airmend_models.arrays import Array

KIND = "air_quality"


class AirAlerts:
    def __init__(self, engine: Engine, settings: AlertSettings) -> None:
        self._engine, self._max_age_h = engine, settings.max_age_h
        self.scale = scale = settings.chosen_scale()
        self._span, self._lowest = SPAN_HOURS[scale.average], scale.bounds[scale.first_alerting - 1]
        self._measured, self._newest = Ledger(engine, "air/measured", **HELD), Ledger(engine, "air/newest", **HELD)
        self._watch = Ledger(engine, "air/watch", level=0, since=LONG_AGO, last_high=LONG_AGO, waiting=False)
        self._rules = np.array([self._span, scale.first_alerting, *scale.bounds], float)
        engine.notes.setdefault("air/rules", np.empty(0))  # those that the levels were set by

    def follow(self, records: Records, now: float) -> list[Alert]:
        stalest, alerts = now / HOUR_S - self._max_age_h, self._end_the_obsolete()
        if len(high := np.flatnonzero(records.cell["pm25"] > self._lowest)):
            slot, hour = records.slot[high], hour_of(records.time[high])
            matters = (slot >= 0) & (hour > stalest - self._span)
            np.maximum.at(self._watch.all["last_high"], slot[matters], hour[matters].astype(np.int32))
        slots = self._to_judge(records)
        return alerts + self._judge(slots, stalest) if len(slots) else alerts

    def firing(self) -> Array:
        slots = np.flatnonzero(self._watch.all["level"])
        return slots[self._engine.owns(slots)] if len(slots) else slots

    def worst(self, most: int) -> list[Alert]:
        """The open alerts in the highest bands, with their latest values."""
        slots = self.firing() if self._same_rules() else np.empty(0, int)
        slots = slots[np.argsort(-self._watch.all["level"][slots], kind="stable")[:most]]
        is_measured = self._measured.all["level"][slots] >= self._newest.all["level"][slots]
        evidence = _either(is_measured, *gather(self._engine, self.scale.average, slots))
        return self._report(slots, evidence, is_measured, np.zeros(len(slots), int), np.full(len(slots), None))

    def _to_judge(self, records: Records) -> Array:
        """An average is no higher than its highest hour, so only stations with a recent high one need working out."""
        engine, watch = self._engine, self._watch.all
        watched = watch["last_high"] > LONG_AGO
        if not watched.any():
            return np.empty(0, int)
        rows = np.flatnonzero(watched[records.slot] & (records.slot >= 0))
        slot, hour = records.slot[rows], hour_of(records.time[rows])
        # A back-fill may take an alert's ground away, but opens none.
        behind = (hour < engine.stations.latest[slot]) & (records.cell["status"][rows] == Status.OBSERVED.value)
        behind[behind] = hour[behind] < newest_reading(engine, slot[behind])
        due = (watch["waiting"] > 0) | (engine.stations.muted & (self._measured.all["level"] > 0))
        due[slot[~behind | (watch["level"][slot] > 0)]] = True
        slots = np.flatnonzero(due)
        warm = (watch["last_high"][slots] > last_heard(engine, slots) - self._span) | (watch["level"][slots] > 0)
        watch["last_high"][slots[~warm]], watch["waiting"][slots] = LONG_AGO, False
        return slots[warm & engine.owns(slots) & is_active(engine, slots)]

    def _judge(self, slots: Array, stalest: float) -> list[Alert]:
        engine, scale = self._engine, self.scale
        measured, newest = gather(engine, scale.average, slots)
        by_measured, by_newest, watch = (each.read(slots) for each in (self._measured, self._newest, self._watch))
        was_level, was_measured = watch["level"].copy(), by_measured["level"] >= by_newest["level"]

        # 1. A level loses its ground when the value that raised it is taken back.
        muted = engine.stations.muted[slots] & (by_measured["level"] > 0)
        withdrawn = muted | self._taken_back(slots, by_measured, fills=False)
        overrule(scale, by_measured, measured.average, withdrawn)
        overrule(scale, by_newest, newest.average, withdrawn | self._taken_back(slots, by_newest, fills=True))

        # 2. Recent hours move the levels.
        watch["waiting"] = waiting = self._waiting(slots, measured, newest, was_level) & (measured.hour > stalest)
        counts = (measured.hour > stalest) & ~waiting & ~np.isnan(measured.average)
        recent, blank = (newest.hour > stalest) & ~waiting, np.isnan(newest.average)
        judge(scale, by_measured, *measured, counts)
        judge(scale, by_newest, *newest, recent & ~blank)

        # 3. An estimate gives way at once to a measurement of its hour, and lapses when there is no value at all.
        confirmed = counts & (measured.hour == newest.hour)
        lapsed = recent & blank & (newest.hour <= engine.window.closed) & ~awaits_fill(engine, slots)
        overrule(scale, by_newest, newest.average, lapsed | (confirmed & (by_newest["level"] > by_measured["level"])))

        # 4. A change of band is news, and so is a measurement that bears an estimate out.
        watch["level"] = level = np.maximum(by_measured["level"], by_newest["level"])
        is_measured = np.where(level, by_measured["level"] >= by_newest["level"], confirmed | (was_measured & counts))
        evidence = _either(is_measured, measured, newest)
        np.copyto(watch["since"], evidence.hour, where=(was_level == 0) & (level > 0), casting="unsafe")
        for ledger, rows in ((self._measured, by_measured), (self._newest, by_newest), (self._watch, watch)):
            ledger.write(slots, rows)
        if not len(news := np.flatnonzero((level != was_level) | ((level > 0) & is_measured & ~was_measured))):
            return []
        first_that_fits = np.array([level > 0, muted, withdrawn, lapsed, level == 0])[:, news].argmax(axis=0)
        reason = np.array([None, "muted", "withdrawn", "no_data", "cleared"])[first_that_fits]
        evidence = Evidence(*(column[news] for column in evidence))
        return self._report(slots[news], evidence, is_measured[news], was_level[news], reason)

    def _taken_back(self, slots: Array, held: Array, *, fills: bool) -> Array:
        taken_back = (held["level"] > 0) & (held["raised_at"] >= self._engine.window.oldest)
        if len(rows := np.flatnonzero(taken_back)):
            cells = cells_back_from(self._engine, slots[rows], held["raised_at"][rows].astype(int), 1)
            value = values(self._engine, slots[rows], cells, fills=fills)[:, 0]
            taken_back[rows] = ~(np.maximum(value, 0) * 10 >= MARGIN * held["raised_by"][rows])
        return taken_back

    def _waiting(self, slots: Array, measured: Evidence, newest: Evidence, level: Array) -> Array:
        waiting = level_of(self.scale, np.fmax(measured.average, newest.average)) > level
        if len(rows := np.flatnonzero(waiting)):
            waiting[rows] = awaits_checks(self._engine, slots[rows], measured.hour[rows])
        return waiting

    def _same_rules(self) -> bool:
        return self._engine.notes["air/rules"].tobytes() == self._rules.tobytes()

    def _end_the_obsolete(self) -> list[Alert]:
        engine, slots, reason = self._engine, self.firing(), "retired" if self._same_rules() else "settings"
        engine.notes["air/rules"] = self._rules
        if len(slots) and reason == "retired":
            slots = slots[~is_active(engine, slots)]
        if not len(slots):
            return []
        for ledger in (self._measured, self._newest, self._watch):
            ledger.all["level"][slots] = 0
        since, count = self._watch.all["since"][slots], len(slots)
        hour = np.maximum(since.astype(int), engine.window.closed)
        return station_alerts(
            engine, KIND, slots, since, hour, reason=[reason] * count, summary=[ENDINGS[reason]] * count
        )

    def _report(self, slots: Array, evidence: Evidence, measured: Array, was: Array, reason: Array) -> list[Alert]:
        watch = self._watch.read(slots)
        details = describe(self._engine, self.scale, slots, evidence, measured, watch["level"], reason.tolist())
        previous = [self.scale.bands[level] if level else None for level in was.tolist()]
        return station_alerts(
            self._engine, KIND, slots, watch["since"], evidence.hour, previous_band=previous, **details
        )


def _either(first: Array, one: Evidence, other: Evidence) -> Evidence:
    return Evidence(*(np.where(first, *pair) for pair in zip(one, other, strict=True)))
