"""A shard's loop from one recovery to the next: fetch, compute and commit."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any

from airmend.kafka.committer import Committer
from airmend.kafka.cursor import Cursor, join_level
from airmend.kafka.filler import Filler
from airmend.kafka.outbox import Outbox
from airmend.kafka.quarantine import Quarantine
from airmend.kafka.recovery import Recovered
from airmend.kafka.restating import Restating
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.step import Step, Stepper
from airmend.outputs.monitoring.metrics import Metrics

log = logging.getLogger(__name__)

POLL_S = 0.25


class Loop:
    def __init__(
        self,
        recovered: Recovered,
        outbox: Outbox,
        settings: WorkerSettings,
        quarantine: Quarantine,
        metrics: Metrics,
        thread: Callable[..., Awaitable[Any]],
    ) -> None:
        settings = replace(settings, reading=replace(settings.reading, pollutant=recovered.unnamed))
        self._shard, self._settings, self._quarantine = recovered.shard, settings, quarantine
        self._metrics, self._thread = metrics, thread
        self._restored = {Filler(one.pipeline, settings, metrics): one for one in recovered.filled}
        changelogs = {filler: one.changelog for filler, one in self._restored.items()}
        self._committer = Committer(outbox, changelogs, settings, metrics, thread)
        self._stepper = Stepper(self._shard, settings, quarantine, metrics, recovered.answered)
        self._restatings = {
            filler: Restating(filler.cluster, filler.restater, filler.pipeline.engine.state.corrections)
            for filler in self._restored
        }
        self._cursors = [Cursor([filler], one.positions) for filler, one in self._restored.items()]

    @property
    def heard_at(self) -> float:
        return min(cursor.heard_at for cursor in self._cursors)

    @property
    def committed(self) -> dict[int, int]:
        """The next offset of each input partition, for the pollutant that is furthest behind."""
        return min((cursor.committed for cursor in self._cursors), key=lambda positions: sum(positions.values()))

    async def start(self, closing: AsyncExitStack, note_progress: Callable[[], None]) -> None:
        """Stores what the state topic lacks, and opens the readers, which it leaves to `closing`."""
        for filler, one in self._restored.items():
            await self._thread(one.pipeline.engine.state.track_changes)
            # With no fencing, a generation of our own keeps a stale worker's entries out of ours.
            if not one.is_stored or not self._settings.transactional_id(self._shard):
                self._committer.begin_snapshot(filler, one.positions)
                while await self._committer.store_some_snapshot():
                    note_progress()
        self._cursors = await join_level(self._cursors)
        for cursor in self._cursors:
            await closing.enter_async_context(aclosing(cursor))
            await cursor.open(self._settings.cluster)
        for restating in self._restatings.values():
            await closing.enter_async_context(aclosing(restating))

    async def turn(self, on_commit: Callable[[Step], None]) -> None:
        cursors = self._cursors = await join_level(self._cursors)
        # A snapshot takes turns with the steps, so that no reading waits for the whole of it.
        self._committer.begin_due_snapshot(cursors)
        in_snapshot = await self._committer.store_some_snapshot()
        for restating in self._restatings.values():
            await restating.take_turn(POLL_S / 5)
        wait_s = POLL_S if len(cursors) == 1 else POLL_S / 10  # an idle cursor must not slow one that is catching up
        for cursor in cursors:
            await self._step(cursor, 0 if in_snapshot or any(one.has_work for one in cursors) else wait_s, on_commit)
        self._metrics.lag.labels(self._shard).set(max(cursor.backlog for cursor in cursors))

    async def _step(self, cursor: Cursor, wait_s: float, on_commit: Callable[[Step], None]) -> None:
        # 1. Fetch.
        for answers in self._quarantine.split(await cursor.fetch(wait_s)):
            # 2. Compute, off the event loop and before any transaction is open.
            self._quarantine.computing = answers
            step = await self._thread(self._stepper.step, cursor.fillers, cursor.partitions, answers)
            self._quarantine.computing = []
            if not step:
                continue
            # 3. Commit the output together with the state that it leaves and the offsets that it used.
            positions = cursor.committed | {one.partition: one.position for one in answers}
            for filler, output in step.outputs.items():
                output.messages[:] = await self._restatings[filler].admit(output.messages)
            await self._committer.commit(step, positions)
            cursor.committed = positions
            on_commit(step)
            for partition, lost in ((one.partition, one.lost) for one in answers if one.lost):
                log.error("input was lost: %s", lost, extra={"shard": self._shard, "partition": partition})
                self._metrics.expired.inc(lost.stop - lost.first)
