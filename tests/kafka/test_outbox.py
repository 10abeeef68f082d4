import asyncio

import pytest
from aiokafka import AIOKafkaProducer, errors

from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import explain
from airmend.kafka.outbox import Messages, open_outbox


def test_a_producer_that_learns_in_the_midst_of_sending_that_it_is_fenced_says_so(broker, name, monkeypatch):
    """It has to wait for the second topic's metadata, and meanwhile the broker refuses the first batch."""

    async def slow_partitions_for(_producer, _topic):
        await asyncio.sleep(1)
        return {0}

    monkeypatch.setattr(AIOKafkaProducer, "partitions_for", slow_partitions_for)
    topics = [f"{name}.{number}" for number in range(2)]
    for topic in topics:
        broker.create(topic)

    async def send_when_fenced():
        async with open_outbox(Cluster(broker.address), name) as stale, open_outbox(Cluster(broker.address), name):
            await stale.commit([Messages(topic, [b"key"], [b"value"], 0) for topic in topics])

    with pytest.raises(errors.KafkaError) as failure:
        asyncio.run(send_when_fenced())
    assert explain(failure.value).startswith("another worker has taken over")
    assert not any(broker.messages(topic, "read_uncommitted") for topic in topics)
