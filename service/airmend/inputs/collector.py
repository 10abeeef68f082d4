"""Takes in tables one after another, and makes a dataset of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from airmend.errors import AirmendError
from airmend.inputs import conflicts, rules, times
from airmend.inputs.blocks import blocks
from airmend.inputs.dataset import Dataset
from airmend.inputs.faults import Fault, Unsettled, listed, quoted
from airmend.inputs.formats import Format
from airmend.inputs.hourly import with_day
from airmend.inputs.inference import settled
from airmend.inputs.layout import Layout, named, table_layout
from airmend.inputs.options import ReadOptions
from airmend.inputs.rows import Interpreter, cell_frames, without_blank_rows
from airmend.inputs.spool import Spool
from airmend.inputs.summary import LINE_BITS, Summary
from airmend.inputs.tables import Table, as_texts

BATCH_ROWS = 200_000  # small files of one kind are interpreted together
Tables = Callable[[Callable[[Fault, int], None]], Iterator[Table]]  # reads a source, and tells of its unreadable lines


def _convention(layout: Layout, options: ReadOptions) -> str:
    """How a table is read, for the summary."""

    def titles(role: str) -> str:
        return " + ".join(layout.header[column] for column in layout.columns[role])

    values = " or ".join(layout.header[series.column] for series in layout.series)
    if len(layout.series) > 1 and (each := {"hour", "station"} & layout.series[0].cells.keys()):
        values = f"a column per {min(each)}"
    stamps = "start" if "end" in layout.columns else options.stamps
    facts = [
        f"{layout.format.name}, PM2.5 from {values}",
        "station" in layout.columns and f"stations from {titles('station')}",
        f"times from {titles('time')}",
        f"in {options.timezone} unless they say otherwise" if options.timezone else "in their own zone",
        options.standard_time and "without daylight saving",
        f"at the {stamps} of the period" if stamps else "taken as the start of the hour (else give --stamps end)",
        options.date_order and f"dates as {options.date_order}",
        options.decimal == "comma" and "decimal commas",
    ]
    return ", ".join(fact for fact in facts if fact)


def _ask_for_codes(layout: Layout, codes: set[str]) -> None:
    """One source's 0 is good and another's is bad, so codes that differ must be explained."""
    title = layout.header[layout.columns.get("quality", [layout.series[0].beside.get("quality", 0)])[0]]
    known = (rules.GOOD, rules.FAULTY, rules.ESTIMATED)
    if len(codes := codes - {title}) > 1 and not all(any(words.fullmatch(code) for words in known) for code in codes):
        advice = "give the good ones as --valid-codes"
        raise Unsettled("validity", f"{quoted(title)} has the codes {listed(sorted(codes))}: {advice}")


class Collector:
    def __init__(self, options: ReadOptions, now: float, advance: Callable[[int], None]) -> None:
        self.options, self.summary = options, Summary()
        self.interpreter = Interpreter(self.summary, now + rules.CLOCK_SKEW_S)
        self._advance, self._spool = advance, Spool()
        self._waiting: dict[tuple[Format, ReadOptions, Any], list[pl.DataFrame]] = {}
        self._waiting_rows = 0
        self._sources: dict[int, tuple[Tables, str]] = {}  # how to read each again, and its sheet
        self._published: set[bool] = set()  # whether rows were records of an earlier run
        self._ending: set[tuple[str, ...]] = set()  # the headers under which hours were numbered up to 24
        self._unused = {*options.named_columns(), *["station id"] * bool(options.station_id)}

    def read(self, name: str, tables: Tables, stations: bool) -> None:
        """Sheets and blocks with no readings are passed over, as long as one can be read."""
        origins = {"": len(self.summary.sources) << LINE_BITS}
        passed_over, is_read = [], False

        def origin_of(sheet: str) -> int:
            if origins.setdefault(sheet, len(self.summary.sources) << LINE_BITS) >> LINE_BITS not in self._sources:
                self.summary.add_source(f"{name} [{sheet}]" if sheet else name)
                self._sources[origins[sheet] >> LINE_BITS] = tables, sheet
            return origins[sheet]

        for whole in tables(lambda fault, line: self.summary.refuse(fault, origin_of("") + line)):
            for table in blocks(whole, self.options):
                origin = origin_of(table.sheet)
                try:
                    self._take(table, table_layout(table, self.options, stations), origin)
                    is_read = True
                except Fault as fault:
                    if isinstance(fault, Unsettled) or not (table.keys or fault.reason in ("columns", "daily")):
                        raise self.summary.error(fault, origin) from fault
                    if not table.keys:
                        passed_over.append((len(table.head), str(self.summary.error(fault, origin))))
                    for chunk in table.body(1, [0]) if table.keys else ():  # as on the topic, the others are read
                        self.summary.refuse(fault, origin + chunk["line"][0], chunk.height)
        if passed_over and not is_read:
            raise AirmendError(max(passed_over)[1])
        self.summary.notes += dict.fromkeys(f"Skipped {message}" for rows, message in passed_over if rows)
        if len(origins) == 1 and origins[""] >> LINE_BITS not in self._sources:
            self.summary.notes.append(f"{self.summary.where(origin_of(''))} is empty")

    def _station_id(self, table: Table, layout: Layout, source: str) -> dict[str, str]:
        names = {series.cells.get("station") for series in layout.series}
        is_renamed = self.options.station_id and self.options.only_file and len(names) == 1
        if "station" in layout.columns or (None not in names and not is_renamed):
            return {}
        if not self.options.station_id:
            raise Fault("station", "there is no station id in it: give --station-column, or --station-id NAME")
        self._unused.discard("station id")
        stem = Path(source.removesuffix(f" [{table.sheet}]").removesuffix(".gz")).stem
        return {"station": self.options.station_id.replace("{file}", stem).replace("{sheet}", table.sheet)}

    def _describe(self, table: Table, layout: Layout, origin: int) -> None:
        for frame in map(without_blank_rows, cell_frames(table, layout, origin, {})):
            if "state:0" in frame.columns and frame.width > 3:
                states = frame["state:0"].cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None)
                if states.count() and not states.str.contains("^(activ|mute|retire)").any():
                    self.summary.notes.append(f"{self.summary.where(origin)}: its state is taken as part of an address")
                    frame = frame.drop("state:0")
            self.interpreter.describe(frame, layout.format)

    def _take(self, table: Table, layout: Layout, origin: int) -> None:
        self._unused -= {role for role, wanted in self.options.named_columns().items() if named(layout.header, wanted)}
        if not layout.series:
            self._describe(table, layout, origin)
            return
        source, options = self.summary.where(origin), settled(table, layout)
        if options.stamps != layout.options.stamps:
            self._ending.add(tuple(layout.header))
        elif not options.stamps and tuple(layout.header) in self._ending:  # such as today's file, with no 24 in it yet
            options = replace(options, stamps="end")
        if "period" not in layout.columns:
            rules.not_daily(min(times.period_s(series.cells.get("period", "")) for series in layout.series))
        constants = self._station_id(table, layout, source)
        sources = self.summary.conventions.setdefault(_convention(layout, options), [])
        if source not in sources[-1:]:
            sources.append(source)
        codes: set[str] = set()
        for frame in cell_frames(table, layout, origin, constants):
            if "quality:0" in frame.columns and "valid:0" not in frame.columns:
                codes.update(as_texts(frame.drop_nulls("value:0")["quality:0"].unique()))
                _ask_for_codes(layout, codes)
            self._waiting.setdefault((layout.format, options, tuple(frame.schema.items())), []).append(frame)
            self._waiting_rows += frame.height
            self._advance(frame.height)
            if self._waiting_rows >= BATCH_ROWS:
                self._interpret()

    def _interpret(self) -> None:
        for (form, options, _), frames in self._waiting.items():
            rows = self.interpreter.readings(pl.concat(frames, rechunk=True), form, options)
            self.summary.retracted += rows.height - int(rows["valid"].sum())
            self._published.update(rows["published"].unique())
            self._spool.add(with_day(rows))
        self._waiting, self._waiting_rows = {}, 0

    def _separate(self, seconds: list[tuple[int, int]]) -> None:
        """Makes a station of each instrument that reports beside its station's first."""
        codes, described, station = self.interpreter.codes, self.interpreter.described, pl.col("station")
        names, renamed = list(codes), {}
        for code, instrument in seconds:
            name = f"{names[code]}-{instrument}"
            renamed[code << 32 | instrument] = codes.setdefault(name, len(codes))
            described[:0] = [(origin, replace(one, id=name)) for origin, one in described if one.id == names[code]]
        pair = station.cast(pl.Int64) * (1 << 32) + pl.col("instrument")
        moved = pair.replace_strict(renamed, default=station, return_dtype=pl.UInt32)
        self._spool = conflicts.rewritten(self._spool, lambda rows: rows.with_columns(moved))
        self.summary.notes.append(
            f"Second instruments are stations of their own: {listed(list(codes)[len(names) :], 5)}"
        )

    def _settle_repeats(self) -> None:
        if len(self._published) > 1:
            self._spool = conflicts.without_superseded(self._spool)
            self.summary.notes.append("Records of an earlier run were used only for hours that the other input lacks")
        self.summary.changed, seconds, samples = conflicts.repeats(self._spool)
        if seconds:
            self._separate(seconds)
            self.summary.changed, _, samples = conflicts.repeats(self._spool)
        for rows in samples.sort("source").partition_by("source"):
            tables, sheet = self._sources[rows["source"][0]]
            again = (
                one for whole in tables(lambda *_: None) if whole.sheet == sheet for one in blocks(whole, self.options)
            )
            if found := conflicts.question(rows, again, self.options):
                raise self.summary.error(*found)

    def finish(self) -> Dataset:
        self._interpret()
        if not self._spool.is_empty():
            for role in sorted(self._unused):
                option = {"where": "--where", "station id": "--station-id"}.get(role, f"--{role}-column")
                cause = "each names its own stations" if " " in role else "none has such a column"
                raise AirmendError(f"{option} applies to none of the files: {cause}")
            self._settle_repeats()
        described = [station for _, station in sorted(self.interpreter.described, key=lambda one: (one[0], one[1].id))]
        last_of_each = list(dict.fromkeys(reversed(described)))[::-1]
        states = {station.id: station.state for station in last_of_each if station.state}
        self.summary.muted = [name for name, state in states.items() if state == "muted"]
        return Dataset(last_of_each, list(self.interpreter.codes), self._spool, self.summary)
