"""The rules, applied to a table's chunks: each once per distinct value."""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from airmend.engine.batches import HOUR_S, Station
from airmend.inputs import rules, times
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.formats import Format
from airmend.inputs.layout import Layout, spell
from airmend.inputs.options import ReadOptions
from airmend.inputs.summary import Summary
from airmend.inputs.tables import Table, as_texts

WHEN = {"stamp": pl.Int64, "period_s": pl.Int16, "ends": pl.Boolean, "offset_s": pl.Int16}
POSITION = {"latitude": pl.Float64, "longitude": pl.Float64}
ROW = ["station", *WHEN, "pm25", "valid", *POSITION, "origin"]


def _numbers(column: pl.Expr, kind: pl.DataType, as_text: bool) -> pl.Expr:
    if kind == pl.Float32:  # by way of its shortest spelling, 12.4 stays 12.4
        column = column.cast(pl.String)
    return column.cast(pl.String if as_text else pl.Float64)


def _spelled(role: str, frame: pl.DataFrame, names: list[str], form: Format) -> list[str]:
    parts = [as_texts(frame[name]) for name in names] or [[""] * frame.height]
    return parts[0] if len(parts) == 1 else [spell(role, row, form) for row in zip(*parts, strict=True)]


def cell_frames(table: Table, layout: Layout, origin: int, constants: dict[str, str]) -> Iterator[pl.DataFrame]:
    """A row per value, with columns such as "time:0" for the parts of each role, and where it came from."""
    parts = {f"{role}:{n}": column for role, found in layout.columns.items() for n, column in enumerate(found)}
    if layout.series and not table.typed:
        parts["overflow:0"] = len(layout.header)
    values = [str(series.column) for series in layout.series]
    facts = [constants | series.cells for series in layout.series]
    roles = sorted({role for fact in facts for role in fact} - set(layout.columns))
    beside = pl.DataFrame({f"{role}:0": [fact.get(role, "") for fact in facts] for role in roles})
    for chunk in table.body(layout.first_row, sorted({*parts.values(), *map(int, values)})):
        kinds = chunk.select(values).schema
        as_text = not all(kind.is_numeric() or kind == pl.Null for kind in kinds.values())
        frame = chunk.select(
            *(pl.col(str(column)).alias(name) for name, column in parts.items()),
            *(_numbers(pl.col(name), kind, as_text) for name, kind in kinds.items()),
            origin=pl.col("line") + origin,
        )
        if len(values) == 1:
            frame = frame.rename({values[0]: "value:0"}).with_columns(pl.lit(c[0]).alias(c.name) for c in beside)
        elif values:
            frame = frame.unpivot(values, index=[*parts, "origin"], value_name="value:0")
            frame = frame.join(beside.with_columns(variable=pl.Series(values)), "variable", maintain_order="left")
        yield frame.drop("variable", strict=False)


