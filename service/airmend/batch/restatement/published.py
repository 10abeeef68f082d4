"""What has been published for some stations and hours, read back from the records and the daily means."""

from collections.abc import Sequence
from enum import IntFlag
from typing import Any

import numpy as np
import polars as pl

from airmend.batch.restatement.wanted import Wanted
from airmend.engine.batches import Flag, as_bytes, blank_cells, hour_of, lead_min_of
from airmend.outputs.records import METHODS, STAGES, STATUSES, TIME_FORMAT
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

NUMBERS = dict.fromkeys(("lower", "upper", "raw"), pl.Float64)
COUNTS = dict.fromkeys(("gap_hours", "neighbours", "revision"), pl.Int64)
WORDS = dict.fromkeys(("station", "time", "status", "stage", "method", "reason"), pl.String)


class Published(Wanted):
    def __init__(
        self, ids: Sequence[str] | Array, keys: Array, pollutant: Pollutant, *, with_days: bool = False
    ) -> None:
        super().__init__(ids, keys, ["records"] + ["daily"] * with_days)
        self._pollutant, self.cells, self.reason = pollutant, blank_cells(len(keys)), np.full(len(keys), None, object)
        self.days: list[bytes] = []  # the messages as they are

    def take(self, role: str, messages: Sequence[bytes]) -> None:
        if role == "daily":
            self.days += messages
            return
        schema: dict[str, Any] = (
            WORDS | NUMBERS | COUNTS | {self._pollutant.name: pl.Float64, "flags": pl.List(pl.String)}
        )
        frame = pl.read_ndjson(b"\n".join(messages), schema=schema).sort("revision")
        time = frame["time"].str.to_datetime(TIME_FORMAT).dt.epoch("s").to_numpy()
        at, found = self.find(self.rows_of(frame["station"].to_list()), hour_of(time))
        newer = found & (frame["revision"].to_numpy() > self.revision[at])
        frame, at = frame.filter(newer), at[newer]
        self.revision[at] = frame["revision"].to_numpy()  # of several for one key, the last to be assigned stays
        as_bytes(self.cells)[at] = as_bytes(_cells(frame, time[newer], self._pollutant))
        self.reason[at] = frame["reason"].to_numpy()


def _cells(records: pl.DataFrame, time: Array, pollutant: Pollutant) -> Array:
    """The reverse of `records_frame`."""
    cells = blank_cells(records.height)
    cells["value"], cells["lead_min"] = records[pollutant.name].to_numpy(), lead_min_of(time)
    for field in NUMBERS:
        cells[field] = records[field].to_numpy()
    for field in ("gap_hours", "neighbours"):
        cells[field] = records[field].fill_null(0).to_numpy()
    for field, spellings in (("status", STATUSES), ("stage", STAGES), ("method", METHODS)):
        cells[field] = records[field].replace_strict(spellings, range(len(spellings)), default=0).to_numpy()
    cells["flags"] = _bits(records["flags"], Flag)
    return cells


def _bits(names: pl.Series, bits: type[IntFlag]) -> Array:
    total: Array = np.sum([names.list.contains(str(bit.name).lower()).to_numpy() * bit.value for bit in bits], axis=0)
    return total
