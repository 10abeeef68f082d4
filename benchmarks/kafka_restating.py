"""How long corrections take with a year of records behind them, and what live readings notice. Needs Linux.

python benchmarks/kafka_restating.py [STATIONS [DAYS [WEEKS]]]

The last case retracts a week at each of WEEKS stations: all by default, and 0 leaves it out. docs/speed.md has figures.
"""

import asyncio
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from kafka_speed import PATIENCE_S, Broker, Pace, latencies, live, load, show, work_off

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import HOUR_S, Readings
from airmend.kafka.cluster import Cluster

PASSES = "airmend_restatement_passes_total"
STREAM = Pace(10_000, (1,) * 50, 0.1)  # an hour every five seconds, for as long as it takes


def measure(broker, name, worker, network, corrections):
    """From sending them until nothing is pending, while further hours arrive."""

    def is_done():
        time.sleep(1)
        return worker.metric(PASSES) > passes and not worker.metric("airmend_restatement_pending")

    def restate():
        started = time.monotonic()
        broker.send(f"{name}.readings", corrections)
        worker.wait_until(is_done, PATIENCE_S)
        return time.monotonic() - started

    passes, cpu_s, records = worker.metric(PASSES), worker.cpu_s, worker.metric("airmend_restated_records_total")
    with ThreadPoolExecutor(1) as pool:
        restating = pool.submit(restate)
        sent, got = asyncio.run(live(Cluster(broker.address, name), network, STREAM, until=restating.done))
    return {
        "s": round(restating.result(), 1),
        "CPU s": round(worker.cpu_s - cpu_s, 1),
        "records": int(worker.metric("airmend_restated_records_total") - records),
        "live readings": len(sent),
        "p50/p99 s": latencies(sent, got, len(network.ids))["reading p50/p99 s"],
        "peak MB": worker.peak_mb,
    }


def retracted_weeks(ids, first_hours):
    time_s = (first_hours[:, None] + np.arange(7 * 24)).ravel() * HOUR_S
    nothing = np.full(len(time_s), np.nan)
    return Readings(ids.repeat(7 * 24), time_s, nothing, np.zeros(len(time_s), bool), nothing, nothing)


def main(stations=1000, days=365, most_weeks=None):
    network, rng = SimulatedNetwork(stations), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        name, count, _ = load(broker, network, 24 * days)
        with broker.worker(name) as worker:
            work_off(broker, name, worker, network)
            show("history", {"readings": f"{count:,}", "records": f"{sum(broker.ends(f'{name}.records')):,}"})
            cases = {"one week, the first time": 1, "one week, again": 1}
            if most_weeks := stations if most_weeks is None else most_weeks:
                cases[f"{most_weeks:,} weeks"] = most_weeks
            for title, weeks in cases.items():
                first_hours = network.first_hour + rng.integers(24 * (days - 20), size=weeks)
                corrections = retracted_weeks(rng.permutation(network.ids)[:weeks], first_hours)
                show(title, measure(broker, name, worker, network, corrections))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
