"""Rows in any order go in, and whole days come out in order. What memory can't hold waits on disk."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import polars as pl

from airmend.engine.batches import hour_of, source_hour
from airmend_models.errors import AirmendError

Window = tuple[int | None, pl.DataFrame]  # whole days of rows, and the last of those days; None in the final one
DAY = (hour_of(source_hour(pl.col("stamp"), pl.col("ends"), pl.col("offset_s"))) // 24).cast(pl.Int32)
RUN_ROWS = 2_000_000
WINDOW_ROWS = 500_000


class ExternalSort:
    def __init__(self, chunks: Iterable[pl.DataFrame] = ()) -> None:
        self._held: list[pl.DataFrame] = []
        self._rows = 0
        self._days: Counter[int] = Counter()
        self._runs: list[tuple[Path, int, int]] = []  # each with its first and last day
        self._folder: TemporaryDirectory[str] | None = None  # removed with this object
        for rows in chunks:
            self.add(rows)

    def add(self, rows: pl.DataFrame) -> None:
        rows = rows.with_columns(day=DAY)
        self._days.update(dict(rows["day"].value_counts().iter_rows()))
        self._held.append(rows)
        self._rows += rows.height
        if self._rows >= RUN_ROWS:
            try:
                self._spill()
            except (OSError, pl.exceptions.ComputeError) as error:
                raise AirmendError(f"cannot sort the input in {gettempdir()}: {error}; set TMPDIR") from error

    def _spill(self) -> None:
        self._folder = self._folder or TemporaryDirectory(prefix="airmend-")
        path, run = Path(self._folder.name, str(len(self._runs))), pl.concat(self._held)
        run = run if run["day"].is_sorted() else run.sort("day", maintain_order=True)
        run.write_parquet(path, compression="lz4", row_group_size=32_768)
        self._runs.append((path, run["day"][0], run["day"][-1]))
        self._held, self._rows = [], 0

    def _spans(self) -> Iterator[tuple[int, int]]:
        days, first, rows = sorted(self._days), 0, 0
        for number, day in enumerate(days):
            rows += self._days[day]
            if rows >= WINDOW_ROWS or day == days[-1]:
                yield days[first], day
                first, rows = number + 1, 0

    def is_empty(self) -> bool:
        return not self._days

    def windows(self) -> Iterator[Window]:
        final = max(self._days)
        for first, last in self._spans():
            runs = [
                pl.scan_parquet(path, glob=False) for path, low, high in self._runs if low <= last and high >= first
            ]
            rows = pl.concat([*runs, *(held.lazy() for held in self._held)])
            yield None if last == final else last, rows.filter(pl.col("day").is_between(first, last)).collect()
