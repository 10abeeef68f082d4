"""A worker: a tree of Faust services, with the web server and the shards that the group gives it as its children."""

import asyncio
import gc
import logging
import signal
from collections.abc import Awaitable

import faust
from aiohttp import web
from aiokafka import errors
from faust.app.base import BootStrategy
from faust.web.base import BlueprintManager

from airmend.kafka.cluster import ROLES
from airmend.kafka.connection import BROKER_TIMEOUT_S, check_connection, explained
from airmend.kafka.group import Group
from airmend.kafka.outbox import open_outbox
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.shard import Shard
from airmend.kafka.topics import find_outage, prepare_topics
from airmend.outputs.alerts.alertmanager import Alertmanager
from airmend.outputs.monitoring.metrics import Metrics
from airmend.outputs.monitoring.routes import routes
from airmend.outputs.pipeline import Pipeline
from airmend_models.arrays import Profile
from airmend_models.errors import AirmendError

log = logging.getLogger(__name__)
# Faust would log a crash that `run_until` also raises, and every tick of a timer that had to wait for a broker.
Shard.logger.addFilter(lambda record: "Crashed" not in record.msg)
logging.getLogger("mode.timers").setLevel(logging.ERROR)

NO_TRANSACTIONS = (
    "the broker starts no transactions: check its transaction.state.log.* settings, "
    "or accept repeated output after a crash with --at-least-once"
)


class WithoutKafka(BootStrategy):
    enable_kafka = False


class Host(faust.App):
    """Faust's web server. Its agents and tables cost many times the CPU that filling does, and stay off."""

    logger, BootStrategy = Shard.logger, WithoutKafka

    async def on_first_start(self) -> None:
        """Makes no folders: a worker needs no disk."""


class Worker(faust.Service):
    logger = Shard.logger

    def __init__(self, settings: WorkerSettings, profile: Profile) -> None:
        super().__init__(loop=asyncio.get_running_loop())
        self._settings, self._profile, self._group = settings, profile, Group(settings)
        self._metrics = Metrics(self._pipelines, settings.station_metrics, settings.pollutants, self._stuck_s)
        self._metrics.shards.set(settings.shards)
        self._alertmanager = Alertmanager(settings.alerts.alertmanagers, settings.cluster.name)
        self._shards: dict[int, Shard] = {}
        self._role = "starting"

    async def run_until(self, work: Awaitable[object]) -> None:
        """Then it finishes its step and leaves the group. If any service crashes first, that is raised."""
        try:
            await self.start()
            await self.wait(work)
        finally:
            await self.stop()
        with explained("use Kafka"):
            if self.crash_reason:
                raise self.crash_reason

    @property
    def ready(self) -> bool:
        return self._role in ("active", "standby") and not self.should_stop

    def _pipelines(self) -> list[Pipeline]:
        return [pipeline for shard in list(self._shards.values()) for pipeline in shard.pipelines]

    def _stuck_s(self) -> float:
        return max((shard.stuck_s for shard in list(self._shards.values())), default=0.0)

    async def _readyz(self, _request: web.Request) -> web.Response:
        return web.Response(text=f"{self._role}\n", status=200 if self.ready else 503)

    async def _healthz(self, _request: web.Request) -> web.Response:
        for shard in self._shards.values():
            if shard.stuck_s > self._settings.stuck_after_s:
                return web.Response(text=f"shard {shard.number} has been stuck for {shard.stuck_s:.0f} s\n", status=503)
        return web.Response(text="ok\n")

    async def on_start(self) -> None:
        host, port = self._settings.host, self._settings.port
        app = Host("airmend", web_bind=host, web_port=port, loop=self.loop)
        app.web.blueprints = BlueprintManager()
        probes = [web.get("/healthz", self._healthz), web.get("/readyz", self._readyz)]
        app.web.web_app.add_routes([*probes, *routes(self._metrics, self._settings.maps)])  # type: ignore[attr-defined]
        try:
            await self.add_runtime_dependency(app)
        except OSError as error:
            cause = str(error.strerror).rpartition("] ")[2]
            raise AirmendError(f"cannot serve on {host}:{port}: {cause}; choose another --host or --port") from error

    @faust.Service.task
    async def _take_part(self) -> None:
        settings, cluster = self._settings, self._settings.cluster
        if settings.embedded:
            return
        await check_connection(cluster)
        written = [role for role in ROLES if role != "readings"]
        for pollutant in settings.pollutants:
            real = await prepare_topics(cluster.for_pollutant(pollutant), ROLES, written, settings.shards)
        if probe := settings.transactional_id("probe"):
            if not real:
                raise AirmendError(NO_TRANSACTIONS)
            try:
                async with open_outbox(cluster, probe):
                    pass
            except (TimeoutError, errors.IncompatibleBrokerVersion, errors.UnsupportedVersionError) as error:
                raise AirmendError(await find_outage(cluster, settings.topics) or NO_TRANSACTIONS) from error
        consumer = await self.add_async_context(self._group.joined())
        try:
            await asyncio.wait_for(consumer.getmany(), settings.session_timeout_s + BROKER_TIMEOUT_S)
        except TimeoutError as error:
            cause = await find_outage(cluster, settings.topics) or "check the broker's offsets.topic.* settings"
            raise AirmendError(f"cannot join the consumer group {settings.group}: {cause}") from error
        while not self.should_stop:  # polling brings no messages, but it keeps us in the group and raises its errors
            await consumer.getmany(timeout_ms=1000)

    @faust.Service.task
    async def _notify(self) -> None:
        await self._alertmanager.run()

    @faust.Service.timer(0.1)
    async def _follow_assignment(self) -> None:
        for number in self._shards.keys() - self._group.shards:
            await self.remove_dependency(self._shards[number])
            del self._shards[number]
        for number in self._group.shards - self._shards.keys():
            self._shards[number] = Shard(
                number, self._settings, self._profile, self._group, self._metrics, self._alertmanager
            )
            await self.add_runtime_dependency(self._shards[number])
        recovered = all(shard.pipelines for shard in self._shards.values())
        role = "recovering" if not recovered else "active" if self._shards else "standby"
        if self._group.assigned and role != self._role:
            log.info("worker is %s", role, extra={"shards": sorted(self._shards)})
            self._role = role
            self._metrics.role.state(role)

    @faust.Service.timer(2)
    async def _report_offsets(self) -> None:
        await self._group.report(self._shards[0].committed if 0 in self._shards else {})

    @faust.Service.timer(5)
    async def _report_outage(self) -> None:
        if self._stuck_s() > 5 and (cause := await find_outage(self._settings.cluster, self._settings.topics)):
            log.warning("waiting for Kafka: %s", cause)

    async def on_stop(self) -> None:
        await asyncio.gather(*(shard.stop() for shard in self._shards.values()))  # side by side, not in turn


async def serve(settings: WorkerSettings, profile: Profile) -> None:
    """Runs a worker until SIGTERM or SIGINT."""
    # A step holds tens of thousands of messages, and makes no cycles of them for the collector to find.
    gc.freeze()
    gc.set_threshold(100_000)
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    await Worker(settings, profile).run_until(asyncio.create_task(told_to_stop.wait()))
