"""The quick way to read messages: a producer's all have one shape, for which msgspec can make a decoder.

It decides nothing. The rules are asked once for all the messages that differ only in station, value and position,
and whatever is not plainly a good reading is left for them to look at.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Samples
from airmend.inputs import objects
from airmend.inputs.cells import rules
from airmend.inputs.faults import Fault
from airmend.inputs.layout.columns import Layout, record_layout, spell
from airmend.inputs.layout.formats import POSITION
from airmend.inputs.options import ReadOptions
from airmend_models.arrays import Array

Short = Annotated[str, msgspec.Meta(max_length=rules.MAX_ID_LENGTH)]
Id = Short | int
Scalar = str | float | bool | None
MAX_FIELDS = 64
PLAIN_KEY = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]*')  # msgspec takes no key that needs an escape
OWN = ("station", "value", "latitude", "longitude")  # the roles that differ from one message to the next
# What a message's other fields say. UNREAD lies in the future, so such a message is left for the rules.
TERMS = np.dtype([("stamp", "i8"), ("period_s", "i8"), ("offset_s", "i8"), ("ends", "?"), ("valid", "?")], align=True)
UNREAD = np.array((np.iinfo(np.int64).max, 0, 0, False, False), TERMS).tobytes()


@lru_cache
def own_struct(value_key: str) -> Any:
    class Plain(msgspec.Struct, rename={"value": value_key}, forbid_unknown_fields=True, omit_defaults=True, gc=False):
        """A reading in airmend's own shape."""

        station: Id
        time: Id
        value: float | None
        stamps: Literal["", "start", "end"] = ""
        period: Short = ""
        valid: bool = True
        latitude: float | None = math.nan
        longitude: float | None = math.nan

    return Plain


class Meanings(dict[Any, Any]):
    """What a rule makes of each cell, or `faulty`. Looking one up takes half the time that lru_cache does."""

    def __init__(self, rule: Callable[[Any], Any], faulty: Any, most: int = 32_768) -> None:
        self._rule, self._faulty, self._most = rule, faulty, most

    def __missing__(self, cell: Any) -> Any:
        if len(self) >= self._most:
            self.clear()
        try:
            self[cell] = self._rule(cell)
        except Fault:
            self[cell] = self._faulty
        return self[cell]

    def of(self, cells: Iterable[Any]) -> Iterator[Any]:
        return map(self.__getitem__, cells)


def _column(cells: list[Any]) -> Array:
    """A field that no message has is the same object throughout, which is quick to see."""
    if cells and cells[-1] is cells[0] and cells == cells[:1] * len(cells):
        return np.array(cells[:1], float).repeat(len(cells))
    return np.fromiter(cells, float, len(cells))


def _getter(fields: Sequence[str], columns: Iterable[int]) -> Callable[[Any], Any]:
    return attrgetter(*(fields[column] for column in columns))


