"""What is known of each station: its description and its events."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from hashlib import blake2b
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from airmend.engine.batches import FOREVER, HOUR_S, NEVER, Entry, Station
from airmend.engine.slots import Slots
from airmend.engine.store import Column, Store
from airmend.engine.timeline import Event, Period, Place, Timeline
from airmend_models.arrays import Array

HOURS_A_YEAR = 8766
MOST_EVENTS = 5_000  # of one station: a nightly calibration for over 13 years


class Life(NamedTuple):
    """What is kept of a station whether or not it has a slot. The order of the fields is the stored format."""

    events: list[Event]  # in the order of their arrival
    recorded: int = NEVER  # its records reach at least this hour, whatever its slot says
    monitored_from: int = FOREVER  # the hour of its first reading, if it was listed as virtual before that
    awaited: bool = True  # False if it was retired before it reported, which leaves no event


def stable_key(station: str) -> int:
    """Stands for a station wherever the order of arrival must not matter: shards, ties, samples."""
    return int.from_bytes(blake2b(station.encode(), digest_size=8).digest()) >> 1


@cache
def standard_offset_hours(timezone: str, year: int) -> int:
    """The zone's winter offset, rounded down as `hour_of` needs."""
    zone = ZoneInfo(timezone)
    offsets = (zone.utcoffset(datetime(year, month, 1)) or timedelta() for month in (1, 7))
    return min(offsets) // timedelta(hours=1)


def _before_monitor(event: Event, monitored_from: int) -> Event:
    """A virtual span cut short at a station's first reading, at whatever minute its hours start."""
    if event.state != "virtual" or monitored_from == FOREVER:
        return event
    return event._replace(until=min(event.until, monitored_from * HOUR_S - 59 * 60))


