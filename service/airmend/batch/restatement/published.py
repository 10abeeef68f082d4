"""What has been published for some stations and hours, read back from the records and the daily means."""

from collections.abc import Sequence
from enum import IntFlag
from typing import Any

import numpy as np
import polars as pl

from airmend.engine.batches import NEVER, Flag, as_bytes, blank_cells, hour_of, lead_min_of
from airmend.engine.window import key_of, split_key
from airmend.outputs.records import METHODS, STAGES, STATUSES, TIME_FORMAT
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

NUMBERS = dict.fromkeys(("lower", "upper", "raw"), pl.Float64)
COUNTS = dict.fromkeys(("gap_hours", "neighbours", "revision"), pl.Int64)
WORDS = dict.fromkeys(("station", "time", "status", "stage", "method", "reason"), pl.String)


class Published:
    """Starts blank. Whoever can read the topics passes it their messages, and then says that it is `complete`."""

    def __init__(self, ids: Sequence[str], keys: Array, pollutant: Pollutant, *, with_days: bool = False) -> None:
        """`keys` are the sorted `key_of` a position in `ids` and an hour."""
        self.ids, self.keys, self._pollutant, self.with_days = np.array(ids, object), keys, pollutant, with_days
        self.cells, self.revision = blank_cells(len(keys)), np.zeros(len(keys), np.int64)
        self.reason = np.full(len(keys), None, object)
        self.days: list[bytes] = []  # the messages as they are
        self.expired_until = NEVER  # records up to this hour may have been deleted
        self.complete = False
        self._rows = {station: row for row, station in enumerate(ids)}

    def stations(self) -> set[bytes]:
        return {station.encode() for station in self._rows}

    def dates(self) -> set[bytes]:
        """The dates in the keys of the wanted records and daily means, in any zone."""
        days = split_key(self.keys)[1] // 24
        days = np.unique(days[np.diff(days, prepend=NEVER) > 0, None] + [-1, 0, 1])
        return {date.encode() for date in days.astype("M8[D]").astype(str).tolist()}

    def rows_of(self, ids: Sequence[str]) -> Array:
        """Each station's position in `ids`, or -1."""
        return np.array([self._rows.get(station, -1) for station in ids], np.int64)

    def find(self, row: Array, hour: Array) -> tuple[Array, Array]:
        """Where each station-hour is among the keys, and whether it is."""
        keys = key_of(row, hour)
        at = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return at, (self.keys[at] == keys) & (row >= 0)

    def take_records(self, messages: Sequence[bytes]) -> None:
        if not messages:
            return
        schema: dict[str, Any] = (
            WORDS | NUMBERS | COUNTS | {self._pollutant.name: pl.Float64, "flags": pl.List(pl.String)}
        )
        # Of several revisions of one key, the last to be assigned stays.
        frame = pl.read_ndjson(b"\n".join(messages), schema=schema).sort("revision")
        time = frame["time"].str.to_datetime(TIME_FORMAT).dt.epoch("s").to_numpy()
        at, found = self.find(self.rows_of(frame["station"].to_list()), hour_of(time))
        newer = found & (frame["revision"].to_numpy() > self.revision[at])
        frame, at = frame.filter(newer), at[newer]
        as_bytes(self.cells)[at] = as_bytes(_cells(frame, time[newer], self._pollutant))
        self.revision[at], self.reason[at] = frame["revision"].to_numpy(), frame["reason"].to_numpy()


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
