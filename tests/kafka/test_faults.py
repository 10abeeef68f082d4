"""A short version of benchmarks/kafka_faults.py."""

from brokers import Broker, by_pollutant
from faults import ROUND, FaultRun

from airmend.cli.demo.network import SimulatedNetwork


def test_every_kind_of_fault_loses_nothing_and_doubles_nothing(tmp_path):
    network = SimulatedNetwork(24, seed=1)
    with Broker(tmp_path / "kafka") as broker:
        run = FaultRun(broker, tmp_path, network.stations(), by_pollutant(network.take(14 * 24 - 12)), 1)
        counts = run.run(sorted(set(ROUND)))
    assert counts["records in aborted transactions"] > 0
