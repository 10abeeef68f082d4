import asyncio

import pytest
from aiokafka import errors

from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import explain
from airmend.kafka.outbox import Messages, open_outbox


def test_a_producer_that_learns_in_the_midst_of_sending_that_it_is_fenced_says_so(broker, name):
    """Each new topic makes it wait for metadata, and meanwhile the broker refuses the first batch."""
    topics = [f"{name}.{number}" for number in range(8)]
    for topic in topics:
        broker.create(topic)

    async def send_when_fenced():
        async with open_outbox(Cluster(broker.address), name) as stale, open_outbox(Cluster(broker.address), name):
            await stale.commit([Messages(topic, [b"key"], [b"value"], 0) for topic in topics])

    with pytest.raises(errors.KafkaError) as failure:
        asyncio.run(send_when_fenced())
    assert explain(failure.value).startswith("another worker has taken over")
    assert not any(broker.messages(topic, "read_uncommitted") for topic in topics)