class Stations(Slots):
    """Gives stations their slots, and remembers them when they have none."""

    has_events = Column("events/any", False)
    _marked = Column("events/marked", np.array([FOREVER, NEVER]))  # as `Timeline.marked` gives it

    def __init__(self, store: Store, limit: int) -> None:
        super().__init__(store)
        self.limit = limit
        self.no_room = f"there is no room for another station: the limit is {limit:,}"
        self.described: dict[str, Station] = {}  # with its first position, and no state: the rest are events
        self.with_bare_state: list[str] = []  # restored descriptions that do have one
        self._lives: dict[str, Life] = {}
        self._timelines: dict[str, Timeline] = {}
        self._redescribed: set[str] = set()

    def enrol(self, ids: Array, hours: Array, lead_min: Array) -> Array:
        """Gives slots to as many of these distinct new stations as the limit allows, and returns the slots."""
        ids = ids[: max(0, self.limit - len(self.slots))]
        self.grow(len(self.slots) + len(ids))
        slots = np.flatnonzero(self.key < 0)[: len(ids)]
        self.lead_min[slots] = lead_min[: len(ids)]
        for slot, station, hour in zip(slots.tolist(), ids, hours.tolist(), strict=False):
            self._name(slot, station)
            self.key[slot] = stable_key(station)
            if known := self.described.get(station):
                if known.latitude is not None:
                    self.latitude[slot], self.longitude[slot] = known.latitude, known.longitude
                self.alerts[slot] = known.alerts is not False
                self.set_midnight(slot, hour)
                self.mark(station)
        return slots

    def release(self, slots: Array) -> None:
        """Frees slots, and remembers where their stations were in case they report again."""
        slots = slots[~self.stays_virtual(NEVER)[slots]]  # it has had no record yet, as its first hour is to come
        for slot in slots.tolist():
            self._remember_place(self.ids[slot], self.first_place(self.ids[slot]))
            self._name(slot, None)
        self.store.clear(slots)

    def remember(self, description: Station) -> bool:
        """Adds to what is known of a station. False if there is no room for another."""
        known = self.described.get(description.id)
        if known is None and len(self.described) >= self.limit and description.id not in self.slots:
            return False
        given = {field: value for field, value in vars(description).items() if value is not None}
        if (merged := replace(known or description, **given)) != known:
            self.replace_description(merged)
        return True

    def replace_description(self, description: Station) -> None:
        self.described[description.id] = description
        self._redescribed.add(description.id)
        if (slot := self.slots.get(description.id)) is not None:
            self.alerts[slot] = description.alerts is not False

    def known(self) -> list[str]:
        """Every station that has been described or heard."""
        return list(self.described | self.slots)

    def life(self, station: str) -> list[Station]:
        """Descriptions that tell a new engine, before any reading, all that has happened to a station."""
        latitude, longitude = self.first_place(station) or (None, None)
        first = replace(self.described.get(station) or Station(station), latitude=latitude, longitude=longitude)
        monitored_from = self.life_of(station).monitored_from
        events = (_before_monitor(event, monitored_from) for event in self.events(station))
        return [first, *(event.describe(station) for event in events if event.since < event.until)]

    def life_of(self, station: str) -> Life:
        return self._lives.get(station) or Life([])

    def events(self, station: str) -> list[Event]:
        return self.life_of(station).events

    def was_listed_virtual(self, station: str) -> bool:
        return any(event.state == "virtual" for event in self.events(station))

    def is_virtual(self, station: str) -> bool:
        """As `virtual`, for a station that need not have a slot."""
        return self.was_listed_virtual(station) and self.life_of(station).monitored_from == FOREVER

    def set_monitored(self, station: str, hour: int) -> None:
        """Takes the hour of a measurement, from which on a virtual station is an ordinary one."""
        if hour < (life := self.life_of(station)).monitored_from and self.was_listed_virtual(station):
            self._set_life(station, life._replace(monitored_from=hour))

    def keep_active(self, slot: Array, hour: Array | int) -> None:
        hours = np.broadcast_to(hour, slot.shape)
        for row in np.flatnonzero(hours < self.monitored_from[slot]).tolist():
            self.set_monitored(self.ids[slot[row]], int(hours[row]))
        super().keep_active(slot, hour)

    def set_events(self, station: str, events: list[Event], more_to_come: bool = False) -> None:
        if events != self.events(station):
            self._remember_place(station, self.first_place(station))
            self._set_life(station, self.life_of(station)._replace(events=events), more_to_come)

    def set_recorded(self, station: str, hour: int) -> None:
        if (life := self.life_of(station)).recorded != hour:
            self.remember(Station(station))
            self._set_life(station, life._replace(recorded=hour) if life.events or hour > NEVER else None)

    def set_awaited(self, station: str, awaited: bool) -> None:
        if (life := self.life_of(station)).awaited != awaited:
            self._set_life(station, life._replace(awaited=awaited))

    def recorded_hours(self) -> list[int]:
        return [life.recorded for life in self._lives.values()]

    def first_place(self, station: str) -> Place | None:
        """Where a station is in the hours for which no event gives a place."""
        slot, known = self.slots.get(station), self.described.get(station)
        if slot is not None and np.isfinite(self.latitude[slot]) and not any(one.place for one in self.events(station)):
            return float(self.latitude[slot]), float(self.longitude[slot])
        if known and known.latitude is not None and known.longitude is not None:
            return known.latitude, known.longitude
        return None

    def set_first_place(self, station: str, place: Place | None) -> None:
        self._remember_place(station, place)
        self._timelines.pop(station, None)
        if place and (slot := self.slots.get(station)) is not None:
            self.latitude[slot], self.longitude[slot] = place

    def timeline(self, station: str, lead_min: int | None = None) -> Timeline:
        if lead_min is None:
            lead_min = int(self.lead_min[self.slots[station]]) if station in self.slots else 0
        if (timeline := self._timelines.get(station)) is None or timeline.lead_min != lead_min:
            life = self.life_of(station)
            timeline = Timeline(life.events, self.first_place(station), lead_min, life.monitored_from)
            if life.events:
                self._timelines[station] = timeline
        return timeline

    def muted_in(self, slot: Array, hour: Array) -> Array:
        muted = np.zeros(len(slot), bool)
        if self._lives:
            rows = self._may_be_marked(slot, hour)
            muted[rows] = [
                each.muted for each in self._look_up(self.ids[slot[rows]], hour[rows], self.lead_min[slot[rows]])
            ]
        return muted

    def reasons(self, ids: Array, hour: Array, lead_min: Array | None = None, slot: Array | None = None) -> Array:
        """The reason that each of these hours' records carries, or None. `lead_min` is by default the slot's."""
        reasons = np.full(len(ids), None)
        if self._lives:
            slot = self.find(ids) if slot is None else slot
            if lead_min is None:
                lead_min = np.append(self.lead_min, 0)[slot]
            held, others = np.flatnonzero(slot >= 0), np.flatnonzero(slot < 0).tolist()
            rows = held[self._may_be_marked(slot[held], hour[held])]
            rows = np.append(rows, np.array([row for row in others if self.events(ids[row])], int))
            reasons[rows] = [each.reason for each in self._look_up(ids[rows], hour[rows], lead_min[rows])]
        return reasons

    def _remember_place(self, station: str, place: Place | None) -> None:
        self.remember(Station(station, *place) if place else Station(station))

    def _may_be_marked(self, slot: Array, hour: Array) -> Array:
        rows = np.flatnonzero(self.has_events[slot])
        first, end = self._marked[slot[rows]].T
        return rows[(first - 1 <= hour[rows]) & (hour[rows] <= end)]  # its hours may since start at another minute

    def _look_up(self, ids: Array, hour: Array, lead_min: Array) -> list[Period]:
        rows = zip(ids, hour.tolist(), lead_min.tolist(), strict=True)
        return [self.timeline(station, lead).at(at) for station, at, lead in rows]

    def _set_life(self, station: str, life: Life | None, more_to_come: bool = False) -> None:
        self._timelines.pop(station, None)
        self._redescribed.add(station)
        if life:
            self._lives[station] = life
        else:
            self._lives.pop(station, None)
        self.mark(station, more_to_come)

    def mark(self, station: str, more_to_come: bool = False) -> None:
        """While more events may come, any hour counts as marked: a timeline after each would take quadratic time."""
        if (slot := self.slots.get(station)) is not None:
            self.has_events[slot] = bool(self.events(station))
            listed = self.was_listed_virtual(station)
            self.monitored_from[slot] = self.life_of(station).monitored_from if listed else NEVER
            if self.has_events[slot]:
                self._marked[slot] = (NEVER, FOREVER) if more_to_come else self.timeline(station).marked()

    def forget_surplus(self) -> None:
        """Drops the oldest descriptions of retired stations once they would crowd out new ones."""
        surplus = len(self.described) - self.limit * 9 // 10
        if surplus > 0:
            for station in [station for station in self.described if station not in self.slots][:surplus]:
                del self.described[station]
                self._set_life(station, None)

    def set_midnight(self, slot: int, hour: int) -> None:
        known = self.described.get(self.ids[slot])
        if known and known.timezone:
            year = min(max(1970 + hour // HOURS_A_YEAR, 1970), 9000)
            self.midnight[slot] = -standard_offset_hours(known.timezone, year) % 24
        elif np.isfinite(self.longitude[slot]):
            self.midnight[slot] = -round(self.longitude[slot] / 15) % 24

    def names(self, *, everything: bool) -> Entry:
        """The ids and descriptions: all, or those that have changed since that was last asked."""
        slots, stations = (range(len(self)), self.described) if everything else (self._renamed, self._redescribed)
        if not slots and not stations:
            return {}
        ids = {slot: self.ids[slot] for slot in slots}
        text = msgspec.json.encode((len(self), ids, {station: self.described.get(station) for station in stations}))
        lives = msgspec.json.encode({station: self._lives[station] for station in stations if station in self._lives})
        if not everything:
            self._renamed.clear()
            self._redescribed.clear()
        return {"names": np.frombuffer(text, np.uint8), "lives": np.frombuffer(lives, np.uint8)}

    def apply_names(self, entry: Entry) -> None:
        layout = tuple[int, dict[int, str | None], dict[str, Station | None]]
        size, ids, described = msgspec.json.decode(entry["names"].tobytes(), type=layout)
        self.grow(size)
        for slot in ids:
            self._name(slot, None)
        for slot, station in ids.items():
            self._name(slot, station)
        for station, description in described.items():
            if description:
                self.described[station] = description
                self.with_bare_state += [station] * bool(description.state)
            else:
                self.described.pop(station, None)
            self._lives.pop(station, None)
            self._timelines.pop(station, None)
        if "lives" in entry:
            self._lives |= msgspec.json.decode(entry["lives"].tobytes(), type=dict[str, Life])
