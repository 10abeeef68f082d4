"""The one reader of files, for `fill`, `send`, `backtest` and training."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from airmend.inputs.dataset import Dataset
from airmend.inputs.files.collector import Collector
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend.inputs.tables.sources import Source, list_files

__all__ = ["list_files", "read_files", "read_frame"]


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
    return Collector(options, advance).dataset(files, stations, need_readings)


def read_frame(frame: pl.DataFrame, stations: Source | None = None, options: ReadOptions = NO_OPTIONS) -> Dataset:
    """Read a table in memory by the same rules as a file."""
    return Collector(options).dataset([frame], Path(stations) if isinstance(stations, str) else stations)
