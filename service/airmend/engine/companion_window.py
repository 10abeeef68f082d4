"""The hourly readings of the stations' other instruments, as they were sent."""

from collections.abc import Iterable, Iterator

import numpy as np

from airmend.engine.batches import NEVER, Entry
from airmend.engine.sample_window import SampleWindow
from airmend.engine.stations import Stations
from airmend.engine.store import Rows
from airmend.engine.waiting import Waiting, as_keyed, join
from airmend.engine.window import Window, slide
from airmend_models.arrays import Array, Companions
from airmend_models.pollutants import POLLUTANTS, Pollutant

ENTRY_VALUES = 500_000


class Companion:
    """What is kept of one pollutant, beside the readings that are shown."""

    def __init__(self, pollutant: Pollutant, place: int) -> None:
        self.pollutant, self.place, self.name = pollutant, place, f"companions/{pollutant.name}"
        self.waiting = Waiting()
        self.samples = SampleWindow(pollutant, f"{self.name}/samples")  # by key
        self.stating: set[int] = set()  # the keys of stations that have said that a value is an hour's mean


class CompanionWindow:
    """Each reading is in one of two places. It is shown, in the rows and hours of the window's history, if its hour has
    closed and its station has a slot, was not muted and has not moved since. Otherwise it waits.

    Readings are stored by their stations' keys, and `_catch_up` moves them between the two as slots and hours come.
    """

    def __init__(self, stations: Stations, window: Window) -> None:
        self._stations, self._window = stations, window
        self.by_name: dict[str, Companion] = {}
        self._shown = Rows(np.empty((0, window.history.shape[1]), np.float32))
        # What the shown readings have caught up with.
        self._closed, self._origin = window.closed, window.origin
        self._keys = self._moved_at = self._by_key = np.empty(0, np.int64)
        self._restoring = False  # events count for nothing until all of the state is there
        self._unsaved: dict[str, list[Array]] | None = None

    def of(self, pollutant: Pollutant) -> Companion:
        if pollutant.name not in self.by_name:
            self.by_name[pollutant.name] = companion = Companion(pollutant, len(self.by_name))
            if self._unsaved is not None:
                companion.samples.track_changes()
            earlier = self._shown.array
            self._shown = Rows(np.full((len(self.by_name), earlier.shape[2]), np.nan, np.float32))
            self._shown.grow(len(earlier))
            self._shown.array[:, :-1] = earlier
        return self.by_name[pollutant.name]

    def shown(self) -> Companions | None:
        if not self.by_name:
            return None
        self._catch_up()
        return Companions(tuple(one.pollutant for one in self.by_name.values()), self._shown.array)

    def write(self, pollutant: Pollutant, readings: Array) -> tuple[Array, Array]:
        """Stores KEYED readings, as far back as history reaches. Returns the slots and hours that have changed."""
        companion = self.of(pollutant)
        self._catch_up()
        self._note(f"{companion.name}/readings", readings)
        return self._place(companion, readings)

    def read(self, pollutant: Pollutant, keys: Array, hours: range | None = None) -> Array:
        """These distinct stations' KEYED readings, shown or not, in no order."""
        companion = self.of(pollutant)
        self._catch_up()
        slots = self._slots_of(keys)
        first, end = (self._origin, self._closed + 1) if hours is None else (hours.start, hours.stop)
        first = max(first - self._origin, 0)
        values = self._shown.array[slots[slots >= 0], companion.place, first : max(end - self._origin, 0)]
        row, column = np.nonzero(~np.isnan(values))
        shown = as_keyed(keys[slots >= 0][row], self._origin + first + column, values[row, column])
        waiting = companion.waiting
        return join([shown, *(waiting.read(hour, keys) for hour in waiting.hours() if hours is None or hour in hours)])

    def note_stating(self, companion: Companion, keys: Array) -> None:
        if not companion.stating.issuperset(listed := keys.tolist()):
            companion.stating.update(listed)
            self._note(f"{companion.name}/stating", keys)

    def follow_events(self, slots: Array) -> tuple[Array, Array]:
        """Call when these stations' events have changed. Returns the slots and hours that now show otherwise."""
        self._catch_up()
        slot, hour = zip(self._hide(slots), *self._show(slots), strict=True)
        return np.concatenate(slot), np.concatenate(hour)

    def _catch_up(self, *, restoring: bool = False) -> None:
        stations, closed = self._stations, self._window.closed
        was_restoring, self._restoring = self._restoring, restoring
        if len(self._keys) < len(stations):
            self._shown.grow(len(stations))
            unused = np.full(len(stations) - len(self._keys), -1)
            self._keys, self._moved_at = np.append(self._keys, unused), np.append(self._moved_at, unused)
        if was_restoring and not restoring:
            self._hide(np.flatnonzero(stations.has_events | (stations.moved_at > NEVER)))
        if len(changed := np.flatnonzero((self._keys != stations.key) | (self._moved_at != stations.moved_at))):
            self._hide(changed)
            self._keys, self._moved_at, self._by_key = (
                stations.key.copy(),
                stations.moved_at.copy(),
                stations.key.argsort(),
            )
            self._show(changed)
        if closed != self._closed:
            self._close_hours()

    def _close_hours(self) -> None:
        window, before, shown = self._window, self._closed, self._shown.array
        if slides := window.origin - self._origin:
            slide(shown.reshape(-1, shown.shape[2]), slides)
        self._closed, self._origin = window.closed, window.origin
        for companion in self.by_name.values():
            waiting = companion.waiting
            hours: Iterable[int] = range(before + 1, window.closed + 1)
            if slides:
                hours = [hour for hour in waiting.hours() if hour < window.origin or before < hour <= window.closed]
            for hour in hours:
                self._place(companion, waiting.pop(hour))

    def _place(self, companion: Companion, readings: Array) -> tuple[Array, Array]:
        hour = readings["hour"].astype(np.int64)
        rows = np.flatnonzero((hour <= self._closed) & (hour >= self._origin))
        waits = hour >= self._origin
        slot, hour = rows, hour[rows]
        if len(rows):
            slot = self._slots_of(readings["key"][rows])
            shows = slot >= 0
            shows[shows] = ~self._is_set_aside(slot[shows], hour[shows])
            rows, slot, hour = rows[shows], slot[shows], hour[shows]
            waits[rows] = False
            at, shown = (slot, companion.place, hour - self._origin), self._shown.array
            before, shown[at] = shown[at], readings["value"][rows]
            changed = before.view(np.int32) != shown[at].view(np.int32)
            slot, hour = slot[changed], hour[changed]
        companion.waiting.add(readings.compress(waits))
        return slot, hour

    def _is_set_aside(self, slot: Array, hour: Array) -> Array:
        if self._restoring:
            return np.zeros(len(slot), bool)
        aside: Array = (hour < self._stations.moved_at[slot]) | self._stations.muted_in(slot, hour)
        return aside

    def _hide(self, slots: Array) -> tuple[Array, Array]:
        """Has the readings wait that these slots may show no longer."""
        slots, shown = slots[self._keys[slots] >= 0], self._shown.array
        row, column = np.nonzero(~np.isnan(shown[slots]).all(axis=1))
        slot, hour = slots[row], self._origin + column
        hidden = self._keys[slot] != self._stations.key[slot]
        hidden[~hidden] = self._is_set_aside(slot[~hidden], hour[~hidden])
        slot, hour, column = slot[hidden], hour[hidden], column[hidden]
        for companion in self.by_name.values():
            readings = as_keyed(self._keys[slot], hour, shown[slot, companion.place, column])
            companion.waiting.add(readings.compress(~np.isnan(readings["value"])))
        shown[slot, :, column] = np.nan
        return slot, hour

    def _show(self, slots: Array) -> list[tuple[Array, Array]]:
        """Places these slots' waiting readings anew."""
        keys, changes = self._keys[slots], []
        for companion in self.by_name.values():
            taken = (companion.waiting.take(hour, keys) for hour in companion.waiting.hours() if hour <= self._closed)
            changes.append(self._place(companion, join(list(taken))))
        return changes

    def _slots_of(self, keys: Array) -> Array:
        if not len(self._keys):
            return np.full(len(keys), -1)
        slot = self._by_key.take(self._keys.searchsorted(keys, sorter=self._by_key), mode="clip")
        return np.where(self._keys[slot] == keys, slot, -1)

    def _note(self, name: str, rows: Array) -> None:
        if self._unsaved is not None and len(rows):
            self._unsaved.setdefault(name, []).append(rows)

    def track_changes(self) -> None:
        self._unsaved = {}
        for companion in self.by_name.values():
            companion.samples.track_changes()

    def changes(self) -> Entry:
        entry = {name: np.concatenate(parts) for name, parts in (self._unsaved or {}).items()}
        self._unsaved = {}
        for companion in self.by_name.values():
            entry |= companion.samples.changes()
        return entry

    def snapshot(self) -> Iterator[Entry]:
        """An entry has all of its hours' readings, wherever they are by then."""
        if not (companions := list(self.by_name.values())):
            return
        yield {f"{one.name}/stating": np.array(list(one.stating), np.int64) for one in companions}
        shown_hours = range(self._origin, self._closed + 1) if self._closed > NEVER else ()
        hours = sorted(set(shown_hours).union(*(one.waiting.hours() for one in companions)))
        stations = max(len(self._keys), *(one.waiting.most_in_an_hour() for one in companions), 1)
        step = ENTRY_VALUES // (stations * len(companions)) + 1
        for first in range(0, len(hours), step):
            yield self._entry_of(np.array(hours[first : first + step]))
        for companion in companions:
            yield from companion.samples.snapshot()

    def _entry_of(self, hours: Array) -> Entry:
        shown = hours[(hours >= self._origin) & (hours <= self._closed)]
        entry = {"companions/keys": self._keys, "companions/hours": shown}
        for one in self.by_name.values():
            entry[f"{one.name}/shown"] = self._shown.array[:, one.place, shown - self._origin]
            entry[f"{one.name}/readings"] = join([one.waiting.at(hour) for hour in hours.tolist()])
        return entry

    def apply(self, entry: Entry) -> None:
        self._restoring = True
        for name, array in entry.items():
            match name.split("/"):
                case ["companions", pollutant, kind]:
                    companion = self.of(POLLUTANTS[pollutant])
                    self._catch_up(restoring=True)
                    if kind == "shown":
                        self._restore(companion, entry["companions/keys"], entry["companions/hours"], array)
                    elif kind == "readings":
                        self._place(companion, array)
                    elif kind == "stating":
                        companion.stating.update(array.tolist())
        for companion in self.by_name.values():
            companion.samples.apply(entry)

    def _restore(self, companion: Companion, keys: Array, hours: Array, values: Array) -> None:
        slots, kept = self._slots_of(keys), hours >= self._origin
        self._shown.array[slots[slots >= 0, None], companion.place, hours[kept] - self._origin] = values[slots >= 0][
            :, kept
        ]
        row, column = np.nonzero(~np.isnan(values) & (slots < 0)[:, None])
        self._place(companion, as_keyed(keys[row], hours[column], values[row, column]))
