"""Replays a real network through workers that suffer a seeded series of faults, and checks the record.

python benchmarks/kafka_faults.py NETWORK_FOLDER [--faults 110] [--days 60] [--seed 0]

The folder holds readings.parquet and stations.csv. tests/faults.py has the faults and the checks.
"""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from airmend.engine.batches import HOUR_S, Readings
from airmend.inputs.files import read_files

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from brokers import Broker
from faults import ROUND, FaultRun


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path)
    parser.add_argument("--faults", type=int, default=110)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--profile", default="learned")
    options = parser.parse_args()

    dataset = read_files([options.network / "readings.parquet"], options.network / "stations.csv")
    readings = Readings(*map(np.concatenate, zip(*dataset.batches(), strict=True)))
    readings = readings.select(readings.time < readings.time.min() + options.days * 24 * HOUR_S)
    started = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="airmend-faults-"))
    print(f"The logs and the topics are kept in {folder}", flush=True)
    with Broker(folder / "kafka") as broker:
        run = FaultRun(
            broker, folder, dataset.stations, {dataset.pollutant: readings}, options.seed, "--profile", options.profile
        )
        counts = run.run(list(itertools.islice(itertools.cycle(ROUND), options.faults)))
    print(f"{run.done.total()} faults in {time.monotonic() - started:.0f} s:", dict(run.done))
    print(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    print("Every reading appeared once, revisions only grew, and the final table equals the undisturbed run's.")


if __name__ == "__main__":
    main()
