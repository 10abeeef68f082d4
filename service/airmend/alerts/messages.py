"""An alert as it is published. docs/schemas/alert.json describes the fields."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import polars as pl

from airmend.engine.engine import Engine
from airmend.views import hour_text
from airmend_models.arrays import Array

Alert = tuple[Any, ...]  # a row of NO_ALERTS

NETWORK_KINDS = ("outage", "stuck", "silent")
KINDS = ("outage", "air_quality", "stuck", "silent")  # the most pressing first
DETAILS = (
    dict.fromkeys(("summary", "reason", "scale", "band", "previous_band", "basis"), pl.String)
    | dict.fromkeys(("confidence", "pm25", "lower", "upper"), pl.Float64)
    | dict.fromkeys(("index", "stations"), pl.Int64)
)
NO_ALERTS = pl.DataFrame(
    schema=dict.fromkeys(("key", "id", "kind", "state", "station", "time", "since"), pl.String) | DETAILS
)


def station_alerts(engine: Engine, kind: str, slots: Array, since: Array, hour: Array, **details: list) -> list[Alert]:
    """Each of `details` is a column of DETAILS. An alert that has a `reason` is resolved."""
    stations, lead_min = engine.stations.ids[slots].tolist(), engine.stations.lead_min[slots].tolist()
    began, time = (list(map(hour_text, hours.tolist(), lead_min)) for hours in (since, hour))
    ids = [f"{kind}|{station}|{start}" for station, start in zip(stations, began, strict=True)]
    return _rows(ids, kind, stations, time, began, details)


def outage_alert(since: int, hour: int, **details: list) -> list[Alert]:
    return _rows([f"outage|{hour_text(since)}"], "outage", [None], [hour_text(hour)], [hour_text(since)], details)


def _rows(ids: list[str], kind: str, stations: list, time: list, since: list, details: dict[str, list]) -> list[Alert]:
    states = ["resolved" if reason else "firing" for reason in details["reason"]]
    rest = (details.get(name, repeat(None)) for name in DETAILS)
    return list(zip(ids, ids, repeat(kind), states, stations, time, since, *rest, strict=False))


def alerts_frame(alerts: Sequence[Alert]) -> pl.DataFrame:
    return pl.DataFrame(alerts, schema=NO_ALERTS.schema, orient="row") if alerts else NO_ALERTS
