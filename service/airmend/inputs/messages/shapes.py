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
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Samples
from airmend.inputs import objects
from airmend.inputs.cells import rules
from airmend.inputs.faults import Fault
from airmend.inputs.layout.columns import Layout, message_layouts, spell
from airmend.inputs.layout.formats import POSITION
from airmend.inputs.options import ReadOptions
from airmend_models.arrays import Array
from airmend_models.pollutants import POLLUTANTS, Pollutant

Short = Annotated[str, msgspec.Meta(max_length=rules.MAX_ID_LENGTH)]
Id = Short | int
Scalar = str | float | bool | None
MAX_FIELDS = 64
PLAIN_KEY = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]*')  # msgspec takes no key that needs an escape
OWN = ("station", "latitude", "longitude")  # beside the values, the roles that differ from one message to the next
# What a message's other fields say of a pollutant. UNREAD lies in the future, so such a message is left for the rules.
TERMS = np.dtype(
    [("stamp", "i8"), ("period_s", "i8"), ("offset_s", "i8"), ("ends", "?"), ("valid", "?"), ("scale", "f8")],
    align=True,
)
UNREAD = np.array((np.iinfo(np.int64).max, 0, 0, False, False, 1), TERMS).tobytes()
NOT_HELD = bytes(TERMS.itemsize)  # its scale is 0
NO_KEY = math.inf  # the value of a pollutant that a message leaves out. JSON cannot spell it
GLANCES = 8  # so many of a batch's messages show whether it holds one pollutant alone


class Part(NamedTuple):
    """One pollutant's share of a batch of messages."""

    samples: Samples
    positions: Array  # of each sample among the messages

    def select(self, which: Array | slice) -> "Part":
        return Part(self.samples.select(which), self.positions[which])


