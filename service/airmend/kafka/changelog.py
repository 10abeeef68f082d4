"""The engine's state as messages of a compacted topic.

A generation is a snapshot and then one entry for each step. Steps go on while a snapshot is written: each then ends a
step of the old generation, and is also a part of the new one's snapshot.

Each pollutant has a changelog of its own in the shard's partition, which stays as it is while that one is not filled.
PM2.5's messages are keyed GENERATION/NUMBER, counting from 0, and another's POLLUTANT/GENERATION/NUMBER. A value is
HEADER and a piece of an entry: a Zstandard frame around a MessagePack map from a name to an array's dtype, shape and
bytes. Nothing in it is code.
"""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import cramjam
import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from airmend.engine.batches import Entry
from airmend.kafka.outbox import BATCH_BYTES, Messages
from airmend_models.errors import AirmendError
from airmend_models.pollutants import DEFAULT_POLLUTANT, POLLUTANTS, Pollutant

VERSION = 3
MAGIC = b"amnd"
HEADER = struct.Struct(
    ">4sHBI"
)  # MAGIC, VERSION, what the piece ends, and a CRC-32 of the key, that byte and the piece
ENDS_NOTHING, ENDS_ENTRY, ENDS_STEP = range(3)  # the state is whole at the end of a step
PIECE_BYTES = BATCH_BYTES - 1024
ENTRY_WEIGHT_BYTES = 16 * 1024  # applying even the smallest entry takes about as long as loading this much
MIN_CHANGELOG_BYTES = 2 * 1024**2


class Checkpoint(msgspec.Struct):
    """Where in its input a state stands."""

    topic: str
    positions: dict[int, int]
    shards: int
    unnamed: str = DEFAULT_POLLUTANT.name  # the pollutant of a value that names none


class DamagedState(AirmendError):
    def __init__(self, where: str, what: str) -> None:
        super().__init__(
            f"the state in {where} is damaged: {what}. It is left as it is; "
            "to start afresh from the oldest reading, name a new --state-topic"
        )


