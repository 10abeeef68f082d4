"""The hour close: which station-hours are owed a live fill."""

import numpy as np

from airmend.engine.absences import Absences
from airmend.engine.batches import CELL, FOREVER, NEVER, Flag, Records, Status, as_bytes, hour_of, is_away, is_heard
from airmend.engine.state import State
from airmend.engine.store import Stored, Value
from airmend.engine.window import WINDOW_HOURS, key_of, split_key
from airmend_models.arrays import Array, Gaps, at_own_hour

# The most gaps that are filled at once, so that readings never wait long.
HOUR_CLOSE_GAPS = 2048


class Hours(Stored):
    fills_due = Value("fills_due", np.empty(0, np.int64))  # gaps of closed hours, as `key_of` gives them

    def __init__(self, state: State, absences: Absences) -> None:
        super().__init__(state.store)
        self._stations, self._window, self._owns = state.stations, state.window, state.owns
        self._absences = absences

    def note_close(self, hour: int) -> None:
        """Each active station without a reading is to be filled."""
        missing = (self._window.column(hour)["status"] != Status.OBSERVED.value) & (self._stations.until >= hour)
        self.add_due(slot := np.flatnonzero(missing), np.full(len(slot), hour))

    def add_due(self, slot: Array, hour: Array) -> None:
        owned = self._owns(slot)
        self.fills_due = np.append(self.fills_due, key_of(slot[owned], hour[owned]))

    def take_some(self) -> Gaps:
        slot, hour = split_key(self.fills_due[:HOUR_CLOSE_GAPS])
        self.fills_due = self.fills_due[HOUR_CLOSE_GAPS:]
        still_missing = np.isnan(self._window.read(slot, hour)["value"])  # a late reading may have come since the close
        return at_own_hour(slot, hour).select(still_missing)

    def overdue(self, changed_from: Array) -> Gaps:
        """Earlier hours that are owed a record only since a station's first reading, or its return, came late."""
        window, slots = self._window, np.flatnonzero(changed_from < FOREVER)
        slots = slots[self._owns(slots)]
        first = max(int(changed_from[slots].min(initial=FOREVER)), window.oldest)
        hours = np.arange(min(first, window.closed), window.closed)
        for slot in slots[self._stations.monitored_from[slots] > first].tolist():
            self._add_virtual_past(slot, hours)
        return self.owed(slots, hours, np.full(len(slots), NEVER))

    def owed(self, slots: Array, hours: Array, heard_before: Array) -> Gaps:
        """The gaps in these closed hours that lack their fill. `heard_before` has each slot's last earlier reading."""
        stations, window = self._stations, self._window
        cells = as_bytes(window.cells)[slots[:, None], hours % WINDOW_HOURS].view(CELL)
        heard = np.maximum.accumulate(np.where(is_heard(cells), hours, heard_before[:, None]), axis=1)
        retired_at, empty = stations.retired_at[slots, None], cells["status"] == Status.EMPTY.value
        owed = (heard > NEVER) & (hours <= stations.until[slots, None]) & ((heard > retired_at) | (hours <= retired_at))
        too_long = hours - heard > stations.retire_hours
        row, column = np.nonzero(owed & empty & too_long)
        self._absences.add(slots[row], hours[column], hours[column])
        row, column = np.nonzero(owed & (empty | is_away(cells)) & ~too_long)
        return at_own_hour(slots[row], hours[column])

    def _add_virtual_past(self, slot: int, hours: Array) -> None:
        """For a station that has been listed as virtual from a time in the past."""
        timeline = self._stations.timeline(self._stations.ids[slot])
        empty = hours[self._window.block(np.array([slot]), hours, "status")[0] == Status.EMPTY.value]
        due = np.array([hour for hour in empty.tolist() if timeline.at(hour).virtual], np.int64)
        self.add_due(np.full(len(due), slot), due)

    def taken_back(self, records: Records) -> Gaps:
        """The closed hours whose observations these records retract, mute or withdraw."""
        unfilled = np.flatnonzero(records.cell["status"] == Status.UNFILLED.value)
        slot, hour = records.slot[unfilled], hour_of(records.time[unfilled])
        if len(unfilled):
            stored = (hour >= self._window.oldest) & (hour <= self._window.closed)
            slot, hour = split_key(np.unique(key_of(slot[stored], hour[stored])))
            cells = self._window.read(slot, hour)
            bare = (cells["status"] == Status.UNFILLED) & ~is_away(cells)
            bare &= np.isin(cells["flags"], (0, Flag.RETRACTED, Flag.MUTED))
            slot, hour = slot[bare], hour[bare]
        return at_own_hour(slot, hour)
