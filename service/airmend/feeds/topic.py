"""A feed's messages in the readings topic. Their keys name the feed, so that after a restart it knows its own."""

import asyncio
import logging
import time

from airmend.feeds.published import MEMORY_S, Published, as_readings
from airmend.inputs.messages import decode
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, TROUBLE, explain
from airmend.kafka.reader import open_reader

log = logging.getLogger(__name__)


async def recall(cluster: Cluster, key_prefix: str) -> Published:
    """What earlier runs of this feed published in the last days. Others' readings are never its to retract."""
    published, now, prefix = Published(), time.time(), key_prefix.encode()
    patience = asyncio.timeout(BROKER_TIMEOUT_S)
    try:
        async with patience, open_reader(cluster, cluster.topic("readings"), {}) as reader:
            reader.assign()
            since_ms = dict.fromkeys(reader.consumer.assignment(), int((now - MEMORY_S) * 1000))
            firsts = await reader.consumer.offsets_for_times(since_ms)
            for place in filter(firsts.get, firsts):
                async for fetched in reader.to_end(place.partition, firsts[place].offset):
                    values = [one.value for one in fetched.messages if (one.key or b"").startswith(prefix)]
                    for pollutant, (own, _) in decode(values, now).parts.items():
                        published[pollutant].note(as_readings(zip(*own[:4], strict=True)))
                    published.forget_old_hours(now)
                    patience.reschedule(asyncio.get_running_loop().time() + BROKER_TIMEOUT_S)
    except TROUBLE as error:  # a producer needs no right to read
        log.warning("values withdrawn while the feed was down will not be retracted", extra={"cause": explain(error)})
        return Published()
    return published
