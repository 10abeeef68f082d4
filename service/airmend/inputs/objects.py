"""JSON objects, within stated limits."""

import json
from typing import Any

import msgspec

from airmend.inputs.cells.rules import MAX_NESTING
from airmend.inputs.faults import Fault

TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} deep"
LIST = "[\n]"  # no rule accepts it, not even as an id
NESTING = {dict, list}
RETRACTION_KEYS = {"station", "time", "valid", "stamps", "period", "latitude", "longitude"}


def unframed(message: bytes) -> bytes:
    """Schema Registry's serializers put a zero and the schema's four-byte id before the JSON."""
    return message[5:] if message[:1] == b"\0" and message[5:6] == b"{" else message


def parse(data: bytes | str) -> Any:
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:  # Python's own reader is slower, but takes the NaN that Python producers write
            return json.loads(data if isinstance(data, str) else data.decode("utf-8-sig"))
    except RecursionError:
        raise Fault("too_large", TOO_DEEP) from None
    except ValueError as error:
        raise Fault("unreadable", f"this is not one JSON object in UTF-8: {error}") from None


def _flatten(record: dict[Any, Any], fields: dict[str, Any], prefix: str, depth: int) -> dict[str, Any]:
    if depth > MAX_NESTING:
        raise Fault("too_large", TOO_DEEP)
    for key, value in record.items():
        if type(value) is dict:
            _flatten(value, fields, f"{prefix}{key}.", depth + 1)
        elif type(value) is list:
            _flatten(dict(enumerate(value)), {}, "", depth + 1)  # for its depth alone
            fields[f"{prefix}{key}"] = LIST
        else:
            fields[f"{prefix}{key}"] = value
    return fields


def fields_of(record: Any, value_key: str) -> dict[str, Any]:
    """An object's fields, nested ones under dotted names. A list stands as LIST, and a retraction needs no value."""
    if type(record) is not dict:
        raise Fault("unreadable", "this is not a JSON object")
    fields = record if NESTING.isdisjoint(map(type, record.values())) else _flatten(record, {}, "", 1)
    return fields | {value_key: None} if fields.get("valid") is False and fields.keys() <= RETRACTION_KEYS else fields
