"""Rebuilds a shard from the state topic."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from airmend.engine.engine import Engine, EngineSettings
from airmend.errors import AirmendError
from airmend.kafka.changelog import Changelog, Checkpoint, DamagedState
from airmend.kafka.reader import open_reader
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.topics import count_partitions, open_admin
from airmend.pipeline import Pipeline
from airmend_models.arrays import Profile

log = logging.getLogger(__name__)


class Recovered(NamedTuple):
    pipeline: Pipeline
    changelog: Changelog
    checkpoint: Checkpoint | None  # None if nothing was stored


@dataclass
class Recovery:
    settings: WorkerSettings
    profile: Profile
    thread: Callable[..., Awaitable[Any]]  # runs a function off the event loop
    note_progress: Callable[[], None]

    async def recover(self, shard: int) -> tuple[Pipeline, Changelog, dict[int, int]]:
        """The shard as its last owner, now fenced, left it, and the next offset of each input partition."""
        settings, topic = self.settings, self.settings.cluster.topic
        pipeline, changelog, checkpoint = await self._read(topic("state"), shard, settings.shards)
        if checkpoint is None and settings.state_from:
            checkpoint = await self._inherit(pipeline.engine, settings.state_from)
        if checkpoint is None:
            log.info("there is no stored state: starting from the oldest reading", extra={"shard": shard})
        elif checkpoint.topic != topic("readings"):
            log.warning("the state was built from %s: reading %s from its start", checkpoint.topic, topic("readings"))
        else:
            return pipeline, changelog, checkpoint.positions
        return pipeline, changelog, {}

    async def _read(self, topic: str, shard: int, shards: int) -> Recovered:
        changelog = Changelog(topic, shard)
        async with open_reader(self.settings.cluster, topic, {}) as reader:
            async for fetched in reader.to_end(shard):
                if fetched.lost:
                    raise DamagedState(changelog.where, str(fetched.lost))
                for message in fetched.messages:
                    changelog.load(message.key, message.value)
                if fetched.messages:
                    self.note_progress()
            [first_offset] = (await reader.consumer.beginning_offsets(reader.consumer.assignment())).values()
        recovered = await self.thread(self._replay, changelog, shard, shards)
        if recovered.checkpoint is None and first_offset > 0:
            raise DamagedState(changelog.where, "its messages have been deleted")
        if recovered.checkpoint and recovered.checkpoint.shards != shards:
            raise AirmendError(
                f"the state in {topic} was written by {recovered.checkpoint.shards} shards, not {shards}: "
                "change the number with a new --state-topic and --state-from"
            )
        return recovered

    def _replay(self, changelog: Changelog, shard: int, shards: int) -> Recovered:
        settings = self.settings
        engine_settings = EngineSettings(settings.grace_s, shard, shards, settings.max_stations, settings.checks)
        engine = Engine(self.profile, engine_settings)
        pipeline, checkpoint = Pipeline(engine, settings.alerts), None
        try:
            for item in changelog.replay():
                if isinstance(item, Checkpoint):
                    checkpoint = item
                else:
                    engine.apply(item)
                self.note_progress()
        except (ValueError, LookupError, TypeError) as error:
            raise DamagedState(changelog.where, f"an entry cannot be applied ({error!r})") from error
        return Recovered(pipeline, changelog, checkpoint)

    async def _inherit(self, engine: Engine, topic: str) -> Checkpoint:
        """Fills an empty engine from all the shards of another state topic."""
        async with open_admin(self.settings.cluster) as admin:
            shards = (await count_partitions(admin)).get(topic, 0)
            [group] = await admin.describe_consumer_groups([topic])
        if group.to_object()["groups"][0]["members"]:
            raise AirmendError(f"workers are still running on {topic}: stop them before using --state-from")
        first = None
        for shard in range(shards):
            old = await self._read(topic, shard, shards)
            first = first or old
            level = (old.checkpoint, old.pipeline.engine.closed) == (first.checkpoint, first.pipeline.engine.closed)
            if not level or len(old.pipeline.engine.fills_due):
                raise AirmendError(
                    f"the shards of {topic} stopped at different points: pause the producers, run the old workers "
                    "until they have no lag, and stop them again"
                )
            if old is not first:
                await self.thread(first.pipeline.engine.merge, old.pipeline.engine)
        if first is None or first.checkpoint is None:
            raise AirmendError(f"--state-from names {topic}, which holds no state")
        for entry in first.pipeline.engine.snapshot():
            await self.thread(engine.apply, entry)
        return first.checkpoint
