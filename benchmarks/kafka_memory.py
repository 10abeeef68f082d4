"""A worker's memory while it works off a long backlog. Needs Linux.

python benchmarks/kafka_memory.py [backlog] [churn] [--profile paper]

backlog: ten million readings of 5,000 stations, in three uneven partitions and an idle one.
churn: a year of 100 stations, of which a tenth is replaced by new ones every week.
"""

import argparse
import asyncio
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from airmend.cli.demo.network import FIRST_HOUR, SimulatedNetwork
from airmend.inputs.messages import encode
from airmend.kafka.cluster import Cluster
from airmend.kafka.outbox import Messages, open_outbox

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from brokers import Broker

REPORTS = 10
LIFE_DAYS = 70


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
            stored = sum(file.stat().st_size for file in broker.folder.glob(f"data/{name}.state-0/*.log")) / 1e6
            print(f"{(hour - FIRST_HOUR) // 24:12}{resident:8.0f}{worker.peak_mb:9}{stored:16.0f}", flush=True)
        worker.wait_until(
            lambda: broker.committed(f"{name}.state", f"{name}.readings") == broker.ends(f"{name}.readings")
        )
        observed, filled = (
            worker.metric(f'airmend_records_total{{stage="live",status="{status}"') for status in ("observed", "filled")
        )
        print(f"{observed:,.0f} observed and {filled:,.0f} live fills in {worker.cpu_s:.0f} CPU s\n")


def main():
    parts = {"backlog": backlog, "churn": churn}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--profile", default="learned")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for name in arguments.parts or parts:
            measure(broker, name, parts[name](), arguments.profile)


if __name__ == "__main__":
    main()
