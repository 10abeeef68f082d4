"""The tables in PostgreSQL. How far each topic has been read is kept beside them, and moves in the same transaction."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg import errors, pq
from psycopg.sql import SQL, Composed, Identifier

from airmend.sinks.dsn import Dsn
from airmend.sinks.rows import KEY_TEXT, TABLES, Table, Topic
from airmend_models.errors import AirmendError

# What may pass by itself, or once the tables have been made again.
TROUBLE = (
    psycopg.OperationalError,
    errors.ReadOnlySqlTransaction,
    errors.IdleInTransactionSessionTimeout,
    errors.InvalidSchemaName,
    errors.UndefinedTable,
)
MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names short, so two services could end up in one schema
OFFSETS = "sink_offsets"
OFFSET_COLUMNS = """
    topic text, partition integer, next_offset bigint NOT NULL, timestamp_ms bigint NOT NULL, table_file oid NOT NULL,
    PRIMARY KEY (topic, partition)"""
# A sink that freezes while it has the lock is thrown out, so that another can go on.
TAKE_TURN = "SELECT pg_advisory_xact_lock($1), set_config('idle_in_transaction_session_timeout', '60s', true)"
# The file changes when a table is dropped and made again, or truncated. A partitioned table has none.
TABLE_FILES = """
    SELECT relname, coalesce(pg_relation_filenode(pg_class.oid), pg_class.oid)
    FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = ANY($2) WHERE nspname = $1"""
UPSERT = """
    INSERT INTO {table} AS stored (pollutant, {columns}) SELECT $1, * FROM json_to_recordset($2) AS rows ({fields})
    ON CONFLICT ({key}) DO UPDATE SET ({columns}) = ({new}) WHERE stored.revision < excluded.revision"""
MOVE_OFFSET = """
    INSERT INTO {offsets} VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (topic, partition) DO UPDATE SET next_offset = $3, timestamp_ms = $4, table_file = $5"""
POSITIONS = "SELECT partition, next_offset, timestamp_ms FROM {offsets} WHERE topic = $1 AND table_file = $2"


class Position(NamedTuple):
    offset: int  # the next to read
    timestamp_ms: int  # of the last message before it


def check_schema(name: str) -> None:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or name.startswith("pg_"):
        raise AirmendError(
            f"{name!r} cannot name a schema, which has up to {MAX_NAME_BYTES} bytes and does not start with pg_: "
            "give another as --schema"
        )


async def check_login(dsn: Dsn) -> None:
    """Raises only if the server is up and refuses us, as for a wrong password. One that is down may come back."""

    async def is_up() -> bool:
        return await asyncio.to_thread(pq.PGconn.ping, dsn.conninfo.encode()) == pq.Ping.OK

    try:
        if await is_up():
            await (await psycopg.AsyncConnection.connect(dsn.conninfo)).close()
    except psycopg.OperationalError:
        if await is_up():
            raise


class Database:
    def __init__(self, connection: psycopg.AsyncConnection, schema: str) -> None:
        self._connection, self._schema = connection, schema
        self._offsets = Identifier(schema, OFFSETS)
        self._in_use = asyncio.Lock()
        self._files: dict[str, int] = {}  # of each table, when it was prepared

    async def prepare(self) -> None:
        """Creates only what is missing, so that a user who may create nothing can work with tables that are there."""
        encoding = self._connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):  # the latter stores bytes as they come
            raise AirmendError(f"the database's encoding, {encoding}, cannot hold every station's id: use one in UTF8")
        definitions = {OFFSETS: SQL(OFFSET_COLUMNS)} | {table.name: _definition(table) for table in TABLES}
        async with self._turn():
            if not (found := await self._table_files()):
                await self._run(SQL("CREATE SCHEMA {}").format(Identifier(self._schema)))
            for name in (name for name in definitions if name not in found):
                await self._run(SQL("CREATE TABLE {} ({})").format(Identifier(self._schema, name), definitions[name]))
            self._files = await self._table_files()

    async def has_changed(self) -> bool:
        """Whether a table has been dropped or emptied since it was prepared."""
        async with self._in_use:
            return await self._table_files() != self._files

    async def positions(self, topic: Topic) -> dict[int, Position]:
        """By partition. Those that were reached with an earlier table count for nothing."""
        async with self._in_use:
            query = SQL(POSITIONS).format(offsets=self._offsets)
            rows = await (await self._run(query, topic.name, self._files[topic.table.name])).fetchall()
        return {partition: Position(*position) for partition, *position in rows}

    async def write(self, topic: Topic, rows: str, partition: int, position: Position) -> int:
        """Returns how many rows were new, or of a higher revision."""
        async with self._turn():
            written = await self._run(self._upsert(topic), topic.pollutant.name, rows)
            move = SQL(MOVE_OFFSET).format(offsets=self._offsets)
            await self._run(move, topic.name, partition, *position, self._files[topic.table.name])
        return written.rowcount

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """A transaction. Sinks with the same schema take turns, so they neither deadlock nor make a table twice."""
        async with self._in_use, self._connection.transaction():
            await self._run(TAKE_TURN, zlib.crc32(self._schema.encode()))
            yield

    async def _run(self, query: Any, *values: Any) -> psycopg.AsyncCursor:
        return await self._connection.execute(query, values)

    async def _table_files(self) -> dict[str, int]:
        """Empty only if there is no schema."""
        names = [OFFSETS, *(table.name for table in TABLES)]
        return dict(await (await self._run(TABLE_FILES, self._schema, names)).fetchall())

    def _upsert(self, topic: Topic) -> Composed:
        table, listed = topic.table, SQL(", ").join
        return SQL(UPSERT).format(
            table=Identifier(self._schema, table.name),
            columns=listed(map(Identifier, table.columns)),
            fields=listed(_typed(topic.field(name), kind.sql) for name, kind in table.columns.items()),
            key=_key(table),
            new=listed(Identifier("excluded", name) for name in table.columns),
        )


def _typed(name: str, kind: str) -> Composed:
    return Identifier(name) + SQL(f" {kind}")


def _key(table: Table) -> Composed:
    return SQL("station, pollutant, {}").format(Identifier(table.period))


def _definition(table: Table) -> Composed:
    station, *others = (
        _typed(name, kind.sql + " NOT NULL" * (name in table.required)) for name, kind in table.columns.items()
    )
    return SQL(", ").join(
        [station, _typed("pollutant", KEY_TEXT), *others, SQL("PRIMARY KEY ({})").format(_key(table))]
    )


@asynccontextmanager
async def open_database(dsn: Dsn, schema: str) -> AsyncIterator[Database]:
    # A raw cursor reads no meaning into a % in the schema's name. Prepared statements would trouble PgBouncer.
    options: dict[str, Any] = {"autocommit": True, "cursor_factory": psycopg.AsyncRawCursor, "prepare_threshold": None}
    async with await psycopg.AsyncConnection.connect(dsn.conninfo, **options) as connection:
        await (database := Database(connection, schema)).prepare()
        yield database
