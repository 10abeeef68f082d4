"""The quick way to read messages: a producer's all have one shape, for which msgspec can make a decoder.

It decides nothing. Whatever is not plainly a good reading is left for the rules to look at.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Samples
from airmend.inputs import rules
from airmend.inputs.faults import Fault
from airmend.inputs.layout import record_layout
from airmend.inputs.options import ReadOptions
from airmend_models.arrays import Array

Short = Annotated[str, msgspec.Meta(max_length=rules.MAX_ID_LENGTH)] | int
Stamps = Literal["", "start", "end"]
MAX_FIELDS = 64
UNREAD = np.iinfo(np.int64).max  # as a time in the future, it is left for the rules


class Plain(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A reading in airmend's own shape."""

    station: Short
    time: Short
    pm25: float | None
    stamps: Stamps = ""
    valid: bool = True
    latitude: float | None = math.nan
    longitude: float | None = math.nan


NOT_PLAIN = Plain("", "", None)
FIELDS = {field.name: field for field in msgspec.structs.fields(Plain)}


class Meanings(dict[Any, Any]):
    """What a rule makes of each cell. Looking one up takes half the time that lru_cache does."""

    def __init__(self, rule: Callable[[Any], Any], most: int) -> None:
        self._rule, self._most = rule, most

    def __missing__(self, cell: Any) -> Any:
        if len(self) >= self._most:
            self.clear()
        self[cell] = meaning = self._rule(cell)
        return meaning

    def of(self, cells: list[Any], dtype: type) -> Array:
        return np.fromiter(map(self.__getitem__, cells), dtype, len(cells))


class Shape(NamedTuple):
    decode: Callable[[Any], Plain]
    whens: dict[str, Meanings]  # by `stamps`, from `time`

    def _decoded(self, values: Sequence[bytes | None]) -> list[Plain]:
        if max(map(len, filter(None, values)), default=0) > rules.MAX_MESSAGE_BYTES:
            values = [value if value and len(value) <= rules.MAX_MESSAGE_BYTES else None for value in values]
        found: list[Plain] = []
        rest = iter(values)
        while len(found) < len(values):
            try:
                found.extend(map(self.decode, rest))
            except (ValueError, TypeError):
                found.append(NOT_PLAIN)
        return found

    def _times(self, found: list[Plain]) -> Array:
        """The fields of `When`, a row for each."""
        cells = [one.time for one in found]
        if len(stamps := {one.stamps for one in found}) != 1:
            return np.array([self.whens[one.stamps][one.time] for one in found], np.int64).reshape(-1, 4).T.copy()
        places = {cell: place for place, cell in enumerate(set(cells))}
        distinct = np.array(list(map(self.whens[stamps.pop()].__getitem__, places)), np.int64)
        return distinct.T.take(np.fromiter(map(places.__getitem__, cells), np.int64, len(cells)), axis=1)

    def read(self, values: Sequence[bytes | None], latest: Array) -> tuple[Samples, Array]:
        """A row for each message, and which of the rows are right."""
        found = self._decoded(values)
        time, period_s, ends, offset_s = self._times(found)
        readings = Samples(
            STATION_IDS.of([one.station for one in found], object),
            time,
            _column([one.pm25 for one in found], float),
            _column([one.valid for one in found], bool),
            _column([one.latitude for one in found], float),
            _column([one.longitude for one in found], float),
            period_s,
            ends.astype(bool),
            offset_s,
        )
        north, east = readings.latitude, readings.longitude
        placed = (abs(north) <= 90) & (abs(east) <= 180) & ((north != 0) | (east != 0))
        right = (time - HOUR_S * ends <= latest) & (placed | (np.isnan(north) & np.isnan(east)))
        return readings, right & readings.station.astype(bool)


def _column(cells: list[Any], dtype: type) -> Array:
    """A field that no message has is the same object throughout, which is quick to see."""
    if cells and cells[-1] is cells[0] and cells == cells[:1] * len(cells):
        return np.array(cells[:1], dtype).repeat(len(cells))
    return np.array(cells, dtype)


def _station(cell: str | int) -> str:
    """Empty for a faulty id."""
    try:
        return rules.station_id(rules.text_of(cell))
    except Fault:
        return ""


# One string for all of a station's messages, so that it is hashed once.
STATION_IDS = Meanings(_station, 1 << 18)


def _shape(struct: type[Plain], options: ReadOptions) -> Shape:
    def when(stamps: str, time: str | int) -> rules.When:
        try:
            return rules.message_time({"time": rules.text_of(time), "stamps": stamps}, options)
        except Fault:
            return rules.When(UNREAD, 0, False, 0)

    whens = {stamps: Meanings(partial(when, stamps), 4096) for stamps in get_args(Stamps)}
    return Shape(msgspec.json.Decoder(struct).decode, whens)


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
