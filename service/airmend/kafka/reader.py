"""Reads a topic's committed messages, a fetch at a time.

AIOKafkaConsumer spends more on wrapping a message than airmend does on decoding it, drops what it has fetched when a
partition is paused, and cannot say when a partition was last seen at its end. So we send the fetch requests ourselves.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, connected
from airmend.kafka.unpacking import Lost, Room, unpack

READ_COMMITTED = 1
FETCH_BYTES = 1536 * 1024
PARTITION_BYTES = 1024**2
RETRY_S = 0.2


class Fetched(NamedTuple):
    """One partition's answer."""

    partition: int
    messages: list[Any]  # aiokafka's records, with a key, a value and an offset
    start: int  # the offset that was asked for
    position: int  # the next offset to read
    readable: int  # the end of what is committed
    end: int  # the end, with open transactions
    lost: Lost | None = None


class Reader:
    def __init__(self, client: AIOKafkaClient, topic: str, positions: Mapping[int, int] | None = None) -> None:
        """A partition with no position is read from its oldest message."""
        self._client, self.topic = client, topic
        self.positions = dict(positions or {})
        self._served_at: dict[int, float] = {}

    def partitions(self) -> list[int]:
        return sorted(self._client.cluster.partitions_for_topic(self.topic) or self.positions)

    async def fetch(self, partitions: Collection[int], wait_s: float = 0) -> list[Fetched]:
        """An answer from each partition whose leader is up. Raises TimeoutError if none has been for a long time."""
        async with asyncio.timeout(BROKER_TIMEOUT_S):
            while True:
                by_leader = defaultdict(list)
                # A fetch fills up from the first partitions, so those that were served last go to the back.
                for partition in sorted(partitions, key=lambda number: self._served_at.get(number, 0)):
                    by_leader[self._leader(partition)].append(partition)
                # A reading on one broker must not wait long for a poll of another to run out.
                wait_ms = int(wait_s * 1000 / (1 if len(by_leader) < 2 else 5))
                asks = (self._ask(leader, held, wait_ms, len(by_leader)) for leader, held in by_leader.items())
                answers = [fetched for answer in await asyncio.gather(*asks) for fetched in answer]
                if len(answers) < max(len(partitions), 1):
                    self._client.force_metadata_update()
                if answers:
                    return sorted(answers, key=lambda fetched: fetched.partition)
                await asyncio.sleep(RETRY_S)

    async def bound(self, partition: int, which: int = OffsetResetStrategy.EARLIEST) -> int:
        """The partition's first offset, or its last committed one."""
        request = OffsetRequest(-1, READ_COMMITTED, [(self.topic, [(partition, which)])])
        [(_, [(_, code, _, offset, *_)])] = (await self._client.send(self._leader(partition), request)).topics
        self._raise_for(code)
        return int(offset)

    def _leader(self, partition: int) -> int | None:
        leader: int | None = self._client.cluster.leader_for_partition(TopicPartition(self.topic, partition))
        return leader

    def _raise_for(self, code: int) -> None:
        if code:
            raise errors.for_code(code)(self.topic)

    async def _ask(self, leader: int | None, partitions: list[int], wait_ms: int, leaders: int) -> list[Fetched]:
        try:
            for partition in set(partitions) - set(self.positions):
                self.positions[partition] = await self.bound(partition)
            wanted = [(self.topic, [(number, self.positions[number], PARTITION_BYTES) for number in partitions])]
            request = FetchRequest(wait_ms, 1, FETCH_BYTES // leaders, READ_COMMITTED, wanted)
            answer, room = await self._client.send(leader, request), Room(leaders)
            self._raise_for(getattr(answer, "error_code", 0))
            answers = [await self._take(room, *part) for _, parts in answer.topics for part in parts]
        except errors.KafkaError as error:
            if error.retriable:
                return []
            raise
        found = [fetched for fetched in answers if fetched]
        self.positions.update({fetched.partition: fetched.position for fetched in found})
        self._served_at.update({one.partition: time.monotonic() for one in found if one.position != one.start})
        return found

    async def _take(self, room: Room, partition: int, code: int, end: int, readable: int, *rest: Any) -> Fetched | None:
        position = self.positions[partition]
        if code == errors.OffsetOutOfRangeError.errno:
            first, end = await self.bound(partition), await self.bound(partition, OffsetResetStrategy.LATEST)
            if first <= position <= end:  # a new leader was still catching up
                return None
            expired = Lost(position, first, "expired before they were read")
            cut = Lost(end, position, "are gone: the topic was cut or made anew, so it is read from its start")
            return Fetched(partition, [], position, first, end, end, expired if position < first else cut)
        if code and errors.for_code(code).retriable:
            return None
        self._raise_for(code)
        aborted = next((part for part in rest if isinstance(part, list)), [])
        messages, following, lost = unpack(rest[-1] or b"", aborted, position, room)
        return Fetched(partition, messages, position, following, readable, end, lost)


async def follow(cluster: Cluster, role: str) -> AsyncIterator[list[bytes]]:
    """The values of a topic from its start, as they are committed."""
    async with connected(cluster, cluster.topic(role)) as client:
        reader = Reader(client, cluster.topic(role))
        while True:
            answers = await reader.fetch(reader.partitions(), wait_s=0.1)
            if values := [message.value for fetched in answers for message in fetched.messages]:
                yield values
