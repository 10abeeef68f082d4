"""Puts stations and readings into the readings topic."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from airmend.inputs.messages import Items, with_ids
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import check_connection, explained
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.topics import prepare_topics

# Each round waits for every partition, so none runs far ahead of another.
ROUND_MESSAGES = 20_000

Publish = Callable[[Items], Awaitable[None]]


@asynccontextmanager
async def publisher(cluster: Cluster, key_prefix: str = "") -> AsyncIterator[Publish]:
    """Gives a function that returns once the broker has everything it was given. Raises AirmendError."""
    topic = cluster.topic("readings")

    async def publish(items: Items) -> None:
        messages = with_ids(items)
        for start in range(0, len(messages), ROUND_MESSAGES):
            ids, values = zip(*messages[start : start + ROUND_MESSAGES], strict=True)
            keys = [(key_prefix + station).encode() for station in ids]
            with explained(f"publish to {topic}"):
                await outbox.commit([Messages(topic, keys, values, list(map(str.encode, ids)))])

    await check_connection(cluster)
    async with AsyncExitStack() as stack:
        with explained(f"publish to {topic}"):
            await prepare_topics(cluster, ["readings"], written=["readings"])
            outbox = await stack.enter_async_context(open_outbox(cluster))
        yield publish
