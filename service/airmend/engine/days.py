"""The day close: which stations' days are due, which gaps it corrects, and how far ahead each may look."""

import numpy as np

from airmend.engine.batches import FOREVER, NEVER, Stage, Status, is_away
from airmend.engine.state import State
from airmend.engine.store import Column, Stored
from airmend_models.arrays import Array, Gaps, Network

# A day closes with the third hour of the next.
CLOSE_DELAY_HOURS = 3
REDO_DAYS = 7
# A day waits this long for the end of an outage. The rest of its week is for readings that come late even then.
OUTAGE_DAYS = 4
# The most stations whose days close at once, so that readings never wait long.
DAY_CLOSE_SLOTS = 512


def next_reading(present: Array, hours: Array) -> Array:
    """For each of (stations, hours), the first of `hours` from there on that has a reading, or FOREVER."""
    return np.minimum.accumulate(np.where(present, hours, FOREVER)[:, ::-1], axis=1)[:, ::-1]


def settled_as_of(hour: Array, midnight: Array, gap_end: Array) -> Array:
    """The close of an hour's own day or, if its gap outlasts that by a few days at most, the first close after it.

    This follows from the data and not from when they came, so a late reading ends in the same fills as a punctual one.
    """
    own_close = hour - (hour - midnight) % 24 + 23 + CLOSE_DELAY_HOURS
    days_longer = np.maximum(0, -((own_close - gap_end) // 24))
    as_of: Array = own_close + 24 * days_longer * (days_longer <= OUTAGE_DAYS)
    return as_of


class Days(Stored):
    end = Column("day_end", NEVER)  # the last hour of its last closed day
    _due = Column("day_due", False)
    _due_again = Column("day_due_again", False)  # its closed days are to be redone without waiting for the next
    _stale_from = Column("stale_from", FOREVER)  # the earliest hour, its own or a neighbour's, to change since then

    def __init__(self, state: State) -> None:
        super().__init__(state.store)
        self._stations, self._window, self._owns = state.stations, state.window, state.owns

    def any_due(self) -> bool:
        return bool(self._due.any() or self._due_again.any())

    def any_open(self) -> bool:
        closed = self._window.closed
        return bool((self.end[self._stations.until >= closed] < closed).any())

    def note_close(self, hour: int) -> None:
        """Where it is now three in the morning, the day is to close."""
        self._due[self._stations.midnight == (hour + 1 - CLOSE_DELAY_HOURS) % 24] = True

    def note_changes(self, changed_from: Array, network: Network) -> None:
        """Has days redone from each station's earliest changed hour on, at the station and at its neighbours."""
        stale_from, nearby = self._stale_from, np.append(changed_from, FOREVER)
        np.minimum(stale_from, changed_from, out=stale_from)
        for neighbour in network.neighbours.T:
            np.minimum(stale_from, nearby[neighbour], out=stale_from)

    def redo_week(self, slots: Array) -> None:
        self._stale_from[slots] = NEVER

    def redo_now(self, slots: Array) -> None:
        self.redo_week(slots)
        self._due_again[slots[self.end[slots] > self._window.closed - 24 - CLOSE_DELAY_HOURS]] = True

    def close_due(self) -> Gaps:
        """Closes the days of some of the stations that are due, and returns the gaps to estimate again."""
        again = not self._due.any()
        due, midnight = np.flatnonzero(self._due_again if again else self._due), self._stations.midnight
        day_end = self.end[due] if again else np.full(len(due), self._window.closed - CLOSE_DELAY_HOURS)
        due = due[(midnight[due] == midnight[due[0]]) & (day_end == day_end[0])][:DAY_CLOSE_SLOTS]
        self._due[due] = self._due_again[due] = False
        return self.close(due, int(day_end[0]))

    def groups(self) -> list[Array]:
        """All slots, in groups that can close together."""
        midnight = self._stations.midnight
        sharing = (np.flatnonzero(midnight == one) for one in np.unique(midnight))
        return [slots[at : at + DAY_CLOSE_SLOTS] for slots in sharing for at in range(0, len(slots), DAY_CLOSE_SLOTS)]

    def close(self, slots: Array, day_end: int) -> Gaps:
        """Closes the days, up to `day_end`, of stations that share a midnight."""
        owned = slots[self._owns(slots)]
        gaps = self._gaps_to_estimate(owned, day_end) if len(owned) else Gaps(owned, owned, owned)
        self.end[slots], self._stale_from[slots] = day_end, FOREVER
        return gaps

    def _gaps_to_estimate(self, slots: Array, day_end: int) -> Gaps:
        """The last week's gaps, in the days that have learned something new."""
        stations, window = self._stations, self._window
        start = day_end - (day_end - int(stations.midnight[slots[0]])) % 24 - 24 * REDO_DAYS
        hours = np.arange(start, window.closed + 1)
        status = window.block(slots, hours, "status")
        row, column = np.nonzero((status > Status.OBSERVED.value) & (hours <= day_end))
        owed = ~is_away(window.read(slots[row], hours[column]))
        row, column = row[owed], column[owed]
        if not len(row):
            return Gaps(row, column, column)
        slot, hour = slots[row], hours[column]

        # Gaps come sorted by station and hour, so each station-day is a run of them.
        day = (hour - start) // 24
        firsts = np.flatnonzero(np.diff(row * (REDO_DAYS + 1) + day, prepend=-1))
        lasts = np.append(firsts[1:], len(row)) - 1
        gap_end = next_reading(status == Status.OBSERVED.value, hours)[row[lasts], column[lasts]]
        station = slot[lasts]
        as_of = np.minimum(settled_as_of(hour[lasts], stations.midnight[station], gap_end), window.closed)

        still_live = np.logical_or.reduceat(window.read(slot, hour)["stage"] == Stage.LIVE.value, firsts)
        news = (as_of > self.end[station] + CLOSE_DELAY_HOURS) | (as_of >= self._stale_from[station])
        sizes = lasts - firsts + 1
        wanted = (still_live | news).repeat(sizes) & (hour >= stations.moved_at[slot])
        return Gaps(slot, hour, as_of.repeat(sizes)).select(wanted)
