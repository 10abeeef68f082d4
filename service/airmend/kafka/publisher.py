"""Puts stations and readings into the readings topic."""

import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from aiokafka.protocol.offset import OffsetResetStrategy

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend.inputs.messages import decode, encode
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import TROUBLE, check_connection, connected, explained
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.reader import Reader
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
            with explained(f"publish to {topic}"):
                await outbox.commit([Messages(topic, list(map(str.encode, ids[part])), values)])

    await check_connection(cluster)
    async with AsyncExitStack() as stack:
        with explained(f"publish to {topic}"):
            await prepare_topics(cluster, ["readings"], written=["readings"])
            outbox = await stack.enter_async_context(open_outbox(cluster))
        yield publish


async def lateness_warning(cluster: Cluster, first_time: int) -> str | None:
    """Says so if the topic has already moved more than a day past the start of what is about to be sent."""
    try:
        async with connected(cluster, cluster.topic("readings")) as client:
            reader, values = Reader(client, cluster.topic("readings")), []
            for partition in reader.partitions():
                first, end = await reader.bound(partition), await reader.bound(partition, OffsetResetStrategy.LATEST)
                reader.positions[partition] = max(first, end - TAIL_MESSAGES)
                values += [message.value for fetched in await reader.fetch([partition]) for message in fetched.messages]
    except TROUBLE:  # a producer needs no right to read
        return None
    times = decode(values, time.time()).readings.time.tolist()
    if not times or (reached := statistics.median_low(times)) <= first_time + 24 * HOUR_S:
        return None
    return (
        f"{cluster.topic('readings')} has already reached {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(reached))}, "
        "so it is too late to send this as history. Its readings will be published, but those more than 7 days older "
        "than that get no fills and teach the estimators nothing. "
        "To start from history, send it first, to a new --name."
    )
