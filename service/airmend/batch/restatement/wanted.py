"""What a restatement asks to have read back from the topics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from airmend.engine.batches import NEVER, hour_of
from airmend.engine.corrections import OldReadings
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array


class Wanted(ABC):
    """Starts blank. Whoever can read the topics passes it their messages, and then says that it is `complete`."""

    def __init__(self, ids: Sequence[str] | Array, keys: Array, roles: list[str]) -> None:
        """`keys` are the sorted `key_of` a position in `ids` and an hour. `roles` name the topics."""
        self.ids, self.keys, self.revision = np.array(ids, object), keys, np.zeros(len(keys), np.int64)
        self.roles = roles
        self.expired_until = NEVER  # records up to this hour may have been deleted
        self.complete = False
        self._rows = {station: row for row, station in enumerate(ids)}

    @abstractmethod
    def take(self, role: str, messages: Sequence[bytes]) -> None:
        """Takes one or more of a topic's messages."""

    def stations(self) -> set[bytes]:
        return {station.encode() for station in self._rows}

    def dates(self) -> set[bytes]:
        """The dates in the keys of the wanted messages, in any zone."""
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

    def locate(self, batch: OldReadings) -> tuple[Array, Array]:
        """As `find`, for each of a batch's readings."""
        return self.find(self.rows_of(batch.ids)[batch.rows["station"]], hour_of(batch.rows["time"]))


def keys_of_table(stations: int, hours: Array) -> Array:
    """For a table with a row for each hour and a column for each station."""
    return key_of(np.arange(stations), hours[:, None]).ravel()
