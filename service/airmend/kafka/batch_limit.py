"""Limits what a fetch may unpack to. This is the only module that uses aiokafka's internals.

aiokafka has no setting for it, and one compressed batch of a megabyte could take all the memory of every worker in
turn. tests/kafka/test_messages.py sends such a batch, and fails if aiokafka stops calling `bounded`.
"""

import os
import struct
from typing import Any

import cramjam
import numpy as np
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

MAX_BATCH_BYTES = 128 * 1024**2
MAX_FETCH_BYTES = 4 * 1024**2  # of one partition, unless its first batch alone is more
UNREADABLE = os.urandom(16)  # the key of the message that stands in for a batch over the limit
# Of a batch's header: its first offset, its length after 12 bytes, its attributes and its last offset less the first.
HEADER = struct.Struct(">8si9xhi34x")
EXPANDING = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}  # the codecs that can grow a hundredfold, by number


def bounded(data: bytes) -> Any:
    """The first few batches of a partition's answer. The consumer asks for the others again."""
    start = unpacked = 0
    while start + HEADER.size <= len(data) and unpacked < MAX_FETCH_BYTES:
        first_offset, length, attributes, last = HEADER.unpack_from(data, start)
        if (end := start + 12 + length) > len(data):  # an answer may end in the middle of a batch
            break
        packed = data[start + HEADER.size : end]
        try:
            if codec := EXPANDING.get(attributes & 7):
                unpacked += codec.decompress_into(packed, np.empty(MAX_BATCH_BYTES, np.uint8))  # untouched, so free
        except (cramjam.DecompressionError, OSError):
            if start:  # it will come first in the next answer
                break
            stand_in = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1024)
            stand_in.append(last, 0, UNREADABLE, None, [])
            return MemoryRecords(first_offset + stand_in.build()[8:])
        start = end
    return MemoryRecords(data[:start])


fetcher.MemoryRecords = bounded
