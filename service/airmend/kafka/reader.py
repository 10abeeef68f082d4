"""Reads a topic from given offsets, and says how far each partition is from its end."""

import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from airmend.kafka.batch_limit import MAX_BATCH_BYTES, UNREADABLE
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import open_consumer

FETCHING = {"max_poll_records": 16_000, "fetch_max_bytes": 1536 * 1024, "fetch_max_wait_ms": 100}


class Lost(NamedTuple):
    """Offsets that were passed over."""

    first: int
    stop: int
    why: str

    def __str__(self) -> str:
        return f"the offsets {self.first} to {self.stop - 1} {self.why}"


class Fetched(NamedTuple):
    """One partition's answer."""

    partition: int
    messages: list[ConsumerRecord]
    start: int  # the offset that was asked for
    position: int  # the next offset to read
    readable: int  # the end of what is committed
    end: int  # the end, with open transactions
    asked_at: float  # the two ends were seen no earlier than this, in seconds on the steady clock
    lost: Lost | None = None


class Reader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, positions: Mapping[int, int]) -> None:
        """A partition with no position is read from its oldest message."""
        self.consumer, self._topic, self._positions = consumer, topic, dict(positions)
        self.partitions: list[int] = []
        self._answered_ms: dict[int, float] = {}  # when each partition's last answer came, since 1970
        self._heard_at: dict[int, float] = {}

    @property
    def heard_at(self) -> float:
        """Since when, on the steady clock, we have been waiting for the most silent partition."""
        return min(self._heard_at.values(), default=time.monotonic())

    def assign(self, partitions: Collection[int] | None = None) -> None:
        """Reads these partitions from now on, or all that the topic now has."""
        partitions = sorted(partitions or self.consumer.partitions_for_topic(self._topic) or self.partitions)
        if partitions != self.partitions:
            self.partitions, self._answered_ms = partitions, dict.fromkeys(partitions, time.time() * 1000)
            self.consumer.assign([TopicPartition(self._topic, number) for number in partitions])
            for place in self.consumer.assignment():
                self.consumer.seek(place, self._positions.get(place.partition, 0))

    async def fetch(self, partitions: Collection[int], wait_s: float) -> list[Fetched]:
        """What these partitions have answered since the last call. Waits up to `wait_s` for a message."""
        places = [TopicPartition(self._topic, number) for number in partitions]
        try:
            found = await self.consumer.getmany(*places, timeout_ms=wait_s * 1000) if places else {}
            answers = [one for place in places if (one := await self._answer(place, found.get(place, [])))]
        except errors.OffsetOutOfRangeError as error:
            answers = [one for place, offset in error.args[0].items() if (one := await self._reset(place, offset))]
        now, heard = time.monotonic(), {one.partition for one in answers}
        self._heard_at = {number: now if number in heard else self._heard_at.get(number, now) for number in partitions}
        self._positions |= {one.partition: one.position for one in answers}
        return answers

    async def to_end(self, partition: int, start: int = 0) -> AsyncIterator[Fetched]:
        """A partition's answers up to its end, for which open transactions must be settled."""
        self.partitions, self._positions = [], {partition: start} if start else {}
        self.assign([partition])
        while True:
            for fetched in await self.fetch([partition], 0.05):
                yield fetched
                if fetched.position >= fetched.end:
                    return

    async def _answer(self, place: TopicPartition, messages: list[ConsumerRecord]) -> Fetched | None:
        consumer, number = self.consumer, place.partition
        start, position = self._positions.get(number, 0), await consumer.position(place)
        before_ms, answered_ms = self._answered_ms[number], consumer.last_poll_timestamp(place)
        if answered_ms in (None, before_ms) and position == start:
            return None
        # The consumer asks again only once it has an answer, so this answer was asked for after the one before came.
        asked_at, lost = time.monotonic() - max(0, time.time() - before_ms / 1000), None
        self._answered_ms[number] = answered_ms
        if messages and messages[0].key == UNREADABLE:
            why = f"are in a batch that is damaged, or over {MAX_BATCH_BYTES >> 20} MiB when unpacked"
            messages, lost = [], Lost(start, position, why)
        ends = consumer.last_stable_offset(place), consumer.highwater(place)
        return Fetched(number, messages, start, position, *ends, asked_at, lost)

    async def _reset(self, place: TopicPartition, offset: int) -> Fetched | None:
        asked_at, consumer = time.monotonic(), self.consumer
        first, end = (await consumer.beginning_offsets([place]))[place], (await consumer.end_offsets([place]))[place]
        if first <= offset <= end:  # a new leader was still catching up
            return None
        consumer.seek(place, first)
        expired = Lost(offset, first, "expired before they were read") if place.partition in self._positions else None
        cut = Lost(end, offset, "are gone: the topic was cut or made anew, so it is read from its start")
        return Fetched(place.partition, [], offset, first, end, end, asked_at, expired if offset < first else cut)


@asynccontextmanager
async def open_reader(cluster: Cluster, topic: str, positions: Mapping[int, int]) -> AsyncIterator[Reader]:
    async with open_consumer(cluster, topic, **FETCHING) as consumer:
        consumer.unsubscribe()  # it has learned the partitions, which are assigned by hand from here on
        yield Reader(consumer, topic, positions)


async def offsets_held(cluster: Cluster, topic: str) -> dict[int, range]:
    """The offsets that each partition still has."""
    async with open_reader(cluster, topic, {}) as reader:
        reader.assign()
        places = reader.consumer.assignment()
        firsts, ends = await reader.consumer.beginning_offsets(places), await reader.consumer.end_offsets(places)
    return {place.partition: range(firsts[place], ends[place]) for place in places}
