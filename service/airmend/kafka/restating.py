"""The I/O of restatements: a shard's reading and reporting, and the request of `airmend restate`."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import suppress

import msgspec

from airmend.batch.restatement.requests import Request
from airmend.batch.restatement.restater import Restater
from airmend.engine.corrections import Corrections, Progress
from airmend.kafka.archive import Archive
from airmend.kafka.cluster import Cluster
from airmend.kafka.connection import BROKER_TIMEOUT_S, CONNECT_TIMEOUT_S, TROUBLE, check_connection, explain, explained
from airmend.kafka.outbox import Messages, open_outbox
from airmend.kafka.reader import open_reader
from airmend.kafka.topics import prepare_topics

log = logging.getLogger(__name__)

REPORT_S = 1
MOST_UNHEARD = 100  # reports in a row that could not be sent; by then the command is gone, and maybe its topic too


class Restating:
    """Trouble with these topics, such as a missing ACL, holds up restatements and nothing else."""

    def __init__(self, cluster: Cluster, restater: Restater, corrections: Corrections) -> None:
        self._cluster, self._restater, self._corrections = cluster, restater, corrections
        self._archive = Archive(cluster)
        self._reading: AsyncGenerator[None] | None = None
        self._fetch: asyncio.Future[None] | None = None
        self._report: asyncio.Future[None] | None = None
        self._unheard = 0

    async def take_turn(self, longest_s: float) -> None:
        """Call between steps, when all that they have done is committed."""
        if self._corrections.requests and (not self._report or self._report.done()):
            self._report = asyncio.ensure_future(self._send(self._restater.progress()))
        if (wanted := self._restater.wanted) and not wanted.complete:
            self._reading = self._reading or self._archive.read(wanted)
            self._fetch = self._fetch or asyncio.ensure_future(self._read_some(self._reading))
            await asyncio.wait([self._fetch], timeout=longest_s)
            if self._fetch.done():
                fetch, self._fetch = self._fetch, None
                if error := fetch.exception():
                    why = f"cannot read the old records: {explain(error)}"
                    log.error(why, exc_info=None if isinstance(error, TROUBLE) else error)
                    self._restater.give_up(why)

    async def admit(self, outputs: list[Messages]) -> list[Messages]:
        """A step's messages, without those for the companions topic if it has none or that cannot be used."""
        topic = self._archive.companions
        if any(one.keys for one in outputs if one.topic == topic.name) and await topic.is_usable():
            return outputs
        return [one for one in outputs if one.topic != topic.name]

    async def aclose(self) -> None:
        for task in filter(None, (self._fetch, self._report)):
            task.cancel()
            await asyncio.wait([task])
        if self._reading:
            await self._reading.aclose()

    async def _read_some(self, reading: AsyncGenerator[None]) -> None:
        self._reading = None
        with suppress(StopAsyncIteration):
            await asyncio.wait_for(anext(reading), BROKER_TIMEOUT_S)
            self._reading = reading

    async def _send(self, reports: list[Progress]) -> None:
        self._unheard += 1
        with suppress(*TROUBLE):
            async with asyncio.timeout(CONNECT_TIMEOUT_S), open_outbox(self._cluster) as outbox:
                keys, values = [one.request.encode() for one in reports], list(map(msgspec.json.encode, reports))
                await outbox.commit([Messages(self._cluster.topic("restatements"), keys, values, 0)])
            self._unheard = 0
        if not self._unheard or self._unheard > MOST_UNHEARD:
            self._restater.reported.update(one.request for one in reports if not one.hours_left)
        await asyncio.sleep(REPORT_S)


async def request_restatement(cluster: Cluster, request: Request) -> AsyncIterator[list[Progress]]:
    """Sends the request. Then yields the latest word of each shard on each pollutant, until all have finished."""
    await check_connection(cluster)
    answers: dict[tuple[int, str], Progress] = {}
    with explained("ask for a restatement"):
        await prepare_topics(cluster, ["readings", "restatements"], written=["readings"])
        async with open_outbox(cluster) as outbox:
            key = request.restate.encode()
            await outbox.commit([Messages(cluster.topic("readings"), [key], [msgspec.json.encode(request)], 0)])
        async with open_reader(cluster, cluster.topic("restatements"), {}) as reader:
            reader.assign([0])
            while not _are_finished(answers.values()):
                for fetched in await reader.fetch([0], REPORT_S):
                    ours = (msgspec.json.decode(one.value, type=Progress) for one in fetched.messages if one.key == key)
                    answers |= {(one.shard, one.pollutant): one for one in ours}
                yield list(answers.values())


def _are_finished(answers: Collection[Progress]) -> bool:
    heard = Counter(one.shard for one in answers)
    return bool(answers) and all(
        not one.hours_left and one.shards <= len(heard) and one.pollutants <= heard[one.shard] for one in answers
    )
