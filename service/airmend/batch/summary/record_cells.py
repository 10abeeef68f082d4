"""What the cells of records mean. They follow the rules for readings, since a spreadsheet may have saved them."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from airmend.batch.summary.record_files import refuse
from airmend.engine.batches import Flag, Status, hour_of
from airmend.inputs.cells import rules, times
from airmend.inputs.faults import Fault, quoted
from airmend.inputs.files.inference import Evidence
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.table import as_texts
from airmend_models.arrays import Array
from airmend_models.pollutants import POLLUTANTS, Pollutant

RECORD = np.dtype(
    [
        ("station", "i4"),  # its place in `Stations`
        ("hour", "i4"),
        ("revision", "i8"),
        ("value", "f8"),
        ("pollutant", "u1"),  # its place in POLLUTANTS
        ("status", "u1"),
        ("flags", "u1"),
    ]
)
STATUSES = {status.name.lower(): status.value for status in Status if status}


class _Meanings:
    """Applies a rule to a column, once for each distinct cell. `look` sees new cells before the rule does."""

    def __init__(
        self,
        rule: Callable[[str], Any],
        kind: type[pl.DataType] = pl.Int64,
        look: Callable[[set[str]], None] = lambda texts: None,
    ) -> None:
        self._rule, self._look = rule, look
        self._cells, self._meanings = pl.Series(dtype=pl.String), pl.Series(dtype=kind)

    def of(self, rows: pl.DataFrame, column: str) -> pl.Series:
        cells = _texts(rows[column])
        new = cells.filter(~cells.is_in(self._cells.implode())).unique(maintain_order=True)
        texts, meanings = as_texts(new), []
        self._look(set(texts))
        for cell, text in zip(new, texts, strict=True):
            try:
                meanings.append(self._rule(text))
            except Fault as fault:
                refuse(fault, rows["line"].filter(cells == cell)[0])
        self._cells.extend(new)
        self._meanings.extend(pl.Series(meanings, dtype=self._meanings.dtype))
        return cells.replace_strict(self._cells, self._meanings)


def _texts(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():  # as a workbook holds the id 7
        return cells.cast(pl.String).str.strip_suffix(".0").fill_null("")
    return cells.cast(pl.String).fill_null("")


def _place_of_pollutant(unnamed: Pollutant | None, text: str) -> int:
    if not (name := text.lower() or (unnamed and unnamed.name)):
        raise Fault("other_pollutant", "the record does not name its pollutant: give --pollutant")
    if name not in POLLUTANTS:
        raise Fault("other_pollutant", f"the pollutant {quoted(text)} is none of {', '.join(POLLUTANTS)}")
    return list(POLLUTANTS).index(name)


def _status(text: str) -> int:
    if text.lower() not in STATUSES:
        raise Fault("validity", f"the status {quoted(text)} is none of {', '.join(STATUSES)}")
    return STATUSES[text.lower()]


def _flags(text: str) -> int:
    """They are written as spike+stuck, as {spike,stuck} or as a list."""
    words = re.findall(r"\w+", text.upper())
    return sum(flag.value for flag in Flag if flag.name in words)


class Stations:
    """Numbers the stations of all files."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self.numbers = _Meanings(lambda text: self.ids.setdefault(rules.station_id(text), len(self.ids)))


