"""What a table's own cells settle: the order of day and month, the decimal mark, and how its hours are numbered."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from airmend.inputs import rules, times
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.layout import Layout, spell
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables import Table, as_texts


class Evidence:
    def __init__(self, layout: Layout) -> None:
        self.options, self.is_known = layout.options, "stamps" in layout.format.says
        self.orders = {"dmy", "mdy", "ymd"}  # those that every date so far allows
        self.dates_are_ambiguous = False
        self.hours: set[int] = set()  # of the stamps that have a time of day
        self.has_instants = False  # stamps with an offset, or numbers, which a day's numbering does not concern
        self.date_alone = ""
        self.marks: set[str] = set()  # the decimal marks that were used unmistakably
        self.numbers_are_ambiguous: bool | None = None  # None until a number is seen

    def look(self, stamps: set[str], numbers: set[str]) -> None:
        for stamp in stamps:
            match = times.STAMP.fullmatch(stamp)
            meanings = times.dates(match["date"]) if match else {}
            if match and meanings and not match["hour"]:
                self.date_alone = stamp
            elif match and meanings:
                self.hours.add(int(match["hour"]) % 12 if match["half"] in ("a", "A") else int(match["hour"]))
            self.has_instants |= bool(match["zone"] if match and meanings else rules.NUMBER.fullmatch(stamp))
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
        knows_hours = self.has_instants or 0 in self.hours or {1, 24} <= self.hours or self.is_known
        return bool(knows_order and knows_mark and knows_hours)


def _samples(table: Table, layout: Layout) -> Iterator[tuple[set[str], set[str]]]:
    """Distinct stamps and values: of the first rows, then of the whole table for as long as they are asked for."""
    time, values = layout.columns["time"], [series.column for series in layout.series]
    rows = [row + [""] * len(layout.header) for row in table.head[layout.first_row :]]
    hours = [one.cells["hour"] for one in layout.series if "hour" in one.cells]
    clocks = [[hour] for hour in hours[:1] + hours[-1:]] or [[]]

    def stamps(written: Iterable[Sequence[str]]) -> set[str]:
        return {spell("time", [*parts, *clock], layout.format) for parts in written for clock in clocks}

    yield stamps([row[column] for column in time] for row in rows), {row[column] for row in rows for column in values}
    for chunk in table.body(layout.first_row, sorted({*time, *values})):
        written = zip(*map(as_texts, chunk.select(map(str, time)).unique()), strict=True)
        numbers = pl.concat([chunk[str(column)].cast(pl.String) for column in values]).drop_nulls().unique()
        yield stamps(written), set(as_texts(numbers))


def settled(table: Table, layout: Layout) -> ReadOptions:
    """The layout's options, completed by evidence alone. Raises Fault for a table of dates with no times."""
    options, seen = layout.options, Evidence(layout)
    for stamps, numbers in _samples(table, layout):
        seen.look(stamps, numbers)
        if seen.is_done():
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
    if len(seen.orders) == 1:
        options = replace(options, date_order=seen.orders.pop())  # type: ignore[arg-type]
    decimal = options.decimal or {"": None, ".": "point", ",": "comma"}.get("".join(seen.marks), "either")
    return replace(options, decimal="either" if decimal == "comma" and table.typed else decimal)
