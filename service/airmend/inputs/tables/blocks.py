"""Tables stacked in one file or sheet, each under a header of its own."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

import polars as pl

from airmend.inputs.cells import rules, times
from airmend.inputs.layout.columns import header_of
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.table import Table, listed_table

WIDER_BY = 64  # the columns that a later block may have beyond the first's


def _trimmed(row: Any) -> list[str]:
    return list(dropwhile(lambda cell: not cell, map(rules.text_of, reversed(row))))[::-1]


def blocks(table: Table, options: ReadOptions) -> Iterator[Table]:
    """A block starts where the title of the time column comes again. It inherits the titles at the top."""
    (is_format, _, _), at, column = header_of(table.head, options, stations=False)
    title = "" if column is None or (is_format and not at) else table.head[at][column]  # an export has one header
    columns = list(range(max(map(len, table.head), default=0) + WIDER_BY))

    def headers(wanted: list[int]) -> list[list[str]]:
        is_header = pl.col(str(column)).cast(str).str.strip_chars() == title
        return [_trimmed(row[:-1]) for chunk in table.body(at, wanted) for row in chunk.filter(is_header).rows()]

    is_one = column is None or not (title and table.may_repeat(title)) or len(headers([column])) < 2
    # Files of one kind that were joined are one table too, and are read as a stream however large they are.
    if is_one or (not at and all(header == _trimmed(table.head[0]) for header in headers(columns))):
        yield table
        return
    rows: list[tuple[list[str], int]] = []
    titles, end, above = rows.copy(), 0, ""  # `end` counts the rows up to the last header or reading

    def block(rows: list[tuple[list[str], int]]) -> Table:
        return listed_table(*zip(*rows, strict=True), sheet=table.sheet, typed=table.typed)

    for *row, line in (row for chunk in table.body(0, columns) for row in chunk.iter_rows()):
        cell = rules.text_of(row[column or 0])
        if cell == title != above and end:
            yield block(rows[:end])
            rows = titles + rows[end:]
        elif cell == title and not end:
            titles = rows.copy()
        rows += [(cells, line)] if (cells := _trimmed(row)) else []
        if (end or cell == title) and (cell == title or times.may_be_time(cell)):
            end = len(rows)
        above = cell
    yield block(rows)
