"""The one reader of files, for `fill`, `send`, `backtest` and training."""

import codecs
import gzip
import io
import re
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

import polars as pl

from airmend.inputs.blocks import blocks
from airmend.inputs.collector import Collector
from airmend.inputs.dataset import Dataset
from airmend.inputs.delimited import delimited_table
from airmend.inputs.documents import json_tables
from airmend.inputs.faults import Fault
from airmend.inputs.formats import FORMATS
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend.inputs.summary import LINE_BITS
from airmend.inputs.tables import Reject, Table, frame_table
from airmend.inputs.workbooks import workbook_tables
from airmend_models.errors import AirmendError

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
def _naming(name: object) -> Iterator[None]:
    """Whatever is wrong with a file, as one line that names it."""
    try:
        yield
    except UnicodeError as error:
        used = getattr(error, "encoding", "that encoding").upper()
        raise AirmendError(f"{name} is not text in {used}: give --encoding, such as cp1252 or utf-16") from error
    except (OSError, EOFError, zlib.error, BadZipFile, pl.exceptions.PolarsError, Fault) as error:
        cause = str(error).partition("\n")[0]
        raise AirmendError(f"{name}: {cause}") from error


def _open_bytes(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".zip":  # as the EPA serves its files
        with ZipFile(path) as archive:
            first, *others = archive.infolist() or [ZipInfo()]
            if others or first.flag_bits & 1 or not first.filename.lower().endswith((".csv", ".txt", ".dat")):
                raise Fault("unreadable", "a zip file is read only if it holds one CSV file: unpack it")
            return archive.open(first)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def _text_tables(path: Path, options: ReadOptions, stations: bool, reject: Reject) -> Iterator[Table]:
    with _open_bytes(path) as file:
        first_line = file.readline(4096).removeprefix(codecs.BOM_UTF8).strip()
    form = next((form for form in FORMATS if form.first_line and re.match(form.first_line, first_line)), None)
    encoding = codecs.lookup((form and form.encoding) or options.encoding).name

    def open_text() -> IO[str]:
        return io.TextIOWrapper(_open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding)

    with open_text() as text:
        opening = text.read(4096).lstrip()
    if opening and (_suffix(path) in JSON or re.match(r'\{\s*["}]|\[\s*[{\]]', opening)):
        with open_text() as text:
            yield from json_tables(text, _suffix(path) in (".jsonl", ".ndjson") and opening[0] != "[", reject)
    elif opening:
        yield from blocks(delimited_table(open_text, form, options, stations), options)


def _tables(source: Path | pl.DataFrame, options: ReadOptions, stations: bool, reject: Reject) -> Iterator[Table]:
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


def _dataset(
    sources: Sequence[Path | pl.DataFrame],
    stations: Path | pl.DataFrame | None,
    options: ReadOptions,
    need_readings: bool = True,
    advance: Callable[[int], None] = lambda rows: None,
) -> Dataset:
    collector = Collector(replace(options, only_file=len(sources) == 1), time.time(), advance)

    def read(source: Path | pl.DataFrame, is_list: bool) -> None:
        name = str(source) if isinstance(source, Path) else "the stations" if is_list else "the readings"
        with _naming(name):
            collector.read(name, partial(_tables, source, options, is_list), is_list)

    for source in sources:
        read(source, is_list=False)
    station_list = None if stations is None else len(collector.summary.sources) << LINE_BITS
    if stations is not None:
        read(stations, is_list=True)
    with _naming("the input"):
        dataset = collector.finish(station_list)
    if not dataset.rows and (need_readings or dataset.summary.conventions or not dataset.stations):
        summary, otherwise = dataset.summary, "it lists stations alone" if dataset.stations else "it has no values"
        causes = summary.refusals() or summary.notes or [otherwise]
        raise AirmendError(f"no hourly PM2.5 readings in {', '.join(summary.sources[:3])}: {causes[0]}")
    return dataset


def read_files(
    paths: Sequence[Path],
    stations_path: Path | None = None,
    options: ReadOptions = NO_OPTIONS,
    need_readings: bool = True,
    advance: Callable[[int], None] = lambda rows: None,
) -> Dataset:
    """Read files and folders. Raises AirmendError.

    Without `need_readings`, station lists alone will do. `advance` is told the number of rows in each chunk.
    """
    stations = Path(stations_path) if stations_path else None
    files = [path for path in list_files(paths) if not (stations and path.resolve() == stations.resolve())]
    return _dataset(files, stations, options, need_readings, advance)


def read_frame(
    frame: pl.DataFrame, stations: pl.DataFrame | Path | None = None, options: ReadOptions = NO_OPTIONS
) -> Dataset:
    """Read a table in memory by the same rules as a file."""
    return _dataset([frame], Path(stations) if isinstance(stations, str) else stations, options)
