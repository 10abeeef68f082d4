"""The engine with what follows from its records: alerts and daily means."""

import threading
from typing import NamedTuple

import polars as pl

from airmend.engine.batches import Records
from airmend.engine.engine import Engine
from airmend.engine.view import EngineView
from airmend.outputs.alerts.air import AirAlerts
from airmend.outputs.alerts.delays import Delays
from airmend.outputs.alerts.messages import NETWORK_KINDS, Alert, alerts_frame
from airmend.outputs.alerts.network import NetworkAlerts
from airmend.outputs.alerts.recency import Recency
from airmend.outputs.alerts.settings import AlertSettings
from airmend.outputs.daily_means import DailyMeans
from airmend.outputs.restatements import Pending, Restated
from airmend.outputs.status import StatusSnapshot, take_status

# How long a scrape waits for a step to end before it makes do with the last status snapshot.
PATIENCE_S = 1.0


class Derived(NamedTuple):
    """Messages as they are published, times spelled out, each with a `key` column that is not part of it."""

    alerts: pl.DataFrame
    days: pl.DataFrame


class Pipeline:
    """All its state is in the engine's store, so it is saved and restored with the records that moved it.
    Without alert settings it gives daily means alone."""

    def __init__(self, engine: Engine, alert_settings: AlertSettings | None = None) -> None:
        self.engine = engine
        self.view = view = EngineView(engine)
        self.lock = threading.Lock()  # held by whoever changes the engine, and by the threads that look at it
        self.restated = Restated()
        self._days = DailyMeans(view, engine.state.store, engine.state.next_revisions)
        self._has_alerts, settings = alert_settings is not None, alert_settings or AlertSettings()
        self.scale = settings.chosen_scale(view.pollutant)
        delays = Delays(view, engine.state.store)
        self._recency = Recency(view, engine.state.store, delays, settings.max_age_h)
        self._air = AirAlerts(view, engine.state.store, self.scale, self._recency)
        self._network = NetworkAlerts(view, engine.state.store, settings, delays, self._recency)
        self._status: StatusSnapshot | None = None
        self._status_is_current = False

    def follow(self, records: Records, now: float) -> Derived:
        """Takes all that the engine has published since the last call, which must be under a week of its hours ago."""
        self._status_is_current = False
        days = self._days.follow(records, now)
        if not self._has_alerts:
            return Derived(alerts_frame([], self.view.pollutant), days)
        self._recency.note(now)
        air, network = self._air.follow(records), self._network.follow()
        return Derived(alerts_frame(air + network if self.view.shard == 0 else air, self.view.pollutant), days)

    def status(self) -> StatusSnapshot | None:
        """For other threads: it takes the lock itself."""
        if self.lock.acquire(timeout=PATIENCE_S):
            try:
                self._status, self._status_is_current = self._take_status(), True
            finally:
                self.lock.release()
        return self._status

    def _take_status(self) -> StatusSnapshot:
        pending = Pending.of(self.engine.state.corrections)  # this can change in a step that publishes nothing
        if self._status and self._status_is_current:
            return self._status._replace(pending=pending)
        open_alerts, alerting = self.count_open_alerts(), self._recency.alerting
        return take_status(self.view, self.scale, self._network, open_alerts, alerting, pending, self.restated)

    def count_open_alerts(self) -> dict[str, int]:
        counts = {kind: len(self._network.firing(kind)) * (self.view.shard == 0) for kind in NETWORK_KINDS}
        return counts | {"outage": min(counts["outage"], 1), "air_quality": len(self._air.firing())}

    def open_alerts(self, kind: str, most: int) -> list[Alert]:
        if kind == "air_quality":
            return self._air.worst(most)
        return self._network.latest(kind, most) if self.view.shard == 0 else []
