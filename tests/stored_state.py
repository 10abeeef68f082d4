"""Writes what a real worker has stored and published, as fixtures: python tests/stored_state.py

Later versions must go on reading them, so run this only to add the fixtures of a new version.
"""

import gzip
import tempfile
from pathlib import Path

import msgspec
from brokers import QUICK, Broker

from airmend.cli.demo.network import SimulatedNetwork
from airmend.kafka.changelog import VERSION

HOURS = 60


def files(version):
    """The state topic's keys and values, and each output topic's messages as compressed lines."""
    return (Path(__file__).with_name("kafka") / f"{kind}-version-{version}.msgpack" for kind in ("state", "output"))


def name_of(version):
    return "stored" if version == 1 else f"stored-{version}"


def network():
    return SimulatedNetwork(8, seed=5)


def main():
    """The first worker leaves a changelog. The second, which has no transactions, starts with a snapshot."""
    simulated, name = network(), name_of(VERSION)
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        broker.create(f"{name}.readings")
        broker.send(f"{name}.readings", simulated.stations())
        for hours, options in ((HOURS - 20, ()), (20, ("--at-least-once",))):
            broker.send(f"{name}.readings", simulated.take(hours).readings())
            with broker.worker(name, *QUICK, "--profile", "paper", "--alert-max-age", "inf", *options) as worker:
                worker.wait_closed(simulated.next_hour - 2)
                assert worker.stop() == 0
        kept = {message.key(): message.value() for message in broker.messages(f"{name}.state")}
        output = {role: broker.messages(f"{name}.{role}") for role in ("records", "alerts", "daily")}
    lines = {role: b"\n".join(message.value() for message in messages) for role, messages in output.items()}
    state_file, output_file = files(VERSION)
    output_file.write_bytes(msgspec.msgpack.encode({role: gzip.compress(text) for role, text in lines.items()}))
    state_file.write_bytes(msgspec.msgpack.encode([(key, value) for key, value in kept.items() if value]))


if __name__ == "__main__":
    main()
