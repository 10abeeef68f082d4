"""The engine's state as messages of a compacted topic.

A generation is a snapshot and then one entry for each step. Its messages are keyed GENERATION/NUMBER, counting
from 0. A value is HEADER and a piece of an entry: a Zstandard frame around a MessagePack map from a name to an array's
dtype, shape and bytes. Nothing in it is code.
"""

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any

import cramjam
import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from airmend.engine.batches import Entry
from airmend.errors import AirmendError
from airmend.kafka.outbox import Messages
from airmend.kafka.topics import BATCH_BYTES

VERSION = 1
MAGIC = b"amnd"
HEADER = struct.Struct(
    ">4sHBI"
)  # MAGIC, VERSION, what the piece Ends, and a CRC-32 of the key, that byte and the piece
PIECE_BYTES = BATCH_BYTES - 1024
# Applying an entry takes about as long as loading this many bytes, however small it is.
ENTRY_WEIGHT_BYTES = 16 * 1024
MIN_JOURNAL_BYTES = 2 * 1024**2


class Ends(IntEnum):
    NOTHING = 0
    ENTRY = 1
    STEP = 2  # the state is whole up to here


class Checkpoint(msgspec.Struct):
    """Where in its input a state stands."""

    topic: str
    positions: dict[int, int]
    shards: int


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
    layout = dict[str, tuple[Any, tuple[int, ...], bytearray]]
    arrays = msgspec.msgpack.decode(cramjam.zstd.decompress(data), type=layout)
    # frombuffer refuses a dtype that holds objects.
    return {
        name: np.frombuffer(raw, descr_to_dtype(kind)).reshape(shape) for name, (kind, shape, raw) in arrays.items()
    }


def _key(generation: int, number: int) -> bytes:
    return b"%d/%d" % (generation, number)


def _checksum(key: bytes, ends: int, piece: bytes | memoryview) -> int:
    return zlib.crc32(piece, zlib.crc32(key + bytes([ends])))


class Journal:
    """One shard's partition of the state topic: `load` all that it holds, `replay` it, then append to it."""

    def __init__(self, topic: str, shard: int) -> None:
        self._topic, self._shard = topic, shard
        self.where = f"{topic}, partition {shard},"
        self._loaded: dict[bytes, bytes] = {}
        self._stale: list[bytes] = []
        self._generation, self._newest, self._count = -1, -1, 0
        self.snapshot_bytes = self._journal_bytes = 0

    @property
    def outgrown(self) -> bool:
        """Snapshots then cost no more than the journal does, and recovery reads at most twice the state."""
        return self._journal_bytes > max(self.snapshot_bytes, MIN_JOURNAL_BYTES)

    def load(self, key: bytes | None, value: bytes | None) -> None:
        if value is None:
            self._loaded.pop(key or b"", None)
        else:
            self._loaded[key or b""] = value

    def replay(self) -> Iterator[Entry | Checkpoint]:
        """The newest whole state, as entries to apply in order, with a checkpoint after each step."""
        generations: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for key, value in self._loaded.items():
            generation, number, ends = self._check(key, value)
            generations[generation][number] = ends
        self._newest = max(generations, default=-1)
        # Only a write that was cut short, with no transaction around it, leaves a later generation or a loose end.
        whole = [generation for generation, pieces in generations.items() if Ends.STEP in pieces.values()]
        if not whole and self._newest > 0:
            raise DamagedState(self.where, "no snapshot is complete")
        if whole:
            self._generation = max(whole)
            yield from self._entries(generations[self._generation])
        self._stale, self._loaded = list(self._loaded), {}

    def _check(self, key: bytes, value: bytes) -> tuple[int, int, int]:
        if len(value) < HEADER.size or not value.startswith(MAGIC):
            raise DamagedState(self.where, f"the message with the key {key[:40]!r} is not airmend's")
        _, version, ends, checksum = HEADER.unpack_from(value)
        if version > VERSION:
            raise AirmendError(
                f"the state in {self.where} has version {version}, newer than this airmend's {VERSION}: upgrade airmend"
            )
        numbers = re.fullmatch(rb"(\d+)/(\d+)", key)
        if not numbers or checksum != _checksum(key, ends, memoryview(value)[HEADER.size :]):
            raise DamagedState(self.where, f"the message with the key {key[:40]!r} fails its checksum")
        return int(numbers[1]), int(numbers[2]), ends

    def _entries(self, pieces: dict[int, int]) -> Iterator[Entry | Checkpoint]:
        self._count = 1 + max(number for number, ends in pieces.items() if ends == Ends.STEP)
        data = []
        for number in range(self._count):
            key = _key(self._generation, number)
            if number not in pieces:
                raise DamagedState(self.where, f"the message {key.decode()} is missing")
            data.append(self._loaded.pop(key)[HEADER.size :])
            self._journal_bytes += len(data[-1]) + ENTRY_WEIGHT_BYTES
            if pieces[number] == Ends.NOTHING:
                continue
            entry, data = _unpack(b"".join(data)), []
            checkpoint = entry.pop("checkpoint", None)
            yield entry
            if checkpoint is not None:
                yield msgspec.json.decode(checkpoint.tobytes(), type=Checkpoint)
                if not self.snapshot_bytes:
                    self.snapshot_bytes, self._journal_bytes = self._journal_bytes, 0

    def append(self, entry: Entry, checkpoint: Checkpoint | None = None) -> Messages:
        """An entry counts only once it, or a later one, has come with a checkpoint."""
        if checkpoint:
            entry = entry | {"checkpoint": np.frombuffer(msgspec.json.encode(checkpoint), np.uint8)}
        data, keys, values = _pack(entry), [], []
        for start in range(0, len(data), PIECE_BYTES):
            key, piece = _key(self._generation, self._count), data[start : start + PIECE_BYTES]
            ends = Ends.NOTHING if start + PIECE_BYTES < len(data) else Ends.STEP if checkpoint else Ends.ENTRY
            keys.append(key)
            values.append(HEADER.pack(MAGIC, VERSION, ends, _checksum(key, ends, piece)) + piece)
            self._count += 1
            self._journal_bytes += len(piece) + ENTRY_WEIGHT_BYTES
        return Messages(self._topic, keys, values, self._shard)

    def snapshot(self, entries: Iterable[Entry], checkpoint: Checkpoint) -> Iterator[Messages]:
        """Starts a generation and then deletes the older ones. Stored in order, it may stop anywhere."""
        stale = [*self._stale, *(_key(self._generation, number) for number in range(self._count))]
        # Until there has been a whole state, every attempt at one is generation 0.
        self._generation = self._newest = self._newest + 1 if self._generation >= 0 else 0
        self._stale, self._count, self._journal_bytes = [], 0, 0
        yield from map(self.append, entries)
        yield self.append({}, checkpoint)
        self.snapshot_bytes, self._journal_bytes = self._journal_bytes, 0
        stale = sorted({*stale} - {_key(self._generation, number) for number in range(self._count)})
        yield Messages(self._topic, stale, [None] * len(stale), self._shard)
