"""One pollutant's part of a step, with no I/O: its engine takes the samples, closes what is due, and publishes."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from airmend.batch.restatement.companion_log import log_messages
from airmend.batch.restatement.differences import Piece
from airmend.batch.restatement.restater import Restater
from airmend.engine.batches import NEVER, Accepted, Entry, Records, Samples, Station
from airmend.inputs.messages.codec import NO_PART, Part
from airmend.kafka.encoding import frame_messages, record_messages
from airmend.kafka.outbox import Messages
from airmend.kafka.reader import Fetched
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.watermark import Watermark
from airmend.outputs.monitoring.metrics import Metrics
from airmend.outputs.pipeline import Pipeline
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

# A step closes hours briefly when live, so that readings wait little, and for longer in a backlog, so commits are few.
LIVE_STEP_S, BACKLOG_STEP_S = 0.01, 0.3
STEP_RECORDS = 10_000
STEP_HOURS = 120  # alerts and daily means must see an hour before it leaves the window
DOWNTIME_S = 20  # a worker that has been stopped or cut off for this long treats it as downtime


class Output(NamedTuple):
    messages: list[Messages]
    alerts: pl.DataFrame
    changes: Entry
    on_commit: Callable[[], None]  # counts it in the metrics


class Filler:
    """Each pollutant has its own clock and watermark, so none waits for another or is closed by another's progress."""

    def __init__(self, pipeline: Pipeline, settings: WorkerSettings, metrics: Metrics) -> None:
        self.pipeline, self._engine, self.pollutant = pipeline, pipeline.engine, pipeline.engine.state.pollutant
        self.cluster, self._settle_s, self._metrics = (
            settings.cluster.for_pollutant(self.pollutant),
            settings.settle_s,
            metrics,
        )
        self.restater = Restater(pipeline, len(settings.pollutants))
        self.busy = self._gave_way = False  # busy: more work is due
        self._taken: list[tuple[Samples, Accepted]] = []  # in this step
        self._resume(time.time())

    def _resume(self, now: float) -> None:
        self._engine.resume(now)
        self.watermark, self._stepped_at = Watermark(self._settle_s, time.monotonic()), now

    def begin_step(self, now: float) -> None:
        if now - self._stepped_at > DOWNTIME_S:
            self._resume(now)

    def take(
        self, described: Sequence[tuple[int, Station]], parts: Mapping[Pollutant, Part], now: float
    ) -> dict[int, str]:
        """Takes one run of messages. Returns why the engine refuses any, by their positions."""
        refused = self._engine.describe([station for _, station in described])
        refusals = {described[at][0]: why for at, why in refused.items()}
        own = parts.get(self.pollutant, NO_PART)
        self._taken.append((own.samples, accepted := self._engine.accept_samples(own.samples, now)))
        refusals |= {int(own.positions[at]): why for at, why in accepted.refused.items()}
        # After its own, since they may give the position of a station that those have just brought in.
        for pollutant, part in parts.items():
            if pollutant is not self.pollutant:
                refused = self._engine.accept_companions(pollutant, part.samples, now)
                refusals |= {int(part.positions[at]): why for at, why in refused.items()}
        return refusals

    def note_sent(self, answers: list[Fetched]) -> None:
        if (corrections := self._engine.state.corrections).count_waiting()[0]:
            corrections.note_sent(min(message.timestamp for one in answers for message in one.messages) / 1000)

    def end_step(
        self, partitions: list[int], answers: list[Fetched], hours: list[Array], now: float, *, may_close: bool
    ) -> Output | None:
        """`hours` are those of this pollutant's samples in each answer. None if there was nothing to do."""
        engine, metrics, topic = self._engine, self._metrics, self.cluster.topic
        taken, self._taken = self._taken, []
        # 1. Due hours close, as far as the partitions allow, and then their days.
        due, closed = engine.due(now) or NEVER, engine.state.window.closed
        for fetched, fetched_hours in zip(answers, hours, strict=True):
            self.watermark.note(fetched, fetched_hours, due, closed, time.monotonic())
        through = self.watermark.through(partitions, due, closed, len(engine.state.stations))
        behind = bool(self.watermark.backlog) or min(due, through) > closed + 2
        # Live readings that arrive during a day close get every other step to themselves.
        self._gave_way = bool(taken) and self.busy and not behind and not self._gave_way
        fills = self._advance(now, through, behind) if may_close and not self._gave_way else []
        self._stepped_at = time.time() if answers or fills else self._stepped_at
        # 2. When the live work is done, the past has its turn.
        piece = None if self.busy else self.restater.advance(now, may_begin=not behind)
        if not fills and piece is None and all(one.position == one.start for one in answers):
            return None
        # 3. Alerts and daily means follow from the records.
        records = Records.join([*(accepted.records for _, accepted in taken), *fills, (piece or Piece()).records])
        derived = self.pipeline.follow(records, now)
        if piece and piece.days is not None:
            derived = derived._replace(days=pl.concat([piece.days, derived.days]))

        def count() -> None:
            metrics.counters.count_published(self.pollutant, records, derived)
            for readings, accepted in () if engine.state.shard else taken:  # the first shard counts for all
                metrics.counters.count_readings(self.pollutant, readings, accepted, now)

        changes = engine.state.changes()
        companions = log_messages(engine.state, changes, now)
        messages = [
            record_messages(topic("records"), records, engine.profile.version, self.pollutant),
            frame_messages(topic("alerts"), derived.alerts),
            frame_messages(topic("daily"), derived.days),
            Messages(topic("companions"), list(companions), list(companions.values()), 0),
        ]
        return Output(messages, derived.alerts, changes, count)

    def _advance(self, now: float, through: int, behind: bool) -> list[Records]:
        engine, count = self._engine, 0
        fills: list[Records] = []
        first, deadline = engine.state.window.closed, time.monotonic() + (BACKLOG_STEP_S if behind else LIVE_STEP_S)
        while time.monotonic() < deadline and count < STEP_RECORDS and engine.state.window.closed - first < STEP_HOURS:
            started, closed, filling = time.monotonic(), engine.closed, engine.is_closing_hour
            # The clock may jump over more hours than the window holds, which only a step's first piece of work may do.
            limit = min(through, first + STEP_HOURS) if fills else through
            records = engine.advance(now, limit)
            self.busy = records is not None or limit < min(through, engine.due(now) or NEVER)
            if records is None:
                break
            fills.append(records)
            count += len(records.time)
            kind = "hour" if filling or engine.closed != closed else "day"
            self._metrics.step_seconds.labels(kind).observe(time.monotonic() - started)
        return fills
