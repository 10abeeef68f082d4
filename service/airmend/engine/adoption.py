"""How a running engine takes in what a restatement has found."""

import numpy as np

from airmend.engine.batches import HOUR_S, NEVER, Records, differ, pick
from airmend.engine.days import Days
from airmend.engine.hours import Hours
from airmend.engine.intake import Intake
from airmend.engine.past import KEPT_FITS
from airmend.engine.state import State
from airmend_models.arrays import Array


class Adoption:
    def __init__(self, state: State, intake: Intake, hours: Hours, days: Days) -> None:
        self._state, self._intake, self._hours, self._days = state, intake, hours, days

    def revive(self, ids: Array, heard: Array, lead_min: Array) -> Array:
        """Notes the hours in which stations last measured something, before the window. Returns their slots, or -1."""
        stations = self._state.stations
        matters = heard + stations.retire_hours >= self._state.window.oldest
        slot = self._intake.enrol(ids, heard * HOUR_S - 60 * lead_min.astype(int), matters)
        if (known := (slot >= 0) & (heard > NEVER)).any():  # any hour would end a virtual station
            np.maximum.at(stations.latest, slot[known], heard[known])
            stations.keep_active(slot[known], heard[known])
        return slot

    def amend_history(self, slot: Array, hour: Array, cells: Array) -> None:
        """Has later fills read these cells, of hours that have left the window."""
        here = hour >= self._state.stations.moved_at[slot]
        self._state.window.amend(slot[here], hour[here], pick(cells, here))

    def take_fits(self, slots: Array, fits: Array, made_until: int) -> Array:
        """Replaces the fits that were made up to an hour. Returns which of the stations have had another since."""
        past = self._state.window.past
        ours = past.fits[slots]
        later = ((ours["made"] > made_until) & (ours["hours"] > 0)).sum(axis=1)
        # Theirs move down by a place for each later one of ours.
        place = np.arange(KEPT_FITS) + later[:, None]
        place = np.where(place < KEPT_FITS, place, KEPT_FITS + np.arange(KEPT_FITS))
        past.set_fits(slots, np.take_along_axis(np.hstack([fits, ours]), place, axis=1))
        refitted: Array = later > 0
        return refitted

    def publish(self, ids: Array, hour: Array, cells: Array, replaced: Array, now: float) -> Records:
        """Publishes cells in place of others. One that has changed in the window since then is left as it is."""
        state = self._state
        slot = state.stations.find(ids)
        stored = np.flatnonzero((hour >= state.window.oldest) & (slot >= 0))
        stored = stored[~differ(state.window.read(slot[stored], hour[stored]), pick(replaced, stored))]
        old = np.flatnonzero((hour < state.window.oldest) | (slot < 0))
        passed = state.pass_on(ids[old], hour[old], pick(cells, old), now)
        return Records.join([passed, state.publish(slot[stored], hour[stored], pick(cells, stored), now)])

    def fill_owed(self, slots: Array, heard: Array) -> None:
        """Has the window's hours filled that stations are owed, given their last readings before it."""
        window = self._state.window
        gaps = self._hours.owed(slots, np.arange(window.oldest, window.closed + 1), heard)
        self._hours.add_due(gaps.station, gaps.hour)

    def redo_recent(self, slots: Array) -> None:
        """Has the stations' recent gaps estimated again at once."""
        self._days.redo_now(slots)
