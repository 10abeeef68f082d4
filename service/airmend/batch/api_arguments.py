"""The Python API's arguments, checked and put as the commands have them."""

import os
import sys
from pathlib import Path
from typing import Any

import polars as pl

from airmend.inputs.cells.times import zone
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.sources import Source, list_files
from airmend_models.errors import AirmendError
from airmend_models.pollutants import POLLUTANTS

PathLike = str | os.PathLike[str]
CHOICES = {
    "pollutant": tuple(POLLUTANTS),
    "profile": ("learned", "paper"),
    "stamps": ("start", "end"),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": ("point", "comma"),
}


def check(**settings: Any) -> None:
    for name, choices in CHOICES.items():
        if settings.get(name) not in (None, *choices):
            raise AirmendError(f"{name} must be {' or '.join(map(repr, choices))}, not {settings[name]!r}")
    if (name := settings.get("timezone") or "UTC") and not (isinstance(name, str) and zone(name)):
        raise AirmendError(f"timezone must be a name such as 'UTC', 'Europe/London' or '+05:30', not {name!r}")


def whole_number(name: str, value: Any, allowed: range) -> int:
    if value not in allowed:
        raise AirmendError(f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}, not {value!r}")
    return int(value)


def read_options(options: dict[str, Any]) -> ReadOptions:
    """Codes may be a list, and `where` is a dict from a column to its value or a list of them."""

    def codes(given: Any) -> str:
        return ",".join(map(str, given)) if isinstance(given, list | tuple | set) else str(given)

    if not isinstance(where := options.get("where") or {}, dict):
        raise AirmendError(f"where must be a dict such as {{'POC': 1}}, not {where!r}")
    options = options | {
        name: codes(options[name]) for name in ("valid_codes", "missing") if options.get(name) is not None
    }
    options["where"] = tuple(f"{column}={codes(values)}" for column, values in where.items())
    if name := options.pop("pollutant", None):
        options["pollutant"] = POLLUTANTS[name]
    return ReadOptions(**options)


def _is_pandas(frame: object) -> bool:
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def _to_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not _is_pandas(frame):
        raise TypeError(f"expected a pandas or polars DataFrame, not {type(frame).__name__}")
    if frame.index.names == [None] and frame.index.inferred_type in ("datetime64", "datetime"):
        frame = frame.rename_axis("time")
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    # An object column may mix numbers with words for "missing", which no typed column can hold.
    return pl.from_pandas(frame.astype({name: "string" for name, kind in frame.dtypes.items() if kind == "object"}))


def source_of(given: Any) -> Source | None:
    """A frame or a file."""
    if isinstance(given, str | os.PathLike):
        return Path(given)
    return None if given is None else _to_polars(given)


def sources_of(given: Any, stations: Source | None) -> list[Source]:
    """A frame, a file or a folder, or a list of them. The station list may lie in the folder."""
    sources: list[Source] = []
    for one in given if isinstance(given, list | tuple) else [given]:
        sources += list_files([Path(one)]) if isinstance(one, str | os.PathLike) else [_to_polars(one)]
    listed = stations.resolve() if isinstance(stations, Path) else None
    return [one for one in sources if not (isinstance(one, Path) and one.resolve() == listed)]


def in_kind_of(given: Any, frame: pl.DataFrame) -> Any:
    """pandas for pandas, and otherwise polars."""
    return frame.to_pandas() if any(map(_is_pandas, given if isinstance(given, list | tuple) else [given])) else frame
