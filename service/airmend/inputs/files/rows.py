"""The rules, applied to a table's chunks: each once per distinct value."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from airmend.engine.batches import HOUR_S
from airmend.inputs.cells import rules, times
from airmend.inputs.cells.quantities import Names, pollutants_in
from airmend.inputs.cells.rules import Rule
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.files.station_lists import Listed
from airmend.inputs.layout.columns import Layout, spell
from airmend.inputs.layout.formats import Format
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend.inputs.summary import LINE_BITS, Summary
from airmend.inputs.tables.table import Table, as_texts
from airmend_models.pollutants import CO, Pollutant

HOUR = "time:9"  # a column's hour of the day is the last part of its row's time
LEAST_CO = 0.005  # mg/m³: the cleanest air has ten times as much
WHEN = {"stamp": pl.Int64, "period_s": pl.Int16, "ends": pl.Boolean, "offset_s": pl.Int16, "at_midnight": pl.Boolean}
POSITION = {"latitude": pl.Float64, "longitude": pl.Float64}
TYPES = WHEN | POSITION | {"station": pl.UInt32, "valid": pl.Boolean, "published": pl.Boolean}
# `published` marks a record of an earlier run, and `instrument` is one of a station's, where a format numbers them.
ROW = ["station", *WHEN, "value", "valid", *POSITION, "origin", "published", "instrument"]


def _stacked(chunk: pl.DataFrame, columns: list[int | None], numbers: bool) -> pl.Series:
    """Columns one under another: as text, or with `numbers` as numbers if all of them are."""
    cells = chunk.select((pl.lit(None) if n is None else pl.col(str(n))).alias(str(at)) for at, n in enumerate(columns))
    as_numbers = numbers and all(kind.is_numeric() or kind == pl.Null for kind in cells.dtypes)
    cells = cells.cast({pl.Float32: pl.String})  # by way of its shortest spelling, 12.4 stays 12.4
    return pl.concat(cells.cast(pl.Float64 if as_numbers else pl.String).get_columns(), rechunk=True)


def _spelled(role: str, frame: pl.DataFrame, form: Format) -> list[str]:
    parts = [as_texts(cells) for cells in frame if cells.name.startswith(f"{role}:")] or [[""] * frame.height]
    return parts[0] if len(parts) == 1 else [spell(role, row, form) for row in zip(*parts, strict=True)]


def cell_frames(table: Table, layout: Layout, origin: int, constants: dict[str, str]) -> Iterator[pl.DataFrame]:
    """A row per value, with columns such as "time:0" for the parts of each role, and where it came from."""
    parts = {f"{role}:{n}": column for role, found in layout.columns.items() for n, column in enumerate(found)}
    if not table.typed:
        parts["overflow:0"] = len(layout.header)
    # What differs from one column of values to the next: its own columns, and what the titles say of it.
    own = [{"value": one.column} | one.beside for one in layout.series]
    facts = pl.DataFrame([one.cells | constants for one in layout.series], infer_schema_length=None)
    facts = facts.drop(layout.columns, strict=False).rename(lambda role: HOUR if role == "hour" else f"{role}:0")
    if not layout.options.is_companion:
        facts = facts.with_columns(pl.col("^parameter:0$").fill_null(layout.options.pollutant.label))
    wanted = {*parts.values(), *(column for columns in own for column in columns.values())}
    for chunk in table.body(layout.first_row, sorted(wanted)):
        shared = chunk.select(**{name: str(column) for name, column in parts.items()}, origin=pl.col("line") + origin)
        frame = pl.concat([shared] * len(own))
        if facts.width:
            frame = frame.hstack(facts[np.arange(len(own)).repeat(chunk.height)])
        yield frame.with_columns(
            _stacked(chunk, [columns.get(role) for columns in own], role == "value").alias(f"{role}:0")
            for role in sorted(set().union(*own))
        )


class Interpreter:
    """Turns cells into rows of readings and stations' descriptions, and tells the summary about the rest."""

    def __init__(self, summary: Summary, latest: float) -> None:
        self.summary, self.latest = summary, latest
        self.codes: dict[str, int] = {}  # a number for each station
        self.listed: list[Listed] = []  # the descriptions among the rows
        self.named: set[Pollutant] = set()  # by the rows, or by their tables' titles

    def _apply(self, frame: pl.DataFrame, form: Format, rule: Rule) -> pl.DataFrame:
        """The rows that pass a rule, with its results."""
        keys = [name for name in frame.columns if name.partition(":")[0] in rule.roles]
        if not (keys or rule.gives):
            return frame
        outputs = {name: TYPES.get(name, pl.Float64) for name in rule.gives}
        varying = [name for name in keys if frame.height and frame[name].ne_missing(frame[name][:1]).any()]
        cells_of = frame.select("origin", *keys)
        distinct = cells_of.unique(varying, maintain_order=True) if varying else cells_of[:1]
        results = []
        faults: list[Fault] = []
        for cells in zip(*(_spelled(role, distinct, form) for role in rule.roles), strict=True):
            try:
                results.append((*rule.results(*cells), None))
            except Fault as fault:
                results.append((*[None] * len(outputs), len(faults)))
                faults.append(fault)
                if fault.reason == "other_pollutant":
                    self.named.update(*(pollutants_in(cell, form.name) for cell in "\n".join(cells).split("\n")))
        if not (outputs or faults):
            return frame
        meanings = pl.DataFrame(results, outputs | {"fault": pl.Int32}, orient="row")
        if not varying:
            frame = frame.with_columns(pl.lit(column.first(), column.dtype).alias(column.name) for column in meanings)
        else:
            meanings = distinct.select(varying).hstack(meanings)
            frame = frame.join(meanings, varying, "left", nulls_equal=True, maintain_order="left")
        if faults:
            bad = frame.drop_nulls("fault").group_by("fault").agg(pl.col("origin").min(), pl.len())
            for n, origin, count in bad.sort("origin").iter_rows():
                self.summary.refuse(faults[n], origin, count)
            frame = frame.filter(pl.col("fault").is_null())
        return frame.drop("fault")

    def _values(self, frame: pl.DataFrame, form: Format, rule: Rule, options: ReadOptions) -> pl.DataFrame:
        """What is plainly a number needs no rule, unless the user has codes for a missing value."""
        text = pl.col("value:0")
        if options.missing:
            return self._apply(frame, form, rule)
        if frame["value:0"].dtype != pl.String:
            return frame.with_columns(value=text)
        quick = text.cast(pl.Float64, strict=False)
        if options.decimal == "comma":
            quick = pl.when(~text.str.contains(".", literal=True)).then(quick)
        frame = frame.with_columns(quick=quick).with_columns(pl.when(pl.col("quick").is_null()).then(text))
        return self._apply(frame, form, rule).with_columns(value=pl.coalesce("quick", "value"))

    def _note_places(self, frame: pl.DataFrame, form: Format) -> None:
        """Rows with neither a time nor a value may describe their station."""
        roles = ("station", "latitude", "longitude", "timezone")
        frame = frame.unique(pl.exclude("origin"), keep="last", maintain_order=True)  # blank rows come in thousands
        for origin, *cells in zip(frame["origin"], *(_spelled(role, frame, form) for role in roles), strict=True):
            if any(cells):
                self.listed.append(Listed(origin, dict(zip(roles, cells, strict=True)), NO_OPTIONS))

    def _note_zones(self, frame: pl.DataFrame, form: Format) -> None:
        """A zone on a reading yields to any description, and an agency's offset to any zone."""

        def note(name: str, zone: str, offset: str, time: str, local: str) -> None:
            with suppress(Fault, ValueError):
                if local:
                    offset = str((times.stamp(local, "UTC", None)[0] - times.stamp(time, "UTC", None)[0]) / HOUR_S)
                if known := times.zone_name(zone) or times.zone_at(float(offset)):
                    self.listed.append(Listed(-1 if zone else -2, {"station": name, "timezone": known}, NO_OPTIONS))

        if not {"timezone:0", "offset:0", "local:0"}.isdisjoint(frame.columns):
            last = frame.unique(pl.selectors.matches("^(station|timezone:0)$"), keep="last", maintain_order=True)
            self._apply(last, form, Rule(("station", "timezone", "offset", "time", "local"), note))

    def _ask_for_unit(self, frame: pl.DataFrame, options: ReadOptions, is_stated: bool) -> None:
        """Stops at a file whose values can hardly be in the unit that they were taken to have."""
        value, is_gas = pl.col("value").fill_nan(None), bool(options.pollutant.molar_mass)
        if options.pollutant == CO:  # sources differ by a factor of 1,000, and often state one unit for all pollutants
            is_odd, look = ~value.is_between(LEAST_CO, CO.highest), "wrong for CO in "
            look += "the unit that it states" if is_stated else CO.unit
            looks_wrong = ~value.unique().median().is_between(LEAST_CO, CO.highest)  # a sentinel counts once
        elif is_stated:
            return
        else:  # in µg/m³, no file has nearly all of its values so low and to several decimals
            look, low = ("like ppm", 0.3) if is_gas else ("like mg/m³", 1)
            is_fine = value != value.round(1)
            is_odd, looks_wrong = (value < low) & is_fine, ((value < low).mean() > 0.9) & (is_fine.mean() > 0.5)
        if frame.select(((value > 0) & is_odd).sum()).item() >= 3:
            files = frame.lazy().filter(value > 0).group_by(file=pl.col("origin") // (1 << LINE_BITS))
            for file in files.agg(wrong=looks_wrong & (pl.len() >= 3)).filter("wrong").collect()["file"].sort():
                advice = f"give --unit {'ug/m3, mg/m3, ppb or ppm' if is_gas else 'mg/m3 or ug/m3'}"
                advice = "state its unit in the column's title" if is_stated or options.is_companion else advice
                cause = f"{'it states no unit, and ' * (not is_stated)}its values look {look}: {advice}"
                raise self.summary.error(Fault("unit", cause), file << LINE_BITS)

    def readings(self, frame: pl.DataFrame, form: Format, options: ReadOptions) -> pl.DataFrame:
        def code(text: str) -> int:
            return self.codes.setdefault(rules.station_id(text), len(self.codes))

        def overflow(cell: str) -> None:
            if cell[:1].isdigit():
                raise Fault("unreadable", "it has more cells than the header, as an unquoted decimal comma makes")

        cells = (name for name in frame.columns if name.startswith(("time:", "value:")) and name != HOUR)
        blank = pl.all_horizontal(_is_blank(frame[name]) for name in cells)
        if frame.select(_is_blank(frame["time:0"]).any()).item():
            self._note_places(frame.filter(blank), form)
            frame = frame.filter(~blank)
        frame = self._apply(frame, form, Rule(("overflow",), overflow))
        if "label:0" in frame.columns:  # numbers and times name nothing, and would each need the rule
            labels = (pl.col(name).cast(pl.String, strict=False) for name in frame.columns if name.startswith("label:"))
            frame = frame.with_columns(pl.when(~label.str.contains(r"^[-\d]")).then(label) for label in labels)
        for rule in rules.rules_for(options):
            if "value" in rule.roles:
                frame = self._values(frame, form, rule, options)
            elif "time" in rule.roles:
                before, frame = frame, self._apply(frame, form, rule._replace(apply=partial(_if_data, rule.apply)))
                if frame.height < before.height:
                    self._apply(
                        before.join(frame, "origin", "anti"),
                        form,
                        Rule(("time", "value"), partial(_stop_at_heading, options.names)),
                    )
            else:
                frame = self._apply(frame, form, rule._replace(apply=code) if "station" in rule.roles else rule)
        if (future := frame["stamp"] - HOUR_S * frame["ends"].cast(int) > self.latest).any():
            first = frame.filter(future).sort("origin")
            self.summary.refuse(rules.in_future(as_texts(first["time:0"][:1])[0]), first["origin"][0], first.height)
            frame = frame.filter(~future)
        self._note_zones(frame, form)
        if (frame["scale"] != 1).any():
            frame = frame.with_columns(value=rules.scaled(frame["value"].to_numpy(), frame["scale"].to_numpy()))
        if options.is_companion or not options.unit:
            self._ask_for_unit(frame, options, is_stated=bool(form.marks) or "unit:0" in frame.columns)
        instrument = pl.col("instrument:0") if "instrument:0" in frame.columns else pl.lit(None)
        value = pl.when(pl.col("value").is_finite()).then("value")
        return frame.with_columns(value, instrument=instrument.cast(pl.UInt32, strict=False)).select(ROW)


def _stop_at_heading(names: Names, *cells: str) -> None:
    for cell in cells:
        if names.is_other(cell) and len(cell.split()) < 5:
            raise Unsettled("columns", f"{quoted(cell)} heads another quantity: save that part as a file of its own")


def _if_data(when: Callable[..., rules.When], time: str, *others: str) -> rules.When:
    if time and not any(map(str.isdigit, time)):
        raise Fault("not_data", f"{quoted(time)} is not a time")
    return when(time, *others)


def _is_blank(cells: pl.Series) -> pl.Expr:
    column = pl.col(cells.name)
    return column.is_null() | (column.str.strip_chars() == "") if cells.dtype == pl.String else column.is_null()
