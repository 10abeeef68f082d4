"""Finds the files to read, and opens each as its tables."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

import polars as pl

from airmend.inputs.faults import Fault
from airmend.inputs.layout.formats import FORMATS
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.blocks import blocks
from airmend.inputs.tables.delimited import delimited_table
from airmend.inputs.tables.documents import json_tables
from airmend.inputs.tables.table import Reject, Table, frame_table
from airmend.inputs.tables.workbooks import workbook_tables
from airmend_models.errors import AirmendError

Source = Path | pl.DataFrame
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", ".zip")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_data(path: Path) -> bool:
    is_hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return not is_hidden and _suffix(path) in WORKBOOKS + PARQUET + JSON + DELIMITED


def list_files(paths: Sequence[Path]) -> list[Path]:
    """The files, with those in folders by name. None is listed twice."""
    found = []
    for path in map(Path, paths):
        inside = [file for file in sorted(path.rglob("*")) if file.is_file() and _is_data(file.relative_to(path))]
        if path.is_dir() and not inside:
            raise AirmendError(f"{path} holds no CSV, Excel, Parquet or JSON file")
        found += inside or [path]
    return list({file.resolve(): file for file in found}.values())


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Whatever is wrong with a file, as one line that names it."""
    try:
        yield
    except UnicodeError as error:
        used = getattr(error, "encoding", "that encoding").upper()
        raise AirmendError(f"{name} is not text in {used}: give --encoding, such as cp1252 or utf-16") from error
    except (OSError, EOFError, zlib.error, BadZipFile, pl.exceptions.PolarsError, Fault) as error:
        cause = str(error).partition("\n")[0]
        raise AirmendError(f"{name}: {cause}") from error


def open_bytes(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".zip":  # as the EPA serves its files
        with ZipFile(path) as archive:
            first, *others = archive.infolist() or [ZipInfo()]
            if others or first.flag_bits & 1 or not first.filename.lower().endswith((".csv", ".txt", ".dat")):
                raise Fault("unreadable", "a zip file is read only if it holds one CSV file: unpack it")
            return archive.open(first)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def _text_tables(path: Path, options: ReadOptions, stations: bool, reject: Reject) -> Iterator[Table]:
    with open_bytes(path) as file:
        first_line = file.readline(4096).removeprefix(codecs.BOM_UTF8).strip()
    form = next((form for form in FORMATS if form.first_line and re.match(form.first_line, first_line)), None)
    encoding = codecs.lookup((form and form.encoding) or options.encoding).name

    def open_text() -> IO[str]:
        return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding)

    with open_text() as text:
        opening = text.read(4096).lstrip()
    if opening and (_suffix(path) in JSON or re.match(r'\{\s*["}]|\[\s*[{\]]', opening)):
        with open_text() as text:
            by_line = _suffix(path) in (".jsonl", ".ndjson") and opening[0] != "["
            yield from json_tables(text, by_line, "value" if options.is_companion else options.pollutant.name, reject)
    elif opening:
        yield from blocks(delimited_table(open_text, form, options, stations), options)


def tables_of(source: Source, options: ReadOptions, stations: bool, reject: Reject) -> Iterator[Table]:
    if isinstance(source, pl.DataFrame):
        yield frame_table(source.lazy())
    elif source.exists() and not source.is_file():
        raise Fault("unreadable", "it is a pipe or a device, and must be saved as a file first")
    elif source.suffix.lower() in PARQUET:
        yield frame_table(pl.scan_parquet(source, glob=False))
    elif source.suffix.lower() in WORKBOOKS:
        for sheet in workbook_tables(source, None if stations else options.sheet):
            yield from blocks(sheet, options)
    else:
        yield from _text_tables(source, options, stations, reject)
