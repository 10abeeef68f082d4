"""What six pollutants cost a worker, against PM2.5 alone, on Apache Kafka. Needs Linux.

python benchmarks/kafka_pollutants.py [--stations 5000] [--days 12]

Each case is a backlog of the same simulated stations and hours. CPU counts from when the worker is ready.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from airmend.cli.demo.network import SimulatedNetwork
from airmend.inputs.messages import with_ids
from airmend_models.pollutants import PM25, POLLUTANTS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from brokers import Broker, by_pollutant, filling

PARTITIONS = 4
PATIENCE_S = 3600
SIX = tuple(POLLUTANTS.values())
# What is sent, whether a station's values for an hour share a message, and what is filled.
CASES = {
    "PM2.5 alone": ((PM25,), True, (PM25,)),
    "six sent together, PM2.5 filled": (SIX, True, (PM25,)),
    "six sent together, six filled": (SIX, True, SIX),
    "six sent apart, six filled": (SIX, False, SIX),
}


def load(broker, topic, stations, hours, sent, together):
    """Returns the last hour that can close."""
    network = SimulatedNetwork(stations, others=[one.name for one in sent if one is not PM25])
    broker.create(topic, PARTITIONS)
    broker.send(topic, network.stations())
    for day in range(0, hours, 24):
        messages = []
        for readings in map(by_pollutant, network.periods(min(24, hours - day), 1)):
            for part in [readings] if together else ({one: readings[one]} for one in sent):
                messages += with_ids(part)
        broker.produce(topic, [value for _, value in messages], keys=[key for key, _ in messages])
    return network.next_hour - 2


def measure(broker, name, filled, last_hour):
    """CPU seconds and peak MB."""
    ends = broker.ends(f"{name}.readings")
    with broker.worker(name, *filling(filled), "--partitions", PARTITIONS) as worker:
        ready_s = worker.wait_ready().cpu_s
        # Scrapes would cost the worker CPU, so its offsets are watched first.
        worker.wait_until(
            lambda: time.sleep(1) or broker.committed(f"{name}.state", f"{name}.readings") == ends, PATIENCE_S
        )
        worker.wait_until(lambda: time.sleep(2) or worker.closed() == [last_hour] * len(filled), PATIENCE_S)
        return worker.cpu_s - ready_s, worker.peak_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stations", type=int, default=5000)
    parser.add_argument("--days", type=int, default=12)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        measure(broker, "warm-up", SIX, load(broker, "warm-up.readings", 8, 60, SIX, True))  # compiles the kernels
        base = None
        for number, (case, (sent, together, filled)) in enumerate(CASES.items()):
            name = f"case{number}"
            last_hour = load(broker, f"{name}.readings", options.stations, 24 * options.days, sent, together)
            cpu_s, peak_mb = measure(broker, name, filled, last_hour)
            base = base or (cpu_s, peak_mb)
            ratios = f"{cpu_s / base[0]:.1f} and {peak_mb / base[1]:.1f} times the first"
            print(f"{case:32} {cpu_s:6.1f} CPU s, {peak_mb:5} MB: {ratios}", flush=True)


if __name__ == "__main__":
    main()
