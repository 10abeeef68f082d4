"""A shard's life on one worker: fence its last owner, recover, then fetch, compute and commit until told to stop."""

import asyncio
import gc
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from polars.exceptions import PanicException

from airmend.kafka.connection import DENIED, TROUBLE, connected, explain
from airmend.kafka.group import Alone
from airmend.kafka.journal import Checkpoint, Journal
from airmend.kafka.outbox import Messages, NoTransactions, Outbox, open_outbox
from airmend.kafka.quarantine import Quarantine
from airmend.kafka.reader import Fetched, Reader
from airmend.kafka.recovery import Recovery
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.step import Step, Stepper
from airmend.metrics import Metrics
from airmend.pipeline import Pipeline
from airmend_models.arrays import Profile

log = logging.getLogger(__name__)

POLL_S = 0.25
LONGEST_RETRY_S = 5
SOUND_AFTER_S = 10  # a shard with nothing to commit has got over its failures after this long
SNAPSHOT_PIECES = 6  # in one transaction


class Suspect(Exception):
    """A step failed, perhaps because of a message."""


class Shard:
    def __init__(self, number: int, settings: WorkerSettings, profile: Profile, group: Alone, metrics: Metrics) -> None:
        self.number, self._settings, self._profile = number, settings, profile
        self._group, self._metrics = group, metrics
        self.pipeline: Pipeline | None = None  # once it is recovered
        self.committed: dict[int, int] = {}  # the next offset of each input partition
        self.stopping = False
        self._quarantine = Quarantine()
        self._progress_at = time.monotonic()
        self._failures: list[float] = []  # their times, since it last worked
        # Always the same thread, because the allocator keeps freed memory for each thread that has used it.
        self._thread = partial(asyncio.get_running_loop().run_in_executor, ThreadPoolExecutor(1))

    @property
    def stuck_s(self) -> float:
        """How long it has made no progress, or has done nothing but fail and recover."""
        return time.monotonic() - (self._failures[0] if len(self._failures) > 2 else self._progress_at)

    async def run(self, proven: bool) -> None:
        """What is in memory is never trusted after a failure: the state topic says what was committed.

        A broker that has not `proven` to work is not waited for.
        """
        while not self.stopping:
            try:
                await self._own()
            except Suspect as failure:
                log.error("a step failed: looking for the message at fault", exc_info=failure.__cause__)
                self._metrics.failures.inc()
            except TROUBLE as error:
                if type(error) in DENIED or (isinstance(error, NoTransactions) and not proven and not self.committed):
                    raise
                log.warning("recovering after an error: %s", explain(error), extra={"shard": self.number})
                self._metrics.failures.inc()
                self._failures.append(time.monotonic())
                await asyncio.sleep(min(0.1 * 2 ** min(len(self._failures), 10), LONGEST_RETRY_S))

    async def _own(self) -> None:
        settings, topic = self._settings, self._settings.cluster.topic("readings")
        # Opening the outbox fences whoever else has it, so only the rightful owner may. If the shard moved just then,
        # the new owner is fenced in turn, and finds that it is still the rightful one.
        while not await self._group.confirm(self.number):
            await asyncio.sleep(0.1)
        started, member = time.monotonic(), self._group.member
        gc.collect()  # the state that was given up
        async with (
            open_outbox(settings.cluster, settings.transactional_id(self.number)) as outbox,
            connected(settings.cluster, topic) as client,
        ):
            recovery = Recovery(client, settings, self._profile, self._thread, self._note_progress)
            pipeline, journal, positions = await recovery.recover(self.number)
            if not await self._group.confirm(self.number):
                return
            self.committed = positions
            await self._thread(pipeline.engine.track_changes)
            # With no fencing, a generation of our own keeps a stale worker's entries out of ours.
            if journal.empty or not settings.transactional_id(self.number):
                snapshot = self._snapshot(pipeline, journal)
                while await self._store_some(snapshot, outbox):
                    self._note_progress()
            self._metrics.recoveries.inc()
            self._metrics.recovery_seconds.set(seconds := round(time.monotonic() - started, 3))
            log.info("shard recovered", extra={"shard": self.number, "seconds": seconds})
            try:
                self.pipeline = pipeline
                await self._work(pipeline, journal, Reader(client, topic, positions), outbox, member)
            finally:
                self.pipeline = None

    async def _work(self, pipeline: Pipeline, journal: Journal, reader: Reader, outbox: Outbox, member: str) -> None:
        stepper, started = Stepper(pipeline, self._settings), time.monotonic()
        snapshot: Iterator[Messages] | None = None
        # Once we have been out of the group, another worker may have moved the state on, even if we get the shard back.
        while not self.stopping and self._group.member == member:
            # A snapshot takes turns with the steps, so that no reading waits for the whole of it.
            if not snapshot and journal.outgrown:
                snapshot = self._snapshot(pipeline, journal)
            if snapshot and not await self._store_some(snapshot, outbox):
                snapshot = None
            await self._step(stepper, journal, reader, outbox, 0 if snapshot or stepper.busy else POLL_S)
            self._metrics.lag.labels(self.number).set(stepper.gate.backlog)
            self._note_progress()
            if self._progress_at > started + SOUND_AFTER_S:
                self._failures = []

    async def _step(self, stepper: Stepper, journal: Journal, reader: Reader, outbox: Outbox, wait_s: float) -> None:
        # 1. Fetch.
        partitions, asked_at = reader.partitions(), time.monotonic()
        wanted = stepper.gate.to_read(partitions, stepper.busy)
        answers = await reader.fetch(wanted, wait_s) if wanted or not partitions else []
        if ration := self._quarantine.ration(answers):
            reader.positions |= {one.partition: one.start for one in answers}
            reader.positions |= {one.partition: one.position for one in ration}
            answers = ration
        # 2. Compute, off the event loop and before any transaction is open.
        try:
            step = await self._thread(stepper.step, partitions, answers, asked_at, self._quarantine.shunned, not ration)
        except (Exception, PanicException) as error:
            if not isinstance(error, MemoryError) and self._quarantine.blame(answers, bool(ration)):
                raise Suspect from error
            raise
        if step is None:
            return
        # 3. Commit the output together with the state that it leaves and the offsets that it used.
        entry = await self._thread(journal.append, step.changes, self._checkpoint(reader.positions))
        with self._metrics.step_seconds.labels("commit").time():
            await outbox.commit(step.outputs, [entry])
        self.committed, self._failures = dict(reader.positions), []
        self._count(step, answers)

    def _snapshot(self, pipeline: Pipeline, journal: Journal) -> Iterator[Messages]:
        self._metrics.snapshots.inc()
        return journal.snapshot(pipeline.engine.snapshot(), self._checkpoint(self.committed))

    async def _store_some(self, snapshot: Iterator[Messages], outbox: Outbox) -> bool:
        """False once there is no more of it."""
        with self._metrics.step_seconds.labels("snapshot").time():
            if parts := await self._thread(_take, snapshot):
                await outbox.commit(*([part] for part in parts))
        return bool(parts)

    def _checkpoint(self, positions: dict[int, int]) -> Checkpoint:
        return Checkpoint(self._settings.cluster.topic("readings"), positions, self._settings.shards)

    def _note_progress(self) -> None:
        self._progress_at = time.monotonic()

    def _count(self, step: Step, answers: list[Fetched]) -> None:
        metrics = self._metrics
        metrics.count_published(step.records, step.derived)
        metrics.count_rejects(rejected.reason for rejected in step.rejects)
        for readings, accepted in step.taken:
            metrics.count_readings(readings, accepted, step.now)
        for kind, seconds in step.seconds:
            metrics.step_seconds.labels(kind).observe(seconds)
        for fetched in answers:
            if fetched.lost:
                log.error(
                    "input was lost: %s", fetched.lost, extra={"shard": self.number, "partition": fetched.partition}
                )
                metrics.expired.inc(fetched.lost.stop - fetched.lost.first)


def _take(parts: Iterator[Messages]) -> list[Messages]:
    """As many parts of a snapshot as make a transaction of a good size."""
    taken, size = [], 0
    for part in parts:
        taken.append(part)
        if (size := size + len(part.keys)) >= SNAPSHOT_PIECES:
            break
    return taken
