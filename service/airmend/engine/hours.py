"""The hour close: which station-hours are owed a live fill."""

import numpy as np

from airmend.engine.batches import FOREVER, Flag, Records, Status, hour_of
from airmend.engine.state import State
from airmend.engine.store import Stored, Value
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array, Gaps, at_own_hour

# The most gaps that are filled at once, so that readings never wait long.
HOUR_CLOSE_GAPS = 2048


class Hours(Stored):
    fills_due = Value("fills_due", np.empty(0, np.int64))  # gaps of closed hours, as `key_of` gives them

    def __init__(self, state: State) -> None:
        super().__init__(state.store)
        self._stations, self._window, self._owns = state.stations, state.window, state.owns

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
        """Earlier hours that are owed a record only since a station's first reading came late."""
        window, slots = self._window, np.flatnonzero(changed_from < FOREVER)
        slots = slots[self._owns(slots)]
        first = max(int(changed_from[slots].min(initial=FOREVER)), window.oldest)
        hours = np.arange(min(first, window.closed), window.closed)
        status = window.block(slots, hours, "status")
        begun = np.logical_or.accumulate(status == Status.OBSERVED.value, axis=1)
        row, column = np.nonzero(begun & (status == Status.EMPTY.value) & (hours <= self._stations.until[slots, None]))
        return at_own_hour(slots[row], hours[column])

    def taken_back(self, records: Records) -> Gaps:
        """The closed hours whose observations these records retract or withdraw."""
        unfilled = np.flatnonzero(records.cell["status"] == Status.UNFILLED.value)
        slot, hour = records.slot[unfilled], hour_of(records.time[unfilled])
        if len(unfilled):
            stored = (hour >= self._window.oldest) & (hour <= self._window.closed)
            slot, hour = split_key(np.unique(key_of(slot[stored], hour[stored])))
            cells = self._window.read(slot, hour)
            bare = (cells["status"] == Status.UNFILLED) & np.isin(cells["flags"], (0, Flag.RETRACTED))
            slot, hour = slot[bare], hour[bare]
        return at_own_hour(slot, hour)
