"""airmend beside Faust and Quix Streams, on Apache Kafka, with the same messages. Needs Linux and the `bench` extra.

python benchmarks/kafka_speed.py [36] [5000] [100000] [shards] [scaling] [--network FOLDER] [--alone] [--profile paper]

With no part named, all of them run, or else the real network in a FOLDER with readings.parquet and stations.csv.
docs/speed.md explains the columns.
"""

import argparse
import asyncio
import io
import itertools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from aiokafka import AIOKafkaConsumer

from airmend.cli.demo.network import Period, SimulatedNetwork
from airmend.kafka.cluster import Cluster
from airmend.kafka.publisher import publisher

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from brokers import AIRMEND, Broker, Process, wait_for

PARTITIONS = 4
PATIENCE_S = 3600


class Pace(NamedTuple):
    """How hours are sent live."""

    hours: int
    shares: tuple[float, ...]  # of an hour's readings, in each piece
    pause_s: float  # after each piece


BURSTS, STREAM = (3, 1, 1, 1), (1,) * 40


class Case(NamedTuple):
    network: Callable  # makes it anew
    backlog_days: int
    paces: dict[str, Pace]


CASES = {
    "36": Case(partial(SimulatedNetwork, 36), 365, {"bursts": Pace(100, BURSTS, 0.05)}),
    "5000": Case(partial(SimulatedNetwork, 5000), 24, {"bursts": Pace(120, BURSTS, 0.25)}),
    "100000": Case(
        partial(SimulatedNetwork, 100_000), 2, {"stream": Pace(36, STREAM, 0.1), "bursts": Pace(12, BURSTS, 1.5)}
    ),
}
# A peer's cost per reading does not change with time, so it gets only about this many of the backlog's.
PEERS = {"faust": 100_000, "quix": 600_000, "quix-last-value": 600_000}
PEER_LIVE_READINGS = 50_000
NAMES = (f"bench{number}" for number in itertools.count())


class RealNetwork:
    """A real network's hours, given out as a simulated one's are."""

    periods = SimulatedNetwork.periods

    def __init__(self, folder):
        readings, places = pl.read_parquet(folder / "readings.parquet"), pl.read_csv(folder / "stations.csv")
        self.ids, self.latitude, self.longitude = (
            places[one].to_numpy() for one in ("station", "latitude", "longitude")
        )
        row = readings["station"].replace_strict(places["station"], range(len(places))).to_numpy()
        hour = readings["time"].dt.epoch("s").to_numpy() // 3600
        self.first_hour = self.next_hour = int(hour.min())
        self._values = np.full((len(places), np.ptp(hour) + 1), np.nan)
        self._values[row, hour - self.first_hour] = readings["pm25"].to_numpy().astype(float).round(1)

    def take(self, hours):
        first, self.next_hour = self.next_hour, self.next_hour + hours
        values = self._values[:, first - self.first_hour :][:, :hours]
        return Period(self.ids, first, values, np.isfinite(values))


def create_topics(broker, name):
    for role in ("readings", "records"):
        broker.create(f"{name}.{role}", PARTITIONS, {"cleanup.policy": "compact"} if role == "records" else {})


def load(broker, network, hours):
    """A new name, whose readings topic `airmend send` has filled. Also the readings' number, and send's CPU time."""
    name, readings, stations = next(NAMES), broker.folder / "readings.parquet", broker.folder / "stations.csv"
    create_topics(broker, name)
    table = pl.concat(
        pl.DataFrame({"station": some.station.tolist(), "time": some.time, "pm25": some.value})
        for some in (period.readings() for period in network.periods(hours))
    )
    table.with_columns(pl.from_epoch("time").dt.replace_time_zone("UTC")).write_parquet(readings)
    places = {"station": network.ids.tolist(), "latitude": network.latitude, "longitude": network.longitude}
    pl.DataFrame(places).write_csv(stations)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [AIRMEND, "send", readings, "--stations", stations, "--broker", broker.address, "--name", name]
    subprocess.run(command, check=True, capture_output=True)
    return name, len(table), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def work_off(broker, name, worker, network):
    """The worker's CPU seconds from being ready until it has closed the last hour that it can."""
    worker.wait_ready()
    ready_s, ends = worker.cpu_s, broker.ends(f"{name}.readings")
    # Scrapes would cost the worker CPU, so its offsets are watched instead.
    worker.wait_until(
        lambda: time.sleep(1) or broker.committed(f"{name}.state", f"{name}.readings") == ends, PATIENCE_S
    )
    worker.wait_until(lambda: time.sleep(1) or worker.closed() == [network.next_hour - 2], PATIENCE_S)
    return worker.cpu_s - ready_s


