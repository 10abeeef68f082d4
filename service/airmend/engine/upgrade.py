"""Brings stored state into line with this version and its settings."""

from dataclasses import replace

import numpy as np

from airmend.engine.batches import FOREVER, HOUR_S, NEVER, Flag
from airmend.engine.state import State
from airmend.engine.timeline import Event
from airmend.engine.window import split_key

UNKNOWN_FIRST_HOUR = 0


def upgrade(state: State, retire_hours: int) -> None:
    stations = state.stations
    if stations.retire_hours != retire_hours:
        stations.set_retire_hours(retire_hours, state.window.closed)
    if state.first_hour[0] == FOREVER and (stations.latest > NEVER).any():
        state.first_hour[0] = UNKNOWN_FIRST_HOUR
        _date_past_events(state)
    while stations.with_bare_state:
        _date_state(state, stations.with_bare_state.pop())


def _date_past_events(state: State) -> None:
    """State without events tells of retirements by a column, and of mutes by the flags of its cells."""
    stations, window = state.stations, state.window
    waiting_slot, waiting_hour = split_key(window.waiting_keys)
    waiting = window.read(waiting_slot, waiting_hour)["flags"] & Flag.MUTED.value > 0
    slot, column = np.nonzero(window.cells["flags"] & Flag.MUTED.value)
    hour = window.closed - (window.closed - column) % window.cells.shape[1]
    slot, hour = np.append(slot, waiting_slot[waiting]), np.append(hour, waiting_hour[waiting])
    for each in np.union1d(slot, np.flatnonzero(stations.retired_at > NEVER)).tolist():
        starts = np.sort(hour[slot == each]) * HOUR_S - 60 * int(stations.lead_min[each])
        runs = np.split(starts, np.flatnonzero(np.diff(starts) > HOUR_S) + 1)
        events = [Event(int(run[0]), int(run[-1]) + HOUR_S, "muted", dated=True) for run in runs if len(run)]
        if stations.retired_at[each] > NEVER:
            events.insert(0, Event((int(stations.retired_at[each]) + 1) * HOUR_S, state="retired"))
        stations.set_events(stations.ids[each], events)


def _date_state(state: State, station: str) -> None:
    """A mute that has no date began after the station's last observation."""
    stations, window = state.stations, state.window
    if not (known := stations.described.get(station)) or not known.state:
        return
    stations.replace_description(replace(known, state=None))
    if known.state == "muted":
        slots = np.array([stations.slots[station]] if station in stations.slots else [], int)
        first = int(window.observations(slots)[1].max(initial=window.oldest - 1)) + 1
        since = first * HOUR_S if first > NEVER else NEVER
        stations.set_events(station, [*stations.events(station), Event(since, state="muted")])
