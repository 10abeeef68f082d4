"""Records in any order go in, and whole stations come out. They wait on disk in between."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from airmend.batch.summary.record_cells import RECORD
from airmend_models.arrays import Array
from airmend_models.errors import AirmendError

PARTITIONS = 256  # a year of 100,000 stations gives each 3.4 million records
PIECE_ROWS = 500_000


class ByStation:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: list[Array] = []

    def add(self, records: Array) -> None:
        self._held.append(records)
        if sum(map(len, self._held)) >= PIECE_ROWS:
            self._spill()

    def _spill(self) -> None:
        records, self._held = np.concatenate([np.empty(0, RECORD), *self._held]), []
        partition = (records["station"] % PARTITIONS).astype(np.uint8)
        parts = np.split(records.take(partition.argsort(kind="stable")), np.bincount(partition).cumsum()[:-1])
        try:
            for number, part in enumerate(parts):
                with (self._folder / str(number)).open("ab") as file:
                    file.write(part.tobytes())
        except OSError as error:
            raise AirmendError(f"cannot sort the records in {self._folder.parent}: {error}; set TMPDIR") from error

    def latest(self, pollutant: int) -> Iterator[pl.DataFrame]:
        """Each station-hour's highest revision, some stations at a time. Of equal revisions, the later wins."""
        self._spill()
        paths, parts = sorted(self._folder.iterdir()), []
        for path in paths:
            records = np.fromfile(path, RECORD)
            parts.append(pl.from_numpy(records).filter(pollutant=pollutant))
            if sum(map(len, parts)) >= PIECE_ROWS or path == paths[-1]:
                yield pl.concat(parts).sort("revision", maintain_order=True).unique(["station", "hour"], keep="last")
                parts = []
