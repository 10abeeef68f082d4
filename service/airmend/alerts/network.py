"""Alerts about the monitors: one is silent or stuck, or many are out at once.

Every shard keeps this state for every station, so it survives a change in the number of shards.
"""

import math

import numpy as np

from airmend.alerts.ledger import Ledger
from airmend.alerts.messages import Alert, outage_alert, station_alerts
from airmend.alerts.settings import AlertSettings
from airmend.engine.batches import HOUR_S, NEVER, Flag, Status
from airmend.engine.engine import Engine
from airmend.views import LONG_AGO, cells_back_from, is_active, last_heard, newest_reading
from airmend_models.arrays import Array

LONGEST_DELAY_MIN = 48 * 60
DELAY_KEPT = 0.95  # of the usual delay, each time that a station is quicker
# Stations that fall silent within this many hours of an outage's start belong to it, and get as long after its end.
OUTAGE_SPREAD_HOURS = 2
NOT_SEEN = -1
# The places in the note of hours: the last closed hour looked at, the open outage's start, the last outage's end.
LOOKED, BEGAN, ENDED = range(3)


def wide(stations: int) -> int:
    """How many stations must fall silent together for an outage: 5% and at least five, or most of a small network."""
    return min(max(5, math.ceil(stations / 20)), max(2, stations // 2 + 1))


class NetworkAlerts:
    def __init__(self, engine: Engine, settings: AlertSettings) -> None:
        self._engine, self._settings = engine, settings
        # `behind` is how many closed hours a station owed at the last look, and `lateness` its last delay in hours.
        self._pace = Ledger(engine, "network/pace", behind=NOT_SEEN, lateness=NOT_SEEN, delay_min=0)
        self._open = Ledger(engine, "network/open", silent=LONG_AGO, stuck=LONG_AGO, outage=LONG_AGO)  # since when
        engine.notes.setdefault("network/hours", np.array([NEVER, LONG_AGO, LONG_AGO]))

    def follow(self, now: float) -> list[Alert]:
        engine, hours = self._engine, self._engine.notes["network/hours"]
        looked, closed = int(hours[LOOKED]), engine.window.closed
        if closed == looked:
            return self._end_silences()
        hours[LOOKED] = closed
        slots = np.flatnonzero((engine.stations.until >= closed) & (engine.stations.until > engine.stations.retired_at))
        self._learn_delays(slots, looked)
        alerts = self._end_silences()
        if closed > now / HOUR_S - self._settings.max_age_h:
            slots = slots[~engine.stations.muted[slots]]
            return alerts + self._begin_silences(slots) + self._review_stuck(slots)
        stuck = self.firing("stuck")
        return alerts + self._resolve("stuck", stuck[~is_active(engine, stuck)])

    def firing(self, kind: str) -> Array:
        """The stations that are `silent`, `stuck` or part of the `outage`."""
        return np.flatnonzero(self._open.all[kind] > LONG_AGO)

    def latest(self, kind: str, most: int) -> list[Alert]:
        slots = self.firing(kind)
        if kind == "outage":
            return self._outage(len(slots)) if len(slots) else []
        return self._report(kind, slots[np.argsort(-self._open.all[kind][slots], kind="stable")[:most]])

    def overdue(self, slots: Array) -> Array:
        allowed = self._settings.silent_after_h + (self._pace.all["delay_min"][slots] + 30) // 60
        overdue = self._engine.window.closed - last_heard(self._engine, slots) >= allowed
        if len(rows := np.flatnonzero(overdue & (self._engine.stations.latest[slots] > self._engine.window.closed))):
            overdue[rows] = newest_reading(self._engine, slots[rows]) <= self._engine.window.closed
        return overdue

    def _learn_delays(self, slots: Array, looked: int) -> None:
        """A delay shows when the hours that a station owed turn up. An outage loses them, so it teaches nothing, and
        a delay must show twice running, so that one back-fill teaches nothing either."""
        engine, pace = self._engine, self._pace.read(slots)
        heard, owed = last_heard(engine, slots), pace["behind"].astype(int)
        new = owed == NOT_SEEN
        shown = np.where(new, heard <= looked, (owed == 0) & (heard > looked))
        if len(rows := np.flatnonzero(owed > 0)):
            first_owed = cells_back_from(engine, slots[rows], looked - owed[rows] + 1, 1)[:, 0]
            shown[rows] = first_owed["status"] == Status.OBSERVED.value
        lateness = np.where(new, looked + 1 - heard, owed)
        twice = np.where(pace["lateness"] == NOT_SEEN, lateness, np.minimum(lateness, pace["lateness"]))
        delay_min = np.maximum(np.minimum(60 * twice, LONGEST_DELAY_MIN), pace["delay_min"] * DELAY_KEPT)
        np.copyto(pace["delay_min"], delay_min, where=shown, casting="unsafe")
        np.copyto(pace["lateness"], lateness, where=shown, casting="unsafe")
        pace["behind"] = engine.window.closed - heard
        self._pace.write(slots, pace)

    def _begin_silences(self, slots: Array) -> list[Alert]:
        opened, hours, crowd = self._open.all, self._engine.notes["network/hours"], wide(len(slots))
        if self._engine.window.closed <= hours[ENDED] + OUTAGE_SPREAD_HOURS:  # the last few may be on their way
            return []
        slots = slots[self.overdue(slots)]
        slots = slots[(opened["silent"][slots] == LONG_AGO) & (opened["outage"][slots] == LONG_AGO)]
        since = last_heard(self._engine, slots) + 1
        if len(slots) >= crowd:
            opened["outage"][slots] = since
            if hours[BEGAN] == LONG_AGO:
                hours[BEGAN] = np.sort(since)[len(since) // 2]
            return self._outage(len(self.firing("outage")))
        joins = np.abs(since - hours[BEGAN]) <= OUTAGE_SPREAD_HOURS
        opened["outage"][slots[joins]], opened["silent"][slots[~joins]] = since[joins], since[~joins]
        return self._report("silent", slots[~joins])

    def _end_silences(self) -> list[Alert]:
        opened, hours = self._open.all, self._engine.notes["network/hours"]
        slots = self.firing("silent")
        alerts = self._resolve("silent", slots[~self._still_silent(slots)]) if len(slots) else []
        if hours[BEGAN] == LONG_AGO:
            return alerts
        slots = self.firing("outage")
        silent = self._still_silent(slots)
        opened["outage"][slots[~silent]], slots = LONG_AGO, slots[silent]
        if len(slots) > wide(int((self._engine.stations.until >= self._engine.window.closed).sum())) // 2:
            return alerts
        alerts += self._outage(len(slots), "returned")
        opened["outage"][slots], hours[BEGAN], hours[ENDED] = LONG_AGO, LONG_AGO, self._engine.window.closed
        return alerts

    def _still_silent(self, slots: Array) -> Array:
        return self.overdue(slots) & is_active(self._engine, slots) & ~self._engine.stations.muted[slots]

    def _review_stuck(self, slots: Array) -> list[Alert]:
        engine, since, heard = self._engine, self._open.all["stuck"], last_heard(self._engine, slots)
        stuck = np.zeros(len(since), bool)
        flagged = cells_back_from(engine, slots, heard, 1)["flags"][:, 0] & Flag.STUCK.value > 0
        unknown = (heard >= engine.stations.changed_from[slots]) | (heard < engine.window.oldest)
        stuck[slots] = np.where(unknown, since[slots] > LONG_AGO, flagged)
        alerts = self._resolve("stuck", np.flatnonzero(~stuck & (since > LONG_AGO)))
        begun = stuck[slots] & (since[slots] == LONG_AGO) & ~self.overdue(slots)
        since[slots[begun]] = heard[begun]
        return alerts + self._report("stuck", slots[begun])

    def _resolve(self, kind: str, slots: Array) -> list[Alert]:
        if not len(slots):
            return []
        causes = [~is_active(self._engine, slots), self._engine.stations.muted[slots]]
        reasons = np.select(causes, ["retired", "muted"], "returned" if kind == "silent" else "cleared").tolist()
        alerts = self._report(kind, slots, reasons)
        self._open.all[kind][slots] = LONG_AGO
        return alerts

    def _report(self, kind: str, slots: Array, reasons: list | None = None) -> list[Alert]:
        if not len(slots):
            return []
        closed, since = self._engine.window.closed, self._open.all[kind][slots]
        if reasons:
            summaries = [f"No longer {kind}: {reason}" for reason in reasons]
        elif kind == "silent":
            summaries = [f"Silent for {closed + 1 - hour} h" for hour in since.tolist()]
        else:
            summaries = ["Repeats the same value"] * len(slots)
        hour, reason = np.full(len(slots), closed), reasons or [None] * len(slots)
        return station_alerts(self._engine, kind, slots, since, hour, summary=summaries, reason=reason)

    def _outage(self, silent: int, reason: str | None = None) -> list[Alert]:
        since, closed = int(self._engine.notes["network/hours"][BEGAN]), self._engine.window.closed
        summary = f"The outage is over; still silent: {silent:,}" if reason else f"{silent:,} stations are silent"
        return outage_alert(since, closed, summary=[summary], reason=[reason], stations=[silent])
