"""JSON objects, within stated limits."""

import json
from typing import Any

import msgspec

from airmend.inputs.cells.rules import MAX_NESTING
from airmend.inputs.faults import Fault

TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} deep"
LIST = "[\n]"  # no rule accepts it, not even as an id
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


def flat(record: Any, prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """An object's fields, nested ones under dotted names. A list stands as LIST."""
    if type(record) is not dict:
        raise Fault("unreadable", "this is not a JSON object")
    if depth > MAX_NESTING:
        raise Fault("too_large", TOO_DEEP)
    if not prefix and {dict, list}.isdisjoint(map(type, record.values())):
        return record
    fields: dict[str, Any] = {}
    for key, value in record.items():
        if type(value) is dict:
            fields |= flat(value, f"{prefix}{key}.", depth + 1)
        elif type(value) is list:
            flat(dict(enumerate(value)), ".", depth + 1)  # for its depth alone
            fields[f"{prefix}{key}"] = LIST
        else:
            fields[f"{prefix}{key}"] = value
    return fields


def fields_of(record: Any, value_key: str) -> dict[str, Any]:
    """An object's flat fields. A retraction needs no value of its own, and is given a null."""
    fields = flat(record)
    return fields | {value_key: None} if fields.get("valid") is False and fields.keys() <= RETRACTION_KEYS else fields
