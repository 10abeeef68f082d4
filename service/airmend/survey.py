"""One shard's stations as they stand, for the metrics and the status page."""

from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.alerts.evidence import gather
from airmend.alerts.indices import band_of
from airmend.alerts.network import NetworkAlerts
from airmend.alerts.settings import Scale
from airmend.engine.batches import Stage, Status
from airmend.engine.engine import Engine
from airmend.engine.rehearsal import Score
from airmend.views import cells_back_from, is_active

# A station is in the first of these that fits it.
STATES = ("retired", "muted", "doubted", "reporting", "unfilled", "silent", "filled")


class Survey(NamedTuple):
    shard: int
    closed: int | None
    stations: pl.DataFrame  # station, latitude, longitude, state, pm25 (the newest hour's), estimated, average, band
    states: dict[str, int]
    bands: dict[str, int]
    open_alerts: dict[str, int]
    scores: dict[str, Score]  # by stage


def take_survey(engine: Engine, scale: Scale, network: NetworkAlerts, open_alerts: dict[str, int]) -> Survey:
    stations = engine.stations
    slots = np.flatnonzero((stations.key >= 0) & engine.owns(slice(None)))
    active, (_, newest) = is_active(engine, slots), gather(engine, scale.average, slots)
    cell = cells_back_from(engine, slots, newest.hour, 1)[:, 0]
    observed = cell["status"] == Status.OBSERVED.value
    fits = ~active, stations.muted[slots], observed & (cell["flags"] > 0), observed, np.isnan(cell["pm25"])
    state = np.select([*fits, network.overdue(slots)], range(len(STATES) - 1), len(STATES) - 1)
    average = np.where(active, newest.average, np.nan)
    band = band_of(scale, average) + 1
    columns = {
        "station": pl.Series(stations.ids[slots].tolist(), dtype=pl.String),
        "latitude": stations.latitude[slots],
        "longitude": stations.longitude[slots],
        "state": pl.Series(STATES).gather(state),
        "pm25": np.where(active, cell["pm25"], np.nan),
        "estimated": cell["status"] == Status.FILLED.value,
        "average": average,
        "band": pl.Series([None, *scale.bands], dtype=pl.String).gather(band),
    }
    return Survey(
        engine.shard,
        engine.closed,
        pl.DataFrame(columns, nan_to_null=True),
        dict(zip(STATES, np.bincount(state, minlength=len(STATES)).tolist(), strict=True)),
        dict(zip(scale.bands, np.bincount(band, minlength=len(scale.bands) + 1)[1:].tolist(), strict=True)),
        open_alerts,
        {stage.name.lower(): engine.rehearsal.score(stage) for stage in Stage},
    )
