"""Messages of the readings topic."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Samples, Station, hour_of
from airmend.inputs import objects
from airmend.inputs.cells import rules, times
from airmend.inputs.cells.descriptions import description
from airmend.inputs.faults import Fault
from airmend.inputs.layout.columns import Layout, message_layouts
from airmend.inputs.messages.shapes import NO_KEY, Part, Shape, own_shape, own_struct, shape_of
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend_models.arrays import Array
from airmend_models.pollutants import PM25, Pollutant

SHAPE_WORTH = 16  # messages in a batch, for which it pays to look for a shape of their own
STATION_KEYS = {"id": "station", "since": "from"}
Reading = tuple[Any, ...]  # a row of Samples
Items = Readings | Mapping[Pollutant, Readings] | Sequence[Station]
KINDS = (object, np.int64, float, bool, float, float, np.int64, bool, np.int64)  # of the columns of Samples
NO_PART = Part(Samples(*(np.empty(0, kind) for kind in KINDS)), np.empty(0, int))


class Reject(NamedTuple):
    position: int
    reason: str  # a key of REASONS
    detail: str


class Decoded(NamedTuple):
    parts: dict[Pollutant, Part]  # of the pollutants that the messages hold
    stations: list[tuple[int, Station]]  # each with its position
    rejects: list[Reject]  # a message with one bad value of several is here, and its other values are in `parts`

    def of(self, pollutant: Pollutant) -> Part:
        return self.parts.get(pollutant, NO_PART)

    def _between(self, start: int, stop: float) -> dict[Pollutant, Part]:
        spans = ((one, part, part.positions.searchsorted([start, stop])) for one, part in self.parts.items())
        return {one: part.select(slice(low, high)) for one, part, (low, high) in spans if low < high}

    def runs(self) -> Iterator[tuple[list[tuple[int, Station]], dict[Pollutant, Part]]]:
        """Runs of descriptions, each with the samples to take after it.

        Only each station's own order matters, so a run ends only at a description that follows its station's reading.
        """
        if not self.stations:
            yield [], self.parts
            return
        runs: dict[int, list[tuple[int, Station]]] = {0: []}
        heard: set[str] = set()
        start = seen = 0
        for position, station in self.stations:
            for samples, positions in self.parts.values():
                heard.update(samples.station[positions.searchsorted(seen) : positions.searchsorted(position)])
            if station.id in heard:
                start, heard = position, set()
            runs.setdefault(start, []).append((position, station))
            seen = position
        for (start, stations), stop in zip(runs.items(), [*runs, math.inf][1:], strict=True):
            yield stations, self._between(start, stop)


class Message(NamedTuple):
    """What the rules make of one."""

    readings: dict[Pollutant, Reading]
    station: Station | None = None
    fault: Fault | None = None


def _parsed(value: bytes | None) -> Any:
    if not value:
        raise Fault("unreadable", "the message is empty")
    if len(value) > rules.MAX_MESSAGE_BYTES:
        raise Fault("too_large", f"the message has {len(value):,} bytes, over the limit of {rules.MAX_MESSAGE_BYTES:,}")
    return objects.parse(objects.unframed(value))


def _reading(row: list[Any], layout: Layout, latest: float) -> Reading:
    if len(layout.series) > 1:
        raise Fault("columns", "a message holds one station's reading")
    cells = layout.cells(row)
    if layout.options.decimal == "comma" and type(row[layout.series[0].column]) is float:  # its point is no separator
        cells["value"] = cells["value"].replace(".", ",")
    found = rules.meaning(cells, layout.options)
    if found["stamp"] - HOUR_S * found["ends"] > latest:
        raise rules.in_future(cells["time"])
    if found["scale"] != 1 or math.isinf(found["value"]):
        found["value"] = rules.scaled(np.array(found["value"]), found["scale"]).item()
    return tuple(map((found | {"time": found["stamp"]}).__getitem__, Samples._fields))


def _read_any(message: Any, latest: float, options: ReadOptions) -> Message:
    """Raises Fault for a bad description, or for what is no JSON object."""
    fields = objects.fields_of(message, options.pollutant.name)
    (layouts, trouble), row = message_layouts(tuple(fields), options), list(fields.values())
    if not layouts:
        return Message({}, None, trouble)
    first = next(iter(layouts.values()))
    cells = first.cells(row)
    if not cells.get("time") and all(row[one.column] is None for layout in layouts.values() for one in layout.series):
        return Message({}, description(cells, first.options))
    readings, faults = {}, {options.pollutant: trouble} if trouble else {}
    for pollutant, layout in layouts.items():
        try:
            readings[pollutant] = _reading(row, layout, latest)
        except Fault as fault:
            faults[pollutant] = fault
    wrong = [(pollutant, fault) for pollutant, fault in faults.items() if fault.reason != "other_pollutant"]
    if not readings:
        return Message({}, None, (wrong or list(faults.items()))[0][1])
    zone = times.zone_name(cells.get("timezone", ""))
    station = Station(next(iter(readings.values()))[0], timezone=zone) if zone else None
    causes = "; ".join(f"{pollutant.label}: {fault.detail}" for pollutant, fault in wrong)
    return Message(readings, station, Fault(wrong[0][1].reason, f"{causes} (the rest is used)") if wrong else None)


def _shape_like(value: bytes | None, options: ReadOptions) -> Shape | None:
    with suppress(Fault):
        readings, station, fault = _read_any(message := _parsed(value), math.inf, options)
        if readings and not (station or fault):
            fields = objects.fields_of(message, options.pollutant.name)
            return shape_of(tuple(fields), tuple(map(type, fields.values())), fields is not message, options)
    return None


def _part_of(readings: dict[int, Reading]) -> Part:
    columns = map(np.array, zip(*readings.values(), strict=True), KINDS)
    return Part(Samples(*columns), np.array(list(readings)))


def _merged(parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    samples, positions = zip(*parts, strict=True)
    whole = Part(Samples(*map(np.concatenate, zip(*samples, strict=True))), np.concatenate(positions))
    return whole.select(whole.positions.argsort(kind="stable"))


def decode(values: Sequence[bytes | None], now: float | Array, options: ReadOptions = NO_OPTIONS) -> Decoded:
    """What each message is: a reading, a station's description or a reject. Never raises, whatever the bytes.

    `now` is the time by which a reading is in the future: one for all, or one for each message.
    """
    alone = own_shape(options, True)
    quick, right = (alone if alone.fits(values) else own_shape(options, False)).read(values, now + rules.CLOCK_SKEW_S)
    if right.all():
        return Decoded(quick, [], [])
    found = defaultdict(list, {pollutant: [part] for pollutant, part in quick.items()})
    left, latest = np.flatnonzero(~right), np.broadcast_to(now + rules.CLOCK_SKEW_S, len(values))
    if len(left) >= SHAPE_WORTH and (shape := _shape_like(values[left[len(left) // 2]], options)):
        more, good = shape.read([values[position] for position in left.tolist()], latest[left])
        for pollutant, (samples, places) in more.items():
            found[pollutant].append(Part(samples, left[places]))
        left = left[~good]
    others: dict[Pollutant, dict[int, Reading]] = defaultdict(dict)
    stations, rejects = [], []
    for position in left.tolist():
        try:
            message = _read_any(_parsed(values[position]), latest[position], options)
        except Fault as fault:
            message = Message({}, None, fault)
        for pollutant, reading in message.readings.items():
            others[pollutant][position] = reading
        if message.station:
            stations.append((position, message.station))
        if message.fault:
            rejects.append(Reject(position, message.fault.reason, message.fault.detail))
    for pollutant, readings in others.items():
        found[pollutant].append(_part_of(readings))
    return Decoded({pollutant: _merged(parts) for pollutant, parts in found.items()}, stations, rejects)


def _fields(station: Station) -> dict[str, Any]:
    """Under the names that a message gives them."""
    known = {STATION_KEYS.get(name, name): value for name, value in vars(station).items() if value is not None}
    return known | {key: datetime.fromtimestamp(known[key], UTC) for key in ("from", "until") if key in known}


def _in_common(parts: Mapping[Pollutant, Readings]) -> list[Any]:
    """A station-hour's values share a message where they can. Each pollutant's keep their order within an hour."""
    struct = own_struct(tuple(pollutant.name for pollutant in parts))
    messages, hours = [], []
    last: dict[tuple[str, str], Any] = {}
    for pollutant, readings in parts.items():
        distinct, which = np.unique(readings.time, return_inverse=True)
        stamps = np.datetime_as_string(distinct.astype("M8[s]"), timezone="UTC").astype(object)[which]
        columns = (column.tolist() for column in (hour_of(readings.time), *readings._replace(time=stamps)))
        for hour, name, time, value, valid, north, east in zip(*columns, strict=True):
            message = last.get((name, time))
            if not message or message.valid != valid or getattr(message, pollutant.name) is not NO_KEY:
                message = last[name, time] = struct(name, time, stamps="start", period="1h", valid=valid)
                messages.append(message)
                hours.append(hour)
            setattr(message, pollutant.name, value)
            if north == north:
                message.latitude, message.longitude = north, east
    return [messages[at] for at in np.argsort(hours, kind="stable").tolist()] if len(parts) > 1 else messages


def with_ids(items: Items, pollutant: Pollutant = PM25) -> list[tuple[str, bytes]]:
    """The messages, each after its station's id. Readings that are not under a pollutant are of `pollutant`."""
    write, items = msgspec.json.Encoder().encode, {pollutant: items} if isinstance(items, Readings) else items
    if isinstance(items, Mapping):
        return [(message.station, write(message)) for message in _in_common(items)]
    return [(station.id, write(_fields(station))) for station in items]


def encode(items: Items, pollutant: Pollutant = PM25) -> list[bytes]:
    """Readings say that they start a whole hour, which no option of a worker changes."""
    return [message for _, message in with_ids(items, pollutant)]
