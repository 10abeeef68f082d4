"""Puts stations and readings into the readings topic."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from airmend.engine.batches import Readings, Station
from airmend.errors import AirmendError
from airmend.inputs.messages import encode
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import TROUBLE, check_connection, explain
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
            await outbox.commit([Messages(topic, list(map(str.encode, ids[part])), values)])

    await check_connection(cluster)
    try:
        await prepare_topics(cluster, ["readings"], written=["readings"])
        async with open_outbox(cluster) as outbox:
            yield publish
    except TROUBLE as error:
        raise AirmendError(f"cannot publish to {topic}: {explain(error)}") from error
