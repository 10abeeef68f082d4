"""How often a running 24 h mean is recognised, and how often real air is mistaken for one.

python benchmarks/running_means.py NETWORKS
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from networks import training_networks

from airmend.inputs.dataset.running_means import is_running_mean

DAYS = (5, 14, 60)


def main(folder: Path) -> None:
    air = [row.astype(float) for network in training_networks(folder).values() for row in network.values]
    means = [pd.Series(row).rolling(24, min_periods=18).mean().to_numpy() for row in air]
    kinds = {
        "Running means, rounded to 0.1": [row.round(1) for row in means],
        "Running means, rounded to 1": [row.round() for row in means],
        "Hourly readings": air,
    }
    print("| Taken for running means |", " | ".join(f"{days} days" for days in DAYS), "|")
    print("|---" * (len(DAYS) + 1) + "|")
    for kind, rows in kinds.items():
        shares = []
        for hours in 24 * np.array(DAYS):
            pieces = [row[first : first + hours] for row in rows for first in range(0, len(row) - hours, hours)]
            full = [piece for piece in pieces if np.isfinite(piece).mean() > 0.9]
            found = sum(is_running_mean(3600 * np.arange(hours), piece) for piece in full)
            shares.append(f"{found:,} of {len(full):,}")
        print(f"| {kind} |", " | ".join(shares), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
