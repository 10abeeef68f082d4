"""How far each station usually reports behind the rest of its network."""

import numpy as np

from airmend.engine.store import Store
from airmend.engine.view import EngineView, is_reading
from airmend.outputs.alerts.state import NOT_SEEN, DelayState
from airmend_models.arrays import Array

LONGEST_DELAY_MIN = 48 * 60
DELAY_KEPT = 0.95  # of the usual delay, each time that a station is quicker


class Delays:
    def __init__(self, view: EngineView, store: Store) -> None:
        self._view, self._state = view, DelayState(store)

    def usual_hours(self, slots: Array) -> Array:
        return (self._state.pace["delay_min"][slots] + 30) // 60

    def has_missed(self, slots: Array, hours: int) -> Array:
        """Which stations owe at least so many closed hours more than they usually do, and have sent nothing since."""
        view = self._view
        missed = view.closed - view.last_heard(slots) >= hours + self.usual_hours(slots)
        if len(rows := np.flatnonzero(missed & (view.latest[slots] > view.closed))):
            missed[rows] = view.newest_reading(slots[rows]) <= view.closed
        return missed

    def learn(self, slots: Array, looked: int) -> None:
        """Call when an hour has closed, with the last closed hour at the call before."""
        pace, heard = self._state.pace, self._view.last_heard(slots)
        shown, lateness = self._delays_shown(slots, heard, looked)
        pace["behind"][slots] = self._view.closed - heard
        slots, lateness = slots[shown], lateness[shown]
        # A delay must show twice running, so that one back-fill teaches nothing.
        before = pace["lateness"][slots]
        twice = np.where(before == NOT_SEEN, lateness, np.minimum(lateness, before))
        faded = pace["delay_min"][slots] * DELAY_KEPT
        pace["delay_min"][slots] = np.maximum(np.minimum(60 * twice, LONGEST_DELAY_MIN), faded)
        pace["lateness"][slots] = lateness

    def _delays_shown(self, slots: Array, heard: Array, looked: int) -> tuple[Array, Array]:
        """A delay shows when the hours that a station owed turn up. An outage loses them, so it shows none."""
        owed = self._state.pace["behind"][slots].astype(int)
        new = owed == NOT_SEEN
        shown = np.where(new, heard <= looked, (owed == 0) & (heard > looked))
        if len(rows := np.flatnonzero(owed > 0)):
            shown[rows] = is_reading(self._view.cells_at(slots[rows], looked - owed[rows] + 1))
        return shown, np.where(new, looked + 1 - heard, owed)
