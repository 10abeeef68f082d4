"""Writes the state that a real worker stores, as a fixture: python tests/stored_state.py

Later versions must go on reading it, so run this only to add the fixture of a new version.
"""

import tempfile
from pathlib import Path

import msgspec
from brokers import QUICK, Broker

from airmend.demo.network import SimulatedNetwork

FILE = Path(__file__).with_name("kafka") / "state-version-1.msgpack"
NAME = "stored"
HOURS = 60


def network():
    return SimulatedNetwork(8, seed=5)


def main():
    """The first worker leaves a changelog. The second, which has no transactions, starts with a snapshot."""
    simulated = network()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        broker.create(f"{NAME}.readings")
        broker.send(f"{NAME}.readings", simulated.stations())
        for hours, options in ((HOURS - 20, ()), (20, ("--at-least-once",))):
            broker.send(f"{NAME}.readings", simulated.take(hours).readings())
            with broker.worker(NAME, *QUICK, "--profile", "paper", "--alert-max-age", "inf", *options) as worker:
                worker.wait_closed(simulated.next_hour - 2)
                assert worker.stop() == 0
        kept = {message.key(): message.value() for message in broker.messages(f"{NAME}.state")}
    FILE.write_bytes(msgspec.msgpack.encode([(key, value) for key, value in kept.items() if value]))


if __name__ == "__main__":
    main()
