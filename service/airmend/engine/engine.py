"""The life of a station-hour: observed at once, or filled when its hour closes and corrected when its day does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from airmend.engine.batches import (
    FOREVER,
    NEVER,
    NO_RECORDS,
    Accepted,
    Flag,
    Readings,
    Records,
    Samples,
    Stage,
    Station,
    Status,
    hour_of,
)
from airmend.engine.clock import NO_TIME, Clock
from airmend.engine.days import CLOSE_DELAY_HOURS, closing_midnight, gaps_to_settle
from airmend.engine.fills import fill
from airmend.engine.geography import Geography
from airmend.engine.intake import Intake, is_heard
from airmend.engine.quality import NO_DOUBTS, Checks, Doubts
from airmend.engine.rehearsal import Rehearsal
from airmend.engine.sampling import Sampler
from airmend.engine.state import State
from airmend.engine.stations import RETIRE_HOURS
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array, Gaps, Network, Profile, at_own_hour

# The most that one call of `advance` does, so that readings never wait long.
HOUR_CLOSE_GAPS = 2048
DAY_CLOSE_SLOTS = 512
# Calling the estimators costs as much as some dozens of gaps do, so a backlog's hours are filled together up to this.
FEW_GAPS = 128


@dataclass(frozen=True)
class EngineSettings:
    grace_s: float = 1800.0
    shard: int = 0
    shards: int = 1
    max_stations: int = 250_000
    checks: bool = True


class Engine(State):
    """`now` is always in seconds since 1970. It moves the clock and numbers revisions, and changes no value."""

    def __init__(self, profile: Profile, settings: EngineSettings | None = None) -> None:
        self.profile, self.settings = profile, settings or EngineSettings()
        super().__init__(self.settings.max_stations, self.settings.shard, self.settings.shards)
        self._clock = Clock(self, self.settings.grace_s)
        self._geography = Geography(self, profile.max_neighbours)
        self._intake = Intake(self, self._geography, self._clock)
        self._sampler = Sampler(self, self._intake)
        self._checks = Checks(self)
        self.rehearsal = Rehearsal(self, profile)
        self.notes["fills_due"] = np.empty(0, np.int64)

    @property
    def fills_due(self) -> Array:
        """The gaps of closed hours that have yet to get their live fill, as `key_of` gives them."""
        return self.notes["fills_due"]

    @property
    def closed(self) -> int | None:
        """The last closed hour."""
        return None if self.window.closed == NEVER else self.window.closed

    @property
    def live(self) -> bool:
        """Whether the newest hour was under 24 h old when it was seen."""
        return self._clock.live

    @property
    def lag_s(self) -> float:
        """How long after its start the newest hour was seen."""
        return self._clock.lag_s

    def network(self) -> Network:
        return self._geography.network()

    def describe(self, descriptions: Sequence[Station]) -> dict[int, str]:
        """Adds, moves, mutes or retires stations. Returns the reasons for refusals, by position."""
        return self._intake.describe(descriptions)

    def accept(self, readings: Readings, now: float) -> Accepted:
        accepted = self._intake.accept(readings, now)
        return accepted._replace(records=self._follow_up(accepted.records, now))

    def accept_samples(self, samples: Samples, now: float) -> Accepted:
        """As `accept`, for values that may cover less than an hour."""
        accepted = self._sampler.accept(samples, now)
        return accepted._replace(records=self._follow_up(accepted.records, now))

    def resume(self, now: float) -> None:
        """After downtime, holds back hours that only time would close until the feed has had its grace."""
        self._clock.resume(now)
        self._sampler.heard_at = now

    def due(self, now: float) -> int | None:
        """The last hour that the clock would close."""
        due = self._clock.due(now)
        return due if due > NEVER else None

    def advance(self, now: float, through: int | None = None) -> Records | None:
        """Does one piece of due work, closing no hour after `through`. None if there is none."""
        if (records := self._carry_on(now)) is not None:
            return records
        if self._clock.due(now) <= self.window.closed:
            self._clock.look(now)
        due = min(self._clock.due(now), FOREVER if through is None else through)
        samples_ended = now >= self._sampler.heard_at + self.settings.grace_s
        overdue = FOREVER if samples_ended else due if due > self.window.closed else NEVER
        return self._release(overdue, now) or self._close_next(due, now)

    def finish(self, now: float = NO_TIME) -> Iterator[Records]:
        """Closes every open hour and day, because no more will come."""
        yield self._release(FOREVER, now) or NO_RECORDS
        last = int(self.stations.latest.max(initial=NEVER))
        while (records := self._carry_on(now) or self._close_next(last, now)) is not None:
            yield records
        if self.closed is not None:
            yield self._take_in_changes(network := self.network(), self._review(network), now)
            yield from self._close_open_days(now)

    def _follow_up(self, records: Records, now: float) -> Records:
        self._clock.look(now)
        return self._refill_retractions(records, now)

    def _release(self, through: int, now: float) -> Records | None:
        """The means of hours, up to this one, whose last samples will not be waited for."""
        records = self._sampler.release(through, now)
        return records and self._follow_up(records, now)

    def _carry_on(self, now: float) -> Records | None:
        """The next piece of what the last close has left to do."""
        if len(self.fills_due):
            return self._end_hour(self.network(), now)
        return self._close_days(now) if self.stations.day_due.any() else None

    def _upcoming(self, due: int) -> int:
        """The next hour that has readings, if there is one."""
        waiting = self.window.waiting_keys
        return int(split_key(waiting[0])[1]) if len(waiting) else due

    def _close_next(self, due: int, now: float) -> Records | None:
        if due <= (closed := self.window.closed):
            return None
        upcoming = self._upcoming(due)
        if upcoming - closed <= RETIRE_HOURS:
            return self._close_hours(closed + 1, due, now)
        if upcoming > due:
            return None
        if closed > NEVER and (self.stations.day_end[self.stations.until >= closed] < closed).any():
            return Records.join(list(self._close_open_days(now)))
        return self._close_hours(upcoming, upcoming, now)

    def _close_hours(self, first: int, due: int, now: float) -> Records:
        stations, records, earlier = self.stations, [], None
        for hour in range(first, due + 1):
            # 1. The hour's readings join the window.
            network = self._roll(hour)
            # 2. Readings that are new since the last close are checked, and reach the fills that depend on them.
            doubts = self._review(network)
            if earlier and (len(doubts.slot) or network.neighbours is not earlier.neighbours):
                records.append(self._fill_some(earlier, now))  # the hours before must not learn of this
            records.append(self._take_in_changes(network, doubts, now))
            # 3. Each active station without a reading is to be filled.
            missing = (self.window.column(hour)["status"] != Status.OBSERVED.value) & (stations.until >= hour)
            slot = np.flatnonzero(missing & self.owns(slice(None)))
            self.notes["fills_due"], earlier = np.concatenate([self.fills_due, key_of(slot, hour)]), network
            # 4. Where it is three in the morning, the day is to close.
            stations.day_due[stations.midnight == closing_midnight(hour)] = True
            if not self._may_fill_later() or self._upcoming(due) - hour > RETIRE_HOURS:
                break
        return Records.join([*records, self._end_hour(network, now)])

    def _roll(self, hour: int) -> Network:
        jumps = hour > self.window.closed + 1
        reported, cells = self.window.roll(hour)
        self.stations.keep_active(reported[is_heard(cells)], hour)
        self._geography.make_moves(hour)
        if hour % 24 == 0 and not jumps:  # their alerts must be ended first
            self.release_retired()
        return self.network()

    def _may_fill_later(self) -> bool:
        return not (
            len(self.fills_due) > FEW_GAPS
            or self.rehearsal.is_due()
            or self.stations.day_due.any()
            or self._geography.expects_moves()
        )

    def _end_hour(self, network: Network, now: float) -> Records:
        fills = self._fill_some(network, now)
        if not len(self.fills_due):
            self.rehearsal.run(network)
        return fills

    def _fill_some(self, network: Network, now: float) -> Records:
        some, self.notes["fills_due"] = self.fills_due[:HOUR_CLOSE_GAPS], self.fills_due[HOUR_CLOSE_GAPS:]
        slot, hour = split_key(some)
        still_missing = np.isnan(self.window.read(slot, hour)["pm25"])  # a late reading may have come since the close
        return self._fill(Stage.LIVE, network, at_own_hour(slot, hour).select(still_missing), now)

    def _close_days(self, now: float) -> Records:
        due = np.flatnonzero(self.stations.day_due)
        due = due[self.stations.midnight[due] == self.stations.midnight[due[0]]][:DAY_CLOSE_SLOTS]
        self.stations.day_due[due] = False
        return self._settle(due, self.window.closed - CLOSE_DELAY_HOURS, now)

    def _close_open_days(self, now: float) -> Iterator[Records]:
        for midnight in np.unique(self.stations.midnight):
            slots = np.flatnonzero(self.stations.midnight == midnight)
            for first in range(0, len(slots), DAY_CLOSE_SLOTS):
                yield self._settle(slots[first : first + DAY_CLOSE_SLOTS], self.window.closed, now)

    def _settle(self, slots: Array, day_end: int, now: float) -> Records:
        owned, records = slots[self.owns(slots)], NO_RECORDS
        if len(owned):
            records = self._fill(Stage.DAILY, self.network(), gaps_to_settle(self, owned, day_end), now)
        self.stations.day_end[slots], self.stations.stale_from[slots] = day_end, FOREVER
        return records

    def _fill(self, stage: Stage, network: Network, gaps: Gaps, now: float) -> Records:
        if not len(gaps.station):
            return NO_RECORDS
        return fill(self, self.profile, stage, network, gaps, self.rehearsal.stretch(stage, gaps.horizon), now)

    def _review(self, network: Network) -> Doubts:
        return self._checks.review(network) if self.settings.checks else NO_DOUBTS

    def _take_in_changes(self, network: Network, doubts: Doubts, now: float) -> Records:
        self._geography.note_new_neighbours()
        changed_from, flagged = self.stations.changed_from, self._flag(doubts, now)
        if not len(changed := np.flatnonzero(changed_from < FOREVER)):
            return flagged
        overdue = self._fill(Stage.LIVE, network, self._overdue(changed[self.owns(changed)]), now)
        stale_from, nearby = self.stations.stale_from, np.append(changed_from, FOREVER)
        np.minimum(stale_from, changed_from, out=stale_from)
        for neighbour in network.neighbours.T:
            np.minimum(stale_from, nearby[neighbour], out=stale_from)
        changed_from[changed] = FOREVER
        return Records.join([flagged, overdue])

    def _flag(self, doubts: Doubts, now: float) -> Records:
        slot, hour, flags = doubts
        if not len(slot):
            return NO_RECORDS
        cells = self.window.read(slot, hour)
        cells["flags"] = flags
        np.minimum.at(self.stations.changed_from, slot, hour)
        return self.publish(slot, hour, cells, now)

    def _overdue(self, slots: Array) -> Gaps:
        """Earlier hours that are owed a record only since a station's first reading came late."""
        first = max(int(self.stations.changed_from[slots].min(initial=FOREVER)), self.window.oldest)
        hours = np.arange(min(first, self.window.closed), self.window.closed)
        status = self.window.block(slots, hours, "status")
        begun = np.logical_or.accumulate(status == Status.OBSERVED.value, axis=1)
        row, column = np.nonzero(begun & (status == Status.EMPTY.value) & (hours <= self.stations.until[slots, None]))
        return at_own_hour(slots[row], hours[column])

    def _refill_retractions(self, records: Records, now: float) -> Records:
        """Follows each retraction in a closed hour with a fill."""
        if not len(unfilled := np.flatnonzero(records.cell["status"] == Status.UNFILLED.value)):
            return records
        slot, hour = records.slot[unfilled], hour_of(records.time[unfilled])
        stored = (hour >= self.window.oldest) & (hour <= self.window.closed)
        slot, hour = split_key(np.unique(key_of(slot[stored], hour[stored])))
        cells = self.window.read(slot, hour)
        bare = (cells["status"] == Status.UNFILLED) & np.isin(cells["flags"], (0, Flag.RETRACTED))
        return Records.join(
            [records, self._fill(Stage.LIVE, self.network(), at_own_hour(slot, hour).select(bare), now)]
        )
