"""The engine's state as messages of a compacted topic.

A generation is a snapshot and then one entry for each step. Steps go on while a snapshot is written: each then ends a
step of the old generation, and is also a part of the new one's snapshot.

Messages are keyed GENERATION/NUMBER, counting from 0. A value is HEADER and a piece of an entry: a Zstandard frame
around a MessagePack map from a name to an array's dtype, shape and bytes. Nothing in it is code.
"""

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import cramjam
import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from airmend.engine.batches import Entry
from airmend.errors import AirmendError
from airmend.kafka.outbox import BATCH_BYTES, Messages

VERSION = 1
MAGIC = b"amnd"
# MAGIC, VERSION, what the piece Ends, and a CRC-32 of the key, that byte and the piece.
HEADER = struct.Struct(">4sHBI")
PIECE_BYTES = BATCH_BYTES - 1024
# Applying an entry takes about as long as loading this many bytes, however small it is.
ENTRY_WEIGHT_BYTES = 16 * 1024
MIN_CHANGELOG_BYTES = 2 * 1024**2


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


def _pack(entry: Entry, checkpoint: Checkpoint | None = None) -> bytes:
    if checkpoint:
        entry = entry | {"checkpoint": np.frombuffer(msgspec.json.encode(checkpoint), np.uint8)}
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


@dataclass
class Generation:
    number: int
    count: int = 0  # of its messages
    weight: int = 0  # their bytes, and ENTRY_WEIGHT_BYTES for each
    snapshot_weight: int = 0  # 0 until its snapshot is whole

    def keys(self) -> set[bytes]:
        return {_key(self.number, number) for number in range(self.count)}

    def count_in(self, piece: bytes, ends: int) -> None:
        self.count, self.weight = self.count + 1, self.weight + len(piece) + ENTRY_WEIGHT_BYTES
        if ends == Ends.STEP and not self.snapshot_weight:
            self.snapshot_weight = self.weight

    def add(self, data: bytes, last_ends: Ends) -> dict[bytes, bytes]:
        """The messages of a packed entry."""
        messages = {}
        for start in range(0, len(data), PIECE_BYTES):
            key, piece = _key(self.number, self.count), data[start : start + PIECE_BYTES]
            ends = Ends.NOTHING if start + PIECE_BYTES < len(data) else last_ends
            messages[key] = HEADER.pack(MAGIC, VERSION, ends, _checksum(key, ends, piece)) + piece
            self.count_in(piece, ends)
        return messages


class Changelog:
    """One shard's partition of the state topic: `load` all that it holds, `replay` it, then append to it."""

    def __init__(self, topic: str, shard: int) -> None:
        self._topic, self._shard = topic, shard
        self.where = f"{topic}, partition {shard},"
        self._loaded: dict[bytes, bytes] = {}
        self._stale: set[bytes] = set()
        self._newest = -1
        self._current = Generation(-1)
        self._coming: Generation | None = None  # while its snapshot is being written
        self._checkpoint: Checkpoint  # the last one given

    @property
    def empty(self) -> bool:
        return not self._current.count

    @property
    def outgrown(self) -> bool:
        """Snapshots then cost no more than the changelog does, and recovery reads at most twice the state."""
        snapshot = self._current.snapshot_weight
        return self._current.weight - snapshot > max(snapshot, MIN_CHANGELOG_BYTES)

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
        # A snapshot that was cut short leaves a later generation, and a step with no transaction a loose end.
        whole = [generation for generation, pieces in generations.items() if Ends.STEP in pieces.values()]
        if not whole and self._newest > 0:
            raise DamagedState(self.where, "no snapshot is complete")
        if whole:
            self._current = Generation(max(whole))
            yield from self._entries(generations[max(whole)])
        self._stale, self._loaded = set(self._loaded), {}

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
        data = []
        for number in range(1 + max(number for number, ends in pieces.items() if ends == Ends.STEP)):
            key = _key(self._current.number, number)
            if number not in pieces:
                raise DamagedState(self.where, f"the message {key.decode()} is missing")
            data.append(self._loaded.pop(key)[HEADER.size :])
            self._current.count_in(data[-1], pieces[number])
            if pieces[number] == Ends.NOTHING:
                continue
            entry, data = _unpack(b"".join(data)), []
            checkpoint = entry.pop("checkpoint", None)
            yield entry
            if checkpoint is not None:
                yield msgspec.json.decode(checkpoint.tobytes(), type=Checkpoint)

    def append(self, entry: Entry, checkpoint: Checkpoint) -> Messages:
        data, self._checkpoint = _pack(entry, checkpoint), checkpoint
        messages = self._current.add(data, Ends.STEP)
        return self._messages(messages | self._coming.add(data, Ends.ENTRY) if self._coming else messages)

    def snapshot(self, entries: Iterable[Entry], checkpoint: Checkpoint) -> Iterator[Messages]:
        """Starts a generation and then deletes the older ones. Stored in order, it may stop anywhere.

        Unless the changelog is empty, steps may be appended between its parts.
        """
        # Until there has been a whole state, every attempt at one is generation 0.
        self._newest = 0 if self.empty else self._newest + 1
        self._coming, self._checkpoint = Generation(self._newest), checkpoint
        for entry in entries:
            yield self._messages(self._coming.add(_pack(entry), Ends.ENTRY))
        stale, self._stale = self._stale | self._current.keys(), set()
        self._current, self._coming = self._coming, None
        yield self.append({}, self._checkpoint)
        yield self._messages(dict.fromkeys(sorted(stale - self._current.keys())))

    def _messages(self, values: Mapping[bytes, bytes | None]) -> Messages:
        return Messages(self._topic, list(values), list(values.values()), self._shard)
