"""One step of a shard, with no I/O: fetched messages go in, and what to commit comes out."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.batch.restatement.differences import Piece
from airmend.batch.restatement.requests import Request
from airmend.batch.restatement.restater import Restater
from airmend.engine.batches import NEVER, Accepted, Entry, Records, Samples
from airmend.engine.stations import stable_key
from airmend.inputs.messages import decode
from airmend.kafka.encoding import Reject, frame_messages, record_messages, reject, reject_messages
from airmend.kafka.outbox import Messages
from airmend.kafka.quarantine import Quarantine
from airmend.kafka.reader import Fetched
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.watermark import Watermark
from airmend.outputs.monitoring.metrics import Metrics
from airmend.outputs.pipeline import Pipeline

# A step closes hours briefly when live, so that readings wait little, and for longer in a backlog, so commits are few.
LIVE_STEP_S, BACKLOG_STEP_S = 0.01, 0.3
STEP_RECORDS = 10_000
STEP_HOURS = 120  # alerts and daily means must see an hour before it leaves the window
DOWNTIME_S = 20  # a worker that has been stopped or cut off for this long treats it as downtime
LOG_APPEND_TIME = 1  # the type of a timestamp that the broker gave
CRASH = "crash", "airmend fails on this message; the worker's log says how"
Taken = list[tuple[Samples, Accepted]]


class Step(NamedTuple):
    outputs: list[Messages]
    changes: Entry
    on_commit: Callable[[], None]  # counts it in the metrics


class Stepper:
    def __init__(self, pipeline: Pipeline, settings: WorkerSettings, quarantine: Quarantine, metrics: Metrics) -> None:
        self.pipeline, self._engine, self._settings = pipeline, pipeline.engine, settings
        self._quarantine, self._metrics, self._topic = quarantine, metrics, settings.cluster.topic
        self.restater = Restater(pipeline)
        self.busy = self._gave_way = False  # busy: more work is due
        self._resume(time.time())

    def _resume(self, now: float) -> None:
        self._engine.resume(now)
        self.watermark, self._stepped_at = Watermark(self._settings.settle_s, time.monotonic()), now

    def step(self, partitions: list[int], answers: list[Fetched]) -> Step | None:
        """None if there was nothing to do."""
        now, engine, metrics, topic = time.time(), self._engine, self._metrics, self._topic
        if now - self._stepped_at > DOWNTIME_S:
            self._resume(now)
        with self.pipeline.lock:
            # 1. Readings and descriptions reach the engine.
            taken, rejects, hours = self._take_in(answers, now)
            # 2. Due hours close, as far as the partitions allow, and then their days.
            due, closed = engine.due(now) or NEVER, engine.state.window.closed
            for fetched, fetched_hours in zip(answers, hours, strict=True):
                self.watermark.note(fetched, fetched_hours, due, closed, time.monotonic())
            through = self.watermark.through(partitions, due, closed, len(engine.state.stations))
            behind = bool(self.watermark.backlog) or min(due, through) > closed + 2
            # Live readings that arrive during a day close get every other step to themselves.
            self._gave_way = bool(taken) and self.busy and not behind and not self._gave_way
            fills = [] if self._gave_way or (self._quarantine.wary and answers) else self._advance(now, through, behind)
            self._stepped_at = time.time() if answers or fills else self._stepped_at
            # 3. When the live work is done, the past has its turn.
            piece = None if self.busy else self.restater.advance(now, may_begin=not behind)
            if not fills and piece is None and all(one.position == one.start for one in answers):
                return None
            # 4. Alerts and daily means follow from the records.
            records = Records.join([*(accepted.records for _, accepted in taken), *fills, (piece or Piece()).records])
            derived = self.pipeline.follow(records, now)
            if piece and piece.days is not None:
                derived = derived._replace(days=pl.concat([piece.days, derived.days]))

        def count() -> None:
            metrics.count_published(records, derived)
            metrics.count_rejects(one["reason"] for one in rejects)
            for readings, accepted in () if engine.state.shard else taken:  # the first shard counts for all
                metrics.count_readings(readings, accepted, now)

        outputs = [
            record_messages(topic("records"), records, engine.profile.version, engine.state.pollutant),
            frame_messages(topic("alerts"), derived.alerts),
            frame_messages(topic("daily"), derived.days),
            reject_messages(topic("rejects"), rejects),
        ]
        return Step(outputs, engine.state.changes(), count)

    def _take_in(self, answers: list[Fetched], now: float) -> tuple[Taken, list[Reject], list[np.ndarray]]:
        """What the engine made of each run of readings, this shard's rejects, and each answer's hours."""
        source, started, taken = self._topic("readings"), time.monotonic(), []
        rejects = [
            reject("lost", str(one.lost), (source, one.partition, one.lost.first)) for one in answers if one.lost
        ]
        if not (messages := [message for fetched in answers for message in fetched.messages]):
            return [], rejects, [np.empty(0, int)] * len(answers)
        shunned = self._quarantine.shunned
        crashes = {at: CRASH for at, one in enumerate(messages) if shunned and (one.partition, one.offset) in shunned}
        values = [None if at in crashes else message.value for at, message in enumerate(messages)]
        # The broker's time of arrival is the same for every shard, whenever it reads. A producer's may be anything.
        arrived = [one.timestamp / 1000 if one.timestamp_type == LOG_APPEND_TIME else now for one in messages]
        decoded = decode(values, np.array(arrived), self._settings.reading)
        faults = {fault.position: (fault.reason, fault.detail) for fault in decoded.rejects} | crashes
        for described, readings, positions in decoded.in_order():
            refused = self._engine.describe([station for _, station in described])
            faults |= {described[at][0]: ("refused", why) for at, why in refused.items()}
            taken.append((readings, accepted := self._engine.accept_samples(readings, now)))
            faults |= {int(positions[at]): ("refused", why) for at, why in accepted.refused.items()}
        if self._engine.state.corrections.count_waiting()[0]:
            self._engine.state.corrections.note_sent(min(one.timestamp for one in messages) / 1000)
        for at, (reason, detail) in sorted(faults.items()):
            if request := Request.read(values[at]):
                if request.name == self._settings.cluster.name:
                    self.restater.take(request)
            elif self._answering_shard(reason, (one := messages[at]).value) == self._engine.state.shard:
                rejects.append(reject(reason, detail, (source, one.partition, one.offset), one.key, one.value))
        self._metrics.step_seconds.labels("readings").observe(time.monotonic() - started)
        ends = np.cumsum([len(fetched.messages) for fetched in answers])
        return taken, rejects, np.split(decoded.readings.hours(), decoded.positions.searchsorted(ends[:-1]))

    def _answering_shard(self, reason: str, value: bytes | None) -> int:
        """Where shards can differ, the one that would have published the record publishes the reject."""
        if reason in ("crash", "future") and self._engine.state.shards > 1:
            with suppress(Exception):  # it names no station, or every shard fails on decoding it
                decoded = decode([value], math.inf, self._settings.reading)
                named = [*decoded.readings.station, *(station.id for _, station in decoded.stations)]
                return stable_key(named[0]) % self._engine.state.shards
        return 0

    def _advance(self, now: float, through: int, behind: bool) -> list[Records]:
        engine, fills, count = self._engine, [], 0
        first, deadline = engine.state.window.closed, time.monotonic() + (BACKLOG_STEP_S if behind else LIVE_STEP_S)
        while time.monotonic() < deadline and count < STEP_RECORDS and engine.state.window.closed - first < STEP_HOURS:
            started, closed, filling = time.monotonic(), engine.closed, len(engine.hours.fills_due)
            self.busy = (records := engine.advance(now, through)) is not None
            if records is None:
                break
            fills.append(records)
            count += len(records.time)
            kind = "hour" if filling or engine.closed != closed else "day"
            self._metrics.step_seconds.labels(kind).observe(time.monotonic() - started)
        return fills
