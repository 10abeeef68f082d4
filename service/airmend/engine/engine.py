"""The life of a station-hour: observed at once, or filled when its hour closes and corrected when its day does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from airmend.engine.absences import Absences
from airmend.engine.adoption import Adoption
from airmend.engine.batches import (
    FOREVER,
    NEVER,
    NO_RECORDS,
    Accepted,
    Readings,
    Records,
    Samples,
    Stage,
    Station,
    is_heard,
)
from airmend.engine.clock import NO_TIME, Clock
from airmend.engine.companions import CompanionIntake
from airmend.engine.days import Days
from airmend.engine.events import Events
from airmend.engine.fills import fill
from airmend.engine.geography import Geography
from airmend.engine.hours import Hours
from airmend.engine.intake import Intake
from airmend.engine.limits import RETIRE_DAYS
from airmend.engine.memory import LongMemory
from airmend.engine.quality import NO_DOUBTS, Checks, Doubts
from airmend.engine.sampling import Sampler
from airmend.engine.self_scoring import SelfScoring
from airmend.engine.state import State
from airmend.engine.upgrade import upgrade
from airmend.engine.window import WINDOW_HOURS, split_key
from airmend_models.arrays import Gaps, Network, Profile
from airmend_models.pollutants import PM25, Pollutant

# Calling the estimators costs as much as some dozens of gaps do, so a backlog's hours are filled together up to this.
FEW_GAPS = 128


@dataclass(frozen=True)
class EngineSettings:
    grace_s: float = 1800.0
    shard: int = 0
    shards: int = 1
    max_stations: int = 250_000
    checks: bool = True
    pollutant: Pollutant = PM25
    retire_hours: int = RETIRE_DAYS * 24  # how long a silent station is filled


class Engine:
    """Calls its parts in order. Each part owns its state, and `state` saves and restores them all.

    `now` is always in seconds since 1970. It moves the clock and numbers revisions, and changes no value.
    """

    def __init__(self, profile: Profile, settings: EngineSettings | None = None) -> None:
        self.profile, self.settings = profile, settings or EngineSettings()
        settings = self.settings
        self.state = state = State(settings.max_stations, settings.shard, settings.shards, settings.pollutant)
        self._stations, self._window = state.stations, state.window
        self._longest_step = max(settings.retire_hours, WINDOW_HOURS)  # of hours that close without a reading
        self.clock = Clock(state, self.settings.grace_s)
        self.absences = Absences(state)
        self.hours = Hours(state, self.absences)
        self.days = Days(state)
        self.self_scoring = SelfScoring(state, profile)
        self._geography = Geography(state, profile.max_neighbours)
        self.memory = LongMemory(state, self._geography, profile.remembers)
        self._intake = Intake(state, self._geography, self.clock, self.days, self.absences)
        self._events = Events(state, self._intake, self._geography, self.clock)
        self._sampler = Sampler(state, self._intake)
        self._companions = CompanionIntake(state, self._geography)
        self._checks = Checks(state)
        self.adoption = Adoption(state, self._intake, self.hours, self.days)

    @property
    def closed(self) -> int | None:
        """The last closed hour."""
        return None if self._window.closed == NEVER else self._window.closed

    @property
    def is_closing_hour(self) -> bool:
        """Whether fits or fills of the last closed hour are still to come."""
        return self.memory.any_due() or bool(len(self.hours.fills_due))

    def network(self) -> Network:
        return self._geography.network()._replace(companions=self.state.companions.shown(), memory=self.memory.shown())

    def describe(self, descriptions: Sequence[Station]) -> dict[int, str]:
        """Adds, moves, mutes or retires stations. Returns the reasons for refusals, by position.

        The records that this changes come from the next call of `accept`, `advance` or `finish`.
        """
        upgrade(self.state, self.settings.retire_hours)
        events_of = self._stations.events
        before = {one.id: events_of(one.id) for one in descriptions} if self.state.companions.by_name else {}
        refused = self._events.describe(descriptions)
        self._companions.follow_events(station for station, events in before.items() if events != events_of(station))
        return refused

    def accept(self, readings: Readings, now: float) -> Accepted:
        changed, accepted = self._catch_up(now), self._intake.accept(readings, now)
        return accepted._replace(records=self._follow_up(Records.join([changed, accepted.records]), now))

    def accept_samples(self, samples: Samples, now: float) -> Accepted:
        """As `accept`, for values that may cover less than an hour."""
        changed, accepted = self._catch_up(now), self._sampler.accept(samples, now)
        return accepted._replace(records=self._follow_up(Records.join([changed, accepted.records]), now))

    def accept_companions(self, pollutant: Pollutant, samples: Samples | Readings, now: float) -> dict[int, str]:
        """Takes another pollutant's values, which help fills and make no records. Returns refusals, by position."""
        return self._companions.accept(pollutant, samples)

    def resume(self, now: float) -> None:
        """After downtime, holds back hours that only time would close until the feed has had its grace."""
        self.clock.resume(now)
        self._sampler.resume(now)

    def due(self, now: float) -> int | None:
        """The last hour that the clock would close."""
        due = self.clock.due(now)
        return due if due > NEVER else None

    def advance(self, now: float, through: int | None = None) -> Records | None:
        """Does one piece of due work, closing no hour after `through`. None if there is none."""
        if (records := self._carry_on(now)) is not None:
            return records
        if self.clock.due(now) <= self._window.closed:
            self.clock.look(now)
        due = min(self.clock.due(now), FOREVER if through is None else through)
        if self._sampler.is_idle(now, self.settings.grace_s) and (means := self._release_means(FOREVER, now)):
            return means
        if due <= self._window.closed:
            return None
        return self._release_means(due, now) or self._close_next(due, now)

    def finish(self, now: float = NO_TIME) -> Iterator[Records]:
        """Closes every open hour and day, because no more will come."""
        yield self._follow_up(self._catch_up(now), now)
        yield self._release_means(FOREVER, now) or NO_RECORDS
        self._companions.average_all()
        last = int(self._stations.latest.max(initial=NEVER))
        while (records := self._carry_on(now) or self._close_next(last, now)) is not None:
            yield records
        if self.closed is not None:
            yield self._take_in_changes(network := self.network(), self._review(network), now)
            while self.absences.any_due():
                yield self.absences.publish_some(now)
            yield from self._close_open_days(now)

    def _catch_up(self, now: float) -> Records:
        """With state that has been restored, and with descriptions."""
        upgrade(self.state, self.settings.retire_hours)
        return self._events.take_changes(now)

    def _follow_up(self, records: Records, now: float) -> Records:
        """After readings: the clock may move, and a retraction in a closed hour is filled at once."""
        self.clock.look(now)
        self._events.keep_mutes_current()
        if not len((gaps := self.hours.taken_back(records)).station):
            return records
        return Records.join([records, self._fill(Stage.LIVE, self.network(), gaps, now)])

    def _release_means(self, through: int, now: float) -> Records | None:
        """The means of hours, up to this one, whose last samples will be waited for no longer."""
        records = self._sampler.release(through, now)
        return records and self._follow_up(records, now)

    def _carry_on(self, now: float) -> Records | None:
        """The next piece of what the last close, or the last description, has left to do."""
        if (changed := self._catch_up(now)) is not NO_RECORDS:
            return self._follow_up(changed, now)
        if self.absences.any_due():
            return self.absences.publish_some(now)
        if self.is_closing_hour:
            self.memory.fit_some(network := self.network())
            return self._end_hour(network, now)
        return self._fill(Stage.DAILY, self.network(), self.days.close_due(), now) if self.days.any_due() else None

    def _upcoming(self, due: int) -> int:
        """The next hour that has readings, if there is one."""
        waiting = self._window.waiting_keys
        return int(split_key(waiting[0])[1]) if len(waiting) else due

    def _close_next(self, due: int, now: float) -> Records | None:
        if due <= (closed := self._window.closed):
            return None
        upcoming = self._upcoming(due)
        if upcoming - closed <= self._longest_step:
            return self._close_hours(closed + 1, due, now)
        # The clock jumps over hours in which every station would be retired.
        if upcoming > due:
            return None
        if closed > NEVER and self.days.any_open():
            return Records.join(list(self._close_open_days(now)))
        return self._close_hours(upcoming, upcoming, now)

    def _close_hours(self, first: int, due: int, now: float) -> Records:
        records, earlier = [], None
        for hour in range(first, due + 1):
            # 1. The hour's readings join the window.
            network = self._roll(hour)
            # 2. Readings that are new since the last close are checked, and reach the fills that depend on them.
            doubts = self._review(network)
            if earlier and (len(doubts.slot) or network.neighbours is not earlier.neighbours):
                # The hours before must not learn of this.
                earlier = earlier._replace(memory=network.memory)  # history may have slid
                records.append(self._fill(Stage.LIVE, earlier, self.hours.take_some(), now))
            records.append(self._take_in_changes(network, doubts, now))
            # 3. The hour's gaps are to be filled, and some stations' days to close.
            self.hours.note_close(hour)
            self.days.note_close(hour)
            earlier = network
            if not self._may_fill_later() or self._upcoming(due) - hour > self._longest_step:
                break
        return Records.join([*records, self._end_hour(network, now)])

    def _roll(self, hour: int) -> Network:
        jumps = hour > self._window.closed + 1
        self._companions.average_all()
        if jumps:  # the hours in between get their records as each station returns
            np.minimum(self._stations.until, self._window.closed, out=self._stations.until)
        reported, cells = self._window.roll(hour)
        self._events.note_close(hour)
        self.absences.note_heard(heard := reported[is_heard(cells)], np.full(len(heard), hour))
        self._geography.make_moves(hour)
        if hour % 24 == 0 and not jumps:  # their alerts must be ended first
            self.state.release_retired()
            self._companions.forget_silent()
        self.memory.note_close(network := self.network())
        return network

    def _may_fill_later(self) -> bool:
        return not (
            len(self.hours.fills_due) > FEW_GAPS
            or self.memory.any_due()
            or self.self_scoring.is_due()
            or self.days.any_due()
            or self.absences.any_due()
            or self._geography.expects_moves()
            or self._events.expects_changes()
        )

    def _end_hour(self, network: Network, now: float) -> Records:
        if self.memory.any_due():
            return NO_RECORDS
        fills = self._fill(Stage.LIVE, network, self.hours.take_some(), now)
        if not len(self.hours.fills_due):
            self.self_scoring.run(network)
        return fills

    def _close_open_days(self, now: float) -> Iterator[Records]:
        for slots in self.days.groups():
            yield self._fill(Stage.DAILY, self.network(), self.days.close(slots, self._window.closed), now)

    def _fill(self, stage: Stage, network: Network, gaps: Gaps, now: float) -> Records:
        if not len(gaps.station):
            return NO_RECORDS
        scale = self.self_scoring.interval_scale(stage, gaps.as_of)
        return fill(self.state, self.profile, stage, network, gaps, scale, now)

    def _review(self, network: Network) -> Doubts:
        return self._checks.review(network) if self.settings.checks else NO_DOUBTS

    def _take_in_changes(self, network: Network, doubts: Doubts, now: float) -> Records:
        """Publishes new flags, and tells the hours and days what has changed since the last close."""
        self.days.redo_week(self._geography.take_new_neighbourhoods())
        if (companions_from := self._companions.take_changes()) is not None:
            self.days.note_changes(companions_from, network)
        flagged = self._intake.flag(doubts, now)
        if not ((changed_from := self._stations.take_changes()) < FOREVER).any():
            return flagged
        self.days.note_changes(changed_from, network)
        return Records.join([flagged, self._fill(Stage.LIVE, network, self.hours.overdue(changed_from), now)])
