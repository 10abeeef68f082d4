"""Decides from the data which hours may close."""

import math

import numpy as np

from airmend.engine.batches import HOUR_S, NEVER
from airmend.engine.state import State
from airmend.engine.window import SLOT_BITS, split_key

HEARD_HOURS = 6
# So many hours that only one station reports show that the others have died.
RUN_HOURS = HEARD_HOURS + 2
LIVE_WITHIN_S = 24 * HOUR_S


class Clock:
    def __init__(self, state: State, grace_s: float) -> None:
        self._state, self._grace_s = state, grace_s
        self._resumed_at = -math.inf
        state.notes["clock"] = np.array([NEVER, 0.0, False])

    def _sighting(self) -> tuple[int, float, bool]:
        """The latest hour seen, when it was seen, and whether it was recent then."""
        seen, seen_at, live = self._state.notes["clock"].tolist()
        return int(seen), seen_at, bool(live)

    @property
    def live(self) -> bool:
        return self._sighting()[2]

    @property
    def lag_s(self) -> float:
        seen, seen_at, _ = self._sighting()
        return seen_at - seen * HOUR_S

    def resume(self, now: float) -> None:
        self._resumed_at = now

    def due(self, now: float) -> int:
        """The last hour that may close."""
        seen, seen_at, live = self._sighting()
        if now < max(seen_at, self._resumed_at) + self._grace_s:
            return seen - 1
        return seen + (int((now - seen_at - self._grace_s) // HOUR_S) if live else 0)

    def look(self, now: float) -> None:
        """Takes in what the stations have reported."""
        seen, seen_at, live = self._sighting()
        hour = self._by_quorum()
        if hour <= seen:
            hour = self._by_run(seen)
        if hour > seen:
            arrived = now
            if live and now < self._resumed_at + self._grace_s:  # a backlog came at the feed's usual pace
                arrived = min(now, seen_at + (hour - seen) * HOUR_S)
            self._state.notes["clock"] = np.array([hour, arrived, arrived - hour * HOUR_S < LIVE_WITHIN_S])

    def _by_quorum(self) -> int:
        latest = self._state.stations.latest
        heard = latest[latest > max(self._state.window.closed - HEARD_HOURS, NEVER)]
        if not len(heard):
            return NEVER
        quorum = min(len(heard), max(2, math.ceil(len(heard) / 4)))
        return int(np.partition(heard, -quorum)[-quorum])

    def _by_run(self, seen: int) -> int:
        window = self._state.window
        if seen - 1 > window.closed:  # closing those hours may be all that the quorum needs
            return NEVER
        slot, hour = split_key(window.waiting_keys[window.waiting_keys.searchsorted(seen + 1 << SLOT_BITS) :])
        runs = np.bincount(slot)
        if runs.max(initial=0) < RUN_HOURS:
            return NEVER
        # Just far enough for the dead to lose their vote, and never to the last stamp, which may be wrong.
        return int(hour[slot == runs.argmax()][RUN_HOURS - 2])
