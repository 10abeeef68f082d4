"""One step of a shard, with no I/O: fetched messages go in, and what to commit comes out."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from airmend.engine.batches import NEVER, Accepted, Entry, Records, Samples
from airmend.engine.stations import stable_key
from airmend.inputs.messages import decode
from airmend.kafka.encoding import Rejected, frame_messages, record_messages, reject_messages
from airmend.kafka.outbox import Messages
from airmend.kafka.quarantine import Quarantine
from airmend.kafka.reader import Fetched
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.watermark import Watermark
from airmend.metrics import Metrics
from airmend.pipeline import Derived, Pipeline

# How long a step goes on closing hours and days: briefly when live, so that the next reading waits little,
# and longer in a backlog, so that commits are few.
LIVE_STEP_S = 0.01
BACKLOG_STEP_S = 0.3
STEP_RECORDS = 10_000
STEP_HOURS = 120  # alerts and daily means must see an hour before it leaves the window
# A worker that has been stopped or cut off for this long treats it as downtime.
DOWNTIME_S = 20
LOG_APPEND_TIME = 1  # the type of a timestamp that the broker gave


class Step(NamedTuple):
    outputs: list[Messages]
    changes: Entry
    records: Records
    derived: Derived
    taken: list[tuple[Samples, Accepted]]
    rejects: list[Rejected]
    seconds: list[tuple[str, float]]  # of each unit of work, by its kind
    now: float

    def count_in(self, metrics: Metrics) -> None:
        metrics.count_published(self.records, self.derived)
        metrics.count_rejects(rejected.reason for rejected in self.rejects)
        for readings, accepted in self.taken:
            metrics.count_readings(readings, accepted, self.now)
        for kind, seconds in self.seconds:
            metrics.step_seconds.labels(kind).observe(seconds)


class Stepper:
    def __init__(self, pipeline: Pipeline, settings: WorkerSettings, quarantine: Quarantine) -> None:
        self._pipeline, self._engine, self._settings = pipeline, pipeline.engine, settings
        self.busy = False  # more work is due
        self._quarantine, self._gave_way = quarantine, False
        self._resume(time.time())

    def _resume(self, now: float) -> None:
        self._engine.resume(now)
        self.watermark, self._stepped_at = Watermark(self._settings.settle_s, time.monotonic()), now

    def step(self, partitions: list[int], answers: list[Fetched]) -> Step | None:
        """None if there was nothing to do."""
        now, answered_at = time.time(), time.monotonic()
        if now - self._stepped_at > DOWNTIME_S:
            self._resume(now)
        with self._pipeline.lock:
            # 1. Readings and descriptions reach the engine.
            taken, rejects, hours = self._take_in(answers, now)
            seconds = [("readings", time.monotonic() - answered_at)] if taken else []
            # 2. Due hours close, as far as the partitions allow, and then their days.
            due, closed = _hour(self._engine.due(now)), _hour(self._engine.closed)
            for fetched, fetched_hours in zip(answers, hours, strict=True):
                self.watermark.note(fetched, fetched_hours, due, closed, answered_at)
            through = self.watermark.through(partitions, due, closed, len(self._engine.stations))
            behind = bool(self.watermark.backlog) or min(due, through) > closed + 2
            # Live readings that arrive during a day close get every other step to themselves.
            self._gave_way = bool(taken) and self.busy and not behind and not self._gave_way
            may_close = not (self._gave_way or (self._quarantine.wary and answers))
            fills = self._advance(now, through, behind, seconds) if may_close else []
            self._stepped_at = time.time() if answers or seconds else self._stepped_at
            if not seconds and all(one.position == one.start for one in answers):
                return None
            # 3. Alerts and daily means follow from the records.
            records = Records.join([*(accepted.records for _, accepted in taken), *fills])
            derived = self._pipeline.follow(records, now)
        taken = [] if self._engine.shard else taken  # every shard reads every message, and the first counts them
        rejects = [rejected for rejected in rejects if self._answering_shard(rejected) == self._engine.shard]
        rejects += [Rejected("lost", str(one.lost), one.partition, one.lost.first) for one in answers if one.lost]
        topic = self._settings.cluster.topic
        outputs = [
            record_messages(topic("records"), records, self._engine.profile.version),
            frame_messages(topic("alerts"), derived.alerts),
            frame_messages(topic("daily"), derived.days),
            reject_messages(topic("rejects"), topic("readings"), rejects),
        ]
        return Step(outputs, self._engine.changes(), records, derived, taken, rejects, seconds, now)

    def _answering_shard(self, rejected: Rejected) -> int:
        """Where shards can differ, the one that would have published the record publishes the reject."""
        if rejected.reason in ("crash", "future") and self._engine.shards > 1:
            with suppress(Exception):  # it names no station, or every shard fails on decoding it
                decoded = decode([rejected.value], math.inf, self._settings.reading)
                named = [*decoded.readings.station, *(station.id for _, station in decoded.stations)]
                return stable_key(named[0]) % self._engine.shards
        return 0

    def _take_in(
        self, answers: list[Fetched], now: float
    ) -> tuple[list[tuple[Samples, Accepted]], list[Rejected], list[np.ndarray]]:
        """What the engine made of each run of readings, the rejects, and each fetch's hours."""
        if not (messages := [message for fetched in answers for message in fetched.messages]):
            return [], [], [np.empty(0, int)] * len(answers)
        values, faults = [message.value for message in messages], {}
        for at, message in enumerate(messages) if self._quarantine.shunned else ():
            if (message.partition, message.offset) in self._quarantine.shunned:
                values[at], faults[at] = None, ("crash", "airmend fails on this message; the worker's log says how")
        # The broker's time of arrival is the same for every shard, whenever it reads. A producer's may be anything.
        arrived = [one.timestamp / 1000 if one.timestamp_type == LOG_APPEND_TIME else now for one in messages]
        decoded = decode(values, np.array(arrived), self._settings.reading)
        faults = {fault.position: (fault.reason, fault.detail) for fault in decoded.rejects} | faults
        taken = []
        for described, readings, positions in decoded.in_order():
            refused = self._engine.describe([station for _, station in described])
            faults |= {described[at][0]: ("refused", why) for at, why in refused.items()}
            taken.append((readings, accepted := self._engine.accept_samples(readings, now)))
            faults |= {int(positions[at]): ("refused", why) for at, why in accepted.refused.items()}
        faulty = [(faults[at], messages[at]) for at in sorted(faults)]
        rejects = [Rejected(*fault, one.partition, one.offset, one.key, one.value) for fault, one in faulty]
        ends = np.cumsum([len(fetched.messages) for fetched in answers])
        return taken, rejects, np.split(decoded.readings.hours(), decoded.positions.searchsorted(ends[:-1]))

    def _advance(self, now: float, through: int, behind: bool, seconds: list[tuple[str, float]]) -> list[Records]:
        engine, fills, count = self._engine, [], 0
        started, first = time.monotonic(), engine.window.closed
        deadline = started + (BACKLOG_STEP_S if behind else LIVE_STEP_S)
        while started < deadline and count < STEP_RECORDS and engine.window.closed - first < STEP_HOURS:
            closed, filling = engine.closed, len(engine.fills_due)
            records = engine.advance(now, through)
            self.busy = records is not None
            if records is None:
                break
            fills.append(records)
            count += len(records.time)
            seconds.append(("hour" if filling or engine.closed != closed else "day", time.monotonic() - started))
            started = time.monotonic()
        return fills


def _hour(hour: int | None) -> int:
    return NEVER if hour is None else hour
