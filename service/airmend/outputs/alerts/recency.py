"""Which hours are recent enough to raise alerts.

A feed that is always 5 h late, and a replay that is passing through 5 h ago, bring the same hours. What tells them
apart is their pace: the late feed stays at its newest hour and moves on an hour later, and the replay hurries on.
"""

import math

import numpy as np

from airmend.engine.batches import HOUR_S
from airmend.engine.store import Store
from airmend.engine.view import EngineView
from airmend.outputs.alerts.delays import Delays
from airmend.outputs.alerts.state import FeedState
from airmend_models.arrays import Array

# An hour that began less than this long ago alerts whatever the feed is doing.
FRESH_HOURS = 3
# In a replay each hour is nearly 1 h less late than the one before. In a live feed it differs by less than this.
STEADY_HOURS = 0.75
# How far the clock may trail the feed, beyond its grace, before that counts as a backlog.
SLACK_HOURS = 2
# How far a station's newest reading may trail the clock.
LATE_STATION_HOURS = 24
# No hour can alert that is older than the latest live feed and the latest station make it together.
OLDEST_HOURS = 4 * 24


class Recency:
    def __init__(self, view: EngineView, store: Store, delays: Delays, max_age_h: float | None) -> None:
        """`max_age_h` replaces all of this with a plain limit on an hour's age."""
        self._view, self._state, self._delays, self._max_age_h = view, FeedState(store), delays, max_age_h
        self.now = -math.inf  # in seconds, at the last step

    def note(self, now: float) -> None:
        self.now = now
        hour, lag_h, _ = self._state.arrival.tolist()
        if (seen := self._view.seen) != hour:
            new_lag_h = now / HOUR_S - seen
            self._state.arrival = np.array([seen, new_lag_h, abs(new_lag_h - lag_h) < STEADY_HOURS])

    @property
    def alerting(self) -> bool:
        """Whether the last closed hour may raise alerts."""
        return self._view.closed > self._fresh_after or self._caught_up

    @property
    def too_old(self) -> float:
        """Hours up to this one will never alert."""
        return self.now / HOUR_S - (OLDEST_HOURS if self._max_age_h is None else self._max_age_h)

    def allows(self, slots: Array, hour: Array) -> Array:
        """Whether these stations' newest hours may raise alerts."""
        view, fresh = self._view, hour > self._fresh_after
        if not self._caught_up:
            return fresh
        if view.closed > view.seen + 1:  # the whole feed has paused, so old readings are its backlog
            return fresh | (view.closed - hour <= SLACK_HOURS + self._delays.usual_hours(slots))
        return fresh | (view.closed - hour <= LATE_STATION_HOURS)

    def ages_h(self, start_s: Array) -> list[int | None]:
        """Whole hours since each of these hours ended. None in a replay, where that would mean nothing."""
        if not (self._view.live and math.isfinite(self.now)):
            return [None] * len(start_s)
        return list(np.maximum((int(self.now) - start_s) // HOUR_S - 1, 0).tolist())

    @property
    def _fresh_after(self) -> float:
        return self.now / HOUR_S - (FRESH_HOURS if self._max_age_h is None else self._max_age_h)

    @property
    def _caught_up(self) -> bool:
        """Whether the feed is live, and as near to the present as it is going to get."""
        view = self._view
        if self._max_age_h is not None or not view.live:
            return False
        _, lag_h, steady = self._state.arrival.tolist()
        # The clock closes the newest hour only when the grace has passed without a newer one.
        at_rest = view.closed >= view.seen
        behind_h = self.now / HOUR_S - max(view.closed, view.seen) - lag_h - view.grace_s / HOUR_S
        has_backlog = view.seen - view.closed > SLACK_HOURS or behind_h > SLACK_HOURS
        return bool(steady or at_rest) and not has_backlog
