"""The months before a rerun, which it takes from the records as they are: what long memory was fitted to."""

from collections.abc import Iterator

import numpy as np

from airmend.batch.restatement import sent
from airmend.batch.restatement.plan import Pass
from airmend.batch.restatement.published import Published
from airmend.batch.restatement.wanted import keys_of_table
from airmend.engine.absences import LONGEST_AWAY_HOURS
from airmend.engine.batches import NEVER, Flag, Status, is_away, is_heard, is_virtual
from airmend.engine.engine import Engine
from airmend.engine.upgrade import UNKNOWN_FIRST_HOUR
from airmend.engine.window import WINDOW_HOURS, usable
from airmend_models.arrays import Array
from airmend_models.memory import FEWEST_HOURS, MEMORY_HOURS

MOST_CELLS = 1_000_000  # that are read at once
FURTHER_HOURS = 30 * 24  # that are read at a time for a station that has long been silent


class PastReadings:
    """Its tables have a row for each of the pass's stations, and a column for each hour from `first` until `end`."""

    def __init__(self, live: Engine, plan: Pass, end: int) -> None:
        self._live, self._ids, self.first, self.end = live, np.array(plan.ids, object), end, end
        self._fitted = (plan.first <= plan.last) & live.memory.is_used
        self.values = np.empty((len(plan.ids), 0), np.float32)  # the usable ones
        self.heard = np.empty(self.values.shape, bool)
        self._active = np.empty(self.values.shape, bool)  # it has a record, and was neither away nor virtual
        self.lead_min = np.zeros(len(plan.ids), np.uint8)  # of its last reading
        self.awaits_other_shard = False  # which has yet to publish a change in these hours

    @property
    def hours(self) -> Array:
        return np.arange(self.first, self.end)

    def read(self) -> Iterator[Published | None]:
        """Goes back until it has the hours of the stations' last fits, and each active one's last reading."""
        floor = max(int(self._live.state.first_hour[0]), self.end - LONGEST_AWAY_HOURS)
        while self.first > (needed := max(self._needed_from(), floor)):
            yield from self._read_from(max(needed, self.first - MOST_CELLS // len(self._ids) - 1))
        self._drop_forgotten()

    def last_heard(self, before: int) -> Array:
        return last_hour_of(self.heard & (self.hours < before), self.hours)

    def _needed_from(self) -> int:
        if self.first == self.end:
            return self.end - WINDOW_HOURS - MEMORY_HOURS * bool(self._fitted.any())
        # A station that falls silent keeps its fit, which is thus as old as its last readings.
        enough = (~np.isnan(self.values[:, ::-1])).cumsum(axis=1, dtype=np.int32)[:, ::-1] >= FEWEST_HOURS
        fitted_until, begins_earlier = last_hour_of(enough, self.hours), self._active[:, :WINDOW_HOURS].any(axis=1)
        needed = np.where(fitted_until > NEVER, fitted_until - MEMORY_HOURS, self.first - FURTHER_HOURS)
        needed = np.where(self._fitted, needed, self.first - FURTHER_HOURS * ~self.heard.any(axis=1))
        # A station's fit is made with its neighbours' readings, also from before its own begin.
        return int(needed[begins_earlier | (self._fitted & (fitted_until > NEVER))].min(initial=self.first))

    def _read_from(self, first: int) -> Iterator[Published | None]:
        hours = np.arange(first, self.first)
        yield (published := Published(self._ids, keys_of_table(len(self._ids), hours), self._live.state.pollutant))
        cells = published.cells.reshape(len(hours), -1).T
        heard, active = is_heard(cells), (cells["status"] != Status.EMPTY.value) & ~is_away(cells) & ~is_virtual(cells)
        newly = np.flatnonzero(heard.any(axis=1) & ~self.heard.any(axis=1))
        self.lead_min[newly] = cells["lead_min"][newly, last_hour_of(heard[newly], hours) - first]
        self.first, self.values = first, np.hstack([usable(cells).astype(np.float32), self.values])
        self.heard, self._active = np.hstack([heard, self.heard]), np.hstack([active, self._active])
        yield None
        if self._live.state.shards > 1:
            yield from self._check_other_shards(published, hours)

    def _check_other_shards(self, published: Published, hours: Array) -> Iterator[None]:
        """Only a station's own shard can tell which flags its corrected readings get."""
        state, recorded = self._live.state, sent.as_sent(published.cells)
        corrected = recorded.copy()
        yield from sent.correct(corrected, published, state.corrections.compared(), state.pollutant)
        stale = sent.differs(recorded, corrected) & (is_heard(recorded) | is_heard(corrected))
        stale, cells = stale.reshape(len(hours), -1).T, published.cells.reshape(len(hours), -1).T
        theirs = np.flatnonzero(~state.owns_ids(self._ids))
        for row in (row for row in theirs.tolist() if state.stations.events(self._ids[row])):
            timeline = state.stations.timeline(self._ids[row], int(self.lead_min[row]))
            period = np.searchsorted(timeline.starts, hours, "right") - 1
            muted = np.array([one.muted for one in timeline.periods])[period]
            shown = cells["flags"][row] & Flag.MUTED.value > 0
            # An earlier version kept no event for a mute.
            known = muted | (state.first_hour[0] != UNKNOWN_FIRST_HOUR)
            stale[row] |= (muted != shown) & known & is_heard(cells[row])
        self.awaits_other_shard |= bool(stale[theirs][:, hours > published.expired_until].any())

    def _drop_forgotten(self) -> None:
        """The engine forgets a station at the first midnight after its last record has left the window."""
        hours = self.hours
        last_active = np.maximum.accumulate(np.where(self._active, np.arange(len(hours), dtype=np.int32), -1), axis=1)
        gone = (np.arange(len(hours)) - last_active >= WINDOW_HOURS) & (hours % 24 == 0) & self._active.any(axis=0)
        self.values[hours < last_hour_of(gone, hours)[:, None]] = np.nan


def last_hour_of(marked: Array, hours: Array) -> Array:
    """For each row of (stations, hours), the last hour that is marked, or NEVER."""
    if not len(hours):
        return np.full(len(marked), NEVER)
    return np.where(marked.any(axis=1), hours[::-1][marked[:, ::-1].argmax(axis=1)], NEVER)
