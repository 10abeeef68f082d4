"""What a worker's backlog costs when stations come and go, and when they send samples. Needs what kafka_speed.py does.

python benchmarks/kafka_traffic.py [churn] [index] [samples] [--days 24]

churn: each day, half a percent of 5,000 stations join and as many leave. Leavers are retired, or just fall silent.
index: how long the spatial index takes to follow an hour of that, during which readings wait.
samples: 5,000 stations send a sample every two minutes, to airmend and to Quix Streams.
"""

import argparse
import json
import tempfile
import time

import numpy as np
from kafka_speed import NAMES, Broker, create_topics, peer_at_work, show, work_off

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import FOREVER, HOUR_S, Station
from airmend.engine.neighbours import Neighbours
from airmend.inputs.messages import with_ids
from airmend_models.local_statistics import CANDIDATES

STATIONS = 5000
DAILY_CHURN = 0.01
SAMPLED_HOURS, SAMPLE_S = 12, 120


def produce(broker, name, messages):
    broker.produce(f"{name}.readings", [value for _, value in messages], keys=[key for key, _ in messages])
    return len(messages)


def load_churn(broker, days, leavers):
    """`leavers` is "retired", "silent", or None for a steady network. Returns a name, the network and its readings."""
    rng, turnover, name = np.random.default_rng(0), round(STATIONS * DAILY_CHURN / 2 * days), next(NAMES)
    network = SimulatedNetwork(STATIONS + turnover)
    joining, leaving = rng.permutation(len(network.ids))[: 2 * turnover].reshape(2, -1)
    first, end = np.zeros(len(network.ids), int), np.full(len(network.ids), FOREVER)
    first[joining], end[leaving] = rng.integers(1, 24 * days, (2, turnover)) if leavers else (FOREVER, FOREVER)
    create_topics(broker, name)
    stations, count, messages = network.stations(), 0, []
    for hour, period in enumerate(network.periods(24 * days, 1)):
        messages += with_ids([stations[row] for row in np.flatnonzero(first == hour)])
        if leavers == "retired":
            messages += with_ids([Station(one, state="retired") for one in network.ids[end == hour]])
        readings = period._replace(reported=period.reported & ((first <= hour) & (hour < end))[:, None]).readings()
        messages += with_ids(readings)
        count += len(readings.time)
        if hour % 24 == 23:
            produce(broker, name, messages)
            messages = []
    return name, network, count


def measure_churn(broker, days):
    steady = None
    for leavers in (None, "retired", "silent"):
        name, network, count = load_churn(broker, days, leavers)
        with broker.worker(name) as worker:
            cost = work_off(broker, name, worker, network) / count * 1e6
        steady, records = steady or cost, sum(broker.ends(f"{name}.records")) / count
        figures = {"µs/reading": cost, "times the steady": cost / steady, "records/reading": records}
        show(f"leavers {leavers}" if leavers else "steady", {what: round(one, 2) for what, one in figures.items()})


def measure_index():
    rng = np.random.default_rng(0)
    for count in (STATIONS, 100_000):
        network, neighbours = SimulatedNetwork(count), Neighbours(CANDIDATES)
        keys, present, spent = rng.integers(2**62, size=count), rng.random(count) < 0.9, []
        for _ in range(6):
            began = time.process_time()
            neighbours.update(np.where(present, network.latitude, np.nan), network.longitude, keys, keys >= 0)
            spent.append(time.process_time() - began)
            present[rng.integers(count, size=round(count * DAILY_CHURN / 24))] ^= True
        show(f"index, {count:,}", {"at the start s": round(spent[0], 3), "an hour s": round(np.median(spent[1:]), 3)})


def samples_of(readings):
    """An hour's messages, as a network of sensors sends them: each round in turn."""
    for late_s in range(0, HOUR_S, SAMPLE_S):
        stamps = np.datetime_as_string((readings.time + late_s).astype("M8[s]"), timezone="UTC").tolist()
        values = (readings.value + late_s % 7 / 10).round(1).tolist()
        for station, stamp, value in zip(readings.station, stamps, values, strict=True):
            yield station, json.dumps({"station": station, "time": stamp, "pm25": value}).encode()


def load_samples(broker, hours):
    name, network = next(NAMES), SimulatedNetwork(STATIONS)
    create_topics(broker, name)
    broker.send(f"{name}.readings", network.stations())
    count = sum(produce(broker, name, list(samples_of(period.readings()))) for period in network.periods(hours, 1))
    return name, network, count


def measure_samples(broker):
    name, network, count = load_samples(broker, SAMPLED_HOURS)
    with broker.worker(name) as worker:
        ours = work_off(broker, name, worker, network) / count * 1e6
        show("airmend, samples", {"µs/sample": round(ours, 1), "peak MB": worker.peak_mb})
    with peer_at_work(broker, "quix", load_samples(broker, SAMPLED_HOURS // 3)[0]) as (_, cost):
        show("quix, samples", {"µs/sample": round(cost, 1), "airmend's share of that": round(ours / cost, 2)})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--days", type=int, default=24, help="of churn")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        parts = {
            "churn": lambda: measure_churn(broker, arguments.days),
            "index": measure_index,
            "samples": lambda: measure_samples(broker),
        }
        for part in arguments.parts or parts:
            parts[part]()


if __name__ == "__main__":
    main()
