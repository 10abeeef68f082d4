"""Messages of the readings topic."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend.inputs import objects, rules, times
from airmend.inputs.faults import Fault, quoted
from airmend.inputs.layout import record_layout, spell
from airmend.inputs.options import NO_OPTIONS, ReadOptions
from airmend_models.arrays import Array

Short = Annotated[str, msgspec.Meta(max_length=rules.MAX_ID_LENGTH)]
Reading = tuple[str, int, float, bool, float, float]  # a row of Readings


class Reject(NamedTuple):
    position: int
    reason: str  # a key of REASONS
    detail: str


class Decoded(NamedTuple):
    readings: Readings
    positions: Array  # of each reading among the messages
    stations: list[tuple[int, Station]]  # each with its position
    rejects: list[Reject]

    def in_order(self) -> Iterator[tuple[list[tuple[int, Station]], Readings, Array]]:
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


class Plain(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A reading in airmend's own shape, which is decoded without looking at its keys."""

    station: Short
    time: Short
    pm25: float | None
    stamps: Literal["", "start", "end"] = ""
    valid: bool = True
    latitude: float | None = math.nan
    longitude: float | None = math.nan


NOT_PLAIN = Plain("", "", None)
_decode_plain = msgspec.json.Decoder(Plain).decode


def _start(cells: dict[str, str], options: ReadOptions) -> int:
    time, end, period, stamps, zone = (cells.get(role, "") for role in ("time", "end", "period", "stamps", "timezone"))
    if len(time) < 13 and times.is_date_alone(time):
        raise Fault("daily", f"{quoted(time)} has no time of day, and a daily mean is not an hourly reading")
    when = rules.when(time, end, period, stamps, zone, options)
    if when.stamp % rules.QUARTER_S or 0 < when.period_s < HOUR_S:
        raise Fault(
            "sub_hourly",
            f"the reading at {quoted(time)} is sub-hourly, and the topic takes hourly means: "
            "`airmend send` averages them",
        )
    return when.stamp - HOUR_S * when.ends


@lru_cache(maxsize=8)
def _quick_start(options: ReadOptions) -> Callable[[str, str], int]:
    @lru_cache(maxsize=4096)
    def start(time: str, stamps: str) -> int:
        try:
            return _start({"time": time.strip(), "stamps": stamps}, options)
        except Fault:
            return np.iinfo(np.int64).max  # as a time in the future, it gets a closer look

    return start


@lru_cache(maxsize=1 << 18)
def _quick_id(text: str) -> str:
    """One string for all of a station's messages, so that it is hashed once; "" for a faulty id."""
    try:
        return rules.station_id(text.strip())
    except Fault:
        return ""


def _read_plain(values: Sequence[bytes | None], latest: float, options: ReadOptions) -> tuple[Readings, Array]:
    """A row for each message, and which of them are right. The others need a closer look."""
    renamed = any(name.lower() in Plain.__struct_fields__ for name in sum(options.named_columns().values(), ()))
    limit = 0 if renamed else rules.MAX_MESSAGE_BYTES
    found = []
    for value in values:
        try:
            found.append(_decode_plain(value) if value and len(value) <= limit else NOT_PLAIN)
        except ValueError:
            found.append(NOT_PLAIN)
    count = len(found)
    names = [_quick_id(one.station) for one in found]
    start = _quick_start(options)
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


def _read_any(value: bytes | None, latest: float, options: ReadOptions) -> tuple[Reading | None, Station | None]:
    if not value:
        raise Fault("unreadable", "the message is empty")
    if len(value) > rules.MAX_MESSAGE_BYTES:
        raise Fault("too_large", f"the message has {len(value):,} bytes, over the limit of {rules.MAX_MESSAGE_BYTES:,}")
    fields = objects.retraction_completed(objects.flat(objects.parse(value)))
    layout, row = record_layout(tuple(fields), options), list(fields.values())
    cells = {
        role: spell(role, [rules.text_of(row[column]) for column in columns], layout.format)
        for role, columns in layout.columns.items()
    }
    if not layout.series:
        return None, rules.description(cells)
    if len(layout.series) > 1:
        raise Fault("columns", "a message holds one station's reading")
    column, constants = layout.series[0]
    cells = constants | cells
    if "parameter" in cells:
        rules.pollutant(cells["parameter"])
    name, start = rules.station_id(cells.get("station", "")), _start(cells, layout.options)
    rules.not_future(start, cells["time"], latest)
    cell = row[column]
    pm25 = cell if type(cell) is float else rules.concentration(rules.text_of(cell), options.decimal)
    if not math.isnan(pm25) and (scale := rules.scale(cells.get("unit", ""))) != 1:
        pm25 = round(pm25 * scale, rules.SCALED_DECIMALS)
    valid = rules.validity(cells.get("valid", ""), cells.get("coverage", ""))
    position = rules.position(cells.get("latitude", ""), cells.get("longitude", ""))
    zone = times.zone_name(cells["timezone"]) if "timezone" in cells else None
    reading = (name, start, pm25 if math.isfinite(pm25) else math.nan, valid, *position)
    return reading, Station(name, timezone=zone) if zone else None


def decode(values: Sequence[bytes | None], now: float, options: ReadOptions = NO_OPTIONS) -> Decoded:
    """What each message is: a reading, a station's description or a reject. Never raises, whatever the bytes."""
    latest = now + rules.CLOCK_SKEW_S
    readings, right = _read_plain(values, latest, options)
    if right.all():
        return Decoded(readings, np.arange(len(values)), [], [])
    others, stations, rejects = {}, [], []
    for position in np.flatnonzero(~right).tolist():
        try:
            reading, station = _read_any(values[position], latest, options)
        except Fault as fault:
            rejects.append(Reject(position, fault.reason, fault.detail))
            continue
        if reading:
            others[position] = reading
        if station:
            stations.append((position, station))
    at = list(others)
    right[at] = True
    for column, cells in zip(readings, zip(*others.values(), strict=True), strict=False):
        column[at] = cells
    return Decoded(readings.select(right), np.flatnonzero(right), stations, rejects)


def encode(items: Readings | Sequence[Station]) -> list[bytes]:
    """One message each. Readings say that they stamp the start, so a worker with --stamps end leaves them alone."""
    write = msgspec.json.Encoder().encode
    if not isinstance(items, Readings):
        described = ({"station": station.id} | asdict(station) | {"id": None} for station in items)
        return [write({key: value for key, value in fields.items() if value is not None}) for fields in described]
    distinct, which = np.unique(items.time, return_inverse=True)
    stamps = np.datetime_as_string(distinct.astype("M8[s]"), timezone="UTC").astype(object)[which]
    rows = zip(*(column.tolist() for column in items._replace(time=stamps)), strict=True)
    return [
        write(
            Plain(name, time, pm25, "start", valid, north, east)
            if north == north
            else Plain(name, time, pm25, "start", valid)
        )
        for name, time, pm25, valid, north, east in rows
    ]
