"""Takes in tables one after another, and makes a dataset of them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from airmend.inputs.cells import rules, times
from airmend.inputs.dataset import Dataset
from airmend.inputs.dataset.external_sort import ExternalSort
from airmend.inputs.faults import Absent, Fault, Unsettled, listed, quoted
from airmend.inputs.files.conflicts import Repeats
from airmend.inputs.files.inference import settled
from airmend.inputs.files.rows import Interpreter, cell_frames
from airmend.inputs.files.station_lists import described, listed_rows
from airmend.inputs.layout.columns import Layout, named
from airmend.inputs.layout.formats import Format
from airmend.inputs.layout.series import Row
from airmend.inputs.options import ReadOptions, column_option
from airmend.inputs.summary import LINE_BITS, Summary, counted
from airmend.inputs.tables.sources import Source, naming, tables_of
from airmend.inputs.tables.table import Table, as_texts
from airmend_models.errors import AirmendError
from airmend_models.pollutants import POLLUTANTS, Pollutant

BATCH_ROWS = 200_000  # small files of one kind are interpreted together


def _convention(layout: Layout, options: ReadOptions) -> str:
    """How a table is read, for the summary."""

    def titles(role: str) -> str:
        return " + ".join(layout.header[column] for column in layout.columns[role])

    values = " or ".join(layout.header[series.column] for series in layout.series)
    if len(layout.series) > 1 and (each := {"hour", "station"} & layout.series[0].cells.keys()):
        values = f"a column per {min(each)}"
    stamps = "start" if "end" in layout.columns else options.stamps
    facts = [
        f"{layout.format.name}, {options.pollutant.label} from {values}",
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
    if len(codes) > 1 and not all(map(rules.VERDICT.fullmatch, codes)):
        found = f"{quoted(title)} has {listed(sorted(codes))}"
        raise Unsettled("validity", f"{found}: give the good codes as --valid-codes")


class Collector:
    def __init__(self, options: ReadOptions, advance: Callable[[int], None] = lambda rows: None) -> None:
        self.options, self.summary = options, Summary(options.pollutant.label)
        self.interpreter = Interpreter(self.summary, time.time() + rules.CLOCK_SKEW_S)
        self._advance, self._by_day = advance, ExternalSort()
        self._waiting: dict[tuple[Format, ReadOptions, Any], list[pl.DataFrame]] = {}
        self._waiting_rows = 0
        self._repeats = Repeats(self.interpreter)
        self._ending: set[Row] = set()  # the headers under which hours were numbered up to 24
        self._lacking: list[str] = []  # a sentence for each table that holds only other pollutants
        self._has_ids_of_instruments = False
        self._unused = {column_option(role) for role in options.named_columns()}
        self._unused.update(["--station-id"] * bool(options.station_id), ["--valid-codes"] * bool(options.valid_codes))

    def dataset(self, sources: Sequence[Source], station_list: Source | None, need_readings: bool = True) -> Dataset:
        """Raises AirmendError."""
        summary, self.options = self.summary, replace(self.options, only_file=len(sources) == 1)
        for source in sources:
            self._read(source, is_list=False)
        list_origin = None if station_list is None else self._read(station_list, is_list=True)
        with naming("the input"):
            self._settle()
            stations = described(self.interpreter.listed, list_origin, summary)
            dataset = Dataset(stations, list(self.interpreter.codes), self._by_day, summary, self.options)
        if dataset.rows and not self.options.is_companion:
            dataset.note_odd_stations()
        if self.options.companions and (dataset.rows or not need_readings):
            self._add_companions(dataset, sources)
        if not need_readings:  # nothing is to be filled, so the stations of all pollutants count
            known = {station.id for station in stations}
            more = (one for found in dataset.companions.values() for one in found.stations if one.id not in known)
            stations += dict.fromkeys(more)
        if not (dataset.rows or dataset.companions) and (need_readings or summary.conventions or not stations):
            raise AirmendError(self._why_empty(dataset))
        if self._lacking:
            tables = f"No {summary.pollutant} in {counted(len(self._lacking), 'table')}"
            summary.notes.append(f"{tables}, such as {self._lacking[0]}")
        return dataset

    def _why_empty(self, dataset: Dataset) -> str:
        summary, last_resort = self.summary, "it lists stations alone" if dataset.stations else "it has no values"
        if self._lacking and not summary.conventions:
            return next(iter(summary.left_out), self._lacking[0])
        cause, *_ = *summary.refusals(), *summary.notes, last_resort
        if self.options.companions and (others := " or ".join(other.name for other in self._others())):
            cause += f"; for another pollutant, give --pollutant {others}"
        return f"no hourly {summary.pollutant} readings in {', '.join(summary.sources[:3])}: {cause}"

    def _others(self) -> list[Pollutant]:
        """The other pollutants that the sources name."""
        return [one for one in POLLUTANTS.values() if one in self.interpreter.named and one != self.options.pollutant]

    def _add_companions(self, dataset: Dataset, sources: Sequence[Source]) -> None:
        """Reads the sources again for each other pollutant that they name. Nothing that is wrong with one is fatal."""
        for pollutant in self._others():
            collector = Collector(self.options.for_companion(pollutant), self._advance)
            try:
                found = dataset.companions[pollutant] = collector.dataset(sources, None)
            except AirmendError as error:
                if not 0 < collector.summary.accepted == collector.summary.empty:  # an empty column loses nothing
                    self.summary.left_out.append(f"Left out {pollutant.label}: {error}")
                continue
            self.summary.note_companion(found.summary)
            if collector._has_ids_of_instruments:
                dataset.share_ids(found)

    def _read(self, source: Source, is_list: bool) -> int:
        """Gives the source's first origin."""
        name = str(source) if isinstance(source, Path) else "the stations" if is_list else "the readings"
        first = len(self.summary.sources) << LINE_BITS
        with naming(name):
            self._read_tables(name, source, is_list)
        if first == len(self.summary.sources) << LINE_BITS:
            self.summary.notes.append(f"{self.summary.where(self.summary.origin(name))} is empty")
        return first

    def _read_tables(self, name: str, source: Source, is_list: bool) -> None:
        """Sheets, blocks and objects with no readings are passed over, as long as one can be read."""
        summary, passed_over, is_read = self.summary, [], False
        for table in tables_of(
            source, self.options, is_list, lambda fault, line: summary.refuse(fault, summary.origin(name) + line)
        ):
            origin = summary.origin(f"{name} [{table.sheet}]" if table.sheet else name)
            self._repeats.sources[origin] = source, table.sheet, self.options
            try:
                layout = table.layout(self.options, is_list)
                self.interpreter.named |= table.pollutants(layout.first_row) if layout.series else set()
                self._take(table, layout, origin)
                is_read = True
            except Fault as fault:
                others = table.pollutants() - {self.options.pollutant} if isinstance(fault, Absent) else set()
                if others or (self.options.is_companion and isinstance(fault, Absent)):
                    self.interpreter.named |= others
                    self._lacking.append(str(summary.error(fault, origin)))
                    is_read = True
                elif table.keys and not isinstance(fault, Unsettled):
                    summary.refuse_all(fault, origin + next(table.body(1, [0]))["line"])
                elif fault.reason in ("columns", "daily"):
                    passed_over.append((len(table.head), str(summary.error(fault, origin))))
                else:
                    raise summary.error(fault, origin) from fault
        if passed_over and not is_read:
            raise AirmendError(max(passed_over)[1])
        summary.notes += dict.fromkeys(f"Skipped {message}" for rows, message in passed_over if rows)

    def _station_id(self, table: Table, layout: Layout, source: str) -> dict[str, str]:
        names = {series.cells.get("station") for series in layout.series}
        is_renamed = self.options.station_id and self.options.only_file and len(names) == 1
        if "station" in layout.columns or (None not in names and not is_renamed):
            return {}
        if not self.options.station_id:
            raise Fault("station", "there is no station id in it: give --station-column, or --station-id NAME")
        self._unused.discard("--station-id")
        stem = Path(source.removesuffix(f" [{table.sheet}]").removesuffix(".gz")).stem
        return {"station": self.options.station_id.replace("{file}", stem).replace("{sheet}", table.sheet)}

    def _take(self, table: Table, layout: Layout, origin: int) -> None:
        chosen = self.options.named_columns()
        self._unused -= {column_option(role) for role in chosen if named(layout.header, chosen[role])}
        if not layout.series:
            self.interpreter.listed += listed_rows(table, layout, origin, self.summary)
            return
        source, options = self.summary.where(origin), settled(table, layout)
        if self.options.stamps not in (None, options.stamps):
            self.summary.notes.append(f"--stamps does not apply to {source}, which says what its own stamps are")
        elif options.stamps != layout.options.stamps:
            self._ending.add(layout.header)
        elif not options.stamps and layout.header in self._ending:  # such as today's file, with no 24 in it yet
            options = replace(options, stamps="end")
        if "period" not in layout.columns:
            rules.not_daily(min(times.period_s(series.cells.get("period", "")) for series in layout.series))
        self._has_ids_of_instruments |= layout.format.ids_of_instruments
        constants = self._station_id(table, layout, source)
        sources = self.summary.conventions.setdefault(_convention(layout, options), [])
        if source not in sources[-1:]:
            sources.append(source)
        codes: set[str] = set()
        for frame in cell_frames(table, layout, origin, constants):
            if "valid:0" in frame.columns:
                self._unused.discard("--valid-codes")
            elif "quality:0" in frame.columns:
                timed = frame.drop_nulls("value:0").filter(pl.col("time:0").cast(str).str.contains(r"\d"))
                codes.update(as_texts(timed["quality:0"].unique()))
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
            self._repeats.published.update(rows["published"].unique())
            self._by_day.add(rows)
        self._waiting, self._waiting_rows = {}, 0

    def _settle(self) -> None:
        self._interpret()
        if not self._by_day.is_empty():
            if self._unused and not self.options.is_companion:
                raise AirmendError(f"{min(self._unused)} applies to none of the files: correct it or leave it out")
            self._by_day = self._repeats.settled(self._by_day)
