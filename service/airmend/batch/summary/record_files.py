"""Files of records as users have them: what `fill` wrote, a dump of the topic, or an export of the database."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, NoReturn

import msgspec
import polars as pl

from airmend.inputs import objects
from airmend.inputs.faults import Fault, listed
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.documents import MAX_DOCUMENT
from airmend.inputs.tables.sources import PARQUET, WORKBOOKS, Source, open_bytes, tables_of
from airmend.inputs.tables.table import Table, frame_table, read_line
from airmend_models.pollutants import POLLUTANTS

NEEDED = ("station", "time", "status")
FIELDS = (*NEEDED, "revision", "flags", "pollutant", "value", *POLLUTANTS)
JSON_FIELDS = pl.Struct(dict.fromkeys(FIELDS, pl.String) | {"flags": pl.List(pl.String)})
FLAGS_AS_TEXT = pl.col(pl.List(pl.String)).list.join("+")
NOT_RECORDS = "so it does not hold hourly records such as `airmend fill` writes"
CHUNK_LINES = 50_000
# A consumer may print the message's key, offset or time before it.
MESSAGE = r'(\{\s*".*)'
NO_MESSAGE = r"^\s*(null|Processed a total of \d+ messages)?\s*$"


def chunks_of(source: Source, options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Rows with their `line`, and those of FIELDS that the source has. Raises Fault."""
    if isinstance(source, pl.DataFrame) or source.suffix.lower() in PARQUET:
        frame = source.lazy() if isinstance(source, pl.DataFrame) else pl.scan_parquet(source, glob=False)
        yield from _table_chunks(frame_table(frame.with_columns(FLAGS_AS_TEXT)))
    elif _is_json(source, options):
        with _open_text(source, options) as text:
            yield from _json_chunks(_json_lines(text))
    else:
        for table in tables_of(source, options, False, refuse):
            yield from _table_chunks(table) if table.head else ()


def refuse(fault: Fault, line: int) -> NoReturn:
    """One bad row stops a summary, whose figures would otherwise be wrong without a word."""
    raise Fault(fault.reason, f"line {line}: {fault}")


def _table_chunks(table: Table) -> Iterator[pl.DataFrame]:
    titles = [[title.lower() for title in row] for row in table.head]
    at = max(range(len(titles)), key=lambda row: len({*FIELDS} & {*titles[row]}))
    if lacking := [name for name in NEEDED if name not in titles[at]]:
        raise Fault("columns", f"it has no column {listed(lacking)}, {NOT_RECORDS}")
    columns = {column: title for column, title in enumerate(titles[at]) if title in FIELDS}
    if repeated := [title for title in columns.values() if titles[at].count(title) > 1]:
        raise Fault("columns", f"it has more than one column {listed(repeated)}")
    for chunk in table.body(at + 1, list(columns)):
        yield chunk.rename({str(column): title for column, title in columns.items()})


def _open_text(path: Path, options: ReadOptions) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if options.encoding == "utf-8" else options.encoding)


def _is_json(path: Path, options: ReadOptions) -> bool:
    if not path.is_file() or path.suffix.lower() in WORKBOOKS:
        return False
    with _open_text(path, options) as text:
        return bool(re.match(r'\s*(\[\s*\{|.*\{\s*")', text.read(4096)))


def _json_lines(text: IO[str]) -> Iterator[str]:
    """A line for each record. Database clients export one array, which is read whole."""
    first = read_line(text)
    if not re.match(r"\s*\[\s*(\{|$)", first):
        yield first
        yield from text
        return
    records = objects.parse(first + text.read(MAX_DOCUMENT))
    yield from (msgspec.json.encode(record).decode() for record in records)


def _json_chunks(lines: Iterator[str]) -> Iterator[pl.DataFrame]:
    first_line = 1
    while block := list(islice(lines, CHUNK_LINES)):
        rows = pl.DataFrame({"text": block}).with_row_index("line", first_line)
        rows = rows.remove(pl.col("text").str.contains(NO_MESSAGE))
        messages = rows["text"]
        if not messages.str.starts_with("{").all():
            messages = messages.str.extract(MESSAGE).fill_null(messages)
        if '"payload":' in block[0]:  # kcat -J
            messages = messages.str.json_path_match("$.payload")
        fields = _decoded(rows["line"], messages).struct.unnest().with_columns(FLAGS_AS_TEXT)
        for line in rows["line"].filter(fields["time"].is_null()).head(1):
            refuse(Fault("columns", f"it has no 'time', {NOT_RECORDS}"), line)
        # An unfilled hour's value is null, so only the field's name tells its pollutant.
        named = messages.str.extract(f'"({"|".join(POLLUTANTS)})"\\s*:')
        yield fields.select(
            *NEEDED,
            "revision",
            "flags",
            pollutant=pl.coalesce("pollutant", named),
            value=pl.coalesce("value", *POLLUTANTS),
            line=rows["line"],
        )
        first_line += len(block)


def _decoded(lines: pl.Series, messages: pl.Series) -> pl.Series:
    with suppress(pl.exceptions.PolarsError):
        return messages.str.json_decode(JSON_FIELDS)
    # Polars is fast, but it names no line, and does not take the NaN that Python writes.
    standard = []
    for line, message in zip(lines, messages, strict=True):
        try:
            standard.append(msgspec.json.encode(objects.parse(message or "")).decode())
        except Fault as fault:
            refuse(fault, line)
    return pl.Series(standard).str.json_decode(JSON_FIELDS)
