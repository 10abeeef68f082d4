"""The status page's JSON. These functions wait for the pipelines, so they run off the event loop."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from airmend.engine.batches import HOUR_S, Records, Status, pick
from airmend.engine.view import EngineView
from airmend.engine.window import WINDOW_HOURS, usable
from airmend.outputs.alerts.messages import KINDS, alerts_frame
from airmend.outputs.monitoring.metrics import VERSION, Metrics
from airmend.outputs.monitoring.series import RESTATED_COUNTERS
from airmend.outputs.pipeline import Pipeline
from airmend.outputs.records import json_ready, records_frame, time_text
from airmend.outputs.status import STATES, StatusSnapshot
from airmend_models.pollutants import Pollutant, Scale

PATIENCE_S = 10.0
MOST_NEIGHBOURS = 32

Json = dict[str, Any]


def status(metrics: Metrics) -> Json:
    """A worker that holds no shard has no model, pollutant, scale, restatements or accuracy."""
    pipeline, snapshots = next(iter(metrics.pipelines()), None), metrics.statuses()
    closed = min((snapshot.closed for snapshot in snapshots if snapshot.closed is not None), default=None)
    return {
        "version": VERSION,
        "role": metrics.current_role(),
        "model": pipeline and pipeline.view.model,
        "pollutant": pipeline and _pollutant(pipeline.view.pollutant),
        "shards": pipeline and pipeline.view.shards,
        "held_shards": sorted(snapshot.shard for snapshot in snapshots),
        "closed_hour": None if closed is None else time_text(closed * HOUR_S),
        "alerting": bool(snapshots) and all(snapshot.alerting for snapshot in snapshots),
        "scale": pipeline and _scale(pipeline.scale),
        "stations": _summed(snapshot.states for snapshot in snapshots) or dict.fromkeys(STATES, 0),
        "bands": _summed(snapshot.bands for snapshot in snapshots),
        "open_alerts": _summed(snapshot.open_alerts for snapshot in snapshots),
        "restatements": _restatements(snapshots) if snapshots else None,
        "accuracy": {stage: score._asdict() for stage, score in snapshots[0].scores.items()} if snapshots else None,
    }


def stations(metrics: Metrics) -> bytes:
    frames = [snapshot.stations for snapshot in metrics.statuses()]
    return pl.concat(frames).write_json().encode() if frames else b"[]"


def alerts(metrics: Metrics, most: int) -> Json:
    found, total = [], 0
    if not (pipelines := metrics.pipelines()):
        return {"total": 0, "alerts": []}
    for pipeline in pipelines:
        with _looking_at(pipeline):
            found += [alert for kind in KINDS for alert in pipeline.open_alerts(kind, most)]
            total += sum(pipeline.count_open_alerts().values())
    pollutant = pipelines[0].view.pollutant
    ranked = alerts_frame(found, pollutant).sort(
        pl.col("kind").cast(pl.Enum(KINDS)), -pl.col(pollutant.name), nulls_last=True, maintain_order=True
    )
    return {"total": total, "alerts": ranked.head(most).drop("key").to_dicts()}


def station(metrics: Metrics, station_id: str) -> Json | None:
    for pipeline in metrics.pipelines():
        snapshot = pipeline.status()
        if snapshot and (rows := snapshot.stations.filter(station=station_id).to_dicts()):
            with _looking_at(pipeline) as view:
                if (slot := view.slot_of(station_id)) is not None:
                    return rows[0] | _history(view, slot)
    return None


def _history(view: EngineView, slot: int) -> Json:
    slots, oldest_first = np.array([slot]), np.arange(WINDOW_HOURS)[::-1]
    last = np.maximum(view.newest_reading(slots), view.closed)
    cells = pick(view.cells_back_from(slots, last, WINDOW_HOURS)[0], oldest_first)
    time = (last - oldest_first) * HOUR_S - 60 * cells["lead_min"].astype(int)
    blank = np.zeros(WINDOW_HOURS, int)
    records = Records(blank.astype(str), blank, time, blank, cells, np.full(len(time), None)).select(
        cells["status"] != Status.EMPTY.value
    )
    hours = json_ready(records_frame(records, view.model, view.pollutant)).drop("station", "revision").to_dicts()
    return {"hours": hours, "neighbours": _neighbours(view, slot, int(last[0]))}


def _neighbours(view: EngineView, slot: int, hour: int) -> list[Json]:
    """The nearest, with what each had to offer a fill of that hour."""
    nearby, km = view.neighbours(slot, MOST_NEIGHBOURS)
    columns = {
        "station": view.ids[nearby],
        "latitude": view.latitude[nearby],
        "longitude": view.longitude[nearby],
        "km": km.astype(float).round(2),
        view.pollutant.name: usable(view.cells_at(nearby, np.full(len(nearby), hour))),
    }
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*(each.tolist() for each in columns.values()), strict=True)
    ]


def _restatements(snapshots: list[StatusSnapshot]) -> Json:
    """Every shard queues every correction, so what is pending is that of the shard that has the most left."""
    restated = [snapshot.restated for snapshot in snapshots]
    finished_at = max((shard.finished_at for shard in restated if shard.finished_at is not None), default=None)
    held_up = (snapshot.restated.waiting_for for snapshot in snapshots if any(snapshot.pending))
    return {
        "pending_readings": max(snapshot.pending.readings for snapshot in snapshots),
        "pending_spans": max(snapshot.pending.spans for snapshot in snapshots),
        "waiting_for": next(filter(None, held_up), None),
        **{field: sum(getattr(shard, field) for shard in restated) for field in RESTATED_COUNTERS},
        "finished_at": None if finished_at is None else time_text(int(finished_at)),
    }


def _pollutant(pollutant: Pollutant) -> Json:
    return {"name": pollutant.name, "label": pollutant.label, "unit": pollutant.unit, "decimals": pollutant.decimals}


def _scale(scale: Scale) -> Json:
    return {"name": scale.name, "average": scale.average, "bands": scale.bands, "bounds": scale.bounds}


def _summed(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return dict(total)


@contextmanager
def _looking_at(pipeline: Pipeline) -> Iterator[EngineView]:
    if not pipeline.lock.acquire(timeout=PATIENCE_S):
        raise TimeoutError
    try:
        yield pipeline.view
    finally:
        pipeline.lock.release()
