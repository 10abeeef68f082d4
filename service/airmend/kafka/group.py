"""The consumer group that hands out shards: one for each partition of the state topic."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from airmend.kafka.connection import GOODBYE_S, TROUBLE, open_consumer
from airmend.kafka.settings import WorkerSettings

log = logging.getLogger(__name__)

NO_OFFSET = -1
MIXED_LISTS = (
    "the workers do not all have the same --pollutant list: "
    "a shard's stations get records of a pollutant only once a worker that fills it has the shard"
)


def share_out(shards: int, held: Mapping[str, list[int]]) -> dict[str, list[int]]:
    """Even shares, with as few moves as that allows: a move costs a recovery."""
    owners = {shard: member for member in sorted(held, reverse=True) for shard in held[member] if shard < shards}
    kept = {member: sorted(shard for shard, owner in owners.items() if owner == member) for member in held}
    quota, extra = divmod(shards, len(held))
    members = sorted(held, key=lambda member: (-len(kept[member]), member))
    wanted = {member: quota + (rank < extra) for rank, member in enumerate(members)}
    shares = {member: kept[member][: wanted[member]] for member in members}
    free = iter(sorted(set(range(shards)).difference(*shares.values())))
    return {member: [*share, *islice(free, wanted[member] - len(share))] for member, share in shares.items()}


class Group(RoundRobinPartitionAssignor):
    """A member's view of the group, and its consumer's assignor. The base class only makes the messages."""

    name = "airmend"

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._state, self._readings = settings.cluster.topic("state"), settings.cluster.topic("readings")
        self.consumer: AIOKafkaConsumer | None = None  # none on the embedded broker
        self.shards: set[int] = {0} if settings.embedded else set()
        self.assigned = settings.embedded
        self.member = b""  # changes whenever the group has given us up

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[AIOKafkaConsumer]:
        """Leaving at the end lets a standby take over at once."""
        session_ms = int(self._settings.session_timeout_s * 1000)
        async with open_consumer(
            self._settings.cluster,
            group_id=self._settings.group,
            partition_assignment_strategy=[self],
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=min(session_ms, 30_000),
            heartbeat_interval_ms=session_ms // 10,
        ) as self.consumer:
            # A member's records topics tell the group's leader which pollutants it fills.
            records = [topic for topic, role in self._settings.topics.items() if role == "records"]
            self.consumer.subscribe([self._state, self._readings, *records])
            yield self.consumer

    def metadata(self, topics: Iterable[str]) -> Any:
        metadata = super().metadata(topics)
        metadata.user_data = json.dumps(sorted(self.shards)).encode()
        return metadata

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> Any:
        held = {member: json.loads(metadata.user_data) for member, metadata in members.items()}
        assignments = super().assign(cluster, members)
        if len({frozenset(metadata.subscription) - {self._readings} for metadata in members.values()}) > 1:
            log.warning(MIXED_LISTS)
        for member, share in share_out(self._settings.shards, held).items():
            assignments[member].assignment, assignments[member].user_data = [(self._state, share)], member.encode()
            if 0 in share and self._readings in members[member].subscription:  # so that it may commit their offsets
                assignments[member].assignment += [(self._readings, cluster.partitions_for_topic(self._readings) or [])]
        return assignments

    def on_assignment(self, assignment: Any) -> None:
        self.shards = {place.partition for place in assignment.partitions() if place.topic == self._state}
        self.member, self.assigned = assignment.user_data, True
        if self.consumer:  # shards have consumers of their own, which no rebalance interrupts
            self.consumer.pause(*assignment.partitions())
            for place in assignment.partitions():
                self.consumer.seek(place, 0)

    async def confirm(self, shard: int) -> bool:
        """Whether the broker agrees, now, that we are of the generation that gave us this shard."""
        return await self._commit(self._state, {shard: NO_OFFSET}) and shard in self.shards

    async def report(self, positions: Mapping[int, int]) -> None:
        """Commits offsets for lag dashboards. They are never read back."""
        await self._commit(self._readings, positions)

    async def _commit(self, topic: str, positions: Mapping[int, int]) -> bool:
        offsets = {TopicPartition(topic, number): offset for number, offset in positions.items()}
        with suppress(*TROUBLE):
            if self.consumer and offsets:
                await asyncio.wait_for(self.consumer.commit(offsets), GOODBYE_S)
            return True
        return False
