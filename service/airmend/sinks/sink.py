"""Copies every pollutant's records and daily means into the database. After any trouble it starts again from there."""

import asyncio
import logging
import math
import time
from collections import Counter

import psycopg
from aiokafka import TopicPartition

from airmend.kafka import connection
from airmend.kafka.cluster import Cluster
from airmend.kafka.reader import Fetched, open_reader
from airmend.kafka.topics import count_partitions, open_admin
from airmend.sinks import postgres
from airmend.sinks.dsn import Dsn
from airmend.sinks.ends import Ends
from airmend.sinks.postgres import Database, Position
from airmend.sinks.rows import TABLES, Decoder, Topic
from airmend_models.errors import AirmendError
from airmend_models.pollutants import POLLUTANTS

log = logging.getLogger(__name__)

POLL_S = 0.25
LOOK_S = 3  # how often it looks for new topics, and for tables that are gone
LONGEST_RETRY_S = 5
PATIENCE_S = 30  # how long trouble may last at the start, or in a run that has an end


class Changed(Exception):
    """The topics or the tables are no longer those that the work began with."""


def _after(fetched: Fetched, before: Position | None) -> Position:
    """An answer may have no message, and only pass over the end of a transaction."""
    stamped_ms = fetched.messages[-1].timestamp if fetched.messages else before.timestamp_ms if before else 0
    return Position(fetched.position, stamped_ms)


class Sink:
    def __init__(self, cluster: Cluster, dsn: Dsn, schema: str, once: bool) -> None:
        postgres.check_schema(schema)
        self._cluster, self._dsn, self._schema, self._once = cluster, dsn, schema, once
        self.written = Counter[str]()  # rows, by table
        self.unreadable = 0
        self._give_up_at = time.monotonic() + PATIENCE_S
        self._failures = 0  # since it last worked

    async def run(self) -> None:
        """For ever, or with `once` to the topics' end."""
        await connection.check_connection(self._cluster)
        try:
            await postgres.check_login(self._dsn)
            while not await self._attempt():
                await asyncio.sleep(min(0.1 * 2 ** min(self._failures, 10), LONGEST_RETRY_S))
        except psycopg.Error as error:
            raise AirmendError(f"cannot use the database: {self._dsn.explain(error)}") from None
        except connection.TROUBLE as error:
            raise AirmendError(f"cannot use Kafka: {connection.explain(error)}") from error

    async def _attempt(self) -> bool:
        """False if it is to be tried again."""
        try:
            await self._copy_all()
        except Changed:
            log.info("the topics or the tables have changed")
            return False
        except (*postgres.TROUBLE, *connection.TROUBLE) as error:
            if type(error) in connection.DENIED or time.monotonic() > self._give_up_at:
                raise
            if isinstance(error, psycopg.Error):
                log.warning("waiting for the database: %s", self._dsn.explain(error))
            else:
                log.warning("waiting for Kafka: %s", connection.explain(error))
            self._failures += 1
            return False
        return True

    def _note_success(self) -> None:
        self._failures, self._give_up_at = 0, time.monotonic() + PATIENCE_S if self._once else math.inf

    async def _copy_all(self) -> None:
        async with postgres.open_database(self._dsn, self._schema) as database:
            if topics := await self._find_topics():
                log.info("copying", extra={"topics": [topic.name for topic in topics], "schema": self._schema})
            else:
                missing = f"the topic {self._cluster.topic('records')} is missing or barred by ACLs"
                if self._once:
                    raise AirmendError(f"{missing}: check --name, and that a worker has run")
                log.warning("%s: waiting for a worker to make it", missing)
            if not self._once:  # from here on it waits out any trouble
                self._give_up_at = math.inf
            try:
                async with asyncio.TaskGroup() as tasks:
                    for topic in topics:
                        tasks.create_task(self._copy(topic, database))
                    if not self._once:
                        await self._watch(topics, database)
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

    async def _find_topics(self) -> list[Topic]:
        async with open_admin(self._cluster) as admin:
            existing = await count_partitions(admin)
        topics = (
            Topic(self._cluster.for_pollutant(pollutant).topic(table.role), table, pollutant)
            for pollutant in POLLUTANTS.values()
            for table in TABLES
        )
        return [topic for topic in topics if existing.get(topic.name)]

    async def _watch(self, topics: list[Topic], database: Database) -> None:
        while True:
            await asyncio.sleep(LOOK_S)
            if await database.has_changed() or await self._find_topics() != topics:
                raise Changed
            self._note_success()

    async def _copy(self, topic: Topic, database: Database) -> None:
        decoder, positions = Decoder(topic), await database.positions(topic)
        offsets = await self._resume_at(topic, positions)
        async with open_reader(self._cluster, topic.name, offsets) as reader:
            ends = Ends(topic.name, reader)
            while not (self._once and ends.are_reached()):
                reader.assign()
                for fetched in await reader.fetch(reader.partitions, POLL_S):
                    if fetched.position != fetched.start:
                        positions[fetched.partition] = position = _after(fetched, positions.get(fetched.partition))
                        await self._write(topic, decoder, fetched, position, database)
                    ends.note(fetched)

    async def _resume_at(self, topic: Topic, positions: dict[int, Position]) -> dict[int, int]:
        """A topic that was made anew has later messages under the old offsets, and is read from the first of them."""
        if not positions:
            return {}
        async with connection.open_consumer(self._cluster, topic.name) as consumer:
            partitions = positions.keys() & (consumer.partitions_for_topic(topic.name) or ())
            later = await consumer.offsets_for_times(
                {TopicPartition(topic.name, number): positions[number].timestamp_ms + 1 for number in partitions}
            )
        offsets = {number: positions[number].offset for number in partitions}
        firsts = {place.partition: first.offset for place, first in later.items() if first}
        return {number: min(offset, firsts.get(number, offset)) for number, offset in offsets.items()}

    async def _write(
        self, topic: Topic, decoder: Decoder, fetched: Fetched, position: Position, database: Database
    ) -> None:
        rows, where = decoder.rows(fetched.messages), {"topic": topic.name, "partition": fetched.partition}
        written = await database.write(topic, rows.json, fetched.partition, position)
        self.written[topic.table.name] += written
        self.unreadable += len(rows.unreadable)
        self._note_success()
        if fetched.lost:
            log.error("%s", fetched.lost, extra=where)
        if rows.unreadable:
            offset, cause = next(iter(rows.unreadable.items()))
            details = {"messages": len(rows.unreadable), "first_offset": offset, "cause": cause}
            log.warning("unreadable messages were skipped", extra=where | details)
