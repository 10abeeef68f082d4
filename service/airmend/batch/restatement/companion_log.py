"""The companions topic: a log of the readings of the stations' other instruments, which have no records.

A message has some of one pollutant's readings for one UTC day. All are in one partition, and the last value counts.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from uuid import uuid4

import msgspec
import numpy as np

from airmend.batch.restatement.wanted import Wanted
from airmend.engine.batches import HOUR_S, Entry, Readings, hour_of
from airmend.engine.companions import keys_of
from airmend.engine.corrections import OldReadings
from airmend.engine.state import State
from airmend.engine.waiting import KEYED, as_keyed, join
from airmend.engine.window import split_key
from airmend_models.arrays import Array
from airmend_models.pollutants import POLLUTANTS, Pollutant

MESSAGE_READINGS = 20_000


class Message(msgspec.Struct):
    pollutant: str
    revision: int  # when it was published, in microseconds
    readings: bytes  # KEYED


def log_messages(state: State, changes: Entry, now: float) -> dict[bytes, bytes]:
    """For what a step has stored of the shard's own stations. No key comes twice, so compaction drops nothing."""
    messages = {}
    for name, companion in state.companions.by_name.items():
        if (stored := changes.get(f"{companion.name}/readings")) is None:
            continue
        stored = stored.compress(stored["key"] % state.shards == state.shard)
        days = stored["hour"] // 24
        for day in np.unique(days).tolist():
            readings = stored.compress(days == day)
            for first in range(0, len(readings), MESSAGE_READINGS):
                message = Message(name, int(now * 1e6), readings[first : first + MESSAGE_READINGS].tobytes())
                messages[f"{uuid4().hex}|{np.datetime64(day, 'D')}".encode()] = msgspec.msgpack.encode(message)
    return messages


class LoggedCompanions(Wanted):
    def __init__(self, ids: Array, keys: Array) -> None:
        super().__init__(ids, keys, ["companions"])
        self.values: dict[str, Array] = defaultdict(partial(np.full, len(keys), np.nan, np.float32))  # by pollutant
        self.known = np.zeros(len(keys), bool)  # a reading has come, even if it was retracted since
        self._stations = keys_of(self.ids)
        self._order = self._stations.argsort()

    def take(self, role: str, messages: Sequence[bytes]) -> None:
        decoded = [msgspec.msgpack.decode(message, type=Message) for message in messages]
        for name in {message.pollutant for message in decoded}:
            its_own = [message for message in decoded if message.pollutant == name]
            parts = [np.frombuffer(message.readings, KEYED) for message in its_own]
            at, found = self._write(name, join(parts))
            revision = np.repeat([message.revision for message in its_own], list(map(len, parts)))
            np.maximum.at(self.revision, at, revision[found])

    def read(self, state: State) -> Generator[Wanted | None]:
        """The log lacks what another shard has yet to publish, so the engine's own month and corrections go on top."""
        yield self
        hour = split_key(self.keys)[1]
        for name, companion in state.companions.by_name.items():
            self.values[name][hour >= state.window.origin] = np.nan
            self._write(name, state.companions.read(companion.pollutant, self._stations, range(hour[0], hour[-1] + 1)))
        yield from self.correct(state.corrections.compared())

    def correct(self, batches: Sequence[OldReadings]) -> Iterator[None]:
        """Applies the companions that were too old for the live engine, and yields after each batch."""
        for ids, rows, applied, name in batches:
            if name and not applied:
                stations, value = keys_of(np.array(ids, object)), np.where(rows["valid"], rows["value"], np.nan)
                self._write(name, as_keyed(stations[rows["station"]], hour_of(rows["time"]), value))
                yield

    def keyed(self, name: str, at: Array) -> Array:
        """Some of a pollutant's values, as the engine stores them."""
        row, hour = split_key(self.keys[at])
        return as_keyed(self._stations[row], hour, self.values[name][at])

    def readings(self, part: slice) -> Iterator[tuple[Pollutant, Readings]]:
        for name, values in self.values.items():
            value = values[part].astype(float)
            row, hour = split_key(self.keys[part][given := ~np.isnan(value)])
            valid, nowhere = np.ones(len(row), bool), np.full(len(row), np.nan)
            yield POLLUTANTS[name], Readings(self.ids[row], hour * HOUR_S, value[given], valid, nowhere, nowhere)

    def _write(self, name: str, readings: Array) -> tuple[Array, Array]:
        """Returns where those of the KEYED readings that are wanted are among the keys, and which they are."""
        row = self._order.take(self._stations.searchsorted(readings["key"], sorter=self._order), mode="clip")
        found = np.flatnonzero(self._stations[row] == readings["key"])
        at, wanted = self.find(row[found], readings["hour"][found].astype(np.int64))
        at, found = at[wanted], found[wanted]
        self.values[name][at], self.known[at] = readings["value"][found], True
        return at, found
