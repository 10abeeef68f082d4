"""A worker: a Faust app that serves the pages and runs the shards that the group gives it."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import faust
from aiohttp import web
from faust.app.base import BootStrategy
from faust.web.base import BlueprintManager

from airmend.errors import AirmendError
from airmend.kafka.cluster import ROLES
from airmend.kafka.connection import check_connection, explained
from airmend.kafka.group import Alone, membership
from airmend.kafka.outbox import NoTransactions
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.shard import Shard
from airmend.kafka.topics import prepare_topics
from airmend.metrics import Metrics
from airmend.pipeline import Pipeline
from airmend.web.routes import routes
from airmend_models.arrays import Profile

log = logging.getLogger(__name__)

TEND_S = 0.1
REPORT_S = 2
# How long the step in hand may take once the worker is told to stop. Cutting it short loses nothing.
FINISH_S = 15


class WithoutKafka(BootStrategy):
    enable_kafka = False


class Host(faust.App):
    """Faust's lifecycle and web server. Its own consumer, producer and tables stay off: they cost many times the
    CPU that filling does, and it sends output outside its transactions."""

    logger = logging.getLogger("faust")
    BootStrategy = WithoutKafka

    async def on_first_start(self) -> None:
        """Makes no folders: a worker needs no disk."""


class Worker(faust.Service):
    logger = Host.logger

    def __init__(self, settings: WorkerSettings, profile: Profile) -> None:
        super().__init__()
        self.settings, self._profile = settings, profile
        self.metrics = Metrics(self.pipelines, settings.station_metrics)
        self.metrics.shards.set(settings.shards)
        self.role = "starting"
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._shards: dict[int, tuple[Shard, asyncio.Task[None]]] = {}
        self._leaving = False
        self._has_been_ready = False

    def pipelines(self) -> list[Pipeline]:
        return [shard.pipeline for shard, _ in list(self._shards.values()) if shard.pipeline]

    @property
    def ready(self) -> bool:
        return self.role in ("active", "standby") and not self._leaving

    async def _readyz(self, _request: web.Request) -> web.Response:
        return web.Response(text=f"{self.role}\n", status=200 if self.ready else 503)

    async def _healthz(self, _request: web.Request) -> web.Response:
        for shard, _ in self._shards.values():
            if shard.stuck_s > self.settings.stuck_after_s:
                return web.Response(text=f"shard {shard.number} has been stuck for {shard.stuck_s:.0f} s\n", status=503)
        return web.Response(text="ok\n")

    def pages(self) -> list[web.RouteDef]:
        return [web.get("/healthz", self._healthz), web.get("/readyz", self._readyz), *routes(self.metrics)]

    @faust.Service.task
    async def _serve(self) -> None:
        try:
            with explained("use Kafka"):
                await self._prepare()
                async with membership(self.settings) as group:
                    self.add_future(self._report_lag(group))
                    await self._tend(group)
        except Exception as error:
            self.ended.set_exception(error)
        finally:
            if not self.ended.done():
                self.ended.set_result(None)

    async def _prepare(self) -> None:
        settings = self.settings
        await check_connection(settings.cluster)
        written = [role for role in ROLES if role != "readings"]
        if not await prepare_topics(settings.cluster, ROLES, written, settings.shards) and settings.transactional_id(0):
            raise NoTransactions

    async def _tend(self, group: Alone) -> None:
        """Keeps the running shards in step with the group's assignment."""
        try:
            while not self._leaving:
                group.check()
                assigned = group.shards or frozenset()
                await self._drop(set(self._shards) - assigned)
                for number in assigned - set(self._shards):
                    shard = Shard(number, self.settings, self._profile, group, self.metrics)
                    self._shards[number] = shard, asyncio.create_task(shard.run(proven=self._has_been_ready))
                for _, task in self._shards.values():
                    if task.done():
                        task.result()
                if group.shards is not None:
                    self._note_role()
                await asyncio.sleep(TEND_S)
        finally:
            await self._drop(set(self._shards))

    def _note_role(self) -> None:
        role = "active" if self._shards else "standby"
        if len(self.pipelines()) < len(self._shards):
            role = "recovering"
        if role != self.role:
            log.info("worker is %s", role, extra={"shards": sorted(self._shards)})
            self.role = role
            self._has_been_ready |= self.ready
            self.metrics.role.state(role)

    async def _report_lag(self, group: Alone) -> None:
        while True:
            await asyncio.sleep(REPORT_S)
            if 0 in self._shards:
                await group.report(self.settings.cluster.topic("readings"), self._shards[0][0].committed)

    async def _drop(self, numbers: set[int]) -> None:
        """A shard that is at work finishes its step. One that is recovering has nothing to finish."""
        for number in numbers:
            self._shards[number][0].stopping = True
        finish_by = asyncio.get_running_loop().time() + FINISH_S
        for number in numbers:
            shard, task = self._shards[number]
            with suppress(Exception):
                async with asyncio.timeout_at(finish_by if shard.pipeline else 0):
                    await task
            del self._shards[number]
            with suppress(KeyError):
                self.metrics.lag.remove(number)

    async def on_stop(self) -> None:
        self._leaving = True
        if self._shards or self.role != "starting":
            await asyncio.wait([self.ended])


@asynccontextmanager
async def hosted(settings: WorkerSettings, profile: Profile) -> AsyncIterator[Worker]:
    """A started worker, which finishes its step and leaves the group when the block ends. Watch its `ended`."""
    worker = Worker(settings, profile)
    app = Host("airmend", web_bind=settings.host, web_port=settings.port, loop=asyncio.get_running_loop())
    app.web.blueprints = BlueprintManager()
    app.web.web_app.add_routes(worker.pages())  # type: ignore[attr-defined]
    try:
        try:
            await app.start()
        except OSError as error:
            address, cause = f"{settings.host}:{settings.port}", str(error.strerror).rpartition("] ")[2]
            raise AirmendError(f"cannot serve on {address}: {cause}; choose another --host or --port") from error
        await app.add_runtime_dependency(worker)
        yield worker
    finally:
        await app.stop()


@asynccontextmanager
async def running(settings: WorkerSettings, profile: Profile) -> AsyncIterator[Worker]:
    """A worker that is ready. If it fails, the block is cancelled and the failure raised."""
    async with hosted(settings, profile) as worker:
        block = asyncio.current_task()
        assert block

        def interrupt(_ended: object) -> None:
            block.cancel()

        worker.ended.add_done_callback(interrupt)
        try:
            while not worker.ready:
                await asyncio.sleep(TEND_S / 2)
            yield worker
        except asyncio.CancelledError:
            if worker.ended.done():
                block.uncancel()
                worker.ended.result()
            raise
        finally:
            worker.ended.remove_done_callback(interrupt)


async def serve(settings: WorkerSettings, profile: Profile) -> None:
    """Runs a worker until SIGTERM or SIGINT."""
    # A step holds tens of thousands of messages, and makes no cycles of them for the collector to find.
    gc.freeze()
    gc.set_threshold(100_000)
    loop, told_to_stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, told_to_stop.set)
    async with hosted(settings, profile) as worker:
        worker.ended.add_done_callback(lambda _: told_to_stop.set())
        await told_to_stop.wait()
    if worker.ended.done():
        worker.ended.result()
