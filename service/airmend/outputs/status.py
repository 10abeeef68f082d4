"""A status snapshot: one shard's stations as they stand, for the metrics and the status page."""

from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.engine.batches import BLANK, NEVER, Stage, Status
from airmend.engine.self_scoring import Score
from airmend.engine.view import LONG_AGO, EngineView, is_doubted, is_reading
from airmend.outputs.alerts.evidence import gather
from airmend.outputs.alerts.indices import band_of, index_of
from airmend.outputs.alerts.network import NetworkAlerts
from airmend.outputs.records import STATUSES, time_text
from airmend.outputs.restatements import Pending, Restated
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant, Scale

STATES = ("awaited", "retired", "virtual", "muted", "doubted", "reporting", "unfilled", "silent", "filled")


class StatusSnapshot(NamedTuple):
    shard: int
    pollutant: Pollutant
    closed: int | None
    newest_reading_s: int | None  # when the newest hour that any of its stations has measured began
    alerting: bool  # False while the feed is a replay or a backlog
    stations: pl.DataFrame  # a row for each, with its newest hour; docs/operating.md describes the columns
    states: dict[str, int]
    bands: dict[str, int]
    open_alerts: dict[str, int]
    scores: dict[str, Score]  # by stage
    virtual_scores: dict[str, Score]  # of monitors that were hidden whole
    pending: Pending
    restated: Restated


def take_status(
    view: EngineView,
    scale: Scale,
    network: NetworkAlerts,
    open_alerts: dict[str, int],
    alerting: bool,
    pending: Pending,
    restated: Restated,
) -> StatusSnapshot:
    stations = pl.concat([_with_slots(view, scale, network), _awaited(view)], how="diagonal")
    return StatusSnapshot(
        view.shard,
        view.pollutant,
        None if view.closed == NEVER else view.closed,
        stations.select(pl.col("last_heard").max().str.to_datetime(time_zone="UTC").dt.epoch("s")).item(),
        alerting,
        stations,
        _counts(STATES, stations["state"]),
        _counts(scale.bands, stations["band"]),
        open_alerts,
        {stage.name.lower(): view.score(stage) for stage in Stage},
        {stage.name.lower(): view.score(stage, virtual=True) for stage in Stage},
        pending,
        restated,
    )


def _with_slots(view: EngineView, scale: Scale, network: NetworkAlerts) -> pl.DataFrame:
    slots = view.owned()
    measured, newest = gather(view, scale.average, slots)
    cells = view.cells_at(slots, newest.hour)
    active, state = view.is_active(slots), _states(view, network, slots, cells)
    cells[~active] = BLANK
    # The average leaves doubted readings out, so it would pass off as clean a station that may be in smoke.
    unknown = is_doubted(cells) | network.ends_in_leap(slots)
    average = np.where(active & ~unknown, newest.average, np.nan)
    band = band_of(scale, average)
    # Even when the newest hour is a reading, the average may need the fills before it.
    by_readings = (measured.hour == newest.hour) & ~np.isnan(measured.average)
    has_record = cells["status"] != Status.EMPTY.value
    columns = {
        "station": pl.Series(view.ids[slots].tolist(), dtype=pl.String),
        "name": pl.Series(view.names(slots), dtype=pl.String),
        "latitude": view.latitude[slots],
        "longitude": view.longitude[slots],
        "state": pl.Series(STATES).gather(state),
        "time": _times(view, slots, newest.hour, has_record),
        view.pollutant.name: np.ascontiguousarray(cells["value"]),
        **{side: cells[side].astype(float).round(view.pollutant.decimals) for side in ("lower", "upper")},
        "status": STATUSES.gather(cells["status"]).replace(STATUSES[Status.EMPTY], None),
        "estimated": cells["status"] == Status.FILLED.value,
        "average": average,
        "band": pl.Series([None, *scale.bands], dtype=pl.String).gather(band + 1),
        "index": pl.Series(index_of(scale, average), nan_to_null=True).cast(pl.Int64),
        "basis": pl.Series([None, "estimated", "measured"]).gather((band >= 0) * (1 + by_readings)),
        "last_heard": _times(view, slots, measured.hour, measured.hour > LONG_AGO),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _awaited(view: EngineView) -> pl.DataFrame:
    """Listed stations of which the engine has only a description."""
    text, number = pl.String, pl.Float64
    schema = {"station": text, "name": text, "latitude": number, "longitude": number}
    rows = [(each.id, each.name, each.latitude, each.longitude) for each in view.awaited()]
    return pl.DataFrame(rows, schema, orient="row").with_columns(state=pl.lit("awaited"), estimated=False)


def _states(view: EngineView, network: NetworkAlerts, slots: Array, cells: Array) -> Array:
    """Positions in STATES. A station is in the first state that fits it."""
    fits = {
        "awaited": view.never_heard(slots),
        "retired": ~view.is_active(slots),
        "virtual": view.virtual[slots],
        "muted": view.muted[slots],
        "doubted": is_doubted(cells),
        "reporting": is_reading(cells),
        "unfilled": np.isnan(cells["value"]),
        "silent": network.overdue(slots),
    }
    return np.select(list(fits.values()), list(map(STATES.index, fits)), STATES.index("filled"))


def _times(view: EngineView, slots: Array, hour: Array, known: Array) -> pl.Series:
    """When these hours began, as text. Stations share few times, so each is spelled once."""
    times, which = np.unique(view.start_s(slots[known], hour[known]), return_inverse=True)
    positions = np.zeros(len(slots), int)
    positions[known] = which + 1
    return pl.Series([None, *map(time_text, times.tolist())], dtype=pl.String).gather(positions)


def _counts(names: tuple[str, ...], column: pl.Series) -> dict[str, int]:
    return dict.fromkeys(names, 0) | dict(column.drop_nulls().value_counts().iter_rows())
