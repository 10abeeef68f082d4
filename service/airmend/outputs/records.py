"""A record's public fields."""

import io
import time
from enum import IntFlag
from functools import cache, lru_cache
from typing import Any

import msgspec
import numpy as np
import polars as pl

from airmend.engine.batches import Flag, Records, Stage, Status, is_virtual
from airmend_models.arrays import Array, Method
from airmend_models.pollutants import Pollutant

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
NULL = np.array(None)


@lru_cache(4096)
def time_text(time_s: int) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(time_s))


def _spellings(bits: type[IntFlag]) -> list[list[str]]:
    """The names of the set bits, for every value."""
    return [[str(bit.name).lower() for bit in bits(value)] for value in range(2 ** len(bits))]


STATUSES = pl.Series([status.name.lower() for status in Status])
STAGES = pl.Series([stage.name.lower() for stage in Stage])
METHODS = pl.Series(["+".join(names).replace("_", "-") or None for names in _spellings(Method)])
FLAGS = pl.Series(_spellings(Flag), dtype=pl.List(pl.String))
# The same as Python's objects.
_STATUSES, _STAGES, _METHODS, _FLAGS = (
    np.fromiter(one.to_list(), object) for one in (STATUSES, STAGES, METHODS, FLAGS)
)


def records_frame(records: Records, model: str, pollutant: Pollutant) -> pl.DataFrame:
    cell = records.cell
    filled = cell["status"] == Status.FILLED

    def number(values: np.ndarray) -> pl.Series:
        return pl.Series(np.ascontiguousarray(values), nan_to_null=True)

    def count(field: str, known: np.ndarray) -> pl.Series:
        return number(np.where(known, cell[field], np.nan)).cast(pl.Int32)

    return pl.DataFrame(
        {
            "station": pl.Series(records.station.tolist(), dtype=pl.String),
            "time": pl.Series(records.time * 1_000_000).cast(pl.Datetime("us", "UTC")),
            pollutant.name: number(cell["value"]),
            "lower": number(_bound(cell["lower"], pollutant)),
            "upper": number(_bound(cell["upper"], pollutant)),
            "status": STATUSES.gather(cell["status"]),
            "stage": STAGES.gather(cell["stage"]),
            "method": METHODS.gather(cell["method"]),
            "revision": records.revision,
            "flags": FLAGS.gather(cell["flags"]),
            "raw": number(cell["raw"]),
            "gap_hours": count("gap_hours", filled & ~is_virtual(cell)),
            "neighbours": count("neighbours", filled),
            "model": pl.Series([None, model], dtype=pl.String).gather(filled.view(np.uint8)),
            "reason": pl.Series(records.reason.tolist(), dtype=pl.String),
        }
    )


def records_json(records: Records, times: list[str], model: str, pollutant: Pollutant) -> list[bytes]:
    """The rows of `records_frame`, each as JSON. For a live step, making a frame would take several times as long."""
    cell = records.cell
    filled = cell["status"] == Status.FILLED.value
    fields = {
        pollutant.name: cell["value"],
        "lower": _bound(cell["lower"], pollutant),
        "upper": _bound(cell["upper"], pollutant),
        "status": _STATUSES[cell["status"]],
        "stage": _STAGES[cell["stage"]],
        "method": _METHODS[cell["method"]],
        "revision": records.revision,
        "flags": _FLAGS[cell["flags"]],
        "raw": cell["raw"],
        "gap_hours": np.where(filled & ~is_virtual(cell), cell["gap_hours"], NULL),
        "neighbours": np.where(filled, cell["neighbours"], NULL),
        "model": np.array([None, model])[filled.view(np.uint8)],
        "reason": records.reason,
    }
    rows = map(_struct("station", "time", *fields), records.station, times, *(one.tolist() for one in fields.values()))
    return msgspec.json.Encoder().encode_lines(rows).splitlines()  # it writes NaN as null


@cache
def _struct(*names: str) -> Any:
    return msgspec.defstruct("Record", names, gc=False)


def _bound(stored: Array, pollutant: Pollutant) -> Array:
    return stored.astype(float).round(pollutant.decimals)


def time_texts(time_s: Array) -> list[str]:
    times, which = np.unique(time_s, return_inverse=True)
    texts: list[str] = np.datetime_as_string(times.astype("M8[s]"), timezone="UTC").astype(object)[which].tolist()
    return texts


def json_ready(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its times as text. Records share few times, so each is spelled once."""
    times = frame["time"].unique().sort()
    return frame.with_columns(time=times.dt.strftime(TIME_FORMAT).gather(times.search_sorted(frame["time"])))


def json_lines(frame: pl.DataFrame) -> bytes:
    """A line for each row. `virtual` is left out unless it is true, since a consumer's schema may not have it."""
    frame.write_ndjson(buffer := io.BytesIO())
    text = buffer.getvalue()
    if "virtual" in frame.columns:  # quotes within a string are escaped, so only the field can match
        return text.replace(b',"virtual":false', b"").replace(b',"virtual":null', b"")
    return text
