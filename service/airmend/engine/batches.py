"""What goes into the engine and what comes out, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from airmend_models.arrays import Array

HOUR_S = 3600
# Hours before and after every real one, so that "not yet" compares like any other hour.
NEVER = -(2**38)
FOREVER = 2**38

# A piece of the engine's state, as named arrays of plain numbers.
Entry = dict[str, Array]
StationState = Literal["active", "muted", "retired", "virtual"]
Times = TypeVar("Times", bound=Any)  # seconds since 1970: a number, an array or a column


def hour_of(time: Times) -> Times:
    """Hours since 1970. An hour that starts off the UTC hour counts with the UTC hour in which it ends."""
    return -(-time // HOUR_S)


def lead_min_of(start: Array) -> Array:
    """How many minutes before the UTC hour these hours start."""
    return (-start % HOUR_S // 60).astype(np.uint8)


def source_hour(time: Times, ends: Times, offset_s: Times) -> Times:
    """The start of the source's own hour that holds a sample."""
    return (time - ends + offset_s) // HOUR_S * HOUR_S - offset_s


class Status(IntEnum):
    EMPTY = 0  # nothing has been published; never part of a record
    OBSERVED = 1
    FILLED = 2
    UNFILLED = 3


class Stage(IntEnum):
    LIVE = 0
    DAILY = 1


class Flag(IntFlag):
    STUCK = 1  # an observation that repeats itself; it feeds no fill
    SPIKE = 2  # an observation that nothing around it supports; it feeds no fill
    IMPLAUSIBLE = 4  # the reading was a sentinel or an impossible value
    RETRACTED = 8  # the source marked the reading invalid
    MUTED = 16  # the station was muted
    NO_DATA = 32  # unfilled: neither the station nor a neighbour has reported for 72 h
    MISCALIBRATED = 64  # an observation of a sensor whose gain or offset has changed; it feeds no fill
    VIRTUAL = 128  # the place had no monitor


# One station-hour as last published. `lead_min` is how long before the UTC hour the station's own hour starts.
CELL = np.dtype(
    [
        ("value", "<f8"),
        ("raw", "<f8"),
        ("lower", "<f4"),
        ("upper", "<f4"),
        ("gap_hours", "<u2"),
        ("neighbours", "u1"),
        ("status", "u1"),
        ("stage", "u1"),
        ("method", "u1"),
        ("flags", "u1"),
        ("lead_min", "u1"),
    ]
)
BLANK = np.array([(np.nan, np.nan, np.nan, np.nan, 0, 0, Status.EMPTY, Stage.LIVE, 0, 0, 0)], CELL)
OPAQUE_CELL = np.dtype(f"V{CELL.itemsize}")


@dataclass(frozen=True)
class Station:
    """A station's description. None leaves what is known as it is."""

    id: str
    latitude: float | None = None
    longitude: float | None = None
    timezone: str | None = None  # a valid IANA name
    state: StationState | None = None
    # The hours that its state or position holds for, in seconds since 1970. `until` is exclusive.
    since: int | None = None
    until: int | None = None
    reason: str | None = None
    name: str | None = None
    alerts: bool | None = None  # False keeps it from raising air quality alerts

    def __post_init__(self) -> None:
        if self.latitude == self.longitude == 0:  # how sources say "unknown"
            vars(self).update(latitude=None, longitude=None)


class Readings(NamedTuple):
    """Hourly readings in the order of their arrival."""

    station: Array  # str objects
    time: Array  # int64 seconds since 1970: the start of the hour, on a whole minute
    value: Array  # float64 in the pollutant's unit, NaN for null; sentinels are left in
    valid: Array  # bool; False retracts
    latitude: Array  # float64, NaN where not given; 0, 0 counts as not given
    longitude: Array

    def select(self, which: Array | slice) -> "Readings":
        return Readings(*(column[which] for column in self))


class Samples(NamedTuple):
    """Values as their source stamped them, in the order of their arrival. Each covers an hour or less."""

    station: Array
    time: Array  # int64 seconds since 1970: the start of the period, unless `ends`
    value: Array
    valid: Array
    latitude: Array
    longitude: Array
    period_s: Array  # int64; 0 where the source does not say
    ends: Array  # bool: the time ends a period of unknown length
    offset_s: Array  # int64: how far the source's hours lead UTC's, within an hour

    def select(self, which: Array | slice) -> "Samples":
        return Samples(*(column[which] for column in self))

    def hours(self) -> Array:
        """The hour that holds each."""
        return hour_of(source_hour(self.time, self.ends, self.offset_s))


class Records(NamedTuple):
    """Revisions in the order of their publication."""

    station: Array  # str objects
    slot: Array  # the station's row in the engine's tables; -1 if it has none
    time: Array  # int64 seconds since 1970
    revision: Array  # int64
    cell: Array  # CELL
    reason: Array  # str objects, of the station's event that covers the hour, or None

    def select(self, which: Array | slice) -> "Records":
        station, slot, time, revision = (column[which] for column in self[:4])
        return Records(station, slot, time, revision, pick(self.cell, which), self.reason[which])

    @staticmethod
    def join(parts: Sequence["Records"]) -> "Records":
        parts = [part for part in parts if part is not NO_RECORDS]
        if len(parts) < 2:
            return parts[0] if parts else NO_RECORDS
        *plain, cells, reasons = zip(*parts, strict=True)
        station, slot, time, revision = map(np.concatenate, plain)
        return Records(station, slot, time, revision, join_cells(cells), np.concatenate(reasons))


NO_RECORDS = Records(*(np.empty(0, kind) for kind in (object, int, int, int, CELL, object)))


class Accepted(NamedTuple):
    """What became of a batch of readings."""

    records: Records
    refused: dict[int, str]  # the reason, by position in the batch
    repeats: int  # readings that changed nothing


def as_bytes(cells: Array) -> Array:
    """Cells as opaque items, which numpy copies and compares far faster than it does fields."""
    return cells.view(OPAQUE_CELL)


def join_cells(parts: Sequence[Array]) -> Array:
    return np.concatenate([as_bytes(part) for part in parts]).view(CELL)


def blank_cells(count: int) -> Array:
    return as_bytes(BLANK).repeat(count).view(CELL)


def away_cells(lead_min: Array) -> Array:
    """For hours in which a station had been silent for too long to be filled. No day close estimates them."""
    cells = blank_cells(len(lead_min))
    cells["status"], cells["stage"], cells["lead_min"] = Status.UNFILLED, Stage.DAILY, lead_min
    return cells


def is_away(cells: Array) -> Array:
    """An hour that a day close could not fill differs by its flag."""
    final = (cells["status"] == Status.UNFILLED.value) & (cells["stage"] == Stage.DAILY.value)
    away: Array = final & (cells["flags"] & Flag.NO_DATA.value == 0)
    return away


def is_heard(cells: Array) -> Array:
    """Whether the station measured something in these hours, even if muted."""
    heard: Array = (cells["status"] == Status.OBSERVED.value) | (cells["flags"] & Flag.MUTED.value > 0)
    return heard


def is_virtual(cells: Array) -> Array:
    virtual: Array = cells["flags"] & Flag.VIRTUAL.value > 0
    return virtual


def pick(cells: Array, which: Array | slice) -> Array:
    picked: Array = as_bytes(cells)[which].view(CELL)
    return picked


def differ(cells: Array, others: Array) -> Array:
    different: Array = as_bytes(cells) != as_bytes(others)
    return different
