"""One step of a shard, with no I/O: fetched messages go in, and what to commit comes out."""

import time
from typing import Any, NamedTuple

import numpy as np

from airmend.engine.batches import NEVER, Accepted, Entry, Records, Samples
from airmend.inputs.messages import decode
from airmend.kafka.encoding import Rejected, frame_messages, record_messages, reject_messages
from airmend.kafka.gate import Gate
from airmend.kafka.outbox import Messages
from airmend.kafka.reader import Fetched
from airmend.kafka.settings import WorkerSettings
from airmend.pipeline import Derived, Pipeline

# How long a step goes on closing hours and days: briefly when live, so that the next reading waits little,
# and longer in a backlog, so that commits are few.
LIVE_STEP_S = 0.01
BACKLOG_STEP_S = 0.3
STEP_RECORDS = 10_000
STEP_HOURS = 120  # alerts and daily means must see an hour before it leaves the window
# A worker that has been stopped or cut off for this long treats it as downtime.
DOWNTIME_S = 20

Origin = tuple[int, int]  # a partition and an offset


class Step(NamedTuple):
    outputs: list[Messages]
    changes: Entry
    records: Records
    derived: Derived
    taken: list[tuple[Samples, Accepted]]
    rejects: list[Rejected]
    seconds: list[tuple[str, float]]  # of each unit of work, by its kind
    now: float


class Stepper:
    def __init__(self, pipeline: Pipeline, settings: WorkerSettings) -> None:
        self._pipeline, self._engine, self._settings = pipeline, pipeline.engine, settings
        self.busy = False  # more work is due
        self._gave_way = False
        self._resume(time.time())

    def _resume(self, now: float) -> None:
        self._engine.resume(now)
        self.gate, self._stepped_at = Gate(self._settings.settle_s, time.monotonic()), now

    def step(
        self, partitions: list[int], answers: list[Fetched], asked_at: float, shunned: set[Origin], may_close: bool
    ) -> Step | None:
        """None if there was nothing to do."""
        now, answered_at = time.time(), time.monotonic()
        if now - self._stepped_at > DOWNTIME_S:
            self._resume(now)
        with self._pipeline.lock:
            # 1. Readings and descriptions reach the engine.
            taken, rejects, hours = self._take_in(answers, shunned, now)
            seconds = [("readings", time.monotonic() - answered_at)] if taken else []
            # 2. Due hours close, as far as the partitions allow, and then their days.
            due, closed = _hour(self._engine.due(now)), _hour(self._engine.closed)
            for fetched, fetched_hours in zip(answers, hours, strict=True):
                self.gate.note(fetched, fetched_hours, due, closed, asked_at, answered_at)
            through = self.gate.through(partitions, due, closed, len(self._engine.stations))
            behind = bool(self.gate.backlog) or min(due, through) > closed + 2
            # Live readings that arrive during a day close get every other step to themselves.
            self._gave_way = bool(taken) and self.busy and not behind and not self._gave_way
            fills = self._advance(now, through, behind, seconds) if may_close and not self._gave_way else []
            self._stepped_at = time.time()
            if not seconds and all(one.position == one.start for one in answers):
                return None
            # 3. Alerts and daily means follow from the records.
            records = Records.join([*(accepted.records for _, accepted in taken), *fills])
            derived = self._pipeline.follow(records, now)
        if self._engine.shard:  # every shard reads every message, and the first answers for them
            taken, rejects = [], []
        rejects += [Rejected("lost", str(one.lost), one.partition, one.lost.first) for one in answers if one.lost]
        topic = self._settings.cluster.topic
        outputs = [
            record_messages(topic("records"), records, self._engine.profile.version),
            frame_messages(topic("alerts"), derived.alerts),
            frame_messages(topic("daily"), derived.days),
            reject_messages(topic("rejects"), topic("readings"), rejects),
        ]
        return Step(outputs, self._engine.changes(), records, derived, taken, rejects, seconds, now)

    def _take_in(
        self, answers: list[Fetched], shunned: set[Origin], now: float
    ) -> tuple[list[tuple[Samples, Accepted]], list[Rejected], list[np.ndarray]]:
        """What the engine made of each run of readings, the rejects, and each fetch's hours."""
        rejects = []
        messages: list[Any] = []
        starts = [0]
        for fetched in answers:
            messages += fetched.messages
            starts.append(len(messages))
        if not messages:
            return [], [], [np.empty(0, int)] * len(answers)
        partition = np.repeat([fetched.partition for fetched in answers], np.diff(starts))

        values, faults = [message.value for message in messages], {}
        for at, message in enumerate(messages) if shunned else ():
            if (partition[at], message.offset) in shunned:
                values[at], faults[at] = None, ("crash", "airmend fails on this message; the worker's log says how")
        decoded = decode(values, now, self._settings.reading)
        faults = {fault.position: (fault.reason, fault.detail) for fault in decoded.rejects} | faults
        taken = []
        for described, readings, positions in decoded.in_order():
            refused = self._engine.describe([station for _, station in described])
            faults |= {described[at][0]: ("refused", why) for at, why in refused.items()}
            taken.append((readings, accepted := self._engine.accept_samples(readings, now)))
            faults |= {int(positions[at]): ("refused", why) for at, why in accepted.refused.items()}

        for at, fault in sorted(faults.items()):
            rejects.append(
                Rejected(*fault, int(partition[at]), messages[at].offset, messages[at].key, messages[at].value)
            )
        return taken, rejects, np.split(decoded.readings.hours(), decoded.positions.searchsorted(starts[1:-1]))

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
