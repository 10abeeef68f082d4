"""Works through the engine's waiting corrections, a little at a time."""

import logging
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from airmend.batch.restatement.comparison import compare, compare_companions, next_batches, whose
from airmend.batch.restatement.differences import Differences, Piece
from airmend.batch.restatement.plan import Neighbourhoods, Pass, hours_by_station, next_pass
from airmend.batch.restatement.published import Published
from airmend.batch.restatement.requests import Request
from airmend.batch.restatement.rerun import Rerun
from airmend.batch.restatement.wanted import Wanted
from airmend.engine.batches import HOUR_S
from airmend.engine.corrections import RECENT_HOURS, Progress, Span
from airmend.engine.window import key_of, split_key
from airmend.outputs.pipeline import Pipeline
from airmend.outputs.records import time_text

log = logging.getLogger(__name__)

TURN_S = 0.05  # of computing, before live readings have theirs
# Corrections that come together are restated together: work begins once none has come for a while.
QUIET_S, LONGEST_WAIT_S = 1, 60
RETRY_S, OTHER_SHARD_RETRY_S = 60, 2
# Until another shard has published its part of a correction, ours must remember it.
KEEP_FOR_OTHER_SHARDS_S = 3600

Work = Iterator[Wanted | Piece | None]


class Restater:
    """Call `advance` between live steps. Whenever it leaves something in `wanted`, read the topics into that."""

    def __init__(self, pipeline: Pipeline, pollutants: int = 1) -> None:
        """The shard fills so many `pollutants`, each with its own restater."""
        self._engine, self._state, self._tally = pipeline.engine, pipeline.engine.state, pipeline.restated
        self._corrections, self._pollutants = self._state.corrections, pollutants
        self.wanted: Wanted | None = None
        self.reported: set[str] = set()  # requests whose end has been told
        self._work: Work | None = None
        self._now = self._not_before = self._changed_at = self._waiting_since = 0.0
        self._waiting = (0, 0)
        self._awaiting_since: float | None = None
        self._done_with: deque[tuple[float, int]] = deque()  # since when, and the number of the next batch

    @property
    def busy(self) -> bool:
        return self._work is not None

    def take(self, request: Request) -> None:
        state, known = self._state, self._state.stations.known()
        is_meant = not request.pollutants or state.pollutant.name in request.pollutants
        spans = request.spans(known, int(state.first_hour[0]), state.window.closed) if is_meant else []
        hours, unknown = _count_hours(spans)[request.restate], sorted(set(request.stations).difference(known))
        self._corrections.add_spans(spans)
        self._corrections.requests += (Progress(request.restate, state.shard, state.shards, hours, unknown),)

    def progress(self) -> list[Progress]:
        left, waiting_for = _count_hours(self._corrections.spans), self._tally.waiting_for
        about = {"waiting_for": waiting_for, "pollutant": self._state.pollutant.name, "pollutants": self._pollutants}
        return [replace(one, hours_left=left[one.request], **about) for one in self._corrections.requests]

    def advance(self, now: float, *, may_begin: bool) -> Piece | None:
        """None unless the state has changed. What it returns must be committed before the next call."""
        self._now = now
        if self.reported:
            self._corrections.requests = [one for one in self._corrections.requests if one.request not in self.reported]
            self.reported = set()
            return Piece()
        if self._work is None and self._is_due() and may_begin:
            self._work = self._restate()
        if self._work is None:
            return self._forget_readings()
        deadline = time.monotonic() + TURN_S
        try:
            while time.monotonic() < deadline and (self.wanted is None or self.wanted.complete):
                found = next(self._work)
                self.wanted = found if isinstance(found, Wanted) else None
                if isinstance(found, Piece):
                    return found
        except StopIteration:
            self._work = None
        except Exception:  # the live records must not stop for it
            log.exception("a restatement failed", extra=whose(self._state))
            self.give_up("airmend fails on it: see the log")
            return Piece()
        return None

    def give_up(self, why: str) -> None:
        """Drops the work in hand. It stays pending, and is tried again later."""
        self._work = self.wanted = None
        self._not_before, self._tally.waiting_for = self._now + RETRY_S, why
        self._tally.failures += 1

    def _is_due(self) -> bool:
        now, waiting = self._now, self._corrections.count_waiting()
        if waiting != self._waiting:
            self._changed_at, self._waiting_since = now, self._waiting_since if any(self._waiting) else now
            self._waiting = waiting
        quiet = now >= self._changed_at + QUIET_S or now >= self._waiting_since + LONGEST_WAIT_S
        return any(waiting) and quiet and now >= self._not_before and self._engine.closed is not None

    def _restate(self) -> Work:
        corrections, nearby, additions = self._corrections, None, 0
        while any(corrections.count_waiting()):
            # Readings that keep coming must not hold up the spans for ever.
            until = corrections.next_batch
            while corrections.compared_until < until:
                batches = next_batches(corrections)
                yield from compare_companions(self._state, batches)
                not_done = yield from compare(self._state, batches)
                corrections.note_compared(len(batches))
                yield self._count(Piece(not_done=not_done), [])
            # Whatever changes who was near whom also adds a span.
            if nearby is None or additions != corrections.additions:
                nearby, additions = self._find_neighbourhoods(), corrections.additions
                yield None
            last_hour = self._state.window.closed - RECENT_HOURS
            if any(span.first <= last_hour for span in corrections.spans):
                plan = next_pass(corrections.spans, nearby, last_hour)
                if not (yield from self._other_shards_are_level(plan)) or not (yield from self._run(plan)):
                    self._not_before, self._tally.waiting_for = self._now + OTHER_SHARD_RETRY_S, "another shard"
                    return
            self._leave_to_day_close(nearby, max(last_hour, self._state.window.closed - RECENT_HOURS - 24))
            self._tally.waiting_for, self._tally.finished_at = None, self._now
            yield Piece()

    def _find_neighbourhoods(self) -> Neighbourhoods:
        lives = {station: self._state.stations.life(station) for station in self._state.stations.known()}
        spans = [span for span in self._corrections.spans if span.station in lives]
        self._corrections.replace_spans(self._corrections.spans, spans)
        virtual = np.array([self._state.stations.is_virtual(station) for station in lives], bool)
        return Neighbourhoods(lives, virtual, self._engine.profile.max_neighbours)

    def _other_shards_are_level(self, plan: Pass) -> Generator[Published, None, bool]:
        """Whether the topic has each of their stations' first reading in our window, and so all before it."""
        ids = np.array(plan.ids, object)
        slots = self._state.stations.find(ids[~self._state.owns_ids(ids)])
        row, hour, _ = self._state.window.observations(slots := np.sort(slots[slots >= 0]))
        if not len(row):
            return True
        keys = np.sort(key_of(row, hour))
        firsts = np.sort(keys[np.unique(split_key(keys)[0], return_index=True)[1]])
        yield (probe := Published(self._state.stations.ids[slots].tolist(), firsts, self._state.pollutant))
        return bool((probe.cells["status"].astype(bool) | (split_key(firsts)[1] <= probe.expired_until)).all())

    def _run(self, plan: Pass) -> Generator[Wanted | Piece | None, None, bool]:
        """False if another shard must first publish its part of an earlier change, as long as it can be expected to."""
        started, rerun = time.monotonic(), Rerun(self._engine, plan)
        yield from rerun.past.read()
        if not rerun.past.awaits_other_shard:
            self._awaiting_since = None
        elif self._now < (since_s := self._awaiting_since or self._now) + KEEP_FOR_OTHER_SHARDS_S:
            self._awaiting_since = since_s
            return False
        since, until = (time_text(hour * HOUR_S) for hour in (plan.hours.start, plan.hours.stop))
        stations = int((plan.first <= plan.last).sum())
        about = {"from": since, "until": until, "stations": stations} | whose(self._state)
        log.info("restating", extra=about)
        yield from rerun.read()
        yield from rerun.run()
        differences, requests = Differences(self._engine, rerun), {span.request for span in plan.done}
        records = self._tally.records
        for columns in differences.pieces():
            yield self._count(differences.publish(columns, self._now), requests)
        self._corrections.replace_spans(plan.done, [*plan.left, *rerun.spans_left()])
        self._tally.passes += 1
        seconds = round(time.monotonic() - started, 1)
        log.info("restated", extra=about | {"records": self._tally.records - records, "seconds": seconds})
        return True

    def _count(self, restated: Piece, requests: Iterable[str | None]) -> Piece:
        records, days = len(restated.records.time), 0 if restated.days is None else restated.days.height
        counts = {"records": records, "daily_means": days, "not_done": restated.not_done}
        for name, count in counts.items():
            setattr(self._tally, name, getattr(self._tally, name) + count)
        self._corrections.requests = [
            replace(one, **{name: getattr(one, name) + count for name, count in counts.items()})
            if one.request in requests
            else one
            for one in self._corrections.requests
        ]
        if restated.not_done:
            log.warning(
                "could not restate %d hours: what they rest on has expired from the topics, or was never kept",
                restated.not_done,
                extra=whose(self._state),
            )
        return restated

    def _leave_to_day_close(self, nearby: Neighbourhoods, last_hour: int) -> None:
        """Hours after `last_hour` are still in the window, where the live engine can estimate them again itself."""
        if recent := [span for span in self._corrections.spans if span.first > last_hour]:
            first, last = hours_by_station(recent, nearby)
            slots = self._state.stations.find(np.array(nearby.ids, object)[first <= last])
            self._engine.adoption.redo_recent(slots[slots >= 0])
            self._corrections.replace_spans(recent, [])

    def _forget_readings(self) -> Piece | None:
        corrections, keep_s = self._corrections, KEEP_FOR_OTHER_SHARDS_S * (self._state.shards > 1)
        noted = self._done_with[-1][1] if self._done_with else corrections.first_batch
        if noted < corrections.compared_until and not any(corrections.count_waiting()):
            self._done_with.append((self._now, corrections.compared_until))
        if not self._done_with or self._now < self._done_with[0][0] + keep_s:
            return None
        corrections.forget(self._done_with.popleft()[1])
        return Piece()


def _count_hours(spans: Iterable[Span]) -> Counter[str | None]:
    """By request."""
    hours: Counter[str | None] = Counter()
    for span in spans:
        hours[span.request] += span.last - span.first + 1
    return hours
