"""The stations: their descriptions, and a slot in every table for those that report."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from hashlib import blake2b
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from airmend.engine.batches import FOREVER, NEVER, Entry, Station
from airmend.engine.store import Column, Store, Stored
from airmend_models.arrays import Array

RETIRE_HOURS = 30 * 24
HOURS_A_YEAR = 8766


def stable_key(station: str) -> int:
    """Stands for a station wherever the order of arrival must not matter: shards, ties, samples."""
    return int.from_bytes(blake2b(station.encode(), digest_size=8).digest()) >> 1


@cache
def standard_offset_hours(timezone: str, year: int) -> int:
    """The zone's winter offset, rounded down as `hour_of` needs."""
    zone = ZoneInfo(timezone)
    offsets = (zone.utcoffset(datetime(year, month, 1)) or timedelta() for month in (1, 7))
    return min(offsets) // timedelta(hours=1)


class Stations(Stored):
    """A table with a row, or slot, for each station that reports. Slots of retired stations are used again."""

    key = Column("key", np.int64(-1))  # `stable_key`, or -1 in a free slot
    latitude = Column("latitude", np.nan)
    longitude = Column("longitude", np.nan)
    midnight = Column("midnight", 0)  # the hour of the UTC day that starts the local standard day
    lead_min = Column("lead_min", np.uint8(0))  # how long before the UTC hour its own hours start
    muted = Column("muted", False)
    latest = Column("latest", NEVER)  # the latest hour that it has reported, open or closed
    until = Column("until", NEVER)  # the last hour that it is owed a record if it stays silent
    retired_at = Column("retired_at", NEVER)
    moved_at = Column("moved_at", NEVER)
    changed_from = Column("changed_from", FOREVER)  # its earliest closed hour that has changed since the last close

    def __init__(self, store: Store, limit: int) -> None:
        super().__init__(store)
        self.limit, self.retire_hours = limit, RETIRE_HOURS
        self.no_room = f"there is no room for another station: the limit is {limit:,}"
        self.ids = np.empty(0, object)
        self.slots: dict[str, int] = {}
        self.described: dict[str, Station] = {}
        self._renamed: set[int] = set()
        self._redescribed: set[str] = set()

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: Array) -> Array:
        """Each station's slot, or -1."""
        try:
            return np.fromiter(map(self.slots.__getitem__, ids), np.int64, len(ids))
        except KeyError:
            return np.array([self.slots.get(station, -1) for station in ids], np.int64)

    def enrol(self, ids: Array, hours: Array) -> Array:
        """Gives slots to as many of these distinct new stations as the limit allows, and returns the slots."""
        ids = ids[: max(0, self.limit - len(self.slots))]
        self.grow(len(self.slots) + len(ids))
        slots = np.flatnonzero(self.key < 0)[: len(ids)]
        for slot, station, hour in zip(slots.tolist(), ids, hours.tolist(), strict=False):
            self._name(slot, station)
            self.key[slot] = stable_key(station)
            if known := self.described.get(station):
                self.muted[slot] = known.state == "muted"
                if known.latitude is not None:
                    self.latitude[slot], self.longitude[slot] = known.latitude, known.longitude
                self.set_midnight(slot, hour)
        return slots

    def release(self, slots: Array) -> None:
        """Frees slots, and remembers where their stations were in case they report again."""
        for slot in slots.tolist():
            if np.isfinite(self.latitude[slot]):
                self.remember(Station(self.ids[slot], float(self.latitude[slot]), float(self.longitude[slot])))
            self._name(slot, None)
        self.store.clear(slots)

    def remember(self, description: Station) -> bool:
        """Adds to what is known of a station. False if there is no room for another."""
        known = self.described.get(description.id)
        if known is None and len(self.described) >= self.limit and description.id not in self.slots:
            return False
        given = {field: value for field, value in vars(description).items() if value is not None}
        self.described[description.id] = replace(known or description, **given)
        self._redescribed.add(description.id)
        return True

    def forget_surplus(self) -> None:
        """Drops the oldest descriptions of retired stations once they would crowd out new ones."""
        surplus = len(self.described) - self.limit * 9 // 10
        if surplus > 0:
            for station in [station for station in self.described if station not in self.slots][:surplus]:
                del self.described[station]
                self._redescribed.add(station)

    def set_midnight(self, slot: int, hour: int) -> None:
        known = self.described.get(self.ids[slot])
        if known and known.timezone:
            year = min(max(1970 + hour // HOURS_A_YEAR, 1970), 9000)
            self.midnight[slot] = -standard_offset_hours(known.timezone, year) % 24
        elif np.isfinite(self.longitude[slot]):
            self.midnight[slot] = -round(self.longitude[slot] / 15) % 24

    def keep_active(self, slot: Array, hour: Array | int) -> None:
        """Notes readings in closed hours."""
        retired_at = self.retired_at[slot]
        np.maximum.at(self.until, slot, np.where(hour <= retired_at, retired_at, hour + RETIRE_HOURS))

    def note_changes(self, slot: Array, hour: Array) -> None:
        """Notes readings of closed hours that are new, revised or newly flagged."""
        np.minimum.at(self.changed_from, slot, hour)

    def take_changes(self) -> Array:
        changed_from = self.changed_from.copy()
        self.changed_from[:] = FOREVER
        return changed_from

    def grow(self, size: int) -> None:
        if (more := size - len(self)) > 0:
            self.store.grow(size)
            self.ids = np.concatenate([self.ids, np.full(more, None, object)])

    def names(self, *, everything: bool) -> Entry:
        """The ids and descriptions: all, or those that have changed since that was last asked."""
        slots, stations = (range(len(self)), self.described) if everything else (self._renamed, self._redescribed)
        if not slots and not stations:
            return {}
        ids = {slot: self.ids[slot] for slot in slots}
        text = msgspec.json.encode((len(self), ids, {station: self.described.get(station) for station in stations}))
        if not everything:
            self._renamed, self._redescribed = set(), set()
        return {"names": np.frombuffer(text, np.uint8)}

    def apply_names(self, text: Array) -> None:
        layout = tuple[int, dict[int, str | None], dict[str, Station | None]]
        size, ids, described = msgspec.json.decode(text.tobytes(), type=layout)
        self.grow(size)
        for slot in ids:
            self._name(slot, None)
        for slot, station in ids.items():
            self._name(slot, station)
        for station, description in described.items():
            if description:
                self.described[station] = description
            else:
                self.described.pop(station, None)

    def _name(self, slot: int, station: str | None) -> None:
        self.slots.pop(self.ids[slot], None)
        self.ids[slot] = station
        if station is not None:
            self.slots[station] = slot
        self._renamed.add(slot)
