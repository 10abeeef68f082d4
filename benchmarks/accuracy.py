"""The errors of `airmend fill` on the real networks, as means over several masks. Ratios are to SES-IDW's errors."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from networks import NETWORKS
from scoring import STAGES, figures

from airmend_models.pollutants import POLLUTANTS

SEVERAL_POLLUTANTS = ["madrid", "taiwan-epa", "china-north-2019"]
# Each table's task, pollutant and networks. None stands for all.
TABLES = {
    "gaps": ("gaps", "pm25", None),
    "long": ("long", "pm25", ["poland-gios", "beijing-uci", "delhi", "taiwan-epa"]),
    "companions": ("companions", "pm25", ["beijing-multi", *SEVERAL_POLLUTANTS, "china-west-2019"]),
    "sites": ("sites", "pm25", None),
} | {name: ("gaps", name, SEVERAL_POLLUTANTS) for name in POLLUTANTS if name != "pm25"}
PARTS = ("", " ratio", " peak ratio", " coverage", " filled", " missed", " ses-idw missed", " false", " ses-idw false")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"some of {', '.join(TABLES)}; the default is all")
parser.add_argument("--networks", type=Path, default=NETWORKS)
parser.add_argument("--only", nargs="+", metavar="NETWORK")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--model", type=Path)
args = parser.parse_args()


def mean_figures(name, task, pollutant):
    seeds = range(1 if name == "aqi-36" else args.seeds)  # it has its own mask
    return pd.DataFrame([figures(args.networks, name, seed, args.model, task, pollutant) for seed in seeds]).mean()


# beijing-multi has the PM2.5 of beijing-uci.
everyone = sorted(folder.name for folder in args.networks.iterdir() if folder.name != "beijing-multi")
for title in args.tables or TABLES:
    task, pollutant, names = TABLES[title]
    table = pd.DataFrame({name: mean_figures(name, task, pollutant) for name in args.only or names or everyone}).T
    for stage in STAGES:
        shown = table[[*(stage + part for part in PARTS), "unhealthy"]]
        shown.columns = [column.removeprefix(stage).strip() or "error" for column in shown]
        print(f"\n{title}, {stage}: geometric mean ratio {np.exp(np.log(shown.ratio).mean()):.3f}")
        print(shown.round(3).to_string(), flush=True)
