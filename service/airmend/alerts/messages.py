"""An alert as it is published. docs/schemas/alert.json describes the fields."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from airmend.engine.engine import Engine
from airmend.views import hour_text

Alert = dict[str, Any]

NETWORK_KINDS = ("outage", "stuck", "silent")
KINDS = ("outage", "air_quality", "stuck", "silent")  # the most pressing first
_TEXTS = "key id kind state station time since summary reason scale band previous_band basis"
NO_ALERTS = pl.DataFrame(
    schema=dict.fromkeys(_TEXTS.split(), pl.String)
    | dict.fromkeys(("confidence", "pm25", "lower", "upper"), pl.Float64)
    | dict.fromkeys(("index", "stations"), pl.Int64)
)


def alert(engine: Engine, kind: str, slot: int | None, since: int, hour: int, **fields: Any) -> Alert:
    """An alert about a station, or with no slot about the network. It is resolved if it has a `reason`."""
    station, lead_min = (None, 0) if slot is None else (engine.stations.ids[slot], engine.stations.lead_min[slot])
    began = hour_text(since, lead_min)
    return {
        "id": f"{kind}|{began}" if station is None else f"{kind}|{station}|{began}",
        "kind": kind,
        "state": "resolved" if fields.get("reason") else "firing",
        "station": station,
        "time": hour_text(hour, lead_min),
        "since": began,
        **fields,
    }


def alerts_frame(alerts: Sequence[Alert]) -> pl.DataFrame:
    if not alerts:
        return NO_ALERTS
    columns = {name: [each.get("id" if name == "key" else name) for each in alerts] for name in NO_ALERTS.columns}
    return pl.DataFrame(columns, schema=NO_ALERTS.schema, strict=False)
