"""Questions that alerts, daily means and the status page ask of the engine. Nothing here changes it."""

import time
from functools import lru_cache

import numpy as np

from airmend.engine.batches import BLANK, CELL, HOUR_S, Status, as_bytes
from airmend.engine.engine import Engine
from airmend.engine.stations import RETIRE_HOURS
from airmend.engine.window import WINDOW_HOURS, split_key
from airmend.records import TIME_FORMAT
from airmend_models.arrays import Array

# The engine's NEVER, for columns that keep hours in 32 bits.
LONG_AGO = -(2**30)
_COLUMNS_BACK = (np.arange(WINDOW_HOURS)[:, None] - np.arange(WINDOW_HOURS)) % WINDOW_HOURS


def is_active(engine: Engine, slots: Array) -> Array:
    """False for stations that are retired, and for free slots."""
    stations, closed = engine.stations, engine.window.closed
    retired_at, until = stations.retired_at[slots], stations.until[slots]
    return ((until >= closed) & (until > retired_at)) | (stations.latest[slots] > np.maximum(retired_at, closed))


def awaits_fill(engine: Engine, slots: Array) -> Array:
    return np.isin(slots, split_key(engine.fills_due)[0])


def last_heard(engine: Engine, slots: Array) -> Array:
    """The last closed hour in which each active station measured something."""
    return np.maximum(engine.stations.until[slots] - RETIRE_HOURS, LONG_AGO)


def newest_reading(engine: Engine, slots: Array) -> Array:
    """As `last_heard`, but the hour may still be open."""
    hour, latest = last_heard(engine, slots), engine.stations.latest[slots]
    if len(ahead := np.flatnonzero(latest > engine.window.closed)):
        ahead = ahead[engine.window.read(slots[ahead], latest[ahead])["status"] == Status.OBSERVED.value]
        hour[ahead] = latest[ahead]
    return hour


def cells_back_from(engine: Engine, slots: Array, hour: Array, count: int) -> Array:
    """Cells as (slots, count), newest first. Those that have left the window are blank."""
    window = engine.window
    columns = _COLUMNS_BACK[hour % WINDOW_HOURS, :count]
    cells = as_bytes(window.cells).take(columns + slots[:, None] * WINDOW_HOURS)
    if (ahead := hour.max(initial=window.closed) - window.closed) > 0:
        row, back = np.nonzero(hour[:, None] - window.closed > np.arange(min(ahead, count)))
        cells[row, back] = as_bytes(window.read(slots[row], hour[row] - back))
    if len(rows := np.flatnonzero(hour - count < window.oldest)):
        row, back = np.nonzero(hour[rows, None] - np.arange(count) < window.oldest)
        cells[rows[row], back] = as_bytes(BLANK)
    return cells.view(CELL)


def trusted(cells: Array) -> Array:
    """Readings and fills, with NaN for readings that the checks doubt."""
    return np.where((cells["status"] == Status.OBSERVED.value) & (cells["flags"] > 0), np.nan, cells["pm25"])


@lru_cache(4096)
def hour_text(hour: int, lead_min: int = 0) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(hour * HOUR_S - lead_min * 60))
