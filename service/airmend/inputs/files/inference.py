"""What a table's own cells settle: the order of day and month, the decimal mark, and how its hours are numbered."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from airmend.inputs.cells import rules, times
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.layout.columns import Layout, spell
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.table import Table, as_texts


@dataclass
class Evidence:
    options: ReadOptions
    orders: set[str] = field(default_factory=lambda: {"dmy", "mdy", "ymd"})  # those that every date so far allows
    needs_order: bool = False
    hours: set[int] = field(default_factory=set)  # of the stamps that have a time of day
    has_instants: bool = False  # numbers, or stamps with a zone: neither is a numbered hour
    date_alone: str = ""
    marks: set[str] = field(default_factory=set)  # the decimal marks that were used unmistakably
    needs_mark: bool | None = None  # None until a number is seen

    def look(self, stamps: set[str], numbers: set[str]) -> None:
        for stamp in stamps:
            match = times.STAMP.fullmatch(stamp)
            if not match or not (meanings := times.dates(match["date"])):
                self.has_instants |= bool(rules.NUMBER.fullmatch(stamp))
                continue
            self.has_instants |= bool(match["zone"])
            if match["hour"]:
                self.hours.add(int(match["hour"]) % 12 if match["half"] in ("a", "A") else int(match["hour"]))
            else:
                self.date_alone = stamp
            if "" not in meanings and not self.options.date_order:
                self.orders, self.needs_order = self.orders & set(meanings), True
                if not self.orders:
                    raise Unsettled("ambiguous_time", f"{quoted(stamp)} differs in order from other dates: mend them")
        for number in numbers:
            if rules.GROUPED.fullmatch(number):
                self.needs_mark = self.needs_mark or "," in number
            elif match := re.fullmatch(r"[-+]?[\d.,' ]*?([.,]?)\d+", number):
                self.needs_mark = self.needs_mark or False
                self.marks.update(match[1])

    def date_order(self) -> Any:
        return min(self.orders) if len(self.orders) == 1 else self.options.date_order

    def is_done(self, knows_hours: bool) -> bool:
        knows_order = len(self.orders) == 1 or not self.needs_order
        knows_mark = self.options.decimal or self.marks or self.needs_mark is False
        knows_hours |= self.has_instants or 0 in self.hours or {1, 24} <= self.hours
        return bool(knows_order and knows_mark and knows_hours)


def _samples(table: Table, layout: Layout) -> Iterator[tuple[set[str], set[str]]]:
    """Distinct stamps and values: of the first rows, then of the whole table for as long as they are asked for."""
    time, values = layout.columns["time"], [series.column for series in layout.series]
    rows = [row + [""] * len(layout.header) for row in table.head[layout.first_row :]]
    clocks = [[one.cells["hour"]] for one in (layout.series[0], layout.series[-1]) if "hour" in one.cells] or [[]]

    def stamps(written: Iterable[Sequence[str]]) -> set[str]:
        return {spell("time", [*parts, *clock], layout.format) for parts in written for clock in clocks}

    yield stamps([row[column] for column in time] for row in rows), {row[column] for row in rows for column in values}
    for chunk in table.body(layout.first_row, sorted({*time, *values})):
        written = zip(*map(as_texts, chunk.select(map(str, time)).unique()), strict=True)
        numbers = pl.concat([chunk[str(column)].cast(pl.String) for column in values]).drop_nulls().unique()
        yield stamps(written), set(as_texts(numbers))


def settled(table: Table, layout: Layout) -> ReadOptions:
    """The layout's options, completed by evidence alone. Raises Fault for a table of dates with no times."""
    options, seen = layout.options, Evidence(layout.options)
    for stamps, numbers in _samples(table, layout):
        seen.look(stamps, numbers)
        if seen.is_done(knows_hours="stamps" in layout.format.says and not seen.date_alone):
            break
    if seen.date_alone and not (seen.hours or seen.has_instants) and not options.period_minutes:
        raise Fault(
            "daily",
            f"{quoted(seen.date_alone)} has no time of day, and daily means are not hourly readings "
            "(if another column has the hour, give --time-column DATE,HOUR)",
        )
    if 0 not in seen.hours:
        is_numbered = len(layout.columns["time"]) > 1 or "hour" in layout.series[0].cells or len(seen.hours) == 24
        side = options.stamps or ("end" if 24 in seen.hours and is_numbered else None)
        options = replace(options, stamps=side, bare_midnights=bool(seen.date_alone and seen.hours & {1, 23}))
    decimal = options.decimal or {"": None, ".": "point", ",": "comma"}.get("".join(seen.marks), "either")
    return replace(
        options, date_order=seen.date_order(), decimal="either" if decimal == "comma" and table.typed else decimal
    )
