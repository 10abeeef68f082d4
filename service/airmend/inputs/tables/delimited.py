"""CSV and its relatives as a table, a block at a time."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO

import polars as pl

from airmend.inputs.cells.rules import text_of
from airmend.inputs.faults import Fault
from airmend.inputs.layout.columns import SURE, header_of
from airmend.inputs.layout.formats import Format
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.table import HEAD_ROWS, Table, read_line, rows_frame

SEPARATORS = "\t;|,"
BLOCK = 4 << 20  # characters


def _rows(lines: IO[str], separator: str, first_line: int, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Rows with the lines that they start on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for row in reader:
            yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise Fault("unreadable", f"line {line} has a quote that is never closed, or is not text ({error})") from error


def _parse(block: str, separator: str, first_line: int, columns: list[int]) -> pl.DataFrame:
    if '"' not in block or f'{separator} "' not in block:
        header = separator.join(map(str, range(max(columns) + 1)))
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                f"{header}\n{block}".encode(),
                separator=separator,
                columns=list(map(str, columns)),
                infer_schema=False,
                truncate_ragged_lines=True,
            )
            if '"' not in block or frame.height == block.count("\n") + (block[-1] != "\n"):
                return frame.with_columns(line=pl.int_range(pl.len()) + first_line)
    # Polars is fast, but a cell with a line break or a stray quote needs the more forgiving reader.
    lines, rows = zip(*_rows(io.StringIO(block), separator, first_line, strict=False), strict=True)
    if any(cell.count("\n") > 1 and cell.count(separator) > cell.count("\n") for row in rows for cell in row):
        list(_rows(io.StringIO(block), separator, first_line, strict=True))  # rows may have been swallowed
    return rows_frame(rows, lines, columns)


def _block(text: IO[str]) -> str:
    block = text.read(BLOCK) + read_line(text)
    if '"' in block and block.count('"') % 2:  # the cut may have fallen inside a quoted cell
        for line in islice(iter(partial(read_line, text), ""), 100):
            block += line
            if line.count('"') % 2:
                break
    return block


def delimited_table(
    open_text: Callable[[], IO[str]], form: Format | None, options: ReadOptions, stations: bool
) -> Table:
    """`form` is the format of a file with no header."""
    with open_text() as text:
        opening = "".join(islice(iter(partial(read_line, text), ""), HEAD_ROWS))
    if opening[:100].count("\0") > 2:
        raise Fault("unreadable", "it is not text, or it is UTF-16: give --encoding utf-16")
    best = None
    for candidate in ["|"] if form else [mark for mark in SEPARATORS if mark in opening] or [","]:
        numbered = list(_rows(io.StringIO(opening), candidate, 1, strict=False))
        if form:
            numbered.insert(0, (0, form.marks.split()))
        rows = [list(map(text_of, row)) for _, row in numbered]
        likeness = header_of(rows, options, stations)[0]
        if not best or likeness > best[0]:
            best = likeness, candidate, rows, [line for line, _ in numbered]
        if likeness >= SURE:
            break
    assert best
    _, separator, head, starts = best

    def body(first_row: int, columns: list[int]) -> Iterator[pl.DataFrame]:
        line = starts[first_row] if first_row < len(starts) else len(re.findall(".*\n|.+", opening)) + 1
        with open_text() as text:
            for _ in range(line - 1):
                read_line(text)
            while block := _block(text):
                yield (rows := _parse(block, separator, line, columns))
                line += block.count("\n") if '"' in block else rows.height

    def may_repeat(title: str) -> bool:
        with open_text() as text:
            return sum(block.count(title) for block in iter(lambda: text.read(BLOCK) + read_line(text), "")) > 1

    return Table(head, body, typed=False, may_repeat=may_repeat)
