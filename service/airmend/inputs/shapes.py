"""The quick way to read messages: a producer's all have one shape, for which msgspec can make a decoder.

It decides nothing. Whatever is not plainly a good reading is left for the rules to look at.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from airmend.engine.batches import Readings
from airmend.inputs import rules
from airmend.inputs.faults import Fault
from airmend.inputs.layout import record_layout
from airmend.inputs.options import ReadOptions
from airmend_models.arrays import Array

Short = Annotated[str, msgspec.Meta(max_length=rules.MAX_ID_LENGTH)] | int
MAX_FIELDS = 64
UNREAD = np.iinfo(np.int64).max  # as a time in the future, it is left for the rules


class Plain(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A reading in airmend's own shape."""

    station: Short
    time: Short
    pm25: float | None
    stamps: Literal["", "start", "end"] = ""
    valid: bool = True
    latitude: float | None = math.nan
    longitude: float | None = math.nan


NOT_PLAIN = Plain("", "", None)
FIELDS = {field.name: field for field in msgspec.structs.fields(Plain)}


class Shape(NamedTuple):
    decode: Callable[[bytes], Plain]
    start: Callable[[str | int, str], int]  # of the hour, from `time` and `stamps`

    def read(self, values: Sequence[bytes | None], latest: float) -> tuple[Readings, Array]:
        """A row for each message, and which of the rows are right."""
        (decode, start), count, found = self, len(values), []
        for value in values:
            try:
                found.append(decode(value) if value and len(value) <= rules.MAX_MESSAGE_BYTES else NOT_PLAIN)
            except ValueError:
                found.append(NOT_PLAIN)
        names = [_station(one.station) for one in found]
        readings = Readings(
            np.fromiter(names, object, count),
            np.fromiter([start(one.time, one.stamps) for one in found], np.int64, count),
            np.array([one.pm25 for one in found], float),
            np.fromiter([one.valid for one in found], bool, count),
            np.array([one.latitude for one in found], float),
            np.array([one.longitude for one in found], float),
        )
        north, east = readings.latitude, readings.longitude
        placed = (abs(north) <= 90) & (abs(east) <= 180) & ((north != 0) | (east != 0))
        right = (readings.time <= latest) & (placed | (np.isnan(north) & np.isnan(east)))
        return readings, right if all(names) else right & readings.station.astype(bool)


@lru_cache(maxsize=1 << 18)
def _station(cell: str | int) -> str:
    """One string for all of a station's messages, so that it is hashed once; "" for a faulty id."""
    try:
        return rules.station_id(rules.text_of(cell))
    except Fault:
        return ""


def _shape(struct: type[Plain], options: ReadOptions) -> Shape:
    @lru_cache(maxsize=4096)
    def start(time: str | int, stamps: str) -> int:
        try:
            return rules.hour_start({"time": rules.text_of(time), "stamps": stamps}, options)
        except Fault:
            return UNREAD

    return Shape(msgspec.json.Decoder(struct).decode, start)


@lru_cache(maxsize=8)
def own_shape(options: ReadOptions) -> Shape:
    """airmend's own, unless the user gives one of its names another meaning."""
    named = {name.lower(): role for role, names in options.named_columns().items() for name in names}
    renames = any(name in FIELDS and name != role.replace("value", "pm25") for name, role in named.items())
    shape = _shape(Plain, options)
    return shape._replace(decode=lambda _: NOT_PLAIN) if renames else shape


@lru_cache(maxsize=64)
def _learned(keys: tuple[str, ...], fixed: tuple[tuple[str, str], ...], options: ReadOptions) -> Shape:
    layout, literals = record_layout(keys, options), dict(fixed)
    roles = {columns[0]: role for role, columns in layout.columns.items()} | {layout.series[0].column: "pm25"}
    fields: dict[str, Any] = {}
    for column, key in enumerate(keys):
        if (role := roles.get(column, "")) in FIELDS:
            fields[key] = role, FIELDS[role].type
        else:
            fields[key] = f"other{column}", Literal[literals[key]] if key in literals else str | float | bool | None
    lacking = {name: field.default for name, field in FIELDS.items() if name not in roles.values()}
    names = {name: key for key, (name, _) in fields.items()}
    struct = msgspec.defstruct(
        "Learned", list(fields.values()), namespace=lacking, rename=names, forbid_unknown_fields=True, gc=False
    )
    return _shape(struct, layout.options)  # type: ignore[arg-type]


def shape_like(sample: dict[str, Any], options: ReadOptions) -> Shape | None:
    """The shape of a good reading, if it is flat and has one field for each role and no value to convert."""
    keys = tuple(sample)
    layout = record_layout(keys, options)
    if (
        len(layout.series) != 1
        or len(keys) > MAX_FIELDS
        or not all(key.isprintable() and not {'"', "\\"} & set(key) for key in keys)
    ):
        return None
    value, constants = layout.series[0]
    columns = [value, *(column for found in layout.columns.values() for column in found)]
    others = {role: keys[found[0]] for role, found in layout.columns.items() if role not in FIELDS}
    if (
        len(set(columns)) > len(layout.columns) + 1
        or len(set(columns)) < len(columns)
        or "station" not in layout.columns
        or not others.keys() <= {"unit", "parameter"}
        or not all(isinstance(sample[key], str) and sample[key].isprintable() for key in others.values())
        or rules.scale(sample[others["unit"]].strip() if "unit" in others else constants.get("unit", "")) != 1
    ):
        return None
    return _learned(keys, tuple((key, sample[key]) for key in others.values()), options)
