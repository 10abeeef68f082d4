"""Trains without one network at a time, and scores on it. Ratios below 1 beat every baseline."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from networks import NETWORKS, training_networks
from recipes import pretrain
from scoring import figures, over_best_baseline

from airmend_training.export import export

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--networks", type=Path, default=NETWORKS)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
args = parser.parse_args()

networks = training_networks(args.networks)
print(f"{'left out':20}{'seed':>5}{'live':>8}{'settled':>8}{'live/best':>11}{'settled/best':>14}{'coverage':>14}")
for seed in args.seeds:
    for name in networks:
        # The two London sets share sites, so they leave together.
        others = {other: network for other, network in networks.items() if other[:6] != name[:6]}
        with TemporaryDirectory() as folder:
            export(pretrain(others, args.steps, seed), Path(folder))
            found = figures(args.networks, name, model=Path(folder))
        live, settled = over_best_baseline(found)
        errors = f"{found['live']:8.2f}{found['settled']:8.2f}{live:11.3f}{settled:14.3f}"
        print(f"{name:20}{seed:5}{errors}{found['live coverage']:8.3f}{found['settled coverage']:6.3f}", flush=True)
