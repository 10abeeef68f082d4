"""Commits a shard's steps and snapshots, and keeps each pollutant's changelog."""

from collections.abc import Awaitable, Callable, Iterator
from itertools import islice
from typing import Any

from airmend.engine.batches import Entry
from airmend.kafka.changelog import Changelog, Checkpoint
from airmend.kafka.cursor import Cursor
from airmend.kafka.encoding import reject_messages
from airmend.kafka.filler import Filler
from airmend.kafka.outbox import Messages, Outbox
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.step import Step
from airmend.outputs.monitoring.metrics import Metrics

SNAPSHOT_PARTS = 4  # in one transaction


class Committer:
    def __init__(
        self,
        outbox: Outbox,
        changelogs: dict[Filler, Changelog],
        settings: WorkerSettings,
        metrics: Metrics,
        thread: Callable[..., Awaitable[Any]],
    ) -> None:
        self._outbox, self._changelogs, self._settings = outbox, changelogs, settings
        self._metrics, self._thread = metrics, thread
        self._snapshot: Iterator[Messages] | None = None  # one pollutant's at a time

    async def commit(self, step: Step, positions: dict[int, int]) -> None:
        """The output of all its pollutants, together with the states that it leaves and the offsets that it used."""
        changes = {filler: output.changes for filler, output in step.outputs.items()}
        entries = await self._thread(self._append, changes, positions)
        outputs = [messages for output in step.outputs.values() for messages in output.messages]
        with self._metrics.step_seconds.labels("commit").time():
            rejects = reject_messages(self._settings.cluster.topic("rejects"), step.rejects)
            await self._outbox.commit([*outputs, rejects], entries)
        self._metrics.count_rejects(one["reason"] for one in step.rejects)
        for output in step.outputs.values():
            output.on_commit()

    def begin_snapshot(self, filler: Filler, positions: dict[int, int]) -> None:
        self._metrics.snapshots.inc()
        entries = filler.pipeline.engine.state.snapshot()
        self._snapshot = self._changelogs[filler].snapshot(entries, self._checkpoint(positions))

    def begin_due_snapshot(self, cursors: list[Cursor]) -> None:
        for cursor in cursors:
            for filler in cursor.fillers:
                if not self._snapshot and self._changelogs[filler].outgrown:
                    self.begin_snapshot(filler, cursor.committed)

    async def store_some_snapshot(self) -> bool:
        """False once there is no more of it."""
        if self._snapshot:
            with self._metrics.step_seconds.labels("snapshot").time():
                if parts := await self._thread(list, islice(self._snapshot, SNAPSHOT_PARTS)):
                    await self._outbox.commit(*([part] for part in parts))
                else:
                    self._snapshot = None
        return self._snapshot is not None

    def _append(self, changes: dict[Filler, Entry], positions: dict[int, int]) -> list[Messages]:
        checkpoint = self._checkpoint(positions)
        return [self._changelogs[filler].append(entry, checkpoint) for filler, entry in changes.items()]

    def _checkpoint(self, positions: dict[int, int]) -> Checkpoint:
        settings = self._settings
        return Checkpoint(
            settings.cluster.topic("readings"), positions, settings.shards, settings.reading.pollutant.name
        )
