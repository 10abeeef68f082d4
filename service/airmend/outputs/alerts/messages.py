"""An alert as it is published. docs/schemas/alert.json describes the fields."""

from collections.abc import Sequence
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from airmend.engine.batches import HOUR_S
from airmend.engine.view import EngineView
from airmend.outputs.alerts.recency import Recency
from airmend.outputs.alerts.wording import VIRTUAL
from airmend.outputs.records import time_text
from airmend_models.arrays import Array
from airmend_models.pollutants import DEFAULT_POLLUTANT, Pollutant

Alert = tuple[Any, ...]  # a row of `alerts_frame`

KINDS = ("outage", "air_quality", "unconfirmed", "miscalibrated", "stuck", "silent")  # the most pressing first
NETWORK_KINDS = tuple(kind for kind in KINDS if kind != "air_quality")
DETAILS = (
    dict.fromkeys(("summary", "reason", "scale", "band", "previous_band", "basis"), pl.String)
    | dict.fromkeys(("confidence", "value", "lower", "upper"), pl.Float64)
    | dict.fromkeys(("index", "stations", "age_hours"), pl.Int64)
    | {"virtual": pl.Boolean}
)
FIELDS = dict.fromkeys(("key", "id", "kind", "state", "station", "time", "since"), pl.String) | DETAILS
# From this age on, the summary says how old its hour is.
NOTABLE_AGE_HOURS = 2


class Composer:
    """Makes alerts from columns of DETAILS. An alert that has a `reason` is resolved."""

    def __init__(self, view: EngineView, recency: Recency) -> None:
        self._view, self._recency = view, recency
        # All pollutants share one topic, where an alert that names none is about the default.
        named = view.pollutant != DEFAULT_POLLUTANT
        self._id_start: str = view.pollutant.name if named else ""
        self._summary_start: str = f"{view.pollutant.label}: " if named else ""

    def for_stations(self, kind: str, slots: Array, since: Array, hour: Array, **details: list) -> list[Alert]:
        view, virtual = self._view, self._view.virtual[slots].tolist()
        summaries = [VIRTUAL * each + text for each, text in zip(virtual, details["summary"], strict=True)]
        details |= {"virtual": virtual, "summary": summaries}
        return self._rows(
            kind, view.ids[slots].tolist(), view.start_s(slots, since), view.start_s(slots, hour), details
        )

    def for_network(self, kind: str, since: int, hour: int, **details: list) -> list[Alert]:
        return self._rows(kind, [None], np.array([since * HOUR_S]), np.array([hour * HOUR_S]), details)

    def _rows(self, kind: str, stations: list, since_s: Array, time_s: Array, details: dict[str, list]) -> list[Alert]:
        since, time = (list(map(time_text, each.tolist())) for each in (since_s, time_s))
        ids = ["|".join(filter(None, (self._id_start, kind, *parts))) for parts in zip(stations, since, strict=True)]
        states = ["resolved" if reason else "firing" for reason in details["reason"]]
        ages = self._recency.ages_h(time_s)
        summaries = [self._summary_start + text for text in map(_with_age, details["summary"], ages)]
        details |= {"age_hours": ages, "summary": summaries}
        rest = (details.get(name, repeat(None)) for name in DETAILS)
        return list(zip(ids, ids, repeat(kind), states, stations, time, since, *rest, strict=False))


def _with_age(summary: str, age_h: int | None) -> str:
    return f"{summary} (as of {age_h} h ago)" if age_h and age_h >= NOTABLE_AGE_HOURS else summary


def _published(frame: pl.DataFrame, pollutant: Pollutant) -> pl.DataFrame:
    """`virtual` and `pollutant` are left out where they would say nothing: a consumer's schema may not have them."""
    frame = frame.rename({"value": pollutant.name}).drop([] if frame["virtual"].any() else ["virtual"])
    return frame if pollutant == DEFAULT_POLLUTANT else frame.with_columns(pollutant=pl.lit(pollutant.name))


@cache
def _no_alerts(pollutant: Pollutant) -> pl.DataFrame:
    return _published(pl.DataFrame(schema=FIELDS), pollutant)


def alerts_frame(alerts: Sequence[Alert], pollutant: Pollutant) -> pl.DataFrame:
    return _published(pl.DataFrame(alerts, FIELDS, orient="row"), pollutant) if alerts else _no_alerts(pollutant)
