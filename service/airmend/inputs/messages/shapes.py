"""The quick way to read messages: a producer's all have one shape, for which msgspec can make a decoder.

It decides nothing. The rules are asked once for all the messages that differ only in station, value and position,
and whatever is not plainly a good reading is left for them to look at.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Samples
from airmend.inputs import objects
from airmend.inputs.cells import rules
from airmend.inputs.faults import Fault
from airmend.inputs.layout.columns import Layout, record_layout
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend_models.arrays import Array

Short = Annotated[str, msgspec.Meta(max_length=rules.MAX_ID_LENGTH)]
Scalar = str | float | bool | None
MAX_FIELDS = 64
TERMS = ("stamp", "period_s", "ends", "offset_s", "valid")  # what the shared fields give
UNREAD = (np.iinfo(np.int64).max, 0, 0, 0, 0)  # as a time in the future, it is left for the rules


class Plain(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A reading in airmend's own shape."""

    station: Short | int
    time: Short | int
    pm25: float | None
    stamps: Short = ""
    period: Short = ""
    valid: bool = True
    latitude: float | None = math.nan
    longitude: float | None = math.nan


FIELDS = {field.name: field for field in msgspec.structs.fields(Plain)}
OWN = ("station", "pm25", "latitude", "longitude")  # the fields that differ from one message to the next


class Meanings(dict[Any, Any]):
    """What a rule makes of each cell, or `faulty`. Looking one up takes half the time that lru_cache does."""

    def __init__(self, rule: Callable[[Any], Any], faulty: Any, most: int = 4096) -> None:
        self._rule, self._faulty, self._most = rule, faulty, most

    def __missing__(self, cell: Any) -> Any:
        if len(self) >= self._most:
            self.clear()
        try:
            self[cell] = self._rule(cell)
        except Fault:
            self[cell] = self._faulty
        return self[cell]

    def of(self, cells: list[Any], dtype: type) -> Array:
        return np.fromiter(map(self.__getitem__, cells), dtype, len(cells))


# One string for all of a station's messages, so that it is hashed once.
STATION_IDS = Meanings(lambda cell: rules.station_id(rules.text_of(cell)), "", 1 << 18)
IS_REFUSED = Meanings(lambda cell: rules.label(rules.text_of(cell)), True)


def _column(cells: list[Any], dtype: type) -> Array:
    """A field that no message has is the same object throughout, which is quick to see."""
    if cells and cells[-1] is cells[0] and cells == cells[:1] * len(cells):
        return np.array(cells[:1], dtype).repeat(len(cells))
    return np.array(cells, dtype)


def _shared_columns(layout: Layout) -> set[int]:
    return {column for role, columns in layout.columns.items() if role not in (*OWN, "label") for column in columns}


