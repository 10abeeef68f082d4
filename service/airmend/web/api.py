"""The status page's JSON. These functions wait for the pipelines, so they run off the event loop."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from airmend.alerts.messages import KINDS, alerts_frame
from airmend.alerts.settings import Scale
from airmend.engine.batches import HOUR_S, Records, Status, hour_of, pick
from airmend.engine.engine import Engine
from airmend.engine.window import WINDOW_HOURS, usable
from airmend.metrics import VERSION, Metrics
from airmend.pipeline import Pipeline
from airmend.records import json_ready, records_frame
from airmend.survey import STATES
from airmend.views import cells_back_from, hour_text, newest_reading

PATIENCE_S = 10.0
MOST_NEIGHBOURS = 32

Json = dict[str, Any]


def status(metrics: Metrics) -> Json:
    """A worker that holds no shard has no model, scale or accuracy."""
    pipeline, surveys = next(iter(metrics.pipelines()), None), metrics.surveys()
    closed = min((survey.closed for survey in surveys if survey.closed is not None), default=None)
    return {
        "version": VERSION,
        "role": metrics.current_role(),
        "model": pipeline and pipeline.engine.profile.version,
        "shards": pipeline and pipeline.engine.shards,
        "held_shards": sorted(survey.shard for survey in surveys),
        "closed_hour": None if closed is None else hour_text(closed),
        "scale": pipeline and _scale(pipeline.air.scale),
        "stations": _summed(survey.states for survey in surveys) or dict.fromkeys(STATES, 0),
        "bands": _summed(survey.bands for survey in surveys),
        "open_alerts": _summed(survey.open_alerts for survey in surveys),
        "accuracy": {stage: score._asdict() for stage, score in surveys[0].scores.items()} if surveys else None,
    }


def stations(metrics: Metrics) -> bytes:
    frames = [survey.stations for survey in metrics.surveys()]
    return pl.concat(frames).write_json().encode() if frames else b"[]"


def alerts(metrics: Metrics, most: int) -> Json:
    found, total = [], 0
    for pipeline in metrics.pipelines():
        with _looking_at(pipeline):
            found += [alert for kind in KINDS for alert in pipeline.open_alerts(kind, most)]
            total += sum(pipeline.count_open_alerts().values())
    ranked = alerts_frame(found).sort(pl.col("kind").cast(pl.Enum(KINDS)), -pl.col("pm25"), maintain_order=True)
    return {"total": total, "alerts": ranked.head(most).drop("key").to_dicts()}


def station(metrics: Metrics, station_id: str) -> Json | None:
    for pipeline in metrics.pipelines():
        survey = pipeline.survey()
        if survey and (rows := survey.stations.filter(station=station_id).to_dicts()):
            with _looking_at(pipeline) as engine:
                if (slot := engine.stations.slots.get(station_id)) is not None:
                    return rows[0] | _history(engine, slot)
    return None


def _history(engine: Engine, slot: int) -> Json:
    slots = np.array([slot])
    last = np.maximum(newest_reading(engine, slots), engine.window.closed)
    cells = pick(cells_back_from(engine, slots, last, WINDOW_HOURS)[0], np.arange(WINDOW_HOURS)[::-1])
    time = (last - np.arange(WINDOW_HOURS)[::-1]) * HOUR_S - 60 * cells["lead_min"].astype(int)
    blank = np.zeros(WINDOW_HOURS, int)
    records = Records(blank.astype(str), blank, time, blank, cells).select(cells["status"] != Status.EMPTY.value)
    hours = json_ready(records_frame(records, engine.profile.version)).drop("station", "revision").to_dicts()
    return {"hours": hours, "neighbours": _neighbours(engine, slot, hour_of(time[-1:]))}


def _neighbours(engine: Engine, slot: int, hour: np.ndarray) -> list[Json]:
    """The nearest, with what each had to offer a fill of that hour."""
    network, table = engine.network(), engine.stations
    nearby = network.neighbours[slot, :MOST_NEIGHBOURS].astype(int)
    nearby = nearby[nearby >= 0]
    columns = {
        "station": table.ids[nearby],
        "latitude": table.latitude[nearby],
        "longitude": table.longitude[nearby],
        "km": network.km[slot, : len(nearby)].astype(float).round(2),
        "pm25": usable(cells_back_from(engine, nearby, hour.repeat(len(nearby)), 1))[:, 0],
    }
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*(each.tolist() for each in columns.values()), strict=True)
    ]


def _scale(scale: Scale) -> Json:
    return {"name": scale.name, "average": scale.average, "bands": scale.bands, "bounds": scale.bounds}


def _summed(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return dict(total)


@contextmanager
def _looking_at(pipeline: Pipeline) -> Iterator[Engine]:
    if not pipeline.lock.acquire(timeout=PATIENCE_S):
        raise TimeoutError
    try:
        yield pipeline.engine
    finally:
        pipeline.lock.release()
