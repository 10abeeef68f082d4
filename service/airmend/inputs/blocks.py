"""Tables stacked in one file or sheet, each under a header of its own."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

import polars as pl

from airmend.inputs import rules, times
from airmend.inputs.layout import header_of
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables import Table, listed_table

WIDER_BY = 64  # the columns that a later block may have beyond the first's


def _trimmed(row: Any) -> list[str]:
    return list(dropwhile(lambda cell: not cell, map(rules.text_of, reversed(row))))[::-1]


def blocks(table: Table, options: ReadOptions) -> Iterator[Table]:
    """A block starts where the title of the time column comes again. It inherits the titles at the top."""
    _, at, column = header_of(table.head, options, stations=False) if table.repeats else (None, 0, None)
    if column is None or not (table.repeats and table.repeats(title := table.head[at][column])):
        yield table
        return
    columns = list(range(max(map(len, table.head)) + WIDER_BY))
    found = (chunk.filter(pl.nth(column).cast(str).str.strip_chars() == title) for chunk in table.body(at, columns))
    if not at and all(_trimmed(row[:-1]) == _trimmed(table.head[0]) for chunk in found for row in chunk.iter_rows()):
        yield table  # files of one kind, joined: they are read as a stream, however large
        return
    rows: list[tuple[list[str], int]] = []
    titles, end, above = rows.copy(), 0, ""  # `end` counts the rows up to the last header or reading

    def block(rows: list[tuple[list[str], int]]) -> Table:
        return listed_table(*zip(*rows, strict=True), sheet=table.sheet, typed=table.typed)

    for *row, line in (row for chunk in table.body(0, columns) for row in chunk.iter_rows()):
        cell = rules.text_of(row[column])
        if cell == title != above and end:
            yield block(rows[:end])
            rows = titles + rows[end:]
        elif cell == title and not end:
            titles = rows.copy()
        rows += [(cells, line)] if (cells := _trimmed(row)) else []
        if (end or cell == title) and (cell == title or rules.NUMBER.fullmatch(cell) or times.has_date(cell)):
            end = len(rows)
        above = cell
    yield block(rows)
