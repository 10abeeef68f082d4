"""Rebuilds a shard from the state topic."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from airmend.engine.batches import Entry
from airmend.engine.engine import Engine, EngineSettings
from airmend.kafka.changelog import Changelog, Checkpoint, DamagedState
from airmend.kafka.reader import open_reader
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.topics import check_shards, count_partitions, open_admin
from airmend.outputs.pipeline import Pipeline
from airmend_models.arrays import Profile
from airmend_models.errors import AirmendError

log = logging.getLogger(__name__)


@dataclass
class Recovery:
    settings: WorkerSettings
    profile: Profile
    thread: Callable[..., Awaitable[Any]]  # runs a function off the event loop
    note_progress: Callable[[], None]

    async def recover(self, shard: int) -> tuple[Pipeline, Changelog, dict[int, int]]:
        """The shard as its last owner, now fenced, left it, and the next offset of each input partition."""
        settings, topic = self.settings, self.settings.cluster.topic
        pipeline, changelog = await self._read(topic("state"), shard, settings.shards)
        if not (checkpoint := changelog.checkpoint) and settings.state_from:
            checkpoint = await self._inherit(pipeline.engine, settings.state_from)
        if checkpoint and checkpoint.topic == topic("readings"):
            return pipeline, changelog, checkpoint.positions
        if checkpoint:
            log.warning("the state was built from %s: reading %s from its start", checkpoint.topic, topic("readings"))
        else:
            log.info("there is no stored state: starting from the oldest reading", extra={"shard": shard})
        return pipeline, changelog, {}

    async def _read(self, topic: str, shard: int, shards: int) -> tuple[Pipeline, Changelog]:
        settings, changelog = self.settings, Changelog(topic, shard)
        stored: dict[bytes, bytes | None] = {}
        async with open_reader(settings.cluster, topic, {}) as reader:
            async for fetched in reader.to_end(shard):
                if fetched.lost:
                    raise DamagedState(changelog.where, str(fetched.lost))
                stored |= {message.key or b"": message.value for message in fetched.messages}
                if fetched.messages:
                    self.note_progress()
            [first_offset] = (await reader.consumer.beginning_offsets(reader.consumer.assignment())).values()
        engine_settings = EngineSettings(
            settings.grace_s,
            shard,
            shards,
            settings.max_stations,
            settings.checks,
            retire_hours=24 * settings.retire_days,
        )
        pipeline = Pipeline(Engine(self.profile, engine_settings), settings.alerts)
        try:
            await self.thread(self._apply, changelog.replay(stored), pipeline.engine)
        except (ValueError, LookupError, TypeError) as error:
            raise DamagedState(changelog.where, f"an entry cannot be applied ({error!r})") from error
        if not changelog.checkpoint and first_offset > 0:
            raise DamagedState(changelog.where, "its messages have been deleted")
        if changelog.checkpoint:
            check_shards(topic, changelog.checkpoint.shards, shards)
        return pipeline, changelog

    def _apply(self, entries: Iterable[Entry], engine: Engine) -> None:
        for entry in entries:
            engine.state.apply(entry)
            self.note_progress()

    async def _inherit(self, engine: Engine, topic: str) -> Checkpoint:
        """Fills an empty engine from all the shards of another state topic."""
        async with open_admin(self.settings.cluster) as admin:
            shards = (await count_partitions(admin)).get(topic, 0)
            [group] = await admin.describe_consumer_groups([topic])
        if group.to_object()["groups"][0]["members"]:
            raise AirmendError(f"workers are still running on {topic}: stop them before using --state-from")
        if not shards or not (checkpoint := (first := await self._read(topic, 0, shards))[1].checkpoint):
            raise AirmendError(f"--state-from names {topic}, which holds no state")
        merged = first[0].engine
        for shard in range(1, shards):
            pipeline, changelog = await self._read(topic, shard, shards)
            level = (changelog.checkpoint, pipeline.engine.closed) == (checkpoint, merged.closed)
            if not level or _has_work(pipeline.engine) or _has_work(merged):
                raise AirmendError(
                    f"the shards of {topic} stopped at different points: pause the producers, run the old workers "
                    "until they have no lag and nothing to restate, and stop them again"
                )
            await self.thread(merged.state.merge, pipeline.engine.state)
        await self.thread(self._apply, merged.state.snapshot(), engine)
        return checkpoint


def _has_work(engine: Engine) -> bool:
    """Each shard has its own, which a merged state would lose."""
    return bool(len(engine.hours.fills_due)) or any(engine.state.corrections.count_waiting())
