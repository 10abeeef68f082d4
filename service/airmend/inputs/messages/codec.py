"""Messages of the readings topic."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Samples, Station
from airmend.inputs import objects
from airmend.inputs.cells import rules, times
from airmend.inputs.cells.descriptions import description
from airmend.inputs.faults import Fault
from airmend.inputs.layout.columns import record_layout
from airmend.inputs.messages.shapes import Shape, own_shape, own_struct, shape_of
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend_models.arrays import Array
from airmend_models.pollutants import PM25, Pollutant

SHAPE_WORTH = 16  # messages in a batch, for which it pays to look for a shape of their own
STATION_KEYS = {"id": "station", "since": "from"}
Reading = tuple[Any, ...]  # a row of Samples


class Reject(NamedTuple):
    position: int
    reason: str  # a key of REASONS
    detail: str


class Decoded(NamedTuple):
    readings: Samples
    positions: Array  # of each reading among the messages
    stations: list[tuple[int, Station]]  # each with its position
    rejects: list[Reject]

    def in_order(self) -> Iterator[tuple[list[tuple[int, Station]], Samples, Array]]:
        """Runs of descriptions, each with the readings to take after it and their positions.

        Only each station's own order matters, so a run ends only at a description that follows its station's reading.
        """
        runs: dict[int, list[tuple[int, Station]]] = {0: []}
        heard: set[str] = set()
        start = seen = 0
        places = self.positions.searchsorted([position for position, _ in self.stations]) if self.stations else ()
        for place, described in zip(map(int, places), self.stations, strict=True):
            heard.update(self.readings.station[seen:place])
            if described[1].id in heard:
                start, heard = place, set()
            runs.setdefault(start, []).append(described)
            seen = place
        for (start, stations), stop in zip(runs.items(), [*runs, None][1:], strict=True):
            yield stations, self.readings.select(slice(start, stop)), self.positions[start:stop]


def _parsed(value: bytes | None) -> Any:
    if not value:
        raise Fault("unreadable", "the message is empty")
    if len(value) > rules.MAX_MESSAGE_BYTES:
        raise Fault("too_large", f"the message has {len(value):,} bytes, over the limit of {rules.MAX_MESSAGE_BYTES:,}")
    return objects.parse(objects.unframed(value))


def _read_any(message: Any, latest: float, options: ReadOptions) -> tuple[Reading | None, Station | None]:
    fields = objects.fields_of(message, options.pollutant.name)
    layout, row = record_layout(tuple(fields), options), list(fields.values())
    cells = layout.cells(row)
    if not cells.get("time") and all(row[series.column] is None for series in layout.series):
        return None, description(cells, layout.options)
    if len(layout.series) > 1:
        raise Fault("columns", "a message holds one station's reading")
    if options.decimal == "comma" and type(row[layout.series[0].column]) is float:  # its point is no separator
        cells["value"] = cells["value"].replace(".", ",")
    found = rules.meaning(cells, layout.options)
    if found["stamp"] - HOUR_S * found["ends"] > latest:
        raise rules.in_future(cells["time"])
    value = found["value"] if found["scale"] == 1 else round(found["value"] * found["scale"], rules.SCALED_DECIMALS)
    found |= {"time": found["stamp"], "value": value if math.isfinite(value) else math.nan}
    zone = times.zone_name(cells.get("timezone", ""))
    return tuple(map(found.__getitem__, Samples._fields)), Station(found["station"], timezone=zone) if zone else None


def _put(readings: Samples, right: Array, at: Array | list[int], columns: Iterable[Any]) -> None:
    right[at] = True
    for column, cells in zip(readings, columns, strict=False):
        column[at] = cells


def _shape_like(value: bytes | None, options: ReadOptions) -> Shape | None:
    with suppress(Fault):
        reading, station = _read_any(message := _parsed(value), math.inf, options)
        if reading and not station:
            fields = objects.fields_of(message, options.pollutant.name)
            return shape_of(tuple(fields), tuple(map(type, fields.values())), fields is not message, options)
    return None


def decode(values: Sequence[bytes | None], now: float | Array, options: ReadOptions = NO_OPTIONS) -> Decoded:
    """What each message is: a reading, a station's description or a reject. Never raises, whatever the bytes.

    `now` is the time by which a reading is in the future: one for all, or one for each message.
    """
    readings, right = own_shape(options).read(values, now + rules.CLOCK_SKEW_S)
    if right.all():
        return Decoded(readings, np.arange(len(values)), [], [])
    left, latest = np.flatnonzero(~right), np.broadcast_to(now + rules.CLOCK_SKEW_S, len(values))
    if len(left) >= SHAPE_WORTH and (shape := _shape_like(values[left[len(left) // 2]], options)):
        more, good = shape.read([values[position] for position in left.tolist()], latest[left])
        _put(readings, right, left[good], more.select(good))
        left = left[~good]
    others, stations, rejects = {}, [], []
    for position in left.tolist():
        try:
            reading, station = _read_any(_parsed(values[position]), latest[position], options)
        except Fault as fault:
            rejects.append(Reject(position, fault.reason, fault.detail))
            continue
        if reading:
            others[position] = reading
        if station:
            stations.append((position, station))
    _put(readings, right, list(others), zip(*others.values(), strict=True))
    return Decoded(readings.select(right), np.flatnonzero(right), stations, rejects)


def _fields(station: Station) -> dict[str, Any]:
    """Under the names that a message gives them."""
    known = {STATION_KEYS.get(name, name): value for name, value in vars(station).items() if value is not None}
    return known | {key: datetime.fromtimestamp(known[key], UTC) for key in ("from", "until") if key in known}


def encode(items: Readings | Sequence[Station], pollutant: Pollutant = PM25) -> list[bytes]:
    """One message each. Readings say that they start a whole hour, which no option of a worker changes."""
    write = msgspec.json.Encoder().encode
    if not isinstance(items, Readings):
        return [write(_fields(station)) for station in items]
    reading = own_struct(pollutant.name)
    distinct, which = np.unique(items.time, return_inverse=True)
    stamps = np.datetime_as_string(distinct.astype("M8[s]"), timezone="UTC").astype(object)[which]
    rows = zip(*(column.tolist() for column in items._replace(time=stamps)), strict=True)
    return [
        write(reading(name, time, value, "start", "1h", valid, *((north, east) if north == north else ())))
        for name, time, value, valid, north, east in rows
    ]
