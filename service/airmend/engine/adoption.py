"""How a running engine takes in what a restatement has found."""

import numpy as np

from airmend.engine.batches import HOUR_S, Records, Status, differ, pick
from airmend.engine.days import Days
from airmend.engine.hours import Hours
from airmend.engine.intake import Intake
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
        if (known := slot >= 0).any():
            np.maximum.at(stations.latest, slot[known], heard[known])
            stations.keep_active(slot[known], heard[known])
        return slot

    def amend_history(self, slot: Array, hour: Array, cells: Array) -> None:
        """Has later fills read these cells, of hours that have left the window."""
        here = hour >= self._state.stations.moved_at[slot]
        self._state.window.amend(slot[here], hour[here], pick(cells, here))

    def publish(self, ids: Array, hour: Array, cells: Array, replaced: Array, now: float) -> Records:
        """Publishes cells in place of others. One that has changed in the window since then is left as it is."""
        state = self._state
        slot = state.stations.find(ids)
        stored = np.flatnonzero((hour >= state.window.oldest) & (slot >= 0))
        stored = stored[~differ(state.window.read(slot[stored], hour[stored]), pick(replaced, stored))]
        old = np.flatnonzero((hour < state.window.oldest) | (slot < 0))
        passed = state.pass_on(ids[old], hour[old], pick(cells, old), now)
        return Records.join([passed, state.publish(slot[stored], hour[stored], pick(cells, stored), now)])

    def redo_recent(self, slots: Array) -> None:
        """Has the stations' recent gaps estimated again at once, with any that they have only now come to be owed."""
        window, stations = self._state.window, self._state.stations
        hours = np.arange(window.oldest, window.closed + 1)
        status = window.block(slots, hours, "status")
        begun = np.logical_or.accumulate(status != Status.EMPTY.value, axis=1)
        row, column = np.nonzero(begun & (status == Status.EMPTY.value) & (hours <= stations.until[slots, None]))
        self._hours.add_due(slots[row], hours[column])
        self._days.redo_now(slots)
