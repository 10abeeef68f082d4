"""Sends messages in whole batches, and counts none as sent until the broker has every one."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import repeat
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, errors

from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, client_options, say_goodbye

BATCH_BYTES = 512 * 1024  # the most that is sent to one partition at once, which is half of Kafka's default limit
# The producer puts all waiting batches for a broker into one request, and Event Hubs drops one over 1,046,528 bytes.
REQUEST_BYTES = 1_000_000
START_TIMEOUT_S = 20


class Messages(NamedTuple):
    topic: str
    keys: Sequence[bytes]
    values: Sequence[bytes | None]
    route: int | Sequence[bytes]  # their partition, or for each of them the bytes whose CRC-32 picks it

    def partitions(self, count: int) -> Iterable[int]:
        return repeat(self.route) if isinstance(self.route, int) else [zlib.crc32(one) % count for one in self.route]


class Outbox:
    def __init__(self, producer: AIOKafkaProducer, transactional: bool) -> None:
        self._producer, self._transactional = producer, transactional

    async def commit(self, *stages: Sequence[Messages]) -> None:
        """All of the messages or none. Without transactions, a stage is at least stored before the next is sent."""
        async with asyncio.timeout(BROKER_TIMEOUT_S):
            if self._transactional:
                await self._producer.begin_transaction()
                # aiokafka would commit past a batch that failed, so every answer is awaited first.
                await self._send([messages for stage in stages for messages in stage])
                await self._producer.commit_transaction()
            else:
                for stage in stages:
                    await self._send(stage)

    async def _send(self, stage: Sequence[Messages]) -> None:
        answers: list[tuple[str, asyncio.Future[Any]]] = []
        room = REQUEST_BYTES
        for messages in (messages for messages in stage if messages.keys):
            topic = messages.topic
            for partition, batch in self._batches(messages, len(await self._producer.partitions_for(topic))):
                if (room := room - batch.size()) < 0:
                    await _stored(answers)
                    answers, room = [], REQUEST_BYTES - batch.size()
                try:
                    answers.append((topic, await self._producer.send_batch(batch, topic, partition=partition)))
                except errors.IllegalOperation as error:  # the transaction has failed, and an earlier answer says why
                    await _stored(answers)
                    raise errors.KafkaError from error
        await _stored(answers)

    def _batches(self, messages: Messages, partitions: int) -> Iterator[tuple[int, Any]]:
        batches = defaultdict[int, Any](self._producer.create_batch)
        for partition, key, value in zip(messages.partitions(partitions), messages.keys, messages.values, strict=False):
            while batches[partition].append(timestamp=None, key=key, value=value) is None:  # it is full
                yield partition, batches.pop(partition)
        yield from batches.items()


async def _stored(answers: list[tuple[str, asyncio.Future[Any]]]) -> None:
    for topic, answer in answers:
        try:
            await answer
        except Exception as error:
            error.add_note(f"on {topic}")
            raise


@asynccontextmanager
async def open_outbox(cluster: Cluster, transactional_id: str | None = None) -> AsyncIterator[Outbox]:
    """Opening a transactional id fences whoever had it before, and settles that owner's last transaction."""
    options = {"enable_idempotence": True, "max_batch_size": BATCH_BYTES, **client_options(cluster)}
    # A transaction is refused until the broker has finished with the last, so retries are quick.
    producer = AIOKafkaProducer(transactional_id=transactional_id, retry_backoff_ms=10, **options)

    async def close() -> None:
        with suppress(Exception):  # unless a transaction is open, which would hold up readers until it timed out
            await producer.abort_transaction()
        await producer.stop()

    try:
        await asyncio.wait_for(producer.start(), START_TIMEOUT_S)
        yield Outbox(producer, transactional_id is not None)
    finally:
        await say_goodbye(close())
