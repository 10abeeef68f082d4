"""Reads old records, daily means and companions back from their topics, for a restatement."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from aiokafka import ConsumerRecord

from airmend.batch.restatement.wanted import Wanted
from airmend.engine.batches import FOREVER, hour_of
from airmend.kafka.cluster import Cluster
from airmend.kafka.companion_topic import CompanionTopic
from airmend.kafka.reader import Reader, open_reader

# Late revisions are mixed in, so it takes some of the oldest records to tell which hour a topic now starts at.
OLDEST_RECORDS = 100


class Key(NamedTuple):
    """Where its parts stand in the key of a topic's message."""

    station: slice | None
    date: slice


KEYS = {
    "records": Key(slice(-21), slice(-20, -10)),
    "daily": Key(slice(-11), slice(-10, None)),
    "companions": Key(None, slice(-10, None)),
}


@dataclass
class Block:
    start: int
    stop: int
    dates: set[bytes]  # that its messages are about


class Archive:
    """The first reading of a topic goes through all of it, and notes which dates lie where. Later ones skip ahead."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.companions = cluster, CompanionTopic(cluster)
        self._blocks: defaultdict[tuple[str, int], list[Block]] = defaultdict(list)  # by role and partition

    async def read(self, wanted: Wanted) -> AsyncGenerator[None]:
        """Yields after each fetch, so that live readings can take turns with it."""
        stations, dates = wanted.stations(), wanted.dates()
        for role in wanted.roles:
            if role == "companions" and not await self.companions.is_usable():
                continue
            key = KEYS[role]
            async with open_reader(self._cluster, self._cluster.topic(role), {}) as reader:
                reader.assign()
                firsts = await reader.consumer.beginning_offsets(reader.consumer.assignment())
                for place, first in firsts.items():
                    if role == "records" and first:
                        expired_until = await _oldest_hour(reader, place.partition, first)
                        wanted.expired_until = max(wanted.expired_until, expired_until)
                    blocks = self._blocks[role, place.partition]
                    async for messages in _read(reader, place.partition, blocks, key, dates):
                        if key.station:
                            messages = [one for one in messages if one.key[key.station] in stations]
                        if values := [one.value for one in messages if one.key[key.date] in dates]:
                            wanted.take(role, values)
                        yield
        wanted.complete = True


async def _read(
    reader: Reader, partition: int, blocks: list[Block], key: Key, dates: set[bytes]
) -> AsyncIterator[list[ConsumerRecord]]:
    """The known blocks that have any of the dates, and then all that is new."""
    for start, stop in _joined([block for block in blocks if not block.dates.isdisjoint(dates)]):
        async for fetched in reader.to_end(partition, start):
            yield [one for one in fetched.messages if one.key and one.value and one.offset < stop]
            if fetched.position >= stop:
                break
    end = None
    async for fetched in reader.to_end(partition, blocks[-1].stop if blocks else 0):
        if fetched.position < fetched.start:  # the topic was made anew
            blocks.clear()
        elif fetched.position > fetched.start:
            messages = [one for one in fetched.messages if one.key and one.value]
            about = {one.key[key.date] for one in messages}
            if not blocks or (about and about != blocks[-1].dates):
                blocks.append(Block(fetched.start, fetched.start, about))
            blocks[-1].stop = fetched.position
            yield messages
        if fetched.position >= (end := end or fetched.end):  # live records keep moving the end
            break


def _joined(blocks: list[Block]) -> list[list[int]]:
    runs: list[list[int]] = []
    for block in blocks:
        if runs and runs[-1][1] == block.start:
            runs[-1][1] = block.stop
        else:
            runs.append([block.start, block.stop])
    return runs


async def _oldest_hour(reader: Reader, partition: int, first: int) -> int:
    """The hour that a partition had reached when the last of its deleted records was published."""
    async for fetched in reader.to_end(partition, first):
        if times := [one.key.rpartition(b"|")[2] for one in fetched.messages[:OLDEST_RECORDS] if one.key]:
            return hour_of(int(datetime.fromisoformat(max(times).decode()).timestamp()))
    return FOREVER