class Interpreter:
    """Turns the chunks of one file into RECORDs. `unnamed` is the pollutant of a value that names none."""

    def __init__(self, stations: Stations, options: ReadOptions, unnamed: Pollutant | None) -> None:
        self._stations, self._options, self._seen = stations, options, Evidence(options)
        self._statuses, self._flags = _Meanings(_status), _Meanings(_flags)
        self._pollutants = _Meanings(partial(_place_of_pollutant, unnamed))
        self._hours = _Meanings(self._hour, look=lambda stamps: self._seen.look(stamps, set()))
        self._numbers = _Meanings(self._number, pl.Float64, lambda numbers: self._seen.look(set(), numbers))

    def records(self, rows: pl.DataFrame) -> Array:
        """Raises Fault."""
        rows = _with_every_field(_without_headings(rows))
        records = np.zeros(len(rows), RECORD)
        if len(rows):
            records["status"], records["flags"] = self._statuses.of(rows, "status"), self._flags.of(rows, "flags")
            records["station"], records["hour"] = self._stations.numbers.of(rows, "station"), self._hours_of(rows)
            records["pollutant"] = self._pollutants.of(rows, "pollutant")
            records["value"] = self._numbers_of(rows, "value")
            records["revision"] = np.nan_to_num(self._numbers_of(rows, "revision")).clip(0, 2**62)
            _check_values(records, rows)
        return records

    def _hours_of(self, rows: pl.DataFrame) -> pl.Series:
        time = rows["time"]
        if isinstance(time.dtype, pl.Datetime) and time.dtype.time_zone and not time.has_nulls():
            return hour_of(time.dt.epoch("s"))
        return self._hours.of(rows, "time")

    def _hour(self, text: str) -> int:
        return hour_of(times.stamp(text, self._options.timezone, self._seen.date_order())[0])

    def _numbers_of(self, rows: pl.DataFrame, column: str) -> Array:
        """A column of plain numbers needs no rule. Beside decimal commas, 1.234 is not one."""
        if (cells := rows[column]).dtype in (pl.Float64, pl.Int64):
            return cells.to_numpy()
        texts = cells.cast(pl.String).str.strip_chars()
        plain = texts.cast(pl.Float64, strict=False)
        may_be_grouped = self._decimal() == "comma" and texts.str.contains(".", literal=True).any()
        if plain.null_count() == texts.null_count() and not may_be_grouped:
            return plain.to_numpy()
        return self._numbers.of(rows, column).to_numpy()

    def _decimal(self) -> str | None:
        return self._options.decimal or {".": "point", ",": "comma"}.get("".join(self._seen.marks))

    def _number(self, text: str) -> float:
        return rules.number(text, self._decimal()) if text else math.nan


def _without_headings(rows: pl.DataFrame) -> pl.DataFrame:
    """Blank rows and footers have neither a time nor a status, and files that were joined repeat their header."""
    status = pl.col("status").cast(pl.String).str.strip_chars().fill_null("")
    if rows.select(status.is_in(list(STATUSES)).all()).item():
        return rows
    no_time = pl.col("time").cast(pl.String).str.strip_chars().fill_null("") == ""
    return rows.remove((status.str.to_lowercase() == "status") | ((status == "") & no_time))


def _with_every_field(rows: pl.DataFrame) -> pl.DataFrame:
    """The value under `value` and its pollutant under `pollutant`, as the database has them."""
    values = [name for name in ("value", *POLLUTANTS) if name in rows.columns]
    if len(values) != 1:
        found = " and ".join(values) or "none"
        raise Fault("columns", f"records have one of the columns value, {', '.join(POLLUTANTS)}, but it has {found}")
    if values != ["value"]:
        rows = rows.with_columns(value=values[0], pollutant=pl.lit(values[0]))
    return rows.with_columns(
        pl.lit(None, pl.String).alias(name) for name in ("pollutant", "revision", "flags") if name not in rows.columns
    )


def _check_values(records: Array, rows: pl.DataFrame) -> None:
    for place, pollutant in enumerate(POLLUTANTS.values()):
        valued = (records["pollutant"] == place) & (records["status"] != Status.UNFILLED.value)
        usable = np.where(
            records["status"] == Status.FILLED.value,
            np.isfinite(records["value"]),
            pollutant.plausible(records["value"]),
        )
        for row in np.flatnonzero(valued & ~usable)[:1].tolist():
            status, value = rows["status"][row], quoted(rules.text_of(rows["value"][row]))
            refuse(
                Fault("value", f"the record is {status}, but {value} is no {pollutant.label} value"), rows["line"][row]
            )
