"""The engine with what follows from its records: alerts and daily means."""

import threading
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from airmend.alerts.settings import AlertSettings
from airmend.engine.batches import Records

if TYPE_CHECKING:
    from airmend.engine.engine import Engine


class Derived(NamedTuple):
    """Messages as they are published, times spelled out, each with a `key` column that is not part of it."""

    alerts: pl.DataFrame
    days: pl.DataFrame


class Pipeline:
    def __init__(self, engine: "Engine", alert_settings: AlertSettings | None = None) -> None:
        self.engine = engine
        self.lock = threading.Lock()

    def follow(self, records: Records, now: float) -> Derived:
        nothing = pl.DataFrame(schema={"key": pl.String, "station": pl.String})
        return Derived(nothing, nothing)
