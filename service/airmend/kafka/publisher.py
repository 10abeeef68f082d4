"""Puts stations and readings into the readings topic."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend.inputs.messages import decode, encode
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import CONNECT_TIMEOUT_S, TROUBLE, check_connection, explained
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.reader import open_reader
from airmend.kafka.topics import prepare_topics

# Each round waits for every partition, so none runs far ahead of another.
ROUND_MESSAGES = 20_000
TAIL_MESSAGES = 100

Publish = Callable[[Readings | Sequence[Station]], Awaitable[None]]


@asynccontextmanager
async def publisher(cluster: Cluster) -> AsyncIterator[Publish]:
    """Gives a function that returns once the broker has everything it was given. Raises AirmendError."""
    topic = cluster.topic("readings")

    async def publish(items: Readings | Sequence[Station]) -> None:
        ids = items.station if isinstance(items, Readings) else [station.id for station in items]
        for start in range(0, len(ids), ROUND_MESSAGES):
            part = slice(start, start + ROUND_MESSAGES)
            values = encode(items.select(part) if isinstance(items, Readings) else items[part])
            keys = list(map(str.encode, ids[part]))
            with explained(f"publish to {topic}"):
                await outbox.commit([Messages(topic, keys, values, keys)])

    await check_connection(cluster)
    async with AsyncExitStack() as stack:
        with explained(f"publish to {topic}"):
            await prepare_topics(cluster, ["readings"], written=["readings"])
            outbox = await stack.enter_async_context(open_outbox(cluster))
        yield publish


async def lateness_warning(cluster: Cluster, first_time: int) -> str | None:
    """Says so if the topic has already moved more than a day past the start of what is about to be sent."""
    values: list[bytes | None] = []
    with suppress(*TROUBLE):  # a producer needs no right to read
        async with asyncio.timeout(CONNECT_TIMEOUT_S), open_reader(cluster, cluster.topic("readings"), {}) as reader:
            reader.assign()
            ends = await reader.consumer.end_offsets(reader.consumer.assignment())
            for place in filter(ends.get, ends):
                async for fetched in reader.to_end(place.partition, max(0, ends[place] - TAIL_MESSAGES)):
                    values += [message.value for message in fetched.messages]
    times = decode(values, time.time()).readings.time.tolist()
    if not times or (reached := statistics.median_low(times)) <= first_time + 24 * HOUR_S:
        return None
    return (
        f"{cluster.topic('readings')} has already reached {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(reached))}, "
        "so it is too late to send this as history. Its readings will be published, but those more than 7 days older "
        "than that get no fills and teach the estimators nothing. "
        "To start from history, send it first, to a new --name."
    )