def _pack(entry: Entry) -> bytes:
    arrays = {
        name: (dtype_to_descr(array.dtype), array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        for name, array in entry.items()
    }
    return bytes(cramjam.zstd.compress(msgspec.msgpack.encode(arrays), level=1))


def _unpack(data: bytes) -> Entry:
    """frombuffer refuses a dtype that holds objects."""
    arrays = msgspec.msgpack.decode(cramjam.zstd.decompress(data), type=dict[str, tuple[Any, list[int], bytearray]])
    return {key: np.frombuffer(raw, descr_to_dtype(kind)).reshape(shape) for key, (kind, shape, raw) in arrays.items()}


def _checksum(key: bytes, ends: int, piece: bytes | memoryview) -> int:
    return zlib.crc32(piece, zlib.crc32(key + bytes([ends])))


def pollutant_of(key: bytes) -> Pollutant:
    """Whose changelog a message belongs to."""
    return POLLUTANTS.get(key.partition(b"/")[0].decode(errors="replace"), DEFAULT_POLLUTANT)


@dataclass
class Generation:
    prefix: bytes  # of its keys
    number: int
    keys: list[bytes] = field(default_factory=list)
    weight: int = 0  # its bytes, and ENTRY_WEIGHT_BYTES for each message
    snapshot_weight: int = 0  # 0 until its snapshot is whole

    def count_in(self, piece: bytes | memoryview, ends: int) -> bytes:
        """Returns the piece's key."""
        self.keys.append(b"%s%d/%d" % (self.prefix, self.number, len(self.keys)))
        self.weight += len(piece) + ENTRY_WEIGHT_BYTES
        if ends == ENDS_STEP and not self.snapshot_weight:
            self.snapshot_weight = self.weight
        return self.keys[-1]

    def add(self, data: bytes, last_ends: int) -> Iterator[tuple[bytes, bytes]]:
        """The keys and values of a packed entry's messages."""
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            key = self.count_in(piece, ends := ENDS_NOTHING if start + PIECE_BYTES < len(data) else last_ends)
            yield key, HEADER.pack(MAGIC, VERSION, ends, _checksum(key, ends, piece)) + piece


class Changelog:
    """One pollutant's messages in a shard's partition of the state topic: `replay` them all, and then append."""

    def __init__(self, topic: str, shard: int, pollutant: Pollutant = DEFAULT_POLLUTANT) -> None:
        self._prefix = b"" if pollutant is DEFAULT_POLLUTANT else f"{pollutant.name}/".encode()
        self._topic, self._shard, self.where = topic, shard, f"{topic}, partition {shard},"
        self.checkpoint: Checkpoint | None = None  # of the last step
        self._stale: set[bytes] = set()  # keys that the next snapshot deletes
        self._newest, self._current = -1, Generation(self._prefix, -1)
        self._coming: Generation | None = None  # while its snapshot is being written

    @property
    def outgrown(self) -> bool:
        """Snapshots then cost no more than the steps do, and recovery reads at most twice the state."""
        snapshot = self._current.snapshot_weight
        return self._current.weight - snapshot > max(snapshot, MIN_CHANGELOG_BYTES)

    def replay(self, stored: Mapping[bytes, bytes | None]) -> Iterator[Entry]:
        """The newest whole state, as entries to apply in order, from the last value of each key.

        It keeps no message once that is applied, so that memory need not hold the state twice.
        """
        self._stale = {key for key, value in stored.items() if value is not None}
        pieces = dict(self._open(key, stored[key] or b"") for key in self._stale)
        del stored
        self._newest, _ = max(pieces, default=(-1, 0))
        # A snapshot that was cut short leaves a later generation, and a step with no transaction a loose end.
        generation, last = max((place for place, (ends, _) in pieces.items() if ends == ENDS_STEP), default=(-1, -1))
        if generation < 0 < self._newest:
            raise DamagedState(self.where, "no snapshot is complete")
        self._current, data = Generation(self._prefix, generation), []
        for number in range(last + 1):
            if (generation, number) not in pieces:
                raise DamagedState(self.where, f"the message {self._prefix.decode()}{generation}/{number} is missing")
            ends, piece = pieces.pop((generation, number))
            self._current.count_in(piece, ends)
            data.append(piece)
            if ends != ENDS_NOTHING:
                entry, data = _unpack(b"".join(data)), []
                if "checkpoint" in entry:
                    self.checkpoint = msgspec.json.decode(entry.pop("checkpoint").tobytes(), type=Checkpoint)
                yield entry

    def _open(self, key: bytes, value: bytes) -> tuple[tuple[int, int], tuple[int, memoryview]]:
        """A message's generation and number, and what it ends with its piece."""
        if len(value) < HEADER.size or not value.startswith(MAGIC):
            raise DamagedState(self.where, f"the message with the key {key[:40]!r} is not airmend's")
        (_, version, ends, checksum), piece = HEADER.unpack_from(value), memoryview(value)[HEADER.size :]
        if version > VERSION:
            raise AirmendError(
                f"the state in {self.where} has version {version}, newer than {VERSION}: upgrade airmend"
            )
        numbers = re.fullmatch(self._prefix + rb"(\d+)/(\d+)", key)
        if not numbers or checksum != _checksum(key, ends, piece):
            raise DamagedState(self.where, f"the message with the key {key[:40]!r} fails its checksum")
        return (int(numbers[1]), int(numbers[2])), (ends, piece)

    def append(self, entry: Entry, checkpoint: Checkpoint | None) -> Messages:
        self.checkpoint = checkpoint
        data = _pack(entry | {"checkpoint": np.frombuffer(msgspec.json.encode(checkpoint), np.uint8)})
        also = self._coming.add(data, ENDS_ENTRY) if self._coming else ()
        return self._messages([*self._current.add(data, ENDS_STEP), *also])

    def snapshot(self, entries: Iterable[Entry], checkpoint: Checkpoint) -> Iterator[Messages]:
        """Starts a generation and then deletes the older ones. Stored in order, it may stop anywhere.

        Once there is a whole state, steps may be appended between its parts. Until then, each attempt is generation 0.
        """
        self._newest = self._newest + 1 if self._current.keys else 0
        self._coming, self.checkpoint = Generation(self._prefix, self._newest), checkpoint
        for entry in entries:
            yield self._messages(self._coming.add(_pack(entry), ENDS_ENTRY))
        stale, self._stale = self._stale.union(self._current.keys), set()
        self._current, self._coming = self._coming, None
        yield self.append({}, self.checkpoint)
        yield self._messages((key, None) for key in sorted(stale.difference(self._current.keys)))

    def _messages(self, messages: Iterable[tuple[bytes, bytes | None]]) -> Messages:
        values = dict(messages)
        return Messages(self._topic, list(values), list(values.values()), self._shard)
