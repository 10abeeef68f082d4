"""The consumer group that hands out shards: one for each partition of the state topic."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any

from aiokafka import OffsetAndMetadata, TopicPartition, errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.consumer.subscription_state import SubscriptionState
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata
from aiokafka.protocol.group import HeartbeatRequest

from airmend.errors import AirmendError
from airmend.kafka.connection import BROKER_TIMEOUT_S, TROUBLE, connected
from airmend.kafka.outbox import GOODBYE_S
from airmend.kafka.settings import WorkerSettings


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


class Alone:
    """No group, for the embedded broker."""

    def __init__(self) -> None:
        self.shards: frozenset[int] | None = frozenset([0])  # None until the first assignment

    @property
    def member(self) -> str:
        """Changes whenever the group has given us up."""
        return ""

    def check(self) -> None:
        """Raises what has gone wrong in the background."""

    async def confirm(self, shard: int) -> bool:
        return True

    async def report(self, topic: str, positions: Mapping[int, int]) -> None:
        """Commits offsets for lag dashboards. They are never read back."""


class Group(Alone):
    """A member, which is also its own assignor. aiokafka's sticky one shares its memory between all consumers."""

    name = "airmend"

    def __init__(self, client: AIOKafkaClient, settings: WorkerSettings) -> None:
        self._client, self._settings = client, settings
        self.shards = None
        self._reported: Mapping[int, int] = {}
        self._join_by = time.monotonic() + settings.session_timeout_s + BROKER_TIMEOUT_S
        self._subscription = SubscriptionState()
        self._subscription.register_fetch_waiters(set())  # this member fetches nothing
        self._subscription.subscribe({settings.cluster.topic("state")})
        self.coordinator = GroupCoordinator(
            client,
            self._subscription,
            group_id=settings.group,
            session_timeout_ms=int(settings.session_timeout_s * 1000),
            rebalance_timeout_ms=int(min(settings.session_timeout_s, 30) * 1000),
            heartbeat_interval_ms=int(settings.session_timeout_s * 100),
            max_poll_interval_ms=math.inf,  # however long a day close takes, heartbeats alone keep us in
            enable_auto_commit=False,
            assignors=[self],
        )

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        return ConsumerProtocolMemberMetadata(0, list(topics), json.dumps(sorted(self.shards or ())).encode())

    def assign(self, _cluster: Any, members: Mapping[str, Any]) -> dict[str, ConsumerProtocolMemberAssignment]:
        held = {member: json.loads(metadata.user_data) for member, metadata in members.items()}
        topic = self._settings.cluster.topic("state")
        shares = share_out(self._settings.shards, held)
        return {member: ConsumerProtocolMemberAssignment(0, [(topic, share)], b"") for member, share in shares.items()}

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self.shards = frozenset(place.partition for place in assignment.partitions())

    @property
    def member(self) -> str:
        return str(self.coordinator.member_id)

    def check(self) -> None:
        self.coordinator.check_errors()
        if self.shards is None and time.monotonic() > self._join_by:
            raise AirmendError(
                f"cannot join the consumer group {self._settings.group}: check the broker's offsets.topic.* settings"
            )

    async def confirm(self, shard: int) -> bool:
        """Whether the broker agrees, now, that we are of the generation that gave us this shard."""
        coordinator = self.coordinator
        if self._subscription.reassignment_in_progress or shard not in (self.shards or ()):
            return False
        beat = HeartbeatRequest(coordinator.group_id, coordinator.generation, coordinator.member_id)
        try:
            answer = await self._client.send(coordinator.coordinator_id, beat, group=ConnectionGroup.COORDINATION)
        except errors.KafkaError:
            return False
        return not answer.error_code

    async def report(self, topic: str, positions: Mapping[int, int]) -> None:
        if positions == self._reported or self._subscription.reassignment_in_progress:
            return
        offsets = {TopicPartition(topic, number): OffsetAndMetadata(offset, "") for number, offset in positions.items()}
        with suppress(*TROUBLE):
            await asyncio.wait_for(self.coordinator.commit_offsets(None, offsets), GOODBYE_S)
            self._reported = positions


@asynccontextmanager
async def membership(settings: WorkerSettings) -> AsyncIterator[Alone]:
    if settings.embedded:
        yield Alone()
        return
    async with connected(settings.cluster, settings.cluster.topic("state")) as client:
        group = Group(client, settings)
        try:
            yield group
        finally:
            with suppress(*TROUBLE):  # leaving lets a standby take over at once
                await asyncio.wait_for(group.coordinator.close(), GOODBYE_S)
