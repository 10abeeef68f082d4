"""The table that has a row, or slot, for each station that reports."""

import numpy as np

from airmend.engine.batches import FOREVER, NEVER
from airmend.engine.store import Column, Store, Stored, Value
from airmend_models.arrays import Array


class Slots(Stored):
    """Slots of retired stations are used again."""

    key = Column("key", np.int64(-1))  # `stable_key`, or -1 in a free slot
    latitude = Column("latitude", np.nan)
    longitude = Column("longitude", np.nan)
    midnight = Column("midnight", 0)  # the hour of the UTC day that starts the local standard day
    lead_min = Column("lead_min", np.uint8(0))  # how long before the UTC hour its own hours start
    muted = Column("muted", False)  # at the clock's hour
    alerts = Column("may_alert", True)  # whether it may raise air quality alerts
    # Of a station that is listed as virtual: the hour of its first reading, and its present or next virtual hours.
    monitored_from = Column("virtual/monitored_from", NEVER)
    virtual_hours = Column("virtual/hours", np.array([FOREVER, NEVER]))  # as `Timeline.virtual_hours` gives them
    latest = Column("latest", NEVER)  # the latest hour that it has reported, open or closed
    until = Column("until", NEVER)  # the last hour that it is owed a record if it stays silent
    retired_at = Column("retired_at", NEVER)
    moved_at = Column("moved_at", NEVER)
    changed_from = Column("changed_from", FOREVER)  # its earliest closed hour that has changed since the last close
    # What `until` was counted with. State that does not say has 30 days.
    _retire_hours = Value("retire_hours", np.array([30 * 24]))

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.ids = np.empty(0, object)
        self.slots: dict[str, int] = {}
        self._renamed: set[int] = set()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def virtual(self) -> Array:
        """Which are listed as virtual, and have measured nothing in a closed hour."""
        return self.monitored_from == FOREVER

    def stays_virtual(self, hour: int) -> Array:
        """Which are virtual in this hour, or will be in a later one."""
        staying: Array = self.virtual & (self.virtual_hours[:, 1] > hour)
        return staying

    @property
    def retire_hours(self) -> int:
        """How long a silent station is filled."""
        return int(self._retire_hours[0])

    def set_retire_hours(self, hours: int, closed: int) -> None:
        """Stations that are already retired stay so."""
        active = (self.until >= closed) & (self.until > self.retired_at) & ~self.virtual
        self.until[active] = np.maximum(self.until[active] + hours - self.retire_hours, closed)
        self._retire_hours[0] = hours

    def find(self, ids: Array) -> Array:
        """Each station's slot, or -1."""
        try:
            return np.fromiter(map(self.slots.__getitem__, ids), np.int64, len(ids))
        except KeyError:
            return np.array([self.slots.get(station, -1) for station in ids], np.int64)

    def retire(self, slot: int, last_hour: int) -> None:
        """Ends a station's records with this hour, unless it has reported a later one."""
        if self.until[slot] - self.retire_hours <= last_hour:
            self.until[slot] = min(self.until[slot], last_hour)
        self.retired_at[slot] = last_hour

    def keep_active(self, slot: Array, hour: Array | int) -> None:
        """Notes readings in closed hours."""
        retired_at = self.retired_at[slot]
        np.maximum.at(self.until, slot, np.where(hour <= retired_at, retired_at, hour + self.retire_hours))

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

    def _name(self, slot: int, station: str | None) -> None:
        self.slots.pop(self.ids[slot], None)
        self.ids[slot] = station
        if station is not None:
            self.slots[station] = slot
        self._renamed.add(slot)
