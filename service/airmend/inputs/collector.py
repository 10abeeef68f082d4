"""Takes in tables one after another, and makes a dataset of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from airmend.inputs import rules, times
from airmend.inputs.clues import settled
from airmend.inputs.dataset import Dataset
from airmend.inputs.faults import Fault, Unsettled
from airmend.inputs.formats import Format
from airmend.inputs.hourly import with_day
from airmend.inputs.layout import Layout, record_layout, table_layout
from airmend.inputs.options import ReadOptions
from airmend.inputs.rows import Interpreter, cell_frames, without_blank_rows
from airmend.inputs.spool import Spool
from airmend.inputs.summary import Summary
from airmend.inputs.tables import Table

BATCH_ROWS = 200_000  # small files of one kind are interpreted together


def _convention(layout: Layout, options: ReadOptions) -> str:
    """How a table is read, for the summary."""

    def titles(role: str) -> str:
        return " + ".join(layout.header[column] for column in layout.columns[role])

    values = layout.header[layout.series[0].column] if len(layout.series) == 1 else "a column per station"
    stamps = "start" if "end" in layout.columns else options.stamps
    facts = [
        f"{layout.format.name}, PM2.5 from {values}",
        "station" in layout.columns and f"stations from {titles('station')}",
        f"times from {titles('time')}",
        f"in {options.timezone} unless they say otherwise" if options.timezone else "in their own zone",
        f"at the {stamps} of the period" if stamps else "taken as the start of the hour (else give --stamps end)",
        options.date_order and f"dates as {options.date_order}",
        options.decimal == "comma" and "decimal commas",
    ]
    return ", ".join(fact for fact in facts if fact)


class Collector:
    def __init__(self, options: ReadOptions, now: float, advance: Callable[[int], None]) -> None:
        self.options, self.summary = options, Summary()
        self.interpreter = Interpreter(self.summary, now + rules.CLOCK_SKEW_S)
        self._advance, self._spool = advance, Spool()
        self._waiting: dict[tuple[Format, ReadOptions, Any], list[pl.DataFrame]] = {}
        self._waiting_rows = 0

    def take(self, table: Table, origin: int, stations: bool) -> None:
        try:
            self._take(table, table_layout(table.head, self.options, stations), origin)
        except Fault as fault:
            raise self.summary.error(fault, origin) from fault

    def take_objects(self, table: Table, origin: int, stations: bool) -> None:
        """As on the topic, objects with the wrong keys are rejected and the others are read."""
        try:
            self._take(table, record_layout(table.keys, self.options, stations), origin)
        except Unsettled as fault:
            raise self.summary.error(fault, origin) from fault
        except Fault as fault:
            for chunk in table.body(1, [0]):
                self.summary.refuse(fault, origin + chunk["line"][0], chunk.height)

    def _station_id(self, table: Table, layout: Layout, source: str) -> dict[str, str]:
        if "station" in layout.columns or all("station" in series.cells for series in layout.series):
            return {}
        if not self.options.station_id:
            raise Fault("station", "there is no station id in it: give --station-column, or --station-id NAME")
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
        if not layout.series:
            self._describe(table, layout, origin)
            return
        source, options = self.summary.where(origin), settled(table, layout)
        if "period" not in layout.columns:
            rules.not_daily(min(times.period_s(series.cells.get("period", "")) for series in layout.series))
        constants = self._station_id(table, layout, source)
        sources = self.summary.conventions.setdefault(_convention(layout, options), [])
        if source not in sources[-1:]:
            sources.append(source)
        for frame in cell_frames(table, layout, origin, constants):
            self._waiting.setdefault((layout.format, options, tuple(frame.schema.items())), []).append(frame)
            self._waiting_rows += frame.height
            self._advance(frame.height)
            if self._waiting_rows >= BATCH_ROWS:
                self._interpret()

    def _interpret(self) -> None:
        for (form, options, _), frames in self._waiting.items():
            self._spool.add(with_day(self.interpreter.readings(pl.concat(frames, rechunk=True), form, options)))
        self._waiting, self._waiting_rows = {}, 0

    def finish(self) -> Dataset:
        self._interpret()
        described = [station for _, station in sorted(self.interpreter.described, key=lambda one: (one[0], one[1].id))]
        last_of_each = list(dict.fromkeys(reversed(described)))[::-1]
        states = {station.id: station.state for station in last_of_each if station.state}
        self.summary.muted = [name for name, state in states.items() if state == "muted"]
        return Dataset(last_of_each, list(self.interpreter.codes), self._spool, self.summary)
