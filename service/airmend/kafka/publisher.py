"""Puts stations and readings into the readings topic."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from airmend.engine.batches import Readings, Station
from airmend.inputs.messages import encode
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import check_connection, explained
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.topics import prepare_topics

# Each round waits for every partition, so none runs far ahead of another.
ROUND_MESSAGES = 20_000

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
