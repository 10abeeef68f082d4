"""What a table's own cells settle: the order of day and month, the decimal mark, and whether it is daily."""

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from airmend.inputs import rules, times
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.layout import Layout, spell
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables import Table, as_texts


class Clues:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.orders = {"dmy", "mdy", "ymd"}  # those that every date so far allows
        self.dates_are_ambiguous = False
        self.has_clock = False
        self.date_alone = ""
        self.marks: set[str] = set()  # the decimal marks that were used unmistakably
        self.numbers_are_ambiguous: bool | None = None  # None until a number is seen

    def look(self, stamps: set[str], numbers: set[str]) -> None:
        for stamp in stamps:
            match = times.STAMP.fullmatch(stamp)
            meanings = times.dates(match["date"]) if match else {}
            if match and meanings and not match["hour"]:
                self.date_alone = stamp
            elif meanings or rules.NUMBER.fullmatch(stamp):
                self.has_clock = True
            if meanings and "" not in meanings and not self.options.date_order:
                self.orders &= set(meanings)
                self.dates_are_ambiguous = True
                if not self.orders:
                    raise Unsettled("ambiguous_time", f"{quoted(stamp)} differs in order from other dates: mend them")
        for number in numbers:
            if rules.GROUPED.fullmatch(number):
                self.numbers_are_ambiguous = self.numbers_are_ambiguous or "," in number
            elif match := re.fullmatch(r"[-+]?[\d.,' ]*?([.,]?)\d+", number):
                self.numbers_are_ambiguous = self.numbers_are_ambiguous or False
                self.marks.update(match[1])

    def is_done(self) -> bool:
        knows_order = len(self.orders) == 1 or not self.dates_are_ambiguous
        knows_mark = self.options.decimal or self.marks or self.numbers_are_ambiguous is False
        return bool(knows_order and knows_mark and (self.has_clock or not self.date_alone))


def _samples(table: Table, layout: Layout) -> Iterator[tuple[set[str], set[str]]]:
    """Distinct stamps and values: of the first rows, then of the whole table for as long as they are asked for."""
    time, values = layout.columns["time"], [series.column for series in layout.series]
    rows = [row + [""] * len(layout.header) for row in table.head[layout.first_row :]]
    stamps = {spell("time", [row[column] for column in time], layout.format) for row in rows}
    yield stamps, {row[column] for row in rows for column in values}
    for chunk in table.body(layout.first_row, sorted({*time, *values})):
        written = zip(*map(as_texts, chunk.select(map(str, time)).unique()), strict=True)
        numbers = pl.concat([chunk[str(column)].cast(pl.String) for column in values]).drop_nulls().unique()
        yield {spell("time", parts, layout.format) for parts in written}, set(as_texts(numbers))


def settled(table: Table, layout: Layout) -> ReadOptions:
    """The layout's options, completed by evidence alone. Raises Fault for a table of dates with no times."""
    options, clues = layout.options, Clues(layout.options)
    for stamps, numbers in _samples(table, layout):
        clues.look(stamps, numbers)
        if clues.is_done():
            break
    if clues.date_alone and not clues.has_clock and not options.period_minutes:
        raise Fault(
            "daily",
            f"{quoted(clues.date_alone)} has no time of day, and daily means are not hourly readings "
            "(if another column has the hour, give --time-column DATE,HOUR)",
        )
    if len(clues.orders) == 1:
        options = replace(options, date_order=clues.orders.pop())  # type: ignore[arg-type]
    decimal = options.decimal or {"": None, ".": "point", ",": "comma"}.get("".join(clues.marks), "either")
    return replace(options, decimal="either" if decimal == "comma" and table.typed else decimal)
