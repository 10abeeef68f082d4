"""Which gaps a day close corrects, and how far ahead each may look."""

import numpy as np

from airmend.engine.batches import FOREVER, Stage, Status
from airmend.engine.state import State
from airmend_models.arrays import Array, Gaps

# A day closes with the third hour of the next.
CLOSE_DELAY_HOURS = 3
REDO_DAYS = 7
# A day waits this long for the end of an outage. The rest of its week is for readings that come late even then.
OUTAGE_DAYS = 4


def closing_midnight(hour: int) -> int:
    """The midnight, as an hour of the UTC day, of the stations whose day closes with this hour."""
    return (hour + 1 - CLOSE_DELAY_HOURS) % 24


def next_reading(present: Array, hours: Array) -> Array:
    """For each of (stations, hours), the first of `hours` from there on that has a reading, or FOREVER."""
    return np.minimum.accumulate(np.where(present, hours, FOREVER)[:, ::-1], axis=1)[:, ::-1]


def settled_horizon(hour: Array, midnight: Array, gap_end: Array) -> Array:
    """The close of an hour's own day or, if its gap outlasts that by a few days at most, the first close after it.

    This follows from the data and not from when they came, so a late reading ends in the same fills as a punctual one.
    """
    own_close = hour - (hour - midnight) % 24 + 23 + CLOSE_DELAY_HOURS
    days_longer = np.maximum(0, -((own_close - gap_end) // 24))
    horizon: Array = own_close + 24 * days_longer * (days_longer <= OUTAGE_DAYS)
    return horizon


def gaps_to_settle(state: State, slots: Array, day_end: int) -> Gaps:
    """The gaps of stations that share a midnight, up to `day_end`, in the days that have learned something new."""
    stations, window = state.stations, state.window
    start = day_end - (day_end - int(stations.midnight[slots[0]])) % 24 - 24 * REDO_DAYS
    hours = np.arange(start, window.closed + 1)
    status = window.block(slots, hours, "status")
    row, column = np.nonzero((status > Status.OBSERVED.value) & (hours <= day_end))
    if not len(row):
        return Gaps(row, column, column)
    slot, hour = slots[row], hours[column]

    # Gaps come sorted by station and hour, so each station-day is a run of them.
    day = (hour - start) // 24
    firsts = np.flatnonzero(np.diff(row * (REDO_DAYS + 1) + day, prepend=-1))
    lasts = np.append(firsts[1:], len(row)) - 1
    gap_end = next_reading(status == Status.OBSERVED.value, hours)[row[lasts], column[lasts]]
    station = slot[lasts]
    horizon = np.minimum(settled_horizon(hour[lasts], stations.midnight[station], gap_end), window.closed)

    unsettled = np.logical_or.reduceat(window.read(slot, hour)["stage"] == Stage.LIVE.value, firsts)
    news = (horizon > stations.day_end[station] + CLOSE_DELAY_HOURS) | (horizon >= stations.stale_from[station])
    sizes = lasts - firsts + 1
    wanted = (unsettled | news).repeat(sizes) & (hour >= stations.moved_at[slot])
    return Gaps(slot, hour, horizon.repeat(sizes)).select(wanted)
