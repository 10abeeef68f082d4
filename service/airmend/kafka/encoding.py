"""What a step publishes, as JSON messages."""

import base64
from typing import Any

import msgspec
import polars as pl

from airmend.engine.batches import Records
from airmend.kafka.outbox import Messages
from airmend.outputs.records import json_lines, records_json, time_texts
from airmend_models.pollutants import Pollutant

# Of a longer message, a reject keeps the start. Escaped twice over, this still fits in a batch.
KEPT_BYTES = 64 * 1024
KEPT_KEY_BYTES = 1024
Origin = tuple[str, int, int]  # a topic, a partition and an offset
Reject = dict[str, Any]


def frame_messages(topic: str, frame: pl.DataFrame) -> Messages:
    """A message for each row, keyed by its `key` column, with all of a station's in one partition."""
    if frame.is_empty():
        return Messages(topic, [], [], 0)
    keys, stations = (frame[name].fill_null("").cast(pl.Binary).to_list() for name in ("key", "station"))
    return Messages(topic, keys, json_lines(frame.drop("key")).split(b"\n")[:-1], stations)


def record_messages(topic: str, records: Records, model: str, pollutant: Pollutant) -> Messages:
    if not len(records.time):
        return Messages(topic, [], [], 0)
    stations, times = records.station.tolist(), time_texts(records.time)
    keys = [f"{station}|{time}".encode() for station, time in zip(stations, times, strict=True)]
    return Messages(topic, keys, records_json(records, times, model, pollutant), list(map(str.encode, stations)))


def reject(reason: str, detail: str, origin: Origin, key: bytes | None = None, value: bytes | None = None) -> Reject:
    """The reason is one of a few fixed words."""
    kept = (value or b"")[:KEPT_BYTES]
    return {
        "reason": reason,
        "detail": detail,
        **dict(zip(("topic", "partition", "offset"), origin, strict=True)),
        "key": None if key is None else key[:KEPT_KEY_BYTES].decode(errors="replace"),
        "size": len(value or b""),
        "value": kept.decode(errors="replace"),
        "value_base64": base64.b64encode(kept).decode(),
    }


def reject_messages(topic: str, rejects: list[Reject]) -> Messages:
    keys = ["{topic}|{partition}|{offset}".format_map(one).encode() for one in rejects]
    return Messages(topic, keys, list(map(msgspec.json.encode, rejects)), keys)
