"""Sends messages in whole batches, and counts none as sent until the broker has every one."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count, repeat, takewhile
from typing import Any, NamedTuple

import numpy as np
from aiokafka import AIOKafkaProducer, errors

from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, TROUBLE, client_options
from airmend.kafka.topics import BATCH_BYTES

BATCH_MESSAGES = 8192
START_TIMEOUT_S = 20
GOODBYE_S = 2


class NoTransactions(errors.KafkaError):
    def __str__(self) -> str:
        return (
            "the broker starts no transactions: check its transaction.state.log.* settings, "
            "or accept repeated output after a crash with --at-least-once"
        )


class Messages(NamedTuple):
    topic: str
    keys: Sequence[bytes]
    values: Sequence[bytes | None]
    # A partition, or a way to get the bytes whose CRC-32 picks each message's, if those are not its key.
    route: int | Callable[[], Sequence[bytes]] | None = None

    def by_partition(self, partitions: int) -> Iterator[tuple[int, Sequence[bytes], Sequence[bytes | None]]]:
        if isinstance(self.route, int):
            yield self.route, self.keys, self.values
        elif partitions == 1:
            yield 0, self.keys, self.values
        else:
            routes = self.route() if self.route else self.keys
            chosen = np.fromiter(map(zlib.crc32, routes), np.uint32, len(routes)) % partitions
            keys, values = (np.fromiter(column, object, len(chosen)) for column in (self.keys, self.values))
            for partition in np.flatnonzero(np.bincount(chosen)).tolist():
                mine = chosen == partition
                yield partition, keys[mine].tolist(), values[mine].tolist()


class Outbox:
    def __init__(self, producer: AIOKafkaProducer, transactional: bool) -> None:
        self._producer, self._transactional = producer, transactional

    async def commit(self, *stages: Sequence[Messages]) -> None:
        """All of the messages or none. Without transactions, a stage is at least stored before the next is sent."""
        async with asyncio.timeout(BROKER_TIMEOUT_S):
            if not self._transactional:
                for stage in stages:
                    await self._send(stage)
                return
            await self._producer.begin_transaction()
            # aiokafka would commit past a batch that failed, so every answer is awaited first.
            await self._send([messages for stage in stages for messages in stage])
            await self._producer.commit_transaction()

    async def _send(self, stage: Sequence[Messages]) -> None:
        lanes = []
        for messages in stage:
            if messages.keys:
                partitions = len(await self._producer.partitions_for(messages.topic))
                lanes += [(messages.topic, *lane) for lane in messages.by_partition(partitions)]
        await _all([self._send_in_order(*lane) for lane in lanes])

    async def _send_in_order(
        self, topic: str, partition: int, keys: Sequence[bytes], values: Sequence[bytes | None]
    ) -> None:
        now_ms, start, answers = int(time.time() * 1000), 0, []
        try:
            while start < len(keys):
                batch, end = self._producer.create_batch(), start + BATCH_MESSAGES
                # Mapping the compiled builder over the columns is three times as fast as batch.append.
                append = batch._builder.append
                fitted = map(append, count(), repeat(now_ms), keys[start:end], values[start:end], repeat([]))
                batch._relative_offset = len(list(takewhile(bool, fitted)))
                start += batch.record_count()
                answers.append(await self._producer.send_batch(batch, topic, partition=partition))
            await _all(answers)
        except errors.BrokerResponseError as error:
            error.add_note(f"on {topic}")
            raise
        finally:
            for answer in answers:
                answer.cancel()


async def _all(work: Sequence[Any]) -> None:
    """Waits for all of it, and only then raises the first failure."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


@asynccontextmanager
async def open_outbox(cluster: Cluster, transactional_id: str | None = None) -> AsyncIterator[Outbox]:
    """Opening a transactional id fences whoever had it before, and settles that owner's last transaction."""
    producer = AIOKafkaProducer(
        bootstrap_servers=cluster.broker,
        transactional_id=transactional_id,
        enable_idempotence=True,
        max_batch_size=BATCH_BYTES,
        retry_backoff_ms=10,  # a transaction is refused until the broker has finished with the last
        **client_options(cluster),
    )
    try:
        try:
            await asyncio.wait_for(producer.start(), START_TIMEOUT_S)
        except (TimeoutError, errors.IncompatibleBrokerVersion, errors.UnsupportedVersionError):
            if transactional_id:
                raise NoTransactions from None
            raise
        yield Outbox(producer, transactional_id is not None)
    finally:
        await _close(producer)


async def _close(producer: AIOKafkaProducer) -> None:
    with suppress(*TROUBLE):
        async with asyncio.timeout(GOODBYE_S):
            # An open transaction would hold up every read_committed reader until it timed out.
            if producer._txn_manager.is_in_transaction():
                await producer.abort_transaction()
    with suppress(*TROUBLE):
        await asyncio.wait_for(producer.stop(), GOODBYE_S)
    # With no broker, stop() gives up before the sender does, which would go on trying for ever.
    sender = producer._sender.sender_task
    while sender and sender.cancel():
        await asyncio.sleep(0)
    await producer.client.close()
