"""The hours that a station was away for longer than it is filled. They are published as unfilled when it returns."""

import numpy as np

from airmend.engine.batches import FOREVER, NEVER, Records, Status, away_cells, pick
from airmend.engine.corrections import Span
from airmend.engine.state import State
from airmend.engine.store import Stored, Value
from airmend_models.arrays import Array

# A longer absence is taken for a wrong stamp, or for another station with the same id, and gets no records.
LONGEST_AWAY_HOURS = 730 * 24
# The most that are published at once, so that readings never wait long.
PIECE_HOURS = 10_000
SLOT, FIRST, LAST = range(3)


class Absences(Stored):
    _due = Value("absences", np.empty((0, 3), np.int64))  # SLOT, FIRST, LAST

    def __init__(self, state: State) -> None:
        super().__init__(state.store)
        self._state, self._stations, self._window = state, state.stations, state.window

    def note_heard(self, slot: Array, hour: Array) -> None:
        """Takes readings of closed hours, which keep their stations active."""
        stations = self._stations
        back = np.flatnonzero((hour > stations.until[slot] + 1) & (stations.monitored_from[slot] < FOREVER))
        for row in back[hour[back].argsort(kind="stable")].tolist():
            self._note_return(int(slot[row]), int(hour[row]))
        stations.keep_active(slot, hour)

    def note_queued(self, ids: Array, hour: Array) -> None:
        """Takes measurements that are left to a restatement, as are the hours around them."""
        stations, order = self._stations, hour.argsort(kind="stable")
        for station, oldest in dict(zip(ids[order[::-1]], hour[order[::-1]].tolist(), strict=True)).items():
            self._end_virtual(station, oldest)
        for station, newest in dict(zip(ids[order], hour[order].tolist(), strict=True)).items():
            slot, until = stations.slots.get(station), newest + stations.retire_hours
            if (retired_at := stations.timeline(station).at(self._window.closed + 1).retired_at) >= newest:
                until = min(until, retired_at)
            # Where it is not known how far a station's records reach, no old reading can tell.
            if until > max(stations.life_of(station).recorded, NEVER if slot is None else stations.until[slot]) > NEVER:
                stations.set_recorded(station, until)

    def add(self, slot: Array, first: Array, last: Array) -> None:
        self._due = np.vstack([self._due, np.column_stack([slot, first, last])[self._state.owns(slot)]])

    def any_due(self) -> bool:
        return bool(len(self._due))

    def earliest(self) -> int:
        """The first hour that may yet get a record from a station that is away."""
        stations, closed = self._stations, self._window.closed
        lapsed = stations.until[(stations.until < closed) & (stations.until != stations.retired_at)]
        recorded = np.append(lapsed, np.array(stations.recorded_hours(), int))
        firsts = np.append(recorded[recorded >= self._window.oldest - LONGEST_AWAY_HOURS - 1] + 1, self._due[:, FIRST])
        return int(firsts.min(initial=FOREVER))

    def publish_some(self, now: float) -> Records:
        sizes = self._due[:, LAST] - self._due[:, FIRST] + 1
        count = sizes.cumsum().searchsorted(PIECE_HOURS) + 1
        due, sizes, self._due = self._due[:count], sizes[:count], self._due[count:]
        slot = due[:, SLOT].repeat(sizes)
        hour = np.arange(sizes.sum()) + (due[:, FIRST] - sizes.cumsum() + sizes).repeat(sizes)
        old = hour < self._window.oldest
        cells = away_cells(self._stations.lead_min[slot])
        passed = self._state.pass_on(self._stations.ids[slot[old]], hour[old], pick(cells, old), now)
        slot, hour, cells = slot[~old], hour[~old], pick(cells, ~old)
        before = self._window.read(slot, hour)
        cells["raw"], cells["flags"] = before["raw"], before["flags"]
        bare = before["status"] == Status.EMPTY.value
        return Records.join([passed, self._state.publish(slot[bare], hour[bare], pick(cells, bare), now)])

    def _end_virtual(self, station: str, hour: int) -> None:
        """If the station was virtual after this reading, all its records since must lose that flag."""
        stations = self._stations
        if hour < stations.life_of(station).monitored_from and stations.was_listed_virtual(station):
            last = min(stations.life_of(station).monitored_from, self._window.closed)
            self._state.corrections.add_spans([Span(station, hour, last, spreads=False)])
            stations.set_monitored(station, hour)
            if station in stations.slots:
                stations.keep_active(np.array([stations.slots[station]]), hour)

    def _note_return(self, slot: int, hour: int) -> None:
        stations = self._stations
        station = stations.ids[slot]
        recorded = max(int(stations.until[slot]), stations.life_of(station).recorded)
        if recorded > NEVER:
            retired_at = int(stations.retired_at[slot])
            if stations.has_events[slot]:
                retired_at = max(retired_at, stations.timeline(station).at(hour).retired_at)
            last = min(hour - 1, retired_at if retired_at >= recorded else FOREVER)
            if 0 < last - recorded <= LONGEST_AWAY_HOURS:
                self.add(np.array([slot]), np.array([recorded + 1]), np.array([last]))
            stations.set_recorded(station, NEVER)
        stations.keep_active(np.array([slot]), hour)