class Interpreter:
    """Turns cells into rows of readings and stations' descriptions, and tells the summary about the rest."""

    def __init__(self, summary: Summary, latest: float) -> None:
        self.summary, self.latest = summary, latest
        self.codes: dict[str, int] = {}  # a number for each station
        self.described: list[tuple[int, Station]] = []  # with their origins

    def _apply(
        self, frame: pl.DataFrame, form: Format, roles: str, rule: Callable[..., Any], outputs: dict[str, Any]
    ) -> pl.DataFrame:
        """The rows that pass a rule, with its results. The rule takes one text for each of the roles."""
        groups = {role: [name for name in frame.columns if name.startswith(f"{role}:")] for role in roles.split()}
        keys = [name for names in groups.values() for name in names]
        distinct = frame.select(keys).unique(maintain_order=True) if keys else pl.DataFrame({"": [0]})
        results = []
        faults: list[Fault] = []
        for cells in zip(*(_spelled(role, distinct, names, form) for role, names in groups.items()), strict=True):
            try:
                result = rule(*cells)
                results.append((*(result if isinstance(result, tuple) else [result])[: len(outputs)], None))
            except Fault as fault:
                results.append((*[None] * len(outputs), len(faults)))
                faults.append(fault)
        if not (outputs or faults):
            return frame
        meanings = pl.DataFrame(results, outputs | {"fault": pl.Int32}, orient="row")
        if meanings.height == 1:
            frame = frame.with_columns(pl.lit(column[0], column.dtype).alias(column.name) for column in meanings)
        else:
            frame = frame.join(distinct.hstack(meanings), keys, "left", nulls_equal=True, maintain_order="left")
        if faults:
            bad = frame.drop_nulls("fault").group_by("fault").agg(pl.col("origin").min(), pl.len())
            for n, origin, count in bad.sort("origin").iter_rows():
                if isinstance(faults[n], Unsettled):
                    raise self.summary.error(faults[n], origin)
                self.summary.refuse(faults[n], origin, count)
            frame = frame.filter(pl.col("fault").is_null())
        return frame.drop("fault")

    def describe(self, frame: pl.DataFrame, form: Format) -> None:
        roles = ("station", "latitude", "longitude", "timezone", "state")
        found: list[Station] = []

        def rule(*cells: str) -> int:
            found.append(rules.description(dict(zip(roles, cells, strict=True))))
            return len(found) - 1

        passed = self._apply(frame, form, " ".join(roles), rule, {"found": pl.Int64})
        last = passed.group_by("found").agg(pl.col("origin").max())
        self.described += [(origin, found[n]) for n, origin in last.iter_rows()]

    def _values(self, frame: pl.DataFrame, form: Format, decimal: str | None) -> pl.DataFrame:
        text = pl.col("value:0")
        if frame["value:0"].dtype != pl.String:
            return frame.with_columns(pm25=text)
        # What is plainly a number needs no rule.
        quick = text.cast(pl.Float64, strict=False)
        frame = frame.with_columns(
            quick=pl.when(~text.str.contains(".", literal=True) | (decimal != "comma")).then(quick)
        )
        frame = frame.with_columns(pl.when(pl.col("quick").is_null()).then(text))
        frame = self._apply(frame, form, "value", lambda cell: rules.concentration(cell, decimal), {"pm25": pl.Float64})
        return frame.with_columns(pm25=pl.coalesce("quick", "pm25"))

    def readings(self, frame: pl.DataFrame, form: Format, options: ReadOptions) -> pl.DataFrame:
        def when(time: str, *others: str) -> rules.When:
            if time and not any(map(str.isdigit, time)):
                raise Fault("not_data", f"{quoted(time)} is not a time")
            found = rules.when(time, *others, options)
            rules.not_future(found.stamp - HOUR_S * found.ends, time, self.latest)
            return found

        def code(text: str) -> int:
            return self.codes.setdefault(rules.station_id(text), len(self.codes))

        def note_zone(name: str, zone: str) -> None:
            if known := times.zone_name(zone):
                self.described.append((-1, Station(rules.station_id(name), timezone=known)))

        def overflow(cell: str) -> None:
            if cell[:1].isdigit():
                raise Fault("unreadable", "it has more cells than the header, as an unquoted decimal comma makes")

        blank = pl.all_horizontal(
            _is_blank(frame[name]) for name in frame.columns if name.startswith(("time:", "value:"))
        )
        if frame.select(blank.any()).item():
            self.describe(without_blank_rows(frame.filter(blank).drop("^(unit|parameter|period):.*$")), form)
            frame = frame.filter(~blank)
        if "parameter:0" in frame.columns:
            frame = self._apply(frame, form, "parameter", rules.pollutant, {})
        frame = self._apply(frame, form, "overflow", overflow, {})
        frame = self._apply(frame, form, "time end period stamps timezone", when, WHEN)
        frame = self._apply(frame, form, "station", code, {"station": pl.UInt32})
        frame = self._values(frame, form, options.decimal).with_columns(pl.col("pm25").fill_nan(None))
        if "unit:0" in frame.columns:  # a missing value needs no unit
            frame = frame.with_columns(pl.when(pl.col("pm25").is_not_null()).then("unit:0"))
        frame = self._apply(frame, form, "unit", rules.scale, {"scale": pl.Float64})
        frame = self._apply(frame, form, "complete covered observed count", rules.coverage, {})
        frame = self._apply(frame, form, "valid flagged", rules.validity, {"valid": pl.Boolean})
        frame = self._apply(frame, form, "latitude longitude", rules.position, POSITION)
        if "timezone:0" in frame.columns:
            self._apply(frame, form, "station timezone", note_zone, {})
        scaled = (pl.col("pm25") * pl.col("scale")).round(rules.SCALED_DECIMALS)
        frame = frame.with_columns(pm25=pl.when(pl.col("scale") == 1).then("pm25").otherwise(scaled))
        return frame.with_columns(pl.when(pl.col("pm25").is_finite()).then("pm25")).select(ROW)


def _is_blank(cells: pl.Series) -> pl.Expr:
    column = pl.col(cells.name)
    return column.is_null() | (column.str.strip_chars() == "") if cells.dtype == pl.String else column.is_null()


def without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(~pl.all_horizontal(_is_blank(cells) for cells in frame.drop("origin")))
