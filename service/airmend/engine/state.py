"""Everything that the engine remembers, and how it is saved and restored."""

from collections.abc import Iterator

import numpy as np

from airmend.engine.batches import FOREVER, HOUR_S, NEVER, NO_RECORDS, Entry, Records, Status, pick
from airmend.engine.companion_window import CompanionWindow
from airmend.engine.corrections import Corrections
from airmend.engine.sample_window import SampleWindow
from airmend.engine.stations import Stations, stable_key
from airmend.engine.store import Store, Stored, Value
from airmend.engine.window import WINDOW_HOURS, Window
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant


class State(Stored):
    """The stations and their windows, which all parts of the engine read, and the store that holds the parts' own."""

    _last_revision = Value("revision", np.zeros(1, np.int64))
    first_hour = Value("first_hour", np.array([FOREVER]))  # no reading has been earlier

    def __init__(self, max_stations: int, shard: int, shards: int, pollutant: Pollutant) -> None:
        super().__init__(Store())
        self.stations = Stations(self.store, max_stations)
        self.window = Window(pollutant)
        self.samples = SampleWindow(pollutant)
        self.old_samples = SampleWindow(pollutant, "old_samples")
        self.corrections = Corrections()
        self.companions = CompanionWindow(self.stations, self.window)
        # These save themselves.
        self._parts = self.window, self.samples, self.old_samples, self.corrections, self.companions
        self.shard, self.shards, self.pollutant = shard, shards, pollutant
        self.only: Array | None = None  # the keys of the stations to publish for, if not all of the shard's

    def owns(self, slots: Array | slice) -> Array:
        """Whether this shard publishes for these slots."""
        owned: Array = self.stations.key[slots] % self.shards == self.shard
        return owned if self.only is None else owned & np.isin(self.stations.key[slots], self.only)

    def owns_ids(self, ids: Array) -> Array:
        """Whether these stations, which need not have slots, belong to this shard."""
        return np.array([stable_key(station) % self.shards == self.shard for station in ids], bool)

    def publish(self, slot: Array, hour: Array, cells: Array, now: float) -> Records:
        """Stores changed cells, and returns the records that this shard owes for them."""
        if not len(slot):
            return NO_RECORDS
        self.window.write(slot, hour, cells)
        if (elsewhere := hour < self.stations.moved_at[slot]).any():  # a late reading from where it used to be
            self.window.amend_values(slot[elsewhere], hour[elsewhere], np.full(elsewhere.sum(), np.nan))
        owed = cells["status"] != Status.EMPTY.value
        if self.shards > 1 or self.only is not None:
            owed &= self.owns(slot)
        if not owed.all():
            slot, hour, cells = slot[owed], hour[owed], pick(cells, owed)
        return self._records(self.stations.ids[slot], slot, hour, cells, now)

    def pass_on(self, ids: Array, hour: Array, cells: Array, now: float) -> Records:
        """The records that this shard owes for cells too old to store."""
        owed = self.owns_ids(ids)
        return self._records(ids[owed], self.stations.find(ids[owed]), hour[owed], pick(cells, owed), now)

    def next_revisions(self, count: int, now: float) -> Array:
        """Counting from the time in microseconds keeps them growing even after state is lost."""
        first = max(int(self._last_revision[0]) + 1, int(now * 1e6))
        self._last_revision[0] = first + count - 1
        return np.arange(first, first + count)

    def _records(self, ids: Array, slot: Array, hour: Array, cells: Array, now: float) -> Records:
        time = hour * HOUR_S - cells["lead_min"].astype(np.int64) * 60
        reasons = self.stations.reasons(ids, hour, cells["lead_min"], slot)
        return Records(ids, slot, time, self.next_revisions(len(ids), now), cells, reasons)

    def release_retired(self) -> None:
        """Frees the slots of stations whose last record has left the window."""
        stations, long_ago = self.stations, self.window.closed - WINDOW_HOURS
        gone = np.flatnonzero((stations.key >= 0) & (stations.until <= long_ago))
        if len(gone):
            self.window.clear(lapsed := gone[stations.until[gone] > NEVER])
            for slot in lapsed.tolist():
                station = stations.ids[slot]
                stations.set_recorded(station, max(int(stations.until[slot]), stations.life_of(station).recorded))
            stations.until[gone] = NEVER
            silent = gone[(stations.latest[gone] <= long_ago) & ~self.samples.heard_since(gone, long_ago * HOUR_S)]
            self.window.clear(silent)
            self.samples.drop(silent)
            self.old_samples.drop(silent)
            stations.release(silent)
            stations.forget_surplus()

    def track_changes(self) -> None:
        """Starts to collect what `changes` returns, from the present state on."""
        for part in self._parts:
            part.track_changes()
        self.changes()

    def changes(self) -> Entry:
        entry = self.stations.names(everything=False)
        for part in self._parts:
            entry |= part.changes()
        return entry | self.store.changes()

    def snapshot(self) -> Iterator[Entry]:
        """The state may change between entries, as long as those `changes` are applied at the same point."""
        yield self.stations.names(everything=True) | self.window.open_hours() | self.store.snapshot()
        yield from self.window.closed_hours()
        yield from self.samples.snapshot()
        yield from self.old_samples.snapshot()
        yield from self.corrections.snapshot()
        yield from self.companions.snapshot()

    def apply(self, entry: Entry) -> None:
        if "names" in entry:
            self.stations.apply_names(entry)
            self.window.grow(len(self.stations))
        self.store.apply(entry)
        for part in self._parts:
            part.apply(entry)

    def merge(self, other: "State") -> None:
        """Takes what only `other`, a shard of the same network, knows: its stations' fills and alerts."""
        theirs = np.flatnonzero((other.stations.key >= 0) & other.owns(slice(None)))
        ours = self.stations.find(other.stations.ids[theirs])
        theirs, ours = theirs[ours >= 0], ours[ours >= 0]
        for name in other.store.columns:
            self.store.add_column(name, other.store.blanks[name][0])
            self.store.columns[name][ours] = other.store.columns[name][theirs]
        for station in other.stations.ids[theirs[other.stations.has_events[theirs]]]:
            self.stations.set_events(station, other.stations.events(station))
        both = self.window, other.window
        for hour in range(max(window.oldest for window in both), min(window.closed for window in both) + 1):
            cells = pick(other.window.column(hour), theirs)
            gap = (cells["status"] > Status.OBSERVED) & (self.window.column(hour)["status"][ours] != Status.OBSERVED)
            self.window.write(ours[gap], np.full(gap.sum(), hour), pick(cells, gap))
        if self.window.closed == other.window.closed:  # a restatement corrects them for its own shard's stations
            self.window.past.ring[ours] = other.window.past.ring[theirs]
            self.window.past.set_fits(ours, other.window.past.fits[theirs])
        self._last_revision = np.maximum(self._last_revision, other._last_revision)
