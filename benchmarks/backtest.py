"""CPU and peak memory of `airmend backtest`, beside `airmend fill` on the same simulated network.

python benchmarks/backtest.py [STATIONSxDAYS...]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from files import prepare


def cost(*arguments):
    """CPU seconds and peak MB of a command."""
    command = [sys.executable, "-c", "from airmend.cli import main; main()", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["36x365", "5000x30", "100000x3"])
    print(f"{'stations':>9}{'days':>6}{'backtest':>20}{'fill':>20}{'ratio':>7}")
    for size in parser.parse_args().sizes:
        stations, days = map(int, size.split("x"))
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            prepare(folder, argparse.Namespace(stations=stations, days=days))
            inputs = folder / "in", "--stations", folder / "stations.csv"
            backtest = cost("backtest", *inputs, "--html", folder / "out.html", "--json", folder / "out.json")
            fill = cost("fill", *inputs, "-o", folder / "out.parquet")
        costs = "".join(f"{cpu:9.1f} s{memory:6.0f} MB" for cpu, memory in (backtest, fill))
        print(f"{stations:9,}{days:6}{costs}{backtest[0] / fill[0]:7.2f}", flush=True)


if __name__ == "__main__":
    main()
