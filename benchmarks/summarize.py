"""CPU and peak memory of `airmend summarize`, and the size of its page, on made-up records with a tenth filled.

python benchmarks/summarize.py [STATIONSxDAYS.FORMAT...]
"""

import argparse
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from backtest import cost

from airmend.batch.output_files import table_writer
from airmend.engine.batches import HOUR_S, Records, Status, blank_cells
from airmend.outputs.records import records_frame
from airmend_models.pollutants import PM25

FIRST_HOUR = np.datetime64("2025-01-01T00").astype(int)
CASES = ["36x365.parquet", "5000x30.parquet", "100000x3.parquet"]


def write_records(path, stations, days):
    ids, rng = np.array([f"station-{number}" for number in range(stations)], object), np.random.default_rng(0)
    with table_writer(path) as write:
        for hours in np.array_split(FIRST_HOUR + np.arange(24 * days), 1 + stations * days // 20_000):
            slot, time = np.tile(np.arange(stations), len(hours)), hours.repeat(stations) * HOUR_S
            cells = blank_cells(len(slot))
            cells["value"] = rng.gamma(4, 7, len(slot)).round(1)
            cells["status"] = np.where(rng.random(len(slot)) < 0.1, Status.FILLED, Status.OBSERVED)
            write(records_frame(Records(ids[slot], slot, time, time + slot, cells, np.full(len(slot), None)), "", PM25))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    for case in parser.parse_args().cases:
        with TemporaryDirectory() as scratch:
            records, table, page = (Path(scratch, name) for name in (case, "summary.csv", "summary.html"))
            # In a process of its own, or its memory would count as the command's.
            writer = get_context("spawn").Process(
                target=write_records, args=(records, *map(int, records.stem.split("x")))
            )
            writer.start()
            writer.join()
            cpu, memory = cost("summarize", records, "-o", table, "--html", page)
            print(f"{case:20}{cpu:7.1f} CPU s{memory:7.0f} MB{page.stat().st_size / 1e6:7.1f} MB of page", flush=True)


if __name__ == "__main__":
    main()
