"""The topic that keeps the readings of the stations' other instruments, for restatements."""

import asyncio
import logging
import time

from aiokafka import errors

from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, DENIED, explain
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.reader import open_reader
from airmend.kafka.topics import prepare_topics
from airmend_models.errors import AirmendError

log = logging.getLogger(__name__)

RETRY_S = 600
REFUSALS = (AirmendError, errors.ClusterAuthorizationFailedError, *DENIED)


class CompanionTopic:
    """It is made when it is first needed. Where topics are fixed or ACLs bar it, the worker goes on without."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.name = cluster, cluster.topic("companions")
        self._usable, self._retry_at = False, 0.0

    async def is_usable(self) -> bool:
        if not self._usable and time.monotonic() >= self._retry_at:
            try:
                await asyncio.wait_for(self._try_out(), BROKER_TIMEOUT_S)
                self._usable = True
            except REFUSALS as error:
                self._retry_at = time.monotonic() + RETRY_S
                harm = "so old fills that other instruments helped cannot be restated"
                log.warning("the topic %s cannot be used, %s: %s", self.name, harm, explain(error))
        return self._usable

    async def _try_out(self) -> None:
        """A write that is denied would fail a step's whole transaction, so a tombstone goes first on its own."""
        await prepare_topics(self._cluster, ["companions"], written=["companions"])
        async with open_outbox(self._cluster) as outbox:
            await outbox.commit([Messages(self.name, [b"airmend"], [None], 0)])
        async with open_reader(self._cluster, self.name, {}) as reader:
            await anext(reader.to_end(0))
