"""Rebuilds a shard from the state topic."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from aiokafka.client import AIOKafkaClient, CoordinationType
from aiokafka.protocol.admin import DescribeGroupsRequest

from airmend.engine.engine import Engine, EngineSettings
from airmend.errors import AirmendError
from airmend.kafka.journal import Checkpoint, DamagedState, Journal
from airmend.kafka.reader import Reader
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.topics import count_partitions
from airmend.pipeline import Pipeline
from airmend_models.arrays import Profile

log = logging.getLogger(__name__)


class Recovered(NamedTuple):
    pipeline: Pipeline
    journal: Journal
    checkpoint: Checkpoint | None  # None if nothing was stored


class Recovery:
    def __init__(
        self,
        client: AIOKafkaClient,
        settings: WorkerSettings,
        profile: Profile,
        thread: Callable[..., Awaitable[Any]],
        progress: Callable[[], None],
    ) -> None:
        self._client, self._settings, self._profile = client, settings, profile
        self._thread, self._progress = thread, progress

    async def recover(self, shard: int) -> tuple[Pipeline, Journal, dict[int, int]]:
        """The shard as its last owner, now fenced, left it, and the next offset of each input partition."""
        settings, topic = self._settings, self._settings.cluster.topic
        pipeline, journal, checkpoint = await self._read(topic("state"), shard, settings.shards)
        if checkpoint is None and settings.state_from:
            checkpoint = await self._inherit(pipeline.engine, settings.state_from)
        if checkpoint is None:
            log.info("there is no stored state: starting from the oldest reading", extra={"shard": shard})
        elif checkpoint.topic != topic("readings"):
            log.warning("the state was built from %s: reading %s from its start", checkpoint.topic, topic("readings"))
        else:
            return pipeline, journal, checkpoint.positions
        return pipeline, journal, {}

    async def _read(self, topic: str, shard: int, shards: int) -> Recovered:
        await self._client.add_topic(topic)
        reader, journal = Reader(self._client, topic), Journal(topic, shard)
        while True:
            [fetched] = await reader.fetch([shard], wait_s=0)
            if fetched.lost:
                raise DamagedState(journal.where, str(fetched.lost))
            for message in fetched.messages:
                journal.load(message.key, message.value)
            if fetched.position >= fetched.end:
                break
            if fetched.position >= fetched.readable:  # the last owner's transaction is still being settled
                await asyncio.sleep(0.05)
            else:
                self._progress()
        recovered = await self._thread(self._replay, journal, shard, shards)
        if recovered.checkpoint is None and await reader.bound(shard) > 0:
            raise DamagedState(journal.where, "its messages have been deleted")
        if recovered.checkpoint and recovered.checkpoint.shards != shards:
            raise AirmendError(
                f"the state in {topic} was written by {recovered.checkpoint.shards} shards, not {shards}: "
                "change the number with a new --state-topic and --state-from"
            )
        return recovered

    def _replay(self, journal: Journal, shard: int, shards: int) -> Recovered:
        settings = self._settings
        engine_settings = EngineSettings(settings.grace_s, shard, shards, settings.max_stations, settings.checks)
        engine = Engine(self._profile, engine_settings)
        pipeline, checkpoint = Pipeline(engine, settings.alerts), None
        try:
            for item in journal.replay():
                if isinstance(item, Checkpoint):
                    checkpoint = item
                else:
                    engine.apply(item)
                self._progress()
        except (ValueError, LookupError, TypeError) as error:
            raise DamagedState(journal.where, f"an entry cannot be applied ({error!r})") from error
        return Recovered(pipeline, journal, checkpoint)

    async def _inherit(self, engine: Engine, topic: str) -> Checkpoint:
        """Fills an empty engine from all the shards of another state topic."""
        coordinator = await self._client.coordinator_lookup(CoordinationType.GROUP, topic)
        [(_, _, _, _, _, members, *_)] = (await self._client.send(coordinator, DescribeGroupsRequest([topic]))).groups
        if members:
            raise AirmendError(f"workers are still running on {topic}: stop them before using --state-from")
        shards = (await count_partitions(self._client, [topic])).get(topic, 0)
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
                await self._thread(first.pipeline.engine.merge, old.pipeline.engine)
        if first is None or first.checkpoint is None:
            raise AirmendError(f"--state-from names {topic}, which holds no state")
        await self._thread(_copy, first.pipeline.engine, engine)
        return first.checkpoint


def _copy(source: Engine, target: Engine) -> None:
    for entry in source.snapshot():
        target.apply(entry)
