"""Creates the topics that are missing, and checks the settings of those that are there."""

import asyncio
from collections.abc import Sequence

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest

from airmend.errors import AirmendError
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, connected

# The most that is sent to one partition at once. Kafka's default limit is twice this.
BATCH_BYTES = 512 * 1024
BROKER_DEFAULT = -1
COMPACT = {"cleanup.policy": "compact"}
SETTINGS = {
    "records": COMPACT,
    "daily": COMPACT,
    # Only closed segments are compacted, so short ones keep the topic near the size of its live state.
    "state": COMPACT
    | {
        "segment.bytes": str(32 * 1024**2),
        "segment.ms": "3600000",
        "delete.retention.ms": "3600000",
        "min.cleanable.dirty.ratio": "0.2",
    },
}


async def count_partitions(client: AIOKafkaClient, topics: Sequence[str], create: bool = False) -> dict[str, int]:
    """For those of the topics that exist. `create` lets a broker make the others with its defaults."""
    answer = await client.send(client.get_random_node(), MetadataRequest(list(topics), create))
    for code, topic, *_ in answer.topics:
        if code == errors.TopicAuthorizationFailedError.errno:
            raise errors.TopicAuthorizationFailedError(topic)
        if code == errors.InvalidTopicError.errno:
            raise AirmendError(f"{topic!r} cannot be a topic's name: use letters, digits and . _ -")
    return {topic: len(partitions) for code, topic, *_, partitions in answer.topics if not code}


async def _create(client: AIOKafkaClient, cluster: Cluster, roles: Sequence[str], shards: int) -> None:
    wanted: list[tuple[object, ...]] = [
        (
            cluster.topic(role),
            shards if role == "state" else cluster.partitions or BROKER_DEFAULT,
            BROKER_DEFAULT,
            [],
            list(SETTINGS.get(role, {}).items()),
        )
        for role in roles
    ]
    controller = client.cluster.controller
    node = controller.nodeId if controller else client.get_random_node()
    answer = await client.send(node, CreateTopicsRequest(wanted, BROKER_TIMEOUT_S * 1000, False))
    for topic, code, reason in answer.topic_errors:
        if code and code != errors.TopicAlreadyExistsError.errno:
            raise AirmendError(f"the topic {topic} does not exist, and the broker refuses to create it: {reason}")


async def _check_settings(client: AIOKafkaClient, cluster: Cluster, topics: Sequence[str]) -> None:
    """A topic whose settings we may not read is taken on trust."""
    asked = [(ConfigResourceType.TOPIC, topic, ["cleanup.policy", "max.message.bytes"]) for topic in topics]
    answer = await client.send(client.get_random_node(), DescribeConfigsRequest(asked, False))
    for code, _, _, topic, entries in answer.resources:
        if code:
            continue
        settings = {name: value for name, value, *_ in entries}
        policy, limit = settings.get("cleanup.policy", ""), int(settings.get("max.message.bytes", BATCH_BYTES))
        if topic == cluster.topic("state") and "delete" in policy:
            raise AirmendError(f"the topic {topic} has cleanup.policy={policy}, which loses state: set it to compact")
        if limit < BATCH_BYTES:
            raise AirmendError(f"the topic {topic} has max.message.bytes={limit}: set it to {BATCH_BYTES} or more")


async def prepare_topics(cluster: Cluster, roles: Sequence[str], written: Sequence[str], shards: int = 1) -> bool:
    """False for a stand-in for Kafka, such as the embedded broker, which makes topics as it sees fit."""
    topics = [cluster.topic(role) for role in roles]
    async with asyncio.timeout(BROKER_TIMEOUT_S), connected(cluster) as client:
        found = await count_partitions(client, topics)
        try:
            if missing := [role for role in roles if cluster.topic(role) not in found]:
                await _create(client, cluster, missing, shards)
            while len(found := await count_partitions(client, topics)) < len(topics):
                await asyncio.sleep(0.05)
            await _check_settings(client, cluster, [cluster.topic(role) for role in written])
        except errors.IncompatibleBrokerVersion:
            await count_partitions(client, topics, create=True)
            return False
    state = cluster.topic("state")
    if found.get(state, shards) != shards:
        raise AirmendError(
            f"--shards is {shards}, but {state} was made for {found[state]}: use --shards {found[state]}, "
            "or change the number with a new --state-topic and --state-from"
        )
    return True
