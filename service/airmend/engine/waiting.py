"""Another pollutant's readings that no estimator may see yet, by hour."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from airmend.engine.window import HISTORY_HOURS
from airmend_models.arrays import Array

# `key` is the station's `stable_key`, as it need have no slot. A value of NaN takes the hour's reading back.
KEYED = np.dtype([("key", "<i8"), ("hour", "<i4"), ("value", "<f4")])
_OPAQUE = np.dtype(f"V{KEYED.itemsize}")  # which numpy joins far faster
# While nobody sends the filled pollutant, no hour closes. Past this many readings, those that are HISTORY_HOURS older
# than the newest are dropped.
MOST_WAITING = 4_000_000
MOST_PIECES = 64


def as_keyed(key: Array, hour: Array, value: Array | float) -> Array:
    readings = np.empty(len(key), KEYED)
    readings["key"], readings["hour"], readings["value"] = key, hour, value
    return readings


def join(pieces: Sequence[Array]) -> Array:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate([np.empty(0, _OPAQUE), *(piece.view(_OPAQUE) for piece in pieces)]).view(KEYED)


class Waiting:
    """Adding readings costs little, because an hour is put in order only when it is read."""

    def __init__(self) -> None:
        self._pieces: dict[int, list[Array]] = {}
        self._in_order: set[int] = set()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def hours(self) -> list[int]:
        return list(self._pieces)

    def most_in_an_hour(self) -> int:
        return max((sum(map(len, pieces)) for pieces in self._pieces.values()), default=0)

    def add(self, readings: Array) -> None:
        if not len(readings):
            return
        readings = readings.take(readings["hour"].argsort(kind="stable"))
        hours = readings["hour"]
        for first, end in pairwise([0, *((hours[1:] != hours[:-1]).nonzero()[0] + 1).tolist(), len(hours)]):
            self._append(hour := int(hours[first]), readings[first:end])
            if len(self._pieces[hour]) > MOST_PIECES:
                self.at(hour)
        while self._count > MOST_WAITING and (oldest := min(self._pieces)) < max(self._pieces) - HISTORY_HOURS:
            self.pop(oldest)

    def pop(self, hour: int) -> Array:
        """Removes an hour. Of a station's readings for it, the last one counts."""
        readings = join(self._pieces.pop(hour, []))
        self._count -= len(readings)
        self._in_order.discard(hour)
        return readings

    def at(self, hour: int) -> Array:
        """The readings that count, in the order of their keys."""
        if hour in self._in_order:
            return self._pieces[hour][0]
        readings = self.pop(hour)
        readings = readings.take(readings["key"].argsort(kind="stable"))
        readings = readings.compress((np.diff(readings["key"], append=-1) != 0) & ~np.isnan(readings["value"]))
        self._keep_in_order(hour, readings)
        return readings

    def read(self, hour: int, keys: Array) -> Array:
        return self.at(hour).take(self._find(hour, keys))

    def take(self, hour: int, keys: Array) -> Array:
        """As `read`, and removes them."""
        if len(taken := self.read(hour, keys)):
            rows = self._find(hour, keys)
            self._keep_in_order(hour, np.delete(self.pop(hour), rows))
        return taken

    def _find(self, hour: int, keys: Array) -> Array:
        held = self.at(hour)["key"]
        rows = held.searchsorted(keys)
        found: Array = rows[held.take(rows, mode="clip") == keys] if len(held) else rows[:0]
        return found

    def _append(self, hour: int, readings: Array) -> None:
        self._pieces.setdefault(hour, []).append(readings)
        self._count += len(readings)
        self._in_order.discard(hour)

    def _keep_in_order(self, hour: int, readings: Array) -> None:
        if len(readings):
            self._append(hour, readings)
            self._in_order.add(hour)