async def live(cluster, network, pace, scrape=None, until=lambda: False):
    """Sends hours as a fast feed would. Returns when each reading was sent, and each output with its arrival."""
    sent, arrivals = [], []

    async def watch():
        while True:
            found = await consumer.getmany(timeout_ms=1000)
            if values := [message.value for messages in found.values() for message in messages]:
                arrivals.append((time.monotonic(), b"\n".join(values)))

    options = {"bootstrap_servers": cluster.broker, "isolation_level": "read_committed"}
    async with publisher(cluster) as publish, AIOKafkaConsumer(cluster.topic("records"), **options) as consumer:
        await consumer.seek_to_end()
        watcher = asyncio.create_task(watch())
        for period in network.periods(pace.hours, 1):
            readings = period.readings()
            cuts = np.cumsum(pace.shares) * len(readings.time) // sum(pace.shares)
            for piece in (readings.select(slice(*ends)) for ends in itertools.pairwise([0, *cuts])):
                started = time.monotonic()
                await publish(piece)
                columns = {"station": pl.Series(piece.station.tolist(), dtype=pl.String), "hour": piece.time // 3600}
                sent.append(pl.DataFrame(columns).with_columns(sent=started))
                await asyncio.sleep(pace.pause_s)
            if scrape:
                scrape()
            if until():
                break
        while not arrivals or time.monotonic() < arrivals[-1][0] + 6:
            await asyncio.sleep(1)
        watcher.cancel()
    schema = dict.fromkeys(("station", "time", "status", "stage"), pl.String)
    got = pl.concat(pl.read_ndjson(io.BytesIO(lines), schema=schema).with_columns(got=at) for at, lines in arrivals)
    return pl.concat(sent), got.with_columns(hour=pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("s") // 3600)


def latencies(sent, got, stations):
    """From a reading to its record, and from the reading that closes an hour to that hour's last fill."""
    keys, delay = ["station", "hour"], (pl.col("got") - pl.col("sent")).alias("delay")
    readings = sent.join(got.filter(pl.col("status").ne_missing("filled")).group_by(keys).agg(pl.min("got")), on=keys)
    assert len(readings) == len(sent), "some readings never came out"
    # It takes a quarter of those that were heard lately, so counting from a fifth errs on the slow side.
    closing = sent.group_by(pl.col("hour") - 1).agg(pl.col("sent").sort().get(stations // 5, null_on_oob=True))
    fills = got.filter(status="filled", stage="live").group_by("hour").agg(pl.max("got")).join(closing, on="hour")
    columns = {"reading": readings.select(delay)["delay"], "close": fills.select(delay)["delay"]}
    return {f"{what} p50/p99 s": f"{s.median():.3f}/{s.quantile(0.99):.3f}" for what, s in columns.items() if len(s)}


def measure_live(broker, name, program, network, pace, scrape=None):
    before = program.cpu_s
    sent, got = asyncio.run(live(Cluster(broker.address, name), network, pace, scrape))
    cost = {"live µs/reading": round((program.cpu_s - before) / len(sent) * 1e6, 1)}
    return cost | latencies(sent, got, len(network.ids)) | {"peak MB": program.peak_mb}


def show(title, figures):
    print(f"{title:32}", ", ".join(f"{what} {figure}" for what, figure in figures.items()), flush=True)


def measure_watched(broker, name, worker, network, pace):
    """Live figures with a scrape after every hour, and the snapshots that they include."""

    def scrape():
        started = time.monotonic()
        assert worker.get("/metrics")
        return time.monotonic() - started

    scrapes, snapshots = [], worker.metric("airmend_snapshots_total")
    with ThreadPoolExecutor(1) as pool:
        figures = measure_live(broker, name, worker, network, pace, lambda: scrapes.append(pool.submit(scrape)))
    slowest = round(max(done.result() for done in scrapes), 3)
    return figures | {"slowest scrape s": slowest, "snapshots": worker.metric("airmend_snapshots_total") - snapshots}


def measure_airmend(broker, case, options):
    stations = len((network := case.network()).ids)
    name, count, send_s = load(broker, network, 24 * case.backlog_days)
    show(f"send, {stations:,}", {"readings": f"{count:,}", "CPU s": round(send_s, 1)})
    with broker.worker(name, *options) as worker:
        cost = work_off(broker, name, worker, network) / count * 1e6
        show(f"airmend, {stations:,}", {"µs/reading": round(cost, 1)})
        for kind, pace in case.paces.items():
            show(f"  live, {kind}", measure_watched(broker, name, worker, network, pace))

        with broker.worker(name, *options) as standby:
            standby.wait_ready()
            worker.kill()
            killed = time.monotonic()
            broker.send(f"{name}.readings", network.take(1).readings())
            standby.wait_read(1)
            taking_over = {"kill -9 to a committed record s": round(time.monotonic() - killed, 1)}
            recovery = {"of which recovery s": standby.metric("airmend_recovery_seconds"), "peak MB": standby.peak_mb}
            show(f"standby, {stations:,}", taking_over | recovery)
    return cost


@contextmanager
def peer_at_work(broker, peer, name):
    """Gives the running peer once it has worked off the backlog, and its CPU µs for each of those messages."""
    total, script = sum(broker.ends(f"{name}.readings")), Path(__file__).with_name("kafka_peers.py")
    command = [sys.executable, script, peer, broker.address, name, broker.folder / name]
    with Process(command, broker.folder / f"{name}.log") as program:
        first = program.wait_until(lambda: sum(broker.ends(f"{name}.records")))
        before = program.cpu_s
        program.wait_until(lambda: time.sleep(0.5) or sum(broker.ends(f"{name}.records")) >= total, PATIENCE_S)
        yield program, (program.cpu_s - before) / (total - first) * 1e6


def measure_peer(broker, peer, case, ours):
    stations = len((network := case.network()).ids)
    name, _, _ = load(broker, network, min(24 * case.backlog_days, -(-PEERS[peer] // stations)))
    with peer_at_work(broker, peer, name) as (program, cost):
        figures = {"µs/reading": round(cost, 1), "airmend's share of that": round(ours / cost, 2)}
        # At 100,000 stations, the live hours would take the slowest peer many minutes.
        pace = case.paces["bursts"]
        if hours := min(pace.hours, PEER_LIVE_READINGS // stations):
            figures |= measure_live(broker, name, program, network, pace._replace(hours=hours))
        show(f"{peer}, {stations:,}", figures | {"peak MB": program.peak_mb})


def measure_shards(broker, options):
    network = SimulatedNetwork(5000)
    name, _, _ = load(broker, network, 24 * CASES["5000"].backlog_days)
    with broker.worker(name, *options) as worker:
        whole_s = work_off(broker, name, worker, network)
    sharded = ("--shards", 2, "--readings-topic", f"{name}.readings", *options)
    pair = next(NAMES)
    broker.create(f"{pair}.records", PARTITIONS)  # as the single shard's was
    with broker.worker(pair, *sharded) as one, broker.worker(pair, *sharded) as other:
        # Both take the same time to start, so whichever joins first holds both shards for only a moment.
        ready_s = [worker.wait_ready().cpu_s for worker in (one, other)]
        wait_for(lambda: time.sleep(3) or one.closed() + other.closed() == [network.next_hour - 2] * 2, PATIENCE_S)
        shares = [
            round((worker.cpu_s - before) / whole_s, 2) for worker, before in zip((one, other), ready_s, strict=True)
        ]
    show("two shards, 5,000", {"one shard's CPU s": round(whole_s, 1), "each of two, as a share of that": shares})


def measure_scaling(broker, options):
    def cost(stations, days, **shape):
        network = SimulatedNetwork(stations, **shape)
        name, _, _ = load(broker, network, 24 * days)
        with broker.worker(name, *options) as worker:
            return work_off(broker, name, worker, network)

    def base_cost(**shape):
        """It is under two seconds, so one run says little."""
        return statistics.median(cost(500, 12, **shape) for _ in range(3))

    base = base_cost()
    ratios = {"ten times the stations": cost(5000, 12) / base, "ten times the hours": cost(500, 120) / base}
    small, large = base_cost(missing=0.5, city_size=500), cost(5000, 12, missing=0.5, city_size=5000)
    ratios["ten times the stations in one city, half missing"] = large / small
    show("500 for 12 days", {"CPU s": round(base, 2)} | {what: round(ratio, 1) for what, ratio in ratios.items()})


def main():
    parts = [*CASES, "shards", "scaling"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=" ".join(parts))
    parser.add_argument("--network", type=Path, metavar="FOLDER")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--profile", default="learned")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    options = ("--profile", arguments.profile)
    if arguments.network:
        CASES["real"] = Case(partial(RealNetwork, arguments.network), 120, {"bursts": Pace(72, BURSTS, 0.1)})
        arguments.parts.append("real")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for part in arguments.parts or parts:
            if part in CASES:
                ours = measure_airmend(broker, CASES[part], options)
                for peer in () if arguments.alone else PEERS:
                    measure_peer(broker, peer, CASES[part], ours)
            else:
                {"shards": measure_shards, "scaling": measure_scaling}[part](broker, options)


if __name__ == "__main__":
    main()
