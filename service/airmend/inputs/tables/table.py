"""A table, whatever it came from: a few first rows to look at, and the rest in chunks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

import polars as pl

from airmend.inputs import objects
from airmend.inputs.cells.quantities import pollutants_in
from airmend.inputs.cells.rules import text_of
from airmend.inputs.faults import Fault
from airmend.inputs.layout.columns import Layout, record_layout, table_layout
from airmend.inputs.options import ReadOptions
from airmend_models.pollutants import Pollutant

HEAD_ROWS = 100
CHUNK_CELLS = 2_000_000
MAX_LINE = 16 << 20  # characters


class Table(NamedTuple):
    head: list[list[str]]
    # Given the first row and the columns wanted, frames with "line" and a column named for each number.
    body: Callable[[int, list[int]], Iterator[pl.DataFrame]]
    sheet: str = ""
    typed: bool = True  # a number in it has no thousands separator
    keys: tuple[str, ...] = ()  # where it is a run of JSON objects
    may_repeat: Callable[[str], bool] = lambda title: False  # whether a title may come again, over another block

    def layout(self, options: ReadOptions, stations: bool) -> Layout:
        """Raises Fault."""
        return record_layout(self.keys, options, stations) if self.keys else table_layout(self.head, options, stations)

    def pollutants(self, rows: int = HEAD_ROWS) -> set[Pollutant]:
        """Those that its keys or its first rows name."""
        cells = self.keys or {cell for row in self.head[:rows] for cell in row}
        return {pollutant for cell in cells for pollutant in pollutants_in(cell)}


Reject = Callable[[Fault, int], None]  # takes a line that is not JSON


def read_line(text: IO[str]) -> str:
    line = text.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise Fault("too_large", f"a line is longer than {MAX_LINE:,} characters")
    return line


def _column(cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    with suppress(UnicodeError, OverflowError):
        if kinds == {str} or kinds in ({float}, {float, int}):  # one kind can be spelled once per distinct value
            return pl.Series(cells, dtype=pl.String if str in kinds else pl.Float64)
    return pl.Series([text_of(cell) or None for cell in cells], dtype=pl.String)


def rows_frame(rows: Sequence[Sequence[Any]], lines: Iterable[int], columns: list[int]) -> pl.DataFrame:
    cells = {str(n): _column([row[n] if n < len(row) else None for row in rows]) for n in columns}
    return pl.DataFrame(cells | {"line": pl.Series(lines, dtype=pl.Int64)})


def as_texts(cells: pl.Series) -> list[str]:
    """Cells as they would be written."""
    if cells.dtype == pl.Float32:
        cells = cells.cast(pl.String).cast(pl.Float64)
    elif cells.dtype in (pl.Datetime, pl.Date):  # Python can't hold every year
        cells = cells.cast(pl.String)
    return list(map(text_of, cells.to_list()))


def frame_table(frame: pl.LazyFrame) -> Table:
    schema = frame.collect_schema()
    frame = frame.with_columns(  # so that any column can be cast to text
        *(pl.lit(objects.LIST).alias(name) for name, kind in schema.items() if kind.is_nested()),
        pl.selectors.duration().dt.total_seconds().cast(pl.String) + " s",
        pl.selectors.binary().map_elements(lambda cell: cell.decode(errors="replace"), pl.String),
    )

    def body(first_row: int, columns: list[int]) -> Iterator[pl.DataFrame]:
        chosen = frame.select(pl.nth(n).alias(str(n)) for n in columns)
        step = CHUNK_CELLS // max(len(columns), 4) + 1
        for start in range(first_row - 1, frame.select(pl.len()).collect().item(), step):
            yield chosen.slice(start, step).collect().with_columns(line=pl.int_range(pl.len()) + start + 1)

    rows = zip(*map(as_texts, frame.head(HEAD_ROWS).collect()), strict=True)
    return Table([list(map(text_of, schema)), *map(list, rows)], body)


def listed_table(rows: Sequence[Sequence[Any]], lines: Sequence[int], **details: Any) -> Table:
    def body(first_row: int, columns: list[int]) -> Iterator[pl.DataFrame]:
        yield rows_frame(rows[first_row:], lines[first_row:], columns)

    return Table([list(map(text_of, row)) for row in rows[:HEAD_ROWS]], body, **details)
