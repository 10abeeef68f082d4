"""The engine with what follows from its records: alerts and daily means."""

import threading
from typing import NamedTuple

import polars as pl

from airmend.alerts.air import AirAlerts
from airmend.alerts.messages import NETWORK_KINDS, NO_ALERTS, Alert, alerts_frame
from airmend.alerts.network import NetworkAlerts
from airmend.alerts.settings import AlertSettings
from airmend.daily_means import DailyMeans
from airmend.engine.batches import Records
from airmend.engine.engine import Engine
from airmend.survey import Survey, take_survey

# How long a scrape waits for a step to end before it makes do with the last survey.
PATIENCE_S = 1.0


class Derived(NamedTuple):
    """Messages as they are published, times spelled out, each with a `key` column that is not part of it."""

    alerts: pl.DataFrame
    days: pl.DataFrame


class Pipeline:
    """All its state is in the engine's columns and notes, so it is saved and restored with the records that moved it.
    Without alert settings it gives daily means alone."""

    def __init__(self, engine: Engine, alert_settings: AlertSettings | None = None) -> None:
        self.engine = engine
        self.lock = threading.Lock()  # held by whoever changes the engine, and by the threads that look at it
        self._days = DailyMeans(engine)
        self._alerting = alert_settings is not None
        self.air = AirAlerts(engine, alert_settings or AlertSettings())
        self.network = NetworkAlerts(engine, alert_settings or AlertSettings())
        self._survey: Survey | None = None
        self._surveyed = False

    def follow(self, records: Records, now: float) -> Derived:
        """Takes all that the engine has published since the last call, which must be under a week of its hours ago."""
        self._surveyed = False
        days = self._days.follow(records, now)
        if not self._alerting:
            return Derived(NO_ALERTS, days)
        air, network = self.air.follow(records, now), self.network.follow(now)
        return Derived(alerts_frame(air + network if self.engine.shard == 0 else air), days)

    def survey(self) -> Survey | None:
        """For other threads: it takes the lock itself."""
        if not self._surveyed and self.lock.acquire(timeout=PATIENCE_S):
            try:
                if not self._surveyed:
                    self._survey = take_survey(self.engine, self.air.scale, self.network, self.count_open_alerts())
                    self._surveyed = True
            finally:
                self.lock.release()
        return self._survey

    def count_open_alerts(self) -> dict[str, int]:
        counts = {kind: len(self.network.firing(kind)) * (self.engine.shard == 0) for kind in NETWORK_KINDS}
        return counts | {"outage": min(counts["outage"], 1), "air_quality": len(self.air.firing())}

    def open_alerts(self, kind: str, most: int) -> list[Alert]:
        if kind == "air_quality":
            return self.air.worst(most)
        return self.network.latest(kind, most) if self.engine.shard == 0 else []
