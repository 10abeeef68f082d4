"""A feed's messages in the readings topic. Their keys name the feed, so that after a restart it knows its own."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import islice

from airmend.engine.batches import Readings
from airmend.feeds.polling import Items
from airmend.feeds.published import MEMORY_S, Published, as_readings
from airmend.inputs.messages import decode, encode
from airmend.inputs.options import ReadOptions
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, TROUBLE, check_connection, explain, explained
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.publisher import ROUND_MESSAGES
from airmend.kafka.reader import open_reader
from airmend.kafka.topics import prepare_topics
from airmend_models.pollutants import Pollutant

log = logging.getLogger(__name__)


@asynccontextmanager
async def feed_publisher(
    cluster: Cluster, feed: str, pollutant: Pollutant
) -> AsyncIterator[Callable[[Items], Awaitable[None]]]:
    """Gives a function that returns once the broker has everything it was given. Raises AirmendError."""
    topic = cluster.topic("readings")

    async def publish(items: Items) -> None:
        ids = items.station if isinstance(items, Readings) else [station.id for station in items]
        values = encode(items, pollutant)
        rows = ((f"{feed}/{id}".encode(), value, id.encode()) for id, value in zip(ids, values, strict=True))
        while part := list(islice(rows, ROUND_MESSAGES)):
            await outbox.commit([Messages(topic, *zip(*part, strict=True))])

    await check_connection(cluster)
    with explained(f"publish to {topic}"):
        await prepare_topics(cluster, ["readings"], written=["readings"])
        async with open_outbox(cluster) as outbox:
            yield publish


async def recall(cluster: Cluster, feed: str, pollutant: Pollutant) -> Published:
    """What earlier runs of this feed published in the last days. Others' readings are never its to retract."""
    published, now, prefix = Published(pollutant), time.time(), f"{feed}/".encode()
    patience = asyncio.timeout(BROKER_TIMEOUT_S)
    try:
        async with patience, open_reader(cluster, cluster.topic("readings"), {}) as reader:
            reader.assign()
            since_ms = dict.fromkeys(reader.consumer.assignment(), int((now - MEMORY_S) * 1000))
            firsts = await reader.consumer.offsets_for_times(since_ms)
            for place in filter(firsts.get, firsts):
                async for fetched in reader.to_end(place.partition, firsts[place].offset):
                    values = [one.value for one in fetched.messages if (one.key or b"").startswith(prefix)]
                    own = decode(values, now, ReadOptions(pollutant))
                    published.note(as_readings(zip(*own.readings[:4], strict=True)))
                    published.forget_old_hours(now)
                    patience.reschedule(asyncio.get_running_loop().time() + BROKER_TIMEOUT_S)
    except TROUBLE as error:  # a producer needs no right to read
        log.warning("values withdrawn while the feed was down will not be retracted", extra={"cause": explain(error)})
        return Published(pollutant)
    return published
