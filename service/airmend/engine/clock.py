"""Decides from the data which hours may close. docs/records.md explains the rules."""

import math

import numpy as np

from airmend.engine.batches import FOREVER, HOUR_S, NEVER
from airmend.engine.state import State
from airmend.engine.store import Column, Stored, Value
from airmend.engine.window import SLOT_BITS, split_key
from airmend_models.arrays import Array
from airmend_models.compiled import kernel

HEARD_HOURS = 6
# So many hours that only one station reports show that the others have died.
RUN_HOURS = HEARD_HOURS + 2
NEAR_HOURS = 24
LIVE_WITHIN_S = 24 * HOUR_S
# The time at which a file is read: all its hours have ended, and no grace ever passes.
NO_TIME = 0.0


def last_ended(now: float, lead_min: Array) -> Array:
    """The last hour that is over, for hours that start so many minutes before UTC's."""
    if now == NO_TIME:
        return np.full_like(lead_min, FOREVER, np.int64)
    return (int(now) + 60 * lead_min.astype(np.int64)) // HOUR_S - 1


@kernel
def _follow_stamps(slots: Array, hours: Array, ended: Array, confirmed: Array, claimed: Array) -> None:
    """One stamp may be wrong, so a station has reached an hour only if it came from the hour before, or went on."""
    for row in range(len(slots)):
        slot, hour = slots[row], hours[row]
        reached, claim = confirmed[slot], claimed[slot]
        if hour <= reached or hour == claim:
            continue
        if hour < claim - NEAR_HOURS:  # it has come back from a leap
            claimed[slot] = hour
        else:
            reached, claimed[slot] = max(reached, min(hour, claim)), max(hour, claim)
        confirmed[slot] = min(hour if hour == reached + 1 else reached, ended[row])


class Clock(Stored):
    _sighting = Value("clock", np.array([NEVER, 0.0, False]))  # the latest hour seen, when, and whether it was recent
    _leap = Value("clock/leap", np.array([NEVER, 0.0]))  # an hour that awaits a second stamp, and since when
    _confirmed = Column("clock/confirmed", NEVER)
    claimed = Column("clock/claimed", NEVER)  # its newest hour, unless it has come back from that leap

    def __init__(self, state: State, grace_s: float) -> None:
        super().__init__(state.store)
        self._stations, self._window, self._grace_s = state.stations, state.window, grace_s
        self._resumed_at = -math.inf

    @property
    def seen(self) -> int:
        return int(self._sighting[0])

    @property
    def seen_at(self) -> float:
        return float(self._sighting[1])

    @property
    def live(self) -> bool:
        return bool(self._sighting[2])

    def resume(self, now: float) -> None:
        self._resumed_at = now

    def hear(self, slot: Array, hour: Array, now: float) -> None:
        """Takes in the hours of readings, in the order of their arrival."""
        _follow_stamps(slot, hour, last_ended(now, self._stations.lead_min[slot]), self._confirmed, self.claimed)

    def due(self, now: float) -> int:
        """The last hour that may close."""
        lead_min = self._stations.lead_min.min(initial=59)
        waits_from = max(self.seen_at, (self.seen + 1) * HOUR_S - 60 * int(lead_min))
        if now < max(waits_from, self._resumed_at) + self._grace_s:
            return min(self.seen - 1, int(last_ended(now, lead_min)))
        return self.seen + (int((now - waits_from - self._grace_s) // HOUR_S) if self.live else 0)

    def look(self, now: float) -> None:
        """Moves on to the latest hour that the stations bear out."""
        seen = self.seen
        heard = np.flatnonzero(self._stations.latest > max(self._window.closed - HEARD_HOURS, NEVER))
        if not len(heard):
            return
        quarter = min(len(heard), max(2, math.ceil(len(heard) / 4)))
        confirmed = _reached(self._confirmed[heard], quarter)
        known, claims = max(seen, confirmed), self.claimed[heard]
        by_most, by_some = _reached(claims, len(heard) // 2 + 1), _reached(claims, quarter)
        if known < by_most and (by_most <= known + NEAR_HOURS or now - by_most * HOUR_S < LIVE_WITHIN_S):
            self._see(by_most, now)
        elif (hour := confirmed if confirmed > seen else self._by_run()) > seen:
            self._see(hour, now)
        elif (claimed := by_some if by_some <= seen + HEARD_HOURS and not self.live else by_most) > seen:
            self._await_second_stamp(claimed, now)

    def _await_second_stamp(self, claimed: int, now: float) -> None:
        """An hour that no second stamp bears out is seen if nothing else moves the clock for the grace."""
        if claimed != self._leap[0]:
            self._leap = np.array([claimed, now])
        if now >= max(self._leap[1], self._resumed_at) + self._grace_s:
            self._see(claimed, self._leap[1])

    def _see(self, hour: int, arrived: float) -> None:
        if self.live and arrived < self._resumed_at + self._grace_s:  # a backlog came at the feed's usual pace
            arrived = min(arrived, self.seen_at + (hour - self.seen) * HOUR_S)
        self._sighting = np.array([hour, arrived, arrived - hour * HOUR_S < LIVE_WITHIN_S])
        self._leap = np.array([NEVER, 0.0])

    def _by_run(self) -> int:
        waiting = self._window.waiting_keys
        if self.seen - 1 > self._window.closed:  # closing those hours may be all that the quorum needs
            return NEVER
        slot, hour = split_key(waiting[waiting.searchsorted(self.seen + 1 << SLOT_BITS) :])
        runs = np.bincount(slot)
        if runs.max(initial=0) < RUN_HOURS:
            return NEVER
        # Just far enough for the dead to lose their vote, and never to the last stamp, which may be wrong.
        return int(hour[slot == runs.argmax()][RUN_HOURS - 2])


def _reached(hours: Array, quorum: int) -> int:
    """The latest hour that so many stations have reached."""
    return int(np.partition(hours, -quorum)[-quorum])
