"""The errors of `airmend fill` on every real network, for several masks."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from networks import NETWORKS, TRAINING_NETWORKS
from scoring import figures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--networks", type=Path, default=NETWORKS)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--model", type=Path)
args = parser.parse_args()

names = sorted(folder.name for folder in args.networks.iterdir())
runs = [(name, seed) for name in names for seed in range(1 if name == "aqi-36" else args.seeds)]  # it has its own mask
table = pd.DataFrame([figures(args.networks, *run, args.model) for run in runs], pd.MultiIndex.from_tuples(runs))
ratios = pd.DataFrame(
    {
        "live/ses-idw": table["live"] / table["live ses-idw"],
        "settled/ses-idw": table["settled"] / table["settled ses-idw"],
        "settled/linear": table["settled"] / table["settled linear"],
        "short/linear": table["settled short"] / table["settled linear short"],
        "live peak/ses-idw": table["live peak"] / table["live ses-idw peak"],
        "settled peak/ses-idw": table["settled peak"] / table["settled ses-idw peak"],
    }
)
errors = ["live last-value", "live ses-idw", "live", "settled linear", "settled ses-idw", "settled"]
intervals = [f"{stage} {part}" for stage in ("live", "settled") for part in ("filled", "coverage", "width")]
for part in (table[errors], table[intervals], ratios):
    print(part.round(3).to_string(), end="\n\n")
print("Geometric means over the six networks that have a training period, by seed:")
print(np.exp(np.log(ratios.loc[list(TRAINING_NETWORKS)].iloc[:, :2]).groupby(level=1).mean()).round(3).to_string())
