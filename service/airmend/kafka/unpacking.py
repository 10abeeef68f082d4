"""Takes the committed messages out of a fetch's record batches."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import cramjam
import numpy as np
from aiokafka import errors
from aiokafka.record.default_records import DefaultRecordBatch

# Compressed batches can hold far more than they weigh, so a fetch is also cut by what comes out of it.
FETCH_MESSAGES = 16_000
FETCH_UNPACKED_BYTES = 16 * 1024**2
MAX_BATCH_BYTES = 128 * 1024**2
# The codecs that can make a batch over a hundred times as large, by their numbers.
EXPANDING = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}
BATCH_START = struct.Struct(">qi")  # its first offset, and the bytes that follow
BATCH_HEADER_BYTES = 61


class Lost(NamedTuple):
    """Offsets that were passed over."""

    first: int
    stop: int
    why: str

    def __str__(self) -> str:
        return f"the offsets {self.first} to {self.stop - 1} {self.why}"


class Room:
    """What is left of one broker's share of a fetch."""

    def __init__(self, brokers: int) -> None:
        self.messages, self.bytes = FETCH_MESSAGES // brokers + 1, FETCH_UNPACKED_BYTES // brokers


def unpack(
    data: bytes, aborted: list[tuple[int, int]], position: int, room: Room
) -> tuple[list[Any], int, Lost | None]:
    """The messages from `position` on, the next position, and a batch that could not be unpacked.

    `aborted` has the producer and the first offset of each aborted transaction.
    """
    messages: list[Any] = []
    aborted, aborting = sorted(aborted, key=lambda start: -start[1]), set()
    for raw in _whole_batches(data):
        if room.messages <= 0 or room.bytes <= 0:
            break
        batch = DefaultRecordBatch(raw)
        if not batch.validate_crc():
            raise errors.CorruptRecordException(f"the batch at offset {position} fails its checksum")
        while aborted and aborted[-1][1] < batch.next_offset:
            aborting.add(aborted.pop()[0])
        if batch.is_control_batch:
            aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            try:
                room.bytes -= _unpacked_bytes(raw, batch.compression_type)
                unread = batch if batch.base_offset >= position else (one for one in batch if one.offset >= position)
                taken = list(islice(unread, room.messages))
            except MemoryError:
                raise
            except Exception:  # each codec has errors of its own
                why = f"are in a batch that is damaged, or over {MAX_BATCH_BYTES >> 20} MiB when unpacked"
                return messages, batch.next_offset, Lost(position, batch.next_offset, why)
            messages += taken
            room.messages -= len(taken)
        position = max(position, batch.next_offset) if room.messages else messages[-1].offset + 1
    return messages, position, None


def _whole_batches(data: bytes) -> Iterator[bytes]:
    """A fetch may end in the middle of one."""
    start = 0
    while start + BATCH_START.size <= len(data):
        end = start + BATCH_START.size + BATCH_START.unpack_from(data, start)[1]
        if end > len(data):
            return
        yield data[start:end]
        start = end


def _unpacked_bytes(raw: bytes, codec: int) -> int:
    """Raises past the limit, where aiokafka would go on until memory ran out. Unused room takes no memory."""
    if codec not in EXPANDING:
        return len(raw)
    return int(EXPANDING[codec].decompress_into(raw[BATCH_HEADER_BYTES:], np.empty(MAX_BATCH_BYTES, np.uint8)))
