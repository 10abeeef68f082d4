"""A shard's life on one worker: fence its last owner, recover, and run its loop until told to stop or it fails."""

import asyncio
import gc
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial

import faust
import polars as pl
from polars.exceptions import PanicException

from airmend.kafka.connection import DENIED, TROUBLE, explain
from airmend.kafka.group import Group
from airmend.kafka.loop import Loop
from airmend.kafka.outbox import open_outbox
from airmend.kafka.quarantine import Quarantine
from airmend.kafka.recovery import recover
from airmend.kafka.restoring import Restorer
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.step import Step
from airmend.outputs.alerts.alertmanager import Alertmanager
from airmend.outputs.monitoring.metrics import Metrics
from airmend.outputs.pipeline import Pipeline
from airmend_models.arrays import Profile

log = logging.getLogger(__name__)

NO_ALERTS = pl.DataFrame()
LONGEST_RETRY_S = 5
SOUND_AFTER_S = 10  # a shard with nothing to commit has got over its failures after this long
FINISH_S = 15  # how long the step in hand may take once the shard is told to stop. Cutting it short loses nothing


class Shard(faust.Service):
    logger = logging.getLogger("faust")

    def __init__(
        self,
        number: int,
        settings: WorkerSettings,
        profile: Profile,
        group: Group,
        metrics: Metrics,
        alertmanager: Alertmanager,
    ) -> None:
        super().__init__(loop=asyncio.get_running_loop())
        self.number, self._settings, self._group, self._metrics = number, settings, group, metrics
        self._alertmanager = alertmanager
        self.pipelines: list[Pipeline] = []  # one for each pollutant, once they are recovered
        self.committed: dict[int, int] = {}  # the next offset of each input partition
        self._quarantine = Quarantine()
        self._progress_at, self._failures = time.monotonic(), 0  # the failures since it last worked
        # Always the same thread, because the allocator keeps freed memory for each thread that has used it.
        self._thread = partial(self.loop.run_in_executor, ThreadPoolExecutor(1))
        self._restorer = Restorer(settings, profile, self._thread, self._note_progress)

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
        if self.pipelines:  # one that is recovering has nothing to finish
            await asyncio.wait([self._running], timeout=FINISH_S)
        self._metrics.lag.remove(self.number)

    async def _run(self) -> None:
        """What is in memory is never trusted after a failure: the state topic says what was committed."""
        while not self.should_stop:
            try:
                await self._own()
            except (Exception, PanicException) as error:
                if not isinstance(error, MemoryError) and self._quarantine.blame():
                    log.exception("a step failed: looking for the message at fault")
                elif isinstance(error, TROUBLE) and type(error) not in DENIED:
                    log.warning("recovering after an error: %s", explain(error), extra={"shard": self.number})
                else:
                    raise
                self._metrics.failures.inc()
                self._failures += 1
                await self.sleep(min(0.1 * 2 ** min(self._failures, 10), LONGEST_RETRY_S))

    async def _own(self) -> None:
        settings = self._settings
        # Opening the outbox fences whoever else has it, so only the rightful owner may. If the shard moved just then,
        # the new owner is fenced in turn, and finds that it is still the rightful one.
        while not await self._group.confirm(self.number):
            await asyncio.sleep(0.1)
        started, member = time.monotonic(), self._group.member
        gc.collect()  # the state that was given up
        async with (
            open_outbox(settings.cluster, settings.transactional_id(self.number)) as outbox,
            AsyncExitStack() as closing,
        ):
            recovered = await recover(self._restorer, self.number)
            if not await self._group.confirm(self.number):
                return
            loop = Loop(recovered, outbox, settings, self._quarantine, self._metrics, self._thread)
            await loop.start(closing, self._note_progress)
            self._metrics.recoveries.inc()
            self._metrics.recovery_seconds.set(seconds := round(time.monotonic() - started, 3))
            log.info("shard recovered", extra={"shard": self.number, "seconds": seconds})
            try:
                self.pipelines = [one.pipeline for one in recovered.filled]
                await self._work(loop, member)
            finally:
                self.pipelines = []

    async def _work(self, loop: Loop, member: bytes) -> None:
        sound_at = time.monotonic() + SOUND_AFTER_S

        def on_commit(step: Step) -> None:
            self.committed, self._failures = loop.committed, 0
            alerts = {filler.pipeline: output.alerts for filler, output in step.outputs.items()}
            watch.follow([alerts.get(pipeline, NO_ALERTS) for pipeline in self.pipelines])

        self.committed = loop.committed
        with self._alertmanager.watch(self.pipelines) as watch:
            # Once we have been out of the group, another worker may have moved the state on, even if we get it back.
            while not self.should_stop and self._group.member == member:
                # A worker that is cut off from Kafka must not contradict its successor in Alertmanager.
                if watch.is_due and await self._group.confirm(self.number):
                    await self._thread(watch.refresh)
                await loop.turn(on_commit)
                self._failures = 0 if time.monotonic() > sound_at else self._failures
                self._note_progress(loop.heard_at)
