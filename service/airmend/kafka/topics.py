"""Creates the topics that are missing, checks the settings of those that are there, and says which are down."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource

from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, TROUBLE, client_options
from airmend.kafka.outbox import BATCH_BYTES
from airmend_models.errors import AirmendError

log = logging.getLogger(__name__)

REPLICAS = 3
REFUSED_SETTING = errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError
SET_ON_THE_TOPIC = 1  # as the source of a setting's value
POLICY, TIMESTAMPS = "cleanup.policy", "message.timestamp.type"
# What a topic must have, and what would go wrong without it.
COMPACT = POLICY, "compact", "which loses {}"
BROKER_TIME = TIMESTAMPS, "LogAppendTime", "so shards could disagree on which {} are in the future"
NEEDS = {"readings": BROKER_TIME, "records": COMPACT, "daily": COMPACT, "companions": COMPACT, "state": COMPACT}
# Only closed segments are compacted, so short ones keep the state topic near the size of its live state.
# Confluent Cloud allows none under 50 MiB.
SMALL_STATE = {"segment.bytes": str(50 * 1024**2), "delete.retention.ms": "3600000", "segment.ms": "3600000"}


@asynccontextmanager
async def open_admin(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**client_options(cluster))
    try:
        async with asyncio.timeout(BROKER_TIMEOUT_S):
            await admin.start()
            yield admin
    finally:
        await admin.close()


async def count_partitions(admin: AIOKafkaAdminClient) -> dict[str, int]:
    """Of all topics that we may see. Asking for one by name would have the broker create it with its defaults."""
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}


async def _create(admin: AIOKafkaAdminClient, topic: str, role: str, partitions: int | None, brokers: int) -> None:
    """Hosted brokers refuse some settings, so those are dropped from the end until it is accepted, but for POLICY."""
    replicas = min(REPLICAS, brokers)
    settings = dict([NEEDS[role][:2]] if role in NEEDS else []) | {"min.insync.replicas": str(max(1, replicas - 1))}
    settings |= SMALL_STATE if role == "state" else {}
    while True:
        # aiokafka accepts -1, for the broker's default, only beside an empty list of replica assignments.
        new = NewTopic(topic, partitions or -1, replicas, None if partitions else {}, settings)
        [(_, code, reason)] = (await admin.create_topics([new])).topic_errors
        if code in (0, errors.TopicAlreadyExistsError.errno):
            return
        if code == errors.InvalidTopicError.errno:
            raise AirmendError(f"{topic!r} cannot be a topic's name: use letters, digits and . _ -")
        if errors.for_code(code) not in REFUSED_SETTING or not settings.keys() - {POLICY}:
            raise AirmendError(f"the topic {topic} is missing or barred by ACLs, and cannot be created: {reason}")
        settings.popitem()


async def _check(admin: AIOKafkaAdminClient, topic: str, role: str, written: bool, shards: int) -> None:
    """Mends a setting that nobody chose, as when a consumer made the topic. One that we may not read is trusted."""
    [answer] = await admin.describe_configs([ConfigResource("topic", topic)])
    [(*_, entries)] = answer.resources
    settings = {name: value for name, value, *_ in entries}
    chosen = {name: value for name, value, _, source, *_ in entries if source == SET_ON_THE_TOPIC}
    if written and int(limit := settings.get("max.message.bytes", BATCH_BYTES)) < BATCH_BYTES:
        raise AirmendError(f"the topic {topic} has max.message.bytes={limit}: set it to {BATCH_BYTES} or more")
    if role not in NEEDS or (role == "readings" and shards == 1):  # a single shard has nobody to disagree with
        return
    name, needed, harm = NEEDS[role]
    # Beside compaction, an operator may have old records deleted, but never old state.
    if needed == (found := settings.get(name, needed)) or (needed in found and role != "state"):
        return
    if not (name in chosen or (name == POLICY and chosen.keys() & {"retention.ms", "retention.bytes"})):
        [answer] = await admin.alter_configs([ConfigResource("topic", topic, chosen | {name: needed})])
        [(error_code, *_)] = answer.resources
        if not error_code:
            log.info("the topic %s had %s=%s, and now has %s", topic, name, found, needed)
            return
    raise AirmendError(f"the topic {topic} has {name}={found}, {harm.format(role)}: set it to {needed}")


async def prepare_topics(cluster: Cluster, roles: Sequence[str], written: Sequence[str], shards: int = 1) -> bool:
    """False for a stand-in for Kafka, such as the embedded broker, which has no controller to make topics."""
    async with open_admin(cluster) as admin:
        nodes = await admin.describe_cluster()
        if nodes["controller_id"] not in (brokers := [broker["node_id"] for broker in nodes["brokers"]]):
            return False
        for role, topic in zip(roles, map(cluster.topic, roles), strict=True):
            if topic not in await count_partitions(admin):
                await _create(admin, topic, role, shards if role == "state" else cluster.partitions, len(brokers))
            while not (partitions := (await count_partitions(admin)).get(topic)):
                await asyncio.sleep(0.05)
            with suppress(errors.IncompatibleBrokerVersion):  # a broker that shows no settings
                await _check(admin, topic, role, role in written, shards)
            if role == "state":
                check_shards(topic, partitions, shards)
    return True


def check_shards(topic: str, made_for: int, shards: int) -> None:
    if made_for != shards:
        raise AirmendError(
            f"--shards is {shards}, but {topic} was made for {made_for}: use --shards {made_for}, "
            "or change the number with a new --state-topic and --state-from"
        )


async def find_outage(cluster: Cluster, topics: Collection[str]) -> str | None:
    """Names a partition, of these topics or of Kafka's own, that has lost too many brokers to be written to."""
    with suppress(*TROUBLE):
        async with open_admin(cluster) as admin:
            for topic in await admin.describe_topics():
                ours = topic["is_internal"] or topic["topic"] in topics
                for one in topic["partitions"] if ours else ():
                    if one["leader"] < 0 or len(one["isr"]) < min(2, len(one["replicas"])):
                        return f"partition {one['partition']} of {topic['topic']} has too few of its brokers up"
    return None
