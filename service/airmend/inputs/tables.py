"""Any file or frame as tables: a few first rows to look at, and the rest in chunks."""

import gzip
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile, ZipInfo

import polars as pl

from airmend.inputs import objects
from airmend.inputs.faults import Fault
from airmend.inputs.rules import text_of

HEAD_ROWS = 100
CHUNK_CELLS = 2_000_000
CHUNK_OBJECTS = 20_000
MAX_LINE = 16 << 20  # characters
MAX_DOCUMENT = 256 << 20  # a JSON document is read whole


class Table(NamedTuple):
    head: list[list[str]]
    # Given the first row and the columns wanted, frames with "line" and a column named for each number.
    body: Callable[[int, list[int]], Iterator[pl.DataFrame]]
    sheet: str = ""
    typed: bool = True  # a number in it has no thousands separator
    keys: tuple[str, ...] = ()  # where it is a run of JSON objects


def open_bytes(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".zip":  # as the EPA serves its files
        with ZipFile(path) as archive:
            first, *others = archive.infolist() or [ZipInfo()]
            if others or first.flag_bits & 1 or not first.filename.lower().endswith((".csv", ".txt", ".dat")):
                raise Fault("unreadable", "a zip file is read only if it holds one CSV file: unpack it")
            return archive.open(first)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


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
    elif cells.dtype in (pl.Datetime, pl.Date, pl.Binary):  # Python can't hold every year
        cells = cells.cast(pl.String)
    elif cells.dtype.is_nested():
        return [objects.LIST] * len(cells)
    return list(map(text_of, cells.to_list()))


def frame_table(frame: pl.LazyFrame) -> Table:
    names = frame.collect_schema().names()

    def body(first_row: int, columns: list[int]) -> Iterator[pl.DataFrame]:
        chosen = frame.select(pl.nth(n).alias(str(n)) for n in columns)
        step = CHUNK_CELLS // max(len(columns), 4) + 1
        for start in range(first_row - 1, frame.select(pl.len()).collect().item(), step):
            yield chosen.slice(start, step).collect().with_columns(line=pl.int_range(pl.len()) + start + 1)

    rows = zip(*map(as_texts, frame.head(HEAD_ROWS).collect()), strict=True)
    return Table([list(map(text_of, names)), *map(list, rows)], body)


def _listed(rows: Sequence[Sequence[Any]], lines: Sequence[int], **details: Any) -> Table:
    def body(first_row: int, columns: list[int]) -> Iterator[pl.DataFrame]:
        yield rows_frame(rows[first_row:], lines[first_row:], columns)

    return Table([list(map(text_of, row)) for row in rows[:HEAD_ROWS]], body, **details)


def workbook_tables(path: Path, sheet: str | None) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet and sheet not in book.sheet_names:
            raise Fault("unreadable", f"it has no sheet {sheet!r}, only {', '.join(map(repr, book.sheet_names))}")
        for name in [sheet] if sheet else book.sheet_names:
            found = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = [[_clock(cell) for cell in row] for row in found.to_python()]
            first = (found.start or (0, 0))[0] + 1
            yield _listed(rows, range(first, first + len(rows)), sheet=name)
    except CalamineError as error:
        raise Fault("unreadable", f"it is not a readable workbook: {error}") from error


def _clock(cell: Any) -> Any:
    """A workbook holds 24:00 as a duration."""
    return "{}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60)) if type(cell) is timedelta else cell


def _parsed(text: str) -> Any:
    try:
        return objects.parse(text)
    except Fault as fault:
        return fault


def _documents(text: IO[str], by_line: bool) -> Iterator[tuple[int, Any]]:
    """Each line of JSON Lines with its number, or else the one document. A Fault stands for what is not JSON."""
    first = 1
    if not by_line:
        opening = text.readline(MAX_DOCUMENT)
        if type(document := _parsed(opening)) is Fault:
            document = _parsed(opening + text.read(MAX_DOCUMENT - len(opening)))
            if text.read(1):
                raise Fault("too_large", f"a JSON document may have {MAX_DOCUMENT:,} characters: use JSON Lines")
        yield first, document
        first += 1
    for number, line in enumerate(iter(partial(read_line, text), ""), first):
        if not line.isspace():
            yield number, _parsed(line)


def _objects(text: IO[str], by_line: bool) -> Iterator[tuple[int, Any]]:
    for number, document in _documents(text, by_line):
        if type(document) is dict and type(document.get("results")) is list:  # OpenAQ's envelope
            document = document["results"]
        if type(document) is list:
            yield from enumerate(document, number)
        else:
            yield number, document


def json_tables(text: IO[str], by_line: bool, reject: Callable[[Fault, int], None]) -> Iterator[Table]:
    """A table for each set of keys, a chunk at a time."""
    numbered = _objects(text, by_line)
    for first in numbered:
        groups: dict[tuple[str, ...], tuple[list[Any], list[int]]] = defaultdict(lambda: ([()], [0]))
        for number, record in chain([first], islice(numbered, CHUNK_OBJECTS - 1)):
            try:
                if type(record) is Fault:
                    raise record
                fields = objects.retraction_completed(objects.flat(record))
            except Fault as fault:
                reject(fault, number)
                continue
            rows, lines = groups[tuple(fields)]
            rows.append(tuple(fields.values()))
            lines.append(number)
        for keys, (rows, lines) in groups.items():
            yield _listed(rows, lines, keys=keys or ("",))