@lru_cache
def own_struct(names: tuple[str, ...]) -> Any:
    """A reading in airmend's own shape, which may have a value under each of these names."""
    fields: list[Any] = [("station", Id), ("time", Id), *((name, float | None, NO_KEY) for name in names)]
    fields += [("stamps", Literal["", "start", "end"], ""), ("period", Short, ""), ("valid", bool, True)]
    fields += [(name, float | None, math.nan) for name in POSITION]
    return msgspec.defstruct("Own", fields, forbid_unknown_fields=True, omit_defaults=True, gc=False)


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
    """`struct` has a field for each key of the layouts. The position goes by its roles."""

    def __init__(
        self, layouts: dict[Pollutant, Layout], struct: type[msgspec.Struct], decode: Callable[[Any], Any]
    ) -> None:
        self._layouts, self._decode, fields = layouts, decode, struct.__struct_fields__
        self._layout = layout = next(iter(layouts.values()))  # for what they have in common
        self._nothing = struct(*[None] * len(fields))
        self._shared_columns = sorted(_shared_columns(layouts))
        self._shared, self._terms = _getter(fields, self._shared_columns), Meanings(self._terms_of, b"")
        # One string stands for all of a station's messages, so that it is hashed once.
        self._station, self._ids = _getter(fields, layout.columns["station"]), Meanings(self._id_of, "", 1 << 18)
        self._values = [_getter(fields, [one.series[0].column]) for one in layouts.values()]
        labels = {column for one in layouts.values() for column in one.columns.get("label", ())}
        self._labels = [_getter(fields, [column]) for column in labels]
        self._has_say = Meanings(self._label_has_say, True)

    def _id_of(self, cells: Any) -> str:
        return rules.station_id(spell("station", list(map(rules.text_of, _tuple(cells))), self._layout.format))

    def _label_has_say(self, cell: Any) -> bool:
        return self._layout.options.names.is_other(rules.text_of(cell))

    def _terms_of(self, cells: Any) -> bytes:
        """One after another, for each pollutant."""
        row, terms = defaultdict(str, zip(self._shared_columns, _tuple(cells), strict=True)), b""
        for layout in self._layouts.values():
            try:
                found = rules.meaning(layout.cells(row) | {"station": "any"}, layout.options)
                terms += np.array(itemgetter(*TERMS.names or ())(found), TERMS).tobytes()
            except Fault as fault:
                terms += NOT_HELD if fault.reason == "other_pollutant" else UNREAD
        return terms

    def fits(self, values: Sequence[bytes | None]) -> bool:
        """Judged by a few of them."""
        return all(one is not self._nothing for one in self._decoded(values[:: len(values) // GLANCES + 1]))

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

    def read(self, values: Sequence[bytes | None], latest: float | Array) -> tuple[dict[Pollutant, Part], Array]:
        """The samples of the messages that are plainly right, and which messages those are."""
        found = self._decoded(values)
        runs = [(self._terms[cells], len(list(run))) for cells, run in groupby(found, self._shared)]
        # A producer mostly sends one hour's readings together, so the runs are few.
        terms = np.frombuffer(b"".join([terms for terms, _ in runs]), TERMS).reshape(-1, len(self._layouts))
        lengths = np.array([length for _, length in runs], int)
        station = np.fromiter(self._ids.of(map(self._station, found)), object, len(found))
        north, east = _column([one.latitude for one in found]), _column([one.longitude for one in found])
        placed = (abs(north) <= 90) & (abs(east) <= 180) & ((north != 0) | (east != 0))
        right = station.astype(bool) & (placed | (np.isnan(north) & np.isnan(east)))
        for label in self._labels:
            right &= ~np.fromiter(self._has_say.of(map(label, found)), bool, len(found))
        parts, holds_any = {}, np.zeros(len(found), bool)
        for pollutant, get_value, own in zip(self._layouts, self._values, terms.T, strict=True):
            value, scale = _column(list(map(get_value, found))), own["scale"].repeat(lengths)
            if not (holds := right & (value != NO_KEY) & (scale != 0)).any():
                continue
            time, period_s, offset_s, ends, valid = (own[name].repeat(lengths) for name in (TERMS.names or ())[:-1])
            holds_any |= holds
            right &= ~holds | (time - HOUR_S * ends <= latest)
            if codes := self._layout.options.missing:
                right &= ~np.isin(value, [one for one in np.unique(value).tolist() if rules.is_among(str(one), codes)])
            value = value if (own["scale"] == 1).all() else rules.scaled(value, scale)
            parts[pollutant] = Samples(station, time, value, valid, north, east, period_s, ends, offset_s), holds
        right &= holds_any
        return {
            pollutant: Part(samples if len(at) == len(found) else samples.select(at), at)
            for pollutant, (samples, holds) in parts.items()
            if len(at := np.flatnonzero(right & holds))
        }, right


def _tuple(cells: Any) -> tuple[Any, ...]:
    """attrgetter gives a single field bare."""
    return cells if type(cells) is tuple else (cells,)


def _shared_columns(layouts: dict[Pollutant, Layout]) -> set[int]:
    shared = {column for layout in layouts.values() for column in layout.series[0].beside.values()}
    roles = (item for layout in layouts.values() for item in layout.columns.items())
    return shared | {column for role, columns in roles if role not in (*OWN, "label") for column in columns}


@lru_cache(maxsize=16)
def own_shape(options: ReadOptions, is_alone: bool) -> Shape:
    """airmend's own, for the pollutant of the options alone or for all.

    It fits no message if the user gives one of its names another meaning.
    """
    struct = own_struct((options.pollutant.name,) if is_alone else tuple(POLLUTANTS))
    keys, decode = struct.__struct_fields__, msgspec.json.Decoder(struct).decode
    roles = {key: key for key in keys} | {options.pollutant.name: "value"}
    named = [(name, role) for role, names in options.named_columns().items() for name in names.lower().split(",")]
    if any(roles.get(name, role) != role for name, role in named):
        return Shape(message_layouts(keys, ReadOptions(options.pollutant))[0], struct, lambda _: struct("", ""))
    return Shape(message_layouts(keys, options)[0], struct, decode)


@lru_cache(maxsize=64)
def shape_of(keys: tuple[str, ...], kinds: tuple[type, ...], is_nested: bool, options: ReadOptions) -> Shape | None:
    """The shape of a good reading with these flattened keys and types, if no field plays two roles."""
    layouts = message_layouts(keys, options)[0]
    columns, shared = next(iter(layouts.values())).columns, _shared_columns(layouts)
    numbers = {column: role for role in POSITION for column in columns.get(role, ())}
    values = {layout.series[0].column for layout in layouts.values()}
    own = [*values, *(column for role in OWN for column in columns.get(role, ()))]
    is_simple = len(own) == len(set(own) - shared) and len(numbers) == len(set(numbers.values()))
    if not is_simple or len(keys) > MAX_FIELDS or not all(map(PLAIN_KEY.fullmatch, keys)):
        return None
    fields: list[tuple[str, Any]] = []
    for column, kind in enumerate(kinds):
        # A shared field keeps to one type, because true and 1 would be one key among the meanings.
        usual = kind if kind in (bool, int, float) else Short | None
        other = Id if column in own else usual if column in shared else Scalar
        is_number = column in numbers or column in values
        fields.append((numbers.get(column, f"field{column}"), float | None if is_number else other))
    names = {name: key for (name, _), key in zip(fields, keys, strict=True)}
    lacking = {name: math.nan for name in POSITION if name not in names}
    struct = msgspec.defstruct("Learned", fields, namespace=lacking, rename=names, forbid_unknown_fields=True, gc=False)

    def decode_nested(value: bytes) -> Any:
        return msgspec.convert(objects.fields_of(msgspec.json.decode(value), options.pollutant.name), struct)

    return Shape(layouts, struct, decode_nested if is_nested else msgspec.json.Decoder(struct).decode)
