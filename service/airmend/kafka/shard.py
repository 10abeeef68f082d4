"""A shard's life on one worker: fence its last owner, recover, then fetch, compute and commit until told to stop."""

import asyncio
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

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
SNAPSHOT_PIECES = 32  # in one transaction


class Suspect(Exception):
    """A step failed, perhaps because of a message."""


class Shard:
    def __init__(self, number: int, settings: WorkerSettings, profile: Profile, group: Alone, metrics: Metrics) -> None:
        self.number, self._settings, self._profile, self._group, self._metrics = (
            number,
            settings,
            profile,
            group,
            metrics,
        )
        self.pipeline: Pipeline | None = None  # once it is recovered
        self.committed: dict[int, int] = {}  # the next offset of each input partition
        self.progress_at = time.monotonic()
        self.stopping = False
        self._quarantine = Quarantine()
        self._failures = 0
        # Always the same thread, because the allocator keeps freed memory for each thread that has used it.
        self._thread = partial(asyncio.get_running_loop().run_in_executor, ThreadPoolExecutor(1))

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
                self._failures += 1
                await asyncio.sleep(min(0.1 * 2 ** min(self._failures, 10), LONGEST_RETRY_S))

    async def _own(self) -> None:
        settings, topic = self._settings, self._settings.cluster.topic("readings")
        # Opening the outbox fences whoever else has it, so only the rightful owner may. If the shard moved just then,
        # the new owner is fenced in turn, and finds that it is still the rightful one.
        while not await self._group.confirm(self.number):
            await asyncio.sleep(0.1)
        started = time.monotonic()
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
            if not journal.snapshot_bytes or not settings.transactional_id(self.number):
                await self._snapshot(pipeline, journal, outbox)
            self._metrics.recoveries.inc()
            self._metrics.recovery_seconds.set(seconds := round(time.monotonic() - started, 3))
            log.info("shard recovered", extra={"shard": self.number, "seconds": seconds})
            try:
                self.pipeline = pipeline
                await self._work(pipeline, journal, Reader(client, topic, positions), outbox)
            finally:
                self.pipeline = None

    async def _work(self, pipeline: Pipeline, journal: Journal, reader: Reader, outbox: Outbox) -> None:
        stepper = Stepper(pipeline, self._settings)

        def compute(*fetch: Any) -> tuple[Step, Messages] | None:
            step = stepper.step(*fetch)
            return step and (step, journal.append(pipeline.engine.changes(), self._checkpoint(reader.positions)))

        while not self.stopping:
            # 1. Fetch.
            partitions, asked_at = reader.partitions(), time.monotonic()
            wanted = stepper.gate.to_read(partitions, stepper.busy)
            answers = await reader.fetch(wanted, 0 if stepper.busy else POLL_S) if wanted or not partitions else []
            if ration := self._quarantine.ration(answers):
                reader.positions = reader.positions | {one.partition: one.start for one in answers}
                reader.positions[ration[0].partition], answers = ration[0].position, ration
            # 2. Compute, off the event loop and before any transaction is open.
            try:
                done = await self._thread(compute, partitions, answers, asked_at, self._quarantine.shunned, not ration)
            except (Exception, PanicException) as error:
                if self._quarantine.blame(answers, bool(ration)):
                    raise Suspect from error
                raise RuntimeError("closing an hour failed") from error
            # 3. Commit the output together with the state that it leaves and the offsets that it used.
            if done:
                step, entry = done
                with self._metrics.step_seconds.labels("commit").time():
                    await outbox.commit(step.outputs, [entry])
                self.committed, self._failures = dict(reader.positions), 0
                self._count(step, answers)
            # 4. Now and then, a snapshot replaces the journal.
            if journal.outgrown and not self.stopping:
                await self._snapshot(pipeline, journal, outbox)
            self._metrics.lag.labels(self.number).set(stepper.gate.backlog)
            self._note_progress()

    async def _snapshot(self, pipeline: Pipeline, journal: Journal, outbox: Outbox) -> None:
        parts = journal.snapshot(pipeline.engine.snapshot(), self._checkpoint(self.committed))
        with self._metrics.step_seconds.labels("snapshot").time():
            while some := await self._thread(_take, parts):
                await outbox.commit(*([part] for part in some))
                self._note_progress()

    def _checkpoint(self, positions: dict[int, int]) -> Checkpoint:
        return Checkpoint(self._settings.cluster.topic("readings"), positions, self._settings.shards)

    def _note_progress(self) -> None:
        if not self._failures:  # recovering again and again is not progress
            self.progress_at = time.monotonic()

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
