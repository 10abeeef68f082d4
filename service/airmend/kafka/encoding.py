"""What a step publishes, as JSON messages."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import polars as pl

from airmend.engine.batches import Records
from airmend.kafka.outbox import Messages
from airmend.records import json_ready, records_frame

# Of a longer message, a reject keeps the start. Escaped twice over, this still fits in a batch.
KEPT_BYTES = 64 * 1024
KEPT_KEY_BYTES = 1024


class Rejected(NamedTuple):
    reason: str  # one of a few fixed words
    detail: str
    partition: int
    offset: int
    key: bytes | None = None
    value: bytes | None = None


def frame_messages(topic: str, frame: pl.DataFrame) -> Messages:
    """A message for each row, keyed by its `key` column, with all of a station's in one partition."""
    if frame.is_empty():
        return Messages(topic, [], [], 0)
    frame.drop("key").write_ndjson(text := io.BytesIO())
    keys, stations = (frame[name].fill_null("").cast(pl.Binary).to_list() for name in ("key", "station"))
    return Messages(topic, keys, text.getvalue().split(b"\n")[:-1], stations)


def record_messages(topic: str, records: Records, model: str) -> Messages:
    if not len(records.time):
        return Messages(topic, [], [], 0)
    frame = json_ready(records_frame(records, model))
    return frame_messages(topic, frame.with_columns(key=frame["station"] + "|" + frame["time"]))


def _reject_fields(source: str, rejected: Rejected) -> dict[str, Any]:
    kept = (rejected.value or b"")[:KEPT_BYTES]
    return {
        "reason": rejected.reason,
        "detail": rejected.detail,
        "topic": source,
        "partition": rejected.partition,
        "offset": rejected.offset,
        "key": None if rejected.key is None else rejected.key[:KEPT_KEY_BYTES].decode(errors="replace"),
        "size": len(rejected.value or b""),
        "value": kept.decode(errors="replace"),
        "value_base64": base64.b64encode(kept).decode(),
    }


def reject_messages(topic: str, source: str, rejects: Sequence[Rejected]) -> Messages:
    keys = [f"{source}|{rejected.partition}|{rejected.offset}".encode() for rejected in rejects]
    return Messages(topic, keys, [msgspec.json.encode(_reject_fields(source, one)) for one in rejects], keys)
