"""The status page's JSON. These functions wait for the pipelines, so they run off the event loop."""

import io
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from airmend.engine.batches import HOUR_S, Records, Status, pick
from airmend.engine.self_scoring import Score
from airmend.engine.view import EngineView
from airmend.engine.window import WINDOW_HOURS, usable
from airmend.outputs.alerts.messages import KINDS, alerts_frame
from airmend.outputs.monitoring.metrics import VERSION, Metrics
from airmend.outputs.monitoring.series import RESTATED_COUNTERS
from airmend.outputs.pipeline import Pipeline
from airmend.outputs.records import json_ready, records_frame, time_text
from airmend.outputs.status import STATES, StatusSnapshot
from airmend_models.pollutants import DEFAULT_POLLUTANT, Pollutant, Scale

PATIENCE_S = 10.0
MOST_NEIGHBOURS = 32
BUSY = "the worker is busy"

Json = dict[str, Any]


class NotFoundError(Exception):
    pass


class UnavailableError(Exception):
    """The answer is not known now, which is not the same as an empty one."""


def worker(metrics: Metrics) -> Json:
    """This one waits for nothing, so that the page can tell a busy worker from one that has gone."""
    return {
        "role": metrics.current_role(),
        "stuck_seconds": round(metrics.stuck_s(), 1),
        "now": time_text(int(time.time())),
        "pollutants": [pollutant.name for pollutant in _filled(metrics)],
    }


def status(metrics: Metrics, pollutant: str | None = None) -> Json:
    """A worker that holds no shard has no model, pollutant, scale, restatements or accuracy."""
    pipelines, everything = _pipelines(metrics, pollutant), metrics.statuses()
    pipeline = next(iter(pipelines), None)
    snapshots = [snapshot for snapshot in everything if pipeline and snapshot.pollutant == pipeline.view.pollutant]
    closed = min((snapshot.closed for snapshot in snapshots if snapshot.closed is not None), default=None)
    newest_s = max((each.newest_reading_s for each in snapshots if each.newest_reading_s is not None), default=None)
    return {
        "version": VERSION,
        "role": metrics.current_role(),
        "model": pipeline and pipeline.view.model,
        "pollutant": pipeline and _pollutant(pipeline.view.pollutant),
        "pollutants": [_pollutant(each) | {"open_alerts": _open_alerts(each, everything)} for each in _filled(metrics)],
        "shards": pipeline and pipeline.view.shards,
        "held_shards": sorted(snapshot.shard for snapshot in snapshots),
        "closed_hour": None if closed is None else time_text(closed * HOUR_S),
        "newest_reading": None if newest_s is None else time_text(newest_s),
        "live": any(each.view.live for each in pipelines),
        "alerting": bool(snapshots) and all(snapshot.alerting for snapshot in snapshots),
        "scale": pipeline and _scale(pipeline.scale),
        "stations": _summed(snapshot.states for snapshot in snapshots) or dict.fromkeys(STATES, 0),
        "bands": _summed(snapshot.bands for snapshot in snapshots),
        "open_alerts": _summed(snapshot.open_alerts for snapshot in snapshots),
        "restatements": _restatements(snapshots) if snapshots else None,
        "accuracy": _scores(snapshots[0].scores) if snapshots else None,
        "virtual_accuracy": _scores(snapshots[0].virtual_scores) if snapshots else None,
    }


def stations(metrics: Metrics, pollutant: str | None = None) -> bytes:
    frames = _station_frames(_pipelines(metrics, pollutant))
    return pl.concat(frames).write_json().encode() if frames else b"[]"


def geojson(metrics: Metrics, pollutant: str | None = None) -> bytes:
    """An empty collection would wipe a map, so a worker that cannot answer says so."""
    pipelines = _pipelines(metrics, pollutant)
    _require_all(metrics, pipelines)
    position = pl.concat_list("longitude", "latitude")
    features = pl.concat(_station_frames(pipelines)).select(
        type=pl.lit("Feature"),
        id="station",
        geometry=pl.when(pl.col("latitude").is_not_null()).then(pl.struct(type=pl.lit("Point"), coordinates=position)),
        properties=pl.struct(pl.exclude("latitude", "longitude"), virtual=pl.col("state") == "virtual"),
    )
    body = io.BytesIO()
    body.write(b'{"type":"FeatureCollection","features":')
    features.write_json(body)
    body.write(b"}")
    return body.getvalue()


