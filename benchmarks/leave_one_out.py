"""Trains without some networks, and scores on them. Ratios are to SES-IDW's errors."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from networks import NETWORKS
from recipes import pretrain, training_sources
from scoring import STAGES, figures

from airmend_training.export import export

# Networks that share sites leave together.
GROUPS = [
    ("us-northwest-2015", "delhi", "london-laqn", "london-kdd2018"),
    ("beijing-multi", "poland-gios", "kolkata-lowcost", "taiwan-epa"),
]
SHOWN = [f"{stage} {part}" for part in ("ratio", "peak ratio", "coverage") for stage in STAGES]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--networks", type=Path, default=NETWORKS)
parser.add_argument("--steps", type=int, default=4000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

sources = training_sources(args.networks)
for group in GROUPS:
    others = [source for (name, _), source in sources.items() if name not in group]
    with TemporaryDirectory() as folder:
        export(pretrain(others, args.steps, args.seed), Path(folder))
        table = pd.DataFrame({name: figures(args.networks, name, model=Path(folder)) for name in group}).T
    print(table[SHOWN].round(3).to_string(), flush=True)