class Shape:
    """`struct` has a field for each key of the layout, under the names of OWN where it plays one of those roles."""

    def __init__(self, struct: type[msgspec.Struct], layout: Layout, fits: bool = True) -> None:
        self._decode, names = msgspec.json.Decoder(struct).decode, struct.__struct_fields__
        self._nothing = struct(**dict.fromkeys(names, "") | {name: None for name in OWN if name in names})
        shared = [names[column] for column in _shared_columns(layout)]
        self._shared = attrgetter(*shared)
        self._labels = [attrgetter(names[column]) for column in layout.columns.get("label", ())]
        self._missing = layout.options.missing

        def terms(cells: Any) -> tuple[int, ...]:
            row = {"station": "any", "pm25": 1} | dict(zip(shared, cells if shared[1:] else [cells], strict=True))
            found = rules.meaning(layout.cells([row.get(name) for name in names]), layout.options)
            return tuple(found[name] for name in TERMS) if found["scale"] == 1 else UNREAD

        self._terms = Meanings(terms if fits else lambda _: UNREAD, UNREAD)

    def _decoded(self, values: Sequence[bytes | None]) -> list[Any]:
        if max(map(len, filter(None, values)), default=0) > rules.MAX_MESSAGE_BYTES:
            values = [value if value and len(value) <= rules.MAX_MESSAGE_BYTES else None for value in values]
        if values and (values[len(values) // 2] or b"").startswith(b"\0"):
            values = [value and objects.unframed(value) for value in values]
        found: list[Any] = []
        rest: Any = iter(values)
        while len(found) < len(values):
            try:
                found.extend(map(self._decode, rest))
            except (ValueError, TypeError):
                found.append(self._nothing)
        return found

    def read(self, values: Sequence[bytes | None], latest: Array) -> tuple[Samples, Array]:
        """A row for each message, and which of the rows are right."""
        found = self._decoded(values)
        places: dict[Any, int] = {}
        which = [places.setdefault(cells, len(places)) for cells in map(self._shared, found)]
        distinct = np.array(list(map(self._terms.__getitem__, places)), np.int64).reshape(-1, len(UNREAD))
        time, period_s, ends, offset_s, valid = distinct.T.take(which, axis=1)
        station = STATION_IDS.of([one.station for one in found], object)
        pm25 = _column([one.pm25 for one in found], float)
        north, east = _column([one.latitude for one in found], float), _column([one.longitude for one in found], float)
        placed = (abs(north) <= 90) & (abs(east) <= 180) & ((north != 0) | (east != 0))
        right = (time - HOUR_S * ends <= latest) & station.astype(bool)
        right &= placed | (np.isnan(north) & np.isnan(east))
        for label in self._labels:
            right &= ~IS_REFUSED.of(list(map(label, found)), bool)
        if self._missing:
            right &= ~np.isin(
                pm25, [one for one in np.unique(pm25).tolist() if rules.is_among(str(one), self._missing)]
            )
        return Samples(station, time, pm25, valid > 0, north, east, period_s, ends > 0, offset_s), right


@lru_cache(maxsize=8)
def own_shape(options: ReadOptions) -> Shape:
    """airmend's own. It fits no message if the user gives one of its names another meaning."""
    named = {name: role for role, names in options.named_columns().items() for name in names.lower().split(",")}
    if any(name in FIELDS and name != role.replace("value", "pm25") for name, role in named.items()):
        return Shape(Plain, record_layout(tuple(FIELDS), NO_OPTIONS), fits=False)
    return Shape(Plain, record_layout(tuple(FIELDS), options))


@lru_cache(maxsize=64)
def shape_of(keys: tuple[str, ...], kinds: tuple[type, ...], options: ReadOptions) -> Shape | None:
    """The shape of a good, flat reading with these keys and types, if one field is its station and one its value."""
    layout = record_layout(keys, options)
    pairs = [(column, role) for role in OWN for column in layout.columns.get(role, ())]
    own, shared = dict([*pairs, (layout.series[0].column, "pm25")]), _shared_columns(layout)
    is_simple = "station" in own.values() and len(set(own.values())) > len(pairs) and shared.isdisjoint(own)
    if (
        not is_simple
        or len(keys) > MAX_FIELDS
        or not all(re.fullmatch(r'[^"\\\x00-\x1f\ud800-\udfff]*', k) for k in keys)
    ):
        return None
    fields: list[tuple[str, Any]] = []
    for column, kind in enumerate(kinds):
        # A shared field keeps to one type, because true and 1 would be one key among the meanings.
        usual = Scalar if column not in shared else kind if kind in (bool, int, float) else Short | None
        fields.append((own[column], FIELDS[own[column]].type) if column in own else (f"other{column}", usual))
    names = {name: key for (name, _), key in zip(fields, keys, strict=True)}
    lacking = {name: FIELDS[name].default for name in OWN if name not in names}
    struct = msgspec.defstruct("Learned", fields, namespace=lacking, rename=names, forbid_unknown_fields=True, gc=False)
    return Shape(struct, layout)