def alerts(metrics: Metrics, most: int, pollutant: str | None = None) -> Json:
    found, total = [], 0
    if not (pipelines := _pipelines(metrics, pollutant)):
        return {"total": 0, "alerts": []}
    for pipeline in pipelines:
        with _looking_at(pipeline):
            found += [alert for kind in KINDS for alert in pipeline.open_alerts(kind, most)]
            total += sum(pipeline.count_open_alerts().values())
    measured, bands = pipelines[0].view.pollutant, pipelines[0].scale.bands
    ranked = alerts_frame(found, measured).sort(
        pl.col("kind").cast(pl.Enum(KINDS)),
        pl.col("band").cast(pl.Enum(bands)),
        measured.name,
        descending=[False, True, True],
        nulls_last=True,
        maintain_order=True,
    )
    return {"total": total, "alerts": ranked.head(most).drop("key").to_dicts()}


def station(metrics: Metrics, station_id: str, pollutant: str | None = None) -> Json:
    for pipeline in (pipelines := _pipelines(metrics, pollutant)):
        if rows := _station_frames([pipeline])[0].filter(station=station_id).to_dicts():
            with _looking_at(pipeline) as view:
                slot = view.slot_of(station_id)
                return rows[0] | ({"hours": [], "neighbours": []} if slot is None else _history(view, slot))
    _require_all(metrics, pipelines)
    raise NotFoundError("this worker has no such station")


def _filled(metrics: Metrics) -> list[Pollutant]:
    """The pollutants that the worker fills. A request that names none is about the first."""
    filled = dict.fromkeys([*metrics.pollutants, *(pipeline.view.pollutant for pipeline in metrics.pipelines())])
    return sorted(filled, key=lambda pollutant: pollutant != DEFAULT_POLLUTANT)


def _pipelines(metrics: Metrics, pollutant: str | None) -> list[Pipeline]:
    """One for each shard that the worker holds."""
    names = [each.name for each in _filled(metrics)]
    if pollutant is not None and pollutant not in names:
        raise NotFoundError(f"this worker fills only {', '.join(names)}")
    wanted = [pollutant] if pollutant else names[:1]
    return [pipeline for pipeline in metrics.pipelines() if pipeline.view.pollutant.name in wanted]


def _require_all(metrics: Metrics, pipelines: list[Pipeline]) -> None:
    if not pipelines or metrics.current_role() == "recovering":
        raise UnavailableError(f"this worker does not hold its stations: its role is {metrics.current_role()}")


def _station_frames(pipelines: list[Pipeline]) -> list[pl.DataFrame]:
    frames = [snapshot.stations for pipeline in pipelines if (snapshot := pipeline.status())]
    if len(frames) < len(pipelines):
        raise UnavailableError(BUSY)
    return frames


def _open_alerts(pollutant: Pollutant, snapshots: list[StatusSnapshot]) -> int | None:
    counts = [sum(snapshot.open_alerts.values()) for snapshot in snapshots if snapshot.pollutant == pollutant]
    return sum(counts) if counts else None


def _history(view: EngineView, slot: int) -> Json:
    slots, oldest_first = np.array([slot]), np.arange(WINDOW_HOURS)[::-1]
    last = np.maximum(view.newest_reading(slots), view.closed)
    cells = pick(view.cells_back_from(slots, last, WINDOW_HOURS)[0], oldest_first)
    start_s = (last - oldest_first) * HOUR_S - 60 * cells["lead_min"].astype(int)
    blank = np.zeros(WINDOW_HOURS, int)
    records = Records(blank.astype(str), blank, start_s, blank, cells, np.full(WINDOW_HOURS, None)).select(
        cells["status"] != Status.EMPTY.value
    )
    hours = json_ready(records_frame(records, view.model, view.pollutant)).drop("station", "revision").to_dicts()
    return {"hours": hours, "neighbours": _neighbours(view, slot, int(last[0]))}


def _neighbours(view: EngineView, slot: int, hour: int) -> list[Json]:
    """The nearest, with what each had to offer a fill of that hour."""
    nearby, km = view.neighbours(slot, MOST_NEIGHBOURS)
    columns = {
        "station": view.ids[nearby],
        "name": np.array(view.names(nearby), object),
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


def _scores(by_stage: dict[str, Score]) -> Json:
    return {stage: score._asdict() for stage, score in by_stage.items()}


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
        raise UnavailableError(BUSY)
    try:
        yield pipeline.view
    finally:
        pipeline.lock.release()
