"""A status snapshot: one shard's stations as they stand, for the metrics and the status page."""

from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.engine.batches import NEVER, Stage, Status
from airmend.engine.self_scoring import Score
from airmend.engine.view import LONG_AGO, EngineView, is_doubted, is_reading
from airmend.outputs.alerts.evidence import gather
from airmend.outputs.alerts.indices import band_of
from airmend.outputs.alerts.network import NetworkAlerts
from airmend.outputs.restatements import Pending, Restated
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant, Scale

STATES = ("retired", "muted", "doubted", "reporting", "unfilled", "silent", "filled")


class StatusSnapshot(NamedTuple):
    shard: int
    pollutant: Pollutant
    closed: int | None
    newest_reading_s: int | None  # when the newest hour that any of its stations has measured began
    alerting: bool  # False while the feed is a replay or a backlog
    stations: pl.DataFrame  # station, latitude, longitude, state, the newest hour's value, estimated, average, band
    states: dict[str, int]
    bands: dict[str, int]
    open_alerts: dict[str, int]
    scores: dict[str, Score]  # by stage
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
    slots = view.owned()
    active, (measured, newest) = view.is_active(slots), gather(view, scale.average, slots)
    cells = view.cells_at(slots, newest.hour)
    state = _states(view, network, slots, cells)
    # The average leaves doubted readings out, so it would pass off as clean a station that may be in smoke.
    unknown = is_doubted(cells) | network.ends_in_leap(slots)
    average = np.where(active & ~unknown, newest.average, np.nan)
    band = band_of(scale, average)
    heard_s = view.start_s(slots, measured.hour)[measured.hour > LONG_AGO]
    columns = {
        "station": pl.Series(view.ids[slots].tolist(), dtype=pl.String),
        "latitude": view.latitude[slots],
        "longitude": view.longitude[slots],
        "state": pl.Series(STATES).gather(state),
        view.pollutant.name: np.where(active, cells["value"], np.nan),
        "estimated": cells["status"] == Status.FILLED.value,
        "average": average,
        "band": pl.Series([None, *scale.bands], dtype=pl.String).gather(band + 1),
    }
    return StatusSnapshot(
        view.shard,
        view.pollutant,
        None if view.closed == NEVER else view.closed,
        int(heard_s.max()) if len(heard_s) else None,
        alerting,
        pl.DataFrame(columns, nan_to_null=True),
        _counts(STATES, state),
        _counts(scale.bands, band[band >= 0]),
        open_alerts,
        {stage.name.lower(): view.score(stage) for stage in Stage},
        pending,
        restated,
    )


def _states(view: EngineView, network: NetworkAlerts, slots: Array, cells: Array) -> Array:
    """Positions in STATES. A station is in the first state that fits it."""
    fits = {
        "retired": ~view.is_active(slots),
        "muted": view.muted[slots],
        "doubted": is_doubted(cells),
        "reporting": is_reading(cells),
        "unfilled": np.isnan(cells["value"]),
        "silent": network.overdue(slots),
    }
    return np.select(list(fits.values()), list(map(STATES.index, fits)), STATES.index("filled"))


def _counts(names: tuple[str, ...], positions: Array) -> dict[str, int]:
    return dict(zip(names, np.bincount(positions, minlength=len(names)).tolist(), strict=True))