class Shape:
    """`struct` has a field for each key of the layout. The value and the position go by their roles."""

    def __init__(self, layout: Layout, struct: type[msgspec.Struct], decode: Callable[[Any], Any]) -> None:
        self._layout, self._decode, fields = layout, decode, struct.__struct_fields__
        self._nothing = struct(*[None] * len(fields))
        self._shared_columns = sorted(_shared_columns(layout))
        self._shared, self._terms = _getter(fields, self._shared_columns), Meanings(self._terms_of, UNREAD)
        # One string stands for all of a station's messages, so that it is hashed once.
        self._station, self._ids = _getter(fields, layout.columns["station"]), Meanings(self._id_of, "", 1 << 18)
        self._labels = [_getter(fields, [column]) for column in layout.columns.get("label", ())]
        self._is_other = Meanings(lambda cell: rules.label(layout.options.names, rules.text_of(cell)), True)

    def _id_of(self, cells: Any) -> str:
        return rules.station_id(spell("station", list(map(rules.text_of, _tuple(cells))), self._layout.format))

    def _terms_of(self, cells: Any) -> bytes:
        row = self._layout.cells(defaultdict(str, zip(self._shared_columns, _tuple(cells), strict=True)))
        found = rules.meaning(row | {"station": "any"}, self._layout.options)
        return np.array(itemgetter(*TERMS.names or ())(found), TERMS).tobytes() if found["scale"] == 1 else UNREAD

    def _decoded(self, values: Sequence[bytes | None]) -> list[Any]:
        if max(map(len, filter(None, values)), default=0) > rules.MAX_MESSAGE_BYTES:
            values = [value if value and len(value) <= rules.MAX_MESSAGE_BYTES else None for value in values]
        if values and (values[len(values) // 2] or b"").startswith(b"\0"):
            values = [value and objects.unframed(value) for value in values]
        found: list[Any] = []
        rest = iter(values)
        while len(found) < len(values):
            try:
                found.extend(map(self._decode, rest))
            except (
                ValueError,
                TypeError,
                RecursionError,
                Fault,
                SystemError,
            ):  # msgspec 0.21 raises the last for a huge integer
                found.append(self._nothing)
        return found

    def read(self, values: Sequence[bytes | None], latest: float | Array) -> tuple[Samples, Array]:
        """A row for each message, and which of the rows are right."""
        found = self._decoded(values)
        runs = groupby(found, self._shared)  # a producer mostly sends one hour's readings together
        terms = np.frombuffer(b"".join([self._terms[cells] * len(list(run)) for cells, run in runs]), TERMS)
        time, period_s, offset_s, ends, valid = (terms[name].copy() for name in TERMS.names or ())
        station = np.fromiter(self._ids.of(map(self._station, found)), object, len(found))
        value = _column([one.value for one in found])
        north, east = _column([one.latitude for one in found]), _column([one.longitude for one in found])
        placed = (abs(north) <= 90) & (abs(east) <= 180) & ((north != 0) | (east != 0))
        right = (time - HOUR_S * ends <= latest) & station.astype(bool) & (placed | (np.isnan(north) & np.isnan(east)))
        for label in self._labels:
            right &= ~np.fromiter(self._is_other.of(map(label, found)), bool, len(found))
        if codes := self._layout.options.missing:
            right &= ~np.isin(value, [one for one in np.unique(value).tolist() if rules.is_among(str(one), codes)])
        return Samples(station, time, value, valid, north, east, period_s, ends, offset_s), right


def _tuple(cells: Any) -> tuple[Any, ...]:
    """attrgetter gives a single field bare."""
    return cells if type(cells) is tuple else (cells,)


def _shared_columns(layout: Layout) -> set[int]:
    shared = {column for role, columns in layout.columns.items() if role not in (*OWN, "label") for column in columns}
    return shared | set(layout.series[0].beside.values())


@lru_cache(maxsize=8)
def own_shape(options: ReadOptions) -> Shape:
    """airmend's own. It fits no message if the user gives one of its names another meaning."""
    struct = own_struct(options.pollutant.name)
    roles = {field.encode_name: field.name for field in msgspec.structs.fields(struct)}
    named = [(name, role) for role, names in options.named_columns().items() for name in names.lower().split(",")]
    if any(roles.get(name, role) != role for name, role in named):
        layout = record_layout(tuple(roles), ReadOptions(options.pollutant))
        return Shape(layout, struct, lambda _: struct("", "", None))
    return Shape(record_layout(tuple(roles), options), struct, msgspec.json.Decoder(struct).decode)


@lru_cache(maxsize=64)
def shape_of(keys: tuple[str, ...], kinds: tuple[type, ...], is_nested: bool, options: ReadOptions) -> Shape | None:
    """The shape of a good reading with these flattened keys and types, if no field plays two roles."""
    layout = record_layout(keys, options)
    columns = layout.columns | {"value": (layout.series[0].column,)}
    numbers = {column: role for role in OWN[1:] for column in columns.get(role, ())}
    own, shared = [column for role in OWN for column in columns.get(role, ())], _shared_columns(layout)
    is_simple = len(own) == len(set(own) - shared) and len(numbers) == len(set(numbers.values()))
    if not is_simple or len(keys) > MAX_FIELDS or not all(map(PLAIN_KEY.fullmatch, keys)):
        return None
    fields: list[tuple[str, Any]] = []
    for column, kind in enumerate(kinds):
        # A shared field keeps to one type, because true and 1 would be one key among the meanings.
        usual = kind if kind in (bool, int, float) else Short | None
        other = Id if column in own else usual if column in shared else Scalar
        fields.append((numbers[column], float | None) if column in numbers else (f"field{column}", other))
    names = {name: key for (name, _), key in zip(fields, keys, strict=True)}
    lacking = {name: math.nan for name in POSITION if name not in names}
    struct = msgspec.defstruct("Learned", fields, namespace=lacking, rename=names, forbid_unknown_fields=True, gc=False)

    def decode_nested(value: bytes) -> Any:
        return msgspec.convert(objects.fields_of(msgspec.json.decode(value), options.pollutant.name), struct)

    return Shape(layout, struct, decode_nested if is_nested else msgspec.json.Decoder(struct).decode)
