"""A worker's memory after a long time at work. Needs Linux.

python benchmarks/kafka_memory.py [backlog] [churn] [months] [--stations 5000] [--profile paper]

backlog: ten million readings of 5,000 stations, in three uneven partitions and an idle one.
churn: a year of 100 stations, of which a tenth is replaced by new ones every week.
months: a worker whose long memory is full recovers, works live for a day, recovers again and writes a snapshot.
"""

import argparse
import asyncio
import copy
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from operator import attrgetter

import numpy as np
from kafka_speed import BURSTS, STREAM, Broker, Pace, create_topics, measure_watched, show

from airmend.cli.demo.network import FIRST_HOUR, Period, SimulatedNetwork
from airmend.engine.engine import Engine
from airmend.engine.window import WINDOW_HOURS
from airmend.inputs.messages import encode
from airmend.kafka.changelog import Changelog, Checkpoint
from airmend.kafka.cluster import Cluster
from airmend.kafka.outbox import Messages, open_outbox
from airmend_models.memory import MEMORY_HOURS
from airmend_models.profiles import load_profile

REPORTS = 10
LIFE_DAYS = 70
PATTERN_STATIONS = 288  # more than a snapshot compresses together
MONTHS_HOURS = WINDOW_HOURS + MEMORY_HOURS


def backlog():
    network = SimulatedNetwork(5000)
    yield network.stations()
    for period in network.periods(93 * 24):
        yield period.readings()


def churn():
    """A place gets a new id every ten weeks, and its readings carry its position."""
    network = SimulatedNetwork(100)
    for day, period in enumerate(network.periods(365 * 24)):
        ids = [f"{station}-{(day + at) // LIFE_DAYS}" for at, station in enumerate(network.ids)]
        place = np.nonzero(period.reported.T)[1]
        readings = period._replace(ids=np.array(ids, object)).readings()
        yield readings._replace(latitude=network.latitude[place], longitude=network.longitude[place])


async def load(cluster, batches):
    """Returns the number of messages and the last hour. The partitions get 1, 3 and 4 eighths, and nothing."""
    count, share = 0, np.array([0, 1, 1, 1, 2, 2, 2, 2])
    async with open_outbox(cluster) as outbox:
        for batch in batches:
            ids = batch.station if hasattr(batch, "station") else [station.id for station in batch]
            keys, values = np.array([one.encode() for one in ids], object), np.array(encode(batch), object)
            partition = share[np.fromiter(map(zlib.crc32, keys), int) % len(share)]
            lanes = [(partition == number, number) for number in range(3)]
            topic = cluster.topic("readings")
            await outbox.commit([Messages(topic, list(keys[mine]), list(values[mine]), at) for mine, at in lanes])
            count += len(keys)
    return count, int(batch.time.max()) // 3600


def stored_mb(broker, name):
    return sum(file.stat().st_size for file in broker.folder.glob(f"data/{name}.state-0/*.log")) / 1e6


def measure(broker, name, batches, profile):
    broker.create(f"{name}.readings", 4)
    count, last_hour = asyncio.run(load(Cluster(broker.address, name), batches))
    print(
        f"{name}: {count:,} messages\n{'days closed':>12}{'MB now':>8}{'peak MB':>9}{'state topic MB':>16}", flush=True
    )
    with broker.worker(name, "--profile", profile) as worker:
        for hour in np.linspace(FIRST_HOUR, last_hour - 1, REPORTS + 1)[1:].astype(int):
            worker.wait_until(lambda hour=hour: time.sleep(1) or max(worker.closed(), default=0) >= hour, 3600)
            resident = worker.metric("process_resident_memory_bytes") / 1e6
            stored = stored_mb(broker, name)
            print(f"{(hour - FIRST_HOUR) // 24:12}{resident:8.0f}{worker.peak_mb:9}{stored:16.0f}", flush=True)
        worker.wait_until(
            lambda: broker.committed(f"{name}.state", f"{name}.readings") == broker.ends(f"{name}.readings")
        )
        observed, filled = (
            worker.metric(f'airmend_records_total{{stage="live",status="{status}"') for status in ("observed", "filled")
        )
        print(f"{observed:,.0f} observed and {filled:,.0f} live fills in {worker.cpu_s:.0f} CPU s\n")


class Copies(SimulatedNetwork):
    """A large network whose cities repeat the readings of a small one's, so that their months need no replay."""

    def __init__(self, stations, pattern):
        super().__init__(stations, first_hour=pattern.next_hour)
        self.pattern, self.rows = pattern, np.arange(stations) % len(pattern.ids)

    def take(self, hours):
        period, self.next_hour = self.pattern.take(hours), self.next_hour + hours
        return Period(self.ids, period.first_hour, period.truth[self.rows], period.reported[self.rows])


def replay(engine, periods):
    for period in periods:
        engine.accept(period.readings(), now := time.time())
        while engine.advance(now) is not None:
            pass


def store_months(cluster, stations, profile):
    """Stores the state of a network whose long memory is full, and returns that network."""
    small, large = (Engine(load_profile(profile)) for _ in range(2))
    small.describe((pattern := SimulatedNetwork(PATTERN_STATIONS)).stations())
    replay(small, pattern.periods(WINDOW_HOURS + MEMORY_HOURS + 6))
    network = Copies(stations, copy.deepcopy(pattern))
    large.describe(network.stations())
    first = network.take(1)
    replay(large, [first._replace(reported=np.ones_like(first.reported)), network.take(1)])
    replay(small, [pattern.take(2)])
    ours, theirs = large.state.window, small.state.window
    slots, originals = large.state.stations.find(network.ids), small.state.stations.find(pattern.ids)[network.rows]
    for block in np.array_split(np.arange(stations), 100):
        for name in ("cells", "history", "past.ring", "past.fits"):
            attrgetter(name)(ours)[slots[block]] = attrgetter(name)(theirs)[originals[block]]

    async def store():
        async with open_outbox(cluster) as outbox:
            checkpoint = Checkpoint(cluster.topic("readings"), {}, 1)
            for part in Changelog(cluster.topic("state"), 0).snapshot(large.state.snapshot(), checkpoint):
                await outbox.commit([part])

    asyncio.run(store())
    return network


def measure_months(broker, stations, profile):
    cluster = Cluster(broker.address, name := f"months{stations}")
    create_topics(broker, name)
    broker.create(f"{name}.state", settings={"cleanup.policy": "compact"})
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # which gives its memory back
        network = pool.submit(store_months, cluster, stations, profile).result()
    show(f"months, {stations:,}", {"snapshot MB": round(stored_mb(broker, name))})
    with broker.worker(name, "--profile", profile) as worker:
        show("  recovered", recovery(worker))
        pace = Pace(24, STREAM, 0.1) if stations > 5000 else Pace(24, BURSTS, 0.25)
        show("  a day, live", measure_watched(broker, name, worker, network, pace))
        worker.stop()
    with broker.worker(name, "--profile", profile, "--at-least-once") as worker:  # which begins with a snapshot
        show("  recovered, and a snapshot", recovery(worker))


def recovery(worker):
    worker.wait_until(lambda: worker.role == "active", 3600)
    return {"s": worker.metric("airmend_recovery_seconds"), "peak MB": worker.peak_mb}


def main():
    parts = {"backlog": backlog, "churn": churn}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--stations", type=int, default=5000, help="for the part months")
    parser.add_argument("--profile", default="learned")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for name in arguments.parts or [*parts, "months"]:
            if name == "months":
                measure_months(broker, arguments.stations, arguments.profile)
            else:
                measure(broker, name, parts[name](), arguments.profile)


if __name__ == "__main__":
    main()
