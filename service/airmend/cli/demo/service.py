"""The demo: the real worker on an embedded broker, fed by a simulated network and watched through its topics."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer
from confluent_kafka import Producer

from airmend.cli.demo.network import SimulatedNetwork
from airmend.cli.demo.show import Ticker, console, show_result
from airmend.cli.demo.tally import Message, Tally
from airmend.engine.batches import HOUR_S, Readings
from airmend.engine.days import CLOSE_DELAY_HOURS
from airmend.kafka.cluster import Cluster
from airmend.kafka.publisher import Publish, publisher
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.worker import Worker
from airmend.outputs.alerts.settings import AlertSettings
from airmend_models.arrays import Profile
from airmend_models.pollutants import DEFAULT_POLLUTANT, PM10

STATIONS, TOWN_SIZE = 90, 23
# A few missing readings are not lost, only late.
LATE_SHARE, LATE_HOURS = 0.03, 3
# The feed waits when it is this many hours ahead of the records, so a slow machine shows the same story.
LEAD_HOURS = 3
IDLE_HOUR_S = 2.0  # the pace once the result is out


@dataclass(frozen=True)
class DemoSettings:
    days: int
    seed: int
    hour_s: float
    port: int
    keep_running: bool


@contextmanager
def embedded_broker() -> Iterator[str]:
    """librdkafka's own small broker, on loopback. It lives as long as the client that asks for it."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}"


async def run_demo(settings: DemoSettings, profile: Profile, wait_for_compiler: Callable[[], object]) -> None:
    with embedded_broker() as address:
        cluster, port = Cluster(address), settings.port or _free_port()
        alerts = AlertSettings(max_age_h=np.inf)  # the simulated days are in the past
        worker = Worker(WorkerSettings(cluster, port=port, embedded=True, settle_s=1, alerts=alerts), profile)

        async def show() -> None:
            while not worker.ready:
                await asyncio.sleep(0.05)
            await _show(settings, cluster, f"Status page: [bold]http://127.0.0.1:{port}/", wait_for_compiler)

        await worker.run_until(asyncio.create_task(show()))


async def _show(settings: DemoSettings, cluster: Cluster, page: str, wait_for_compiler: Callable[[], object]) -> None:
    async with publisher(cluster) as publish:
        network = SimulatedNetwork(STATIONS, settings.seed, city_size=TOWN_SIZE, others=[PM10.name])
        network.make_virtual("urban", "school", "Hillside school")
        tally = Tally(network.ids, network.first_hour, 24 * settings.days - 1, DEFAULT_POLLUTANT)
        console.print(f"{page}\n")
        console.print(
            f"{STATIONS - 1} simulated stations lose a tenth of their readings, and a school has no monitor. "
            f"A sample of the records, in {DEFAULT_POLLUTANT.unit}:"
        )
        await publish(network.stations())
        await asyncio.to_thread(wait_for_compiler)

        ticker = Ticker()

        def on_records(records: list[Message]) -> None:
            ticker.changes([change for record in records if (change := tally.note(record))])

        async with asyncio.TaskGroup() as tasks:
            readers = [
                tasks.create_task(_read(cluster, "records", on_records)),
                tasks.create_task(_read(cluster, "alerts", ticker.alerts)),
            ]
            hours = _feed(network, tally, publish, np.random.default_rng(settings.seed))
            await _until_day_close(hours, tally, network.first_hour + 24 * settings.days, settings.hour_s)
            show_result(tally.result(), DEFAULT_POLLUTANT.unit)
            if settings.keep_running:
                console.print(f"\nStill running; Ctrl-C ends it. {page}")
                console.quiet = True
                async for _ in hours:
                    await asyncio.sleep(IDLE_HOUR_S)
            for reader in readers:
                reader.cancel()


async def _until_day_close(hours: AsyncIterator[int], tally: Tally, midnight: int, hour_s: float) -> None:
    """A station's records keep their order, so once each has one for an hour that was sent after the last day
    closed, all the corrections are in."""
    while tally.last_filled <= midnight + CLOSE_DELAY_HOURS:
        await asyncio.gather(anext(hours), asyncio.sleep(hour_s))
    sent_after = await anext(hours)
    while tally.newest.min() < sent_after:
        await asyncio.gather(anext(hours), asyncio.sleep(hour_s))


async def _feed(
    network: SimulatedNetwork, tally: Tally, publish: Publish, rng: np.random.Generator
) -> AsyncIterator[int]:
    """Sends an hour each time that it is asked to."""
    delayed: deque[Readings] = deque()
    sent: deque[int] = deque(maxlen=LEAD_HOURS)
    while True:
        hour = network.take(1)
        while (len(sent) == LEAD_HOURS and tally.newest.min() < sent[0]) or time.time() < network.next_hour * HOUR_S:
            await asyncio.sleep(0.02)
        tally.hold_back(hour)
        late = ~hour.reported & (rng.random(hour.truth.shape) < LATE_SHARE)
        late[list(network.virtual)] = False
        delayed.append(hour._replace(reported=late).readings())
        if hour.reported.any():
            await publish({DEFAULT_POLLUTANT: hour.readings(), PM10: hour.others[PM10.name].readings()})
            sent.append(hour.first_hour)
            while len(delayed) > LATE_HOURS:
                await publish(delayed.popleft())
        yield hour.first_hour


async def _read(cluster: Cluster, role: str, take: Callable[[list[Message]], None]) -> None:
    topic = cluster.topic(role)
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=cluster.broker, auto_offset_reset="earliest", fetch_max_wait_ms=100
    ) as consumer:
        while True:
            for messages in (await consumer.getmany(timeout_ms=1000)).values():
                take([msgspec.json.decode(message.value) for message in messages])


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port: int = reserved.getsockname()[1]
        return port
