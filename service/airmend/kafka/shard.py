"""A shard's life on one worker: fence its last owner, recover, then fetch, compute and commit until told to stop."""

import asyncio
import gc
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from itertools import islice

import faust
from polars.exceptions import PanicException

from airmend.kafka.changelog import Changelog, Checkpoint
from airmend.kafka.connection import DENIED, TROUBLE, explain
from airmend.kafka.group import Group
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.quarantine import Quarantine
from airmend.kafka.reader import Fetched, Reader, open_reader
from airmend.kafka.recovery import Recovery
from airmend.kafka.restating import Restating
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.step import Step, Stepper
from airmend.outputs.monitoring.metrics import Metrics
from airmend.outputs.pipeline import Pipeline
from airmend_models.arrays import Profile

log = logging.getLogger(__name__)

POLL_S = 0.25
LONGEST_RETRY_S = 5
SOUND_AFTER_S = 10  # a shard with nothing to commit has got over its failures after this long
FINISH_S = 15  # how long the step in hand may take once the shard is told to stop. Cutting it short loses nothing
SNAPSHOT_PARTS = 4  # in one transaction


class Shard(faust.Service):
    logger = logging.getLogger("faust")

    def __init__(self, number: int, settings: WorkerSettings, profile: Profile, group: Group, metrics: Metrics) -> None:
        super().__init__(loop=asyncio.get_running_loop())
        self.number, self._settings, self._group, self._metrics = number, settings, group, metrics
        self.pipeline: Pipeline | None = None  # once it is recovered
        self.committed: dict[int, int] = {}  # the next offset of each input partition
        self._quarantine = Quarantine()
        self._computing: list[Fetched] = []  # what a step that fails was given
        self._progress_at, self._failures = time.monotonic(), 0  # the failures since it last worked
        # Always the same thread, because the allocator keeps freed memory for each thread that has used it.
        self._thread = partial(self.loop.run_in_executor, ThreadPoolExecutor(1))
        self._recovery = Recovery(settings, profile, self._thread, self._note_progress)

    @property
    def stuck_s(self) -> float:
        """How long it has waited for a partition, been in one step, or done nothing but fail and recover."""
        return time.monotonic() - self._progress_at

    def _note_progress(self, at: float | None = None) -> None:
        if not self._failures:
            self._progress_at = at or time.monotonic()

    async def on_start(self) -> None:
        self._running = self.add_future(self._run())

    async def on_stop(self) -> None:
        if self.pipeline:  # one that is recovering has nothing to finish
            await asyncio.wait([self._running], timeout=FINISH_S)
        self._metrics.lag.remove(self.number)

    async def _run(self) -> None:
        """What is in memory is never trusted after a failure: the state topic says what was committed."""
        while not self.should_stop:
            try:
                await self._own()
            except (Exception, PanicException) as error:
                if not isinstance(error, MemoryError) and self._quarantine.blame(self._computing):
                    log.exception("a step failed: looking for the message at fault")
                elif isinstance(error, TROUBLE) and type(error) not in DENIED:
                    log.warning("recovering after an error: %s", explain(error), extra={"shard": self.number})
                else:
                    raise
                self._metrics.failures.inc()
                self._failures, self._computing = self._failures + 1, []
                await self.sleep(min(0.1 * 2 ** min(self._failures, 10), LONGEST_RETRY_S))

    async def _own(self) -> None:
        settings, cluster = self._settings, self._settings.cluster
        # Opening the outbox fences whoever else has it, so only the rightful owner may. If the shard moved just then,
        # the new owner is fenced in turn, and finds that it is still the rightful one.
        while not await self._group.confirm(self.number):
            await asyncio.sleep(0.1)
        started, member = time.monotonic(), self._group.member
        gc.collect()  # the state that was given up
        async with open_outbox(cluster, settings.transactional_id(self.number)) as self._outbox:
            pipeline, changelog, self.committed = await self._recovery.recover(self.number)
            if not await self._group.confirm(self.number):
                return
            await self._thread(pipeline.engine.state.track_changes)
            # With no fencing, a generation of our own keeps a stale worker's entries out of ours.
            if not changelog.checkpoint or not settings.transactional_id(self.number):
                snapshot = self._snapshot(pipeline, changelog)
                while await self._store_some(snapshot):
                    self._note_progress()
            self._metrics.recoveries.inc()
            self._metrics.recovery_seconds.set(seconds := round(time.monotonic() - started, 3))
            log.info("shard recovered", extra={"shard": self.number, "seconds": seconds})
            try:
                async with open_reader(cluster, cluster.topic("readings"), self.committed) as reader:
                    self.pipeline = pipeline
                    stepper = Stepper(pipeline, settings, self._quarantine, self._metrics)
                    restating = Restating(cluster, stepper.restater, pipeline.engine.state.corrections)
                    async with aclosing(restating):
                        await self._work(stepper, restating, changelog, reader, member)
            finally:
                self.pipeline = None

    async def _work(
        self, stepper: Stepper, restating: Restating, changelog: Changelog, reader: Reader, member: bytes
    ) -> None:
        pipeline, snapshot = stepper.pipeline, None
        sound_at = time.monotonic() + SOUND_AFTER_S
        # Once we have been out of the group, another worker may have moved the state on, even if we get the shard back.
        while not self.should_stop and self._group.member == member:
            # A snapshot takes turns with the steps, so that no reading waits for the whole of it.
            snapshot = snapshot or (self._snapshot(pipeline, changelog) if changelog.outgrown else None)
            if snapshot and not await self._store_some(snapshot):
                snapshot = None
            await restating.take_turn(POLL_S / 5)
            # 1. Fetch.
            reader.assign()
            wanted = stepper.watermark.to_read(reader.partitions, stepper.busy)
            fetched = await reader.fetch(wanted, 0 if snapshot or stepper.busy or stepper.restater.busy else POLL_S)
            for answers in self._quarantine.split(fetched):
                # 2. Compute, off the event loop and before any transaction is open.
                self._computing = answers
                step = await self._thread(stepper.step, reader.partitions, answers)
                self._computing = []
                # 3. Commit the output together with the state that it leaves and the offsets that it used.
                if step:
                    await self._commit(step, answers, changelog)
            self._metrics.lag.labels(self.number).set(stepper.watermark.backlog)
            self._failures = 0 if time.monotonic() > sound_at else self._failures
            self._note_progress(reader.heard_at)

    async def _commit(self, step: Step, answers: list[Fetched], changelog: Changelog) -> None:
        positions = self.committed | {one.partition: one.position for one in answers}
        entry = await self._thread(changelog.append, step.changes, self._checkpoint(positions))
        with self._metrics.step_seconds.labels("commit").time():
            await self._outbox.commit(step.outputs, [entry])
        self.committed, self._failures = positions, 0
        step.on_commit()
        for partition, lost in ((one.partition, one.lost) for one in answers if one.lost):
            log.error("input was lost: %s", lost, extra={"shard": self.number, "partition": partition})
            self._metrics.expired.inc(lost.stop - lost.first)

    def _snapshot(self, pipeline: Pipeline, changelog: Changelog) -> Iterator[Messages]:
        self._metrics.snapshots.inc()
        return changelog.snapshot(pipeline.engine.state.snapshot(), self._checkpoint(self.committed))

    async def _store_some(self, snapshot: Iterator[Messages]) -> bool:
        """False once there is no more of it."""
        with self._metrics.step_seconds.labels("snapshot").time():
            if parts := await self._thread(list, islice(snapshot, SNAPSHOT_PARTS)):
                await self._outbox.commit(*([part] for part in parts))
        return bool(parts)

    def _checkpoint(self, positions: dict[int, int]) -> Checkpoint:
        return Checkpoint(self._settings.cluster.topic("readings"), positions, self._settings.shards)
