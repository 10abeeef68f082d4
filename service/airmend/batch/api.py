"""The Python API: a data frame in, filled records out."""

import os
import sys
import warnings
from pathlib import Path
from typing import Any, Literal, TypeVar

import polars as pl

from airmend.batch.replay import record_frames
from airmend.engine.engine import Engine, EngineSettings
from airmend.engine.limits import MOST_RETIRE_DAYS, RETIRE_DAYS
from airmend.inputs.cells.times import zone
from airmend.inputs.files import read_frame
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError
from airmend_models.profiles import load_profile

Frame = TypeVar("Frame")
CHOICES = {
    "profile": ("learned", "paper"),
    "stamps": ("start", "end"),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": ("point", "comma"),
}


def fill(
    readings: Frame,
    stations: Any = None,
    *,
    profile: Literal["learned", "paper"] = "learned",
    model: str | os.PathLike[str] | None = None,
    revisions: bool = False,
    checks: bool = True,
    retire_after: int = RETIRE_DAYS,
    **options: Any,
) -> Frame:
    """Fill the gaps in a table of PM2.5 readings, exactly as the `airmend fill` command does.

    Args:
        readings: A pandas or polars data frame, long (station, time, pm25) or wide (a column per station).
        stations: A data frame or a file with station, latitude and longitude, and optionally timezone,
            state, from, until and reason.
        profile: "learned", or "paper" for the published cascade.
        model: A folder written by airmend-train, to use instead of the shipped model.
        revisions: Return every revision in order, not only each station-hour's last.
        checks: Flag stuck and miscalibrated sensors and lone spikes, and keep them out of fills.
        retire_after: For how many days a silent station is filled.
        **options: The command's reading options, such as timezone="UTC" or value_column="conc".

    Returns:
        A record for each station and hour, in the same kind of frame as `readings`.

    Raises:
        AirmendError: The input cannot be read. Single rows that cannot are left out with a warning.
    """
    _check({"profile": profile, **options})
    if "pollutant" in options:
        raise TypeError("fill() got an unexpected keyword argument 'pollutant'")
    if retire_after not in range(1, MOST_RETIRE_DAYS + 1):
        raise AirmendError(f"retire_after must be 1 to {MOST_RETIRE_DAYS} whole days, not {retire_after!r}")
    settings = EngineSettings(checks=checks, retire_hours=24 * int(retire_after))
    engine = Engine(load_profile(profile, Path(model) if model else None), settings)
    if stations is not None:
        stations = Path(stations) if isinstance(stations, str | os.PathLike) else _to_polars(stations)
    dataset = read_frame(_to_polars(readings), stations, _read_options(options))
    records = pl.concat(record_frames(dataset, engine, engine.profile.version, revisions))
    summary = dataset.summary
    if summary.refused or summary.turned_away or summary.changed or summary.no_position:
        warnings.warn(str(summary), stacklevel=2)
    result: Any = records.to_pandas() if _is_pandas(readings) else records
    return result


def _check(settings: dict[str, Any]) -> None:
    for name, choices in CHOICES.items():
        if settings.get(name) not in (None, *choices):
            raise AirmendError(f"{name} must be {' or '.join(map(repr, choices))}, not {settings[name]!r}")
    if (name := settings.get("timezone") or "UTC") and not (isinstance(name, str) and zone(name)):
        raise AirmendError(f"timezone must be a name such as 'UTC', 'Europe/London' or '+05:30', not {name!r}")


def _read_options(options: dict[str, Any]) -> ReadOptions:
    """Codes may be a list, and `where` is a dict from a column to its value or a list of them."""

    def codes(given: Any) -> str:
        return ",".join(map(str, given)) if isinstance(given, list | tuple | set) else str(given)

    if not isinstance(where := options.get("where") or {}, dict):
        raise AirmendError(f"where must be a dict such as {{'POC': 1}}, not {where!r}")
    options = options | {
        name: codes(options[name]) for name in ("valid_codes", "missing") if options.get(name) is not None
    }
    options["where"] = tuple(f"{column}={codes(values)}" for column, values in where.items())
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
