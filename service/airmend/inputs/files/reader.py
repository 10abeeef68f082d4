"""The one reader of files, for `fill`, `send`, `backtest` and training."""

import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from airmend.inputs.dataset.dataset import Dataset
from airmend.inputs.faults import Fault
from airmend.inputs.files.collector import Collector
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend.inputs.summary import LINE_BITS
from airmend.inputs.tables.sources import list_files, tables_of
from airmend_models.errors import AirmendError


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
            collector.read(name, partial(tables_of, source, options, is_list), is_list)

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
        raise AirmendError(
            f"no hourly {options.pollutant.label} readings in {', '.join(summary.sources[:3])}: {causes[0]}"
        )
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
