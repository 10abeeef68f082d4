"""What each estimator adds: the model is trained anew without it, and scored on the test periods."""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from networks import NETWORKS, load, training_networks
from recipes import pretrain

from airmend_models.dcceof import dcceof
from airmend_models.features import describe
from airmend_models.scoring import mae
from airmend_models.ses_idw import ses_idw
from airmend_training.examples import examples
from airmend_training.fit import predict
from airmend_training.masking import outages
from airmend_training.mixer import Mixer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--networks", type=Path, default=NETWORKS)
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
networks = training_networks(args.networks)


def features_without(*parts):
    def features(network, gaps, *, daily):
        nothing = np.full(len(gaps.station), np.nan)
        by_ses_idw = nothing if "SES-IDW" in parts else ses_idw(network, gaps)
        by_dcceof = nothing if "DCCEOF" in parts or not daily else dcceof(network, gaps)
        if "learned neighbours" in parts:
            network = network.isolated()
        made = describe(network, gaps, by_ses_idw, by_dcceof)
        made.borders[:] *= "LSTM" not in parts
        return made

    return features


def errors(model):
    """Live and settled, as geometric means over the networks."""
    found = []
    for name, past in networks.items():
        network, rng = load(args.networks / name)[0], np.random.default_rng(0)
        misses = [[], []]
        for _ in range(4):
            hidden = outages(network.values.shape, rng) & np.isfinite(network.values)
            hidden[:, : past.values.shape[1]] = False
            # Only gaps that every variant can fill: the station has reported in the last four days.
            recent = np.isfinite(network.values) & ~hidden
            recent = recent.cumsum(axis=1) > np.roll(recent.cumsum(axis=1), 96, axis=1)
            station, hour = np.argwhere(hidden & recent).T.copy()
            for daily in (False, True):
                cases = examples(network, hidden, station, hour, daily=daily)
                with torch.no_grad():
                    misses[daily].append((predict(model, cases)[:, 1] - cases.truth).numpy())
        found.append([mae(np.concatenate(stage)) for stage in misses])
    return np.exp(np.log(found).mean(axis=0))


def trained_without(*parts):
    with patch("airmend_training.examples.features", features_without(*parts)):
        return errors(pretrain(networks, args.steps, args.seed))


def show(label, found):
    print(
        f"{label:36}{found[0]:8.3f}{found[1]:8.3f}{found[0] / whole[0] - 1:+8.1%}{found[1] / whole[1] - 1:+8.1%}",
        flush=True,
    )


whole = trained_without()
print(f"{'':36}{'live':>8}{'settled':>8}")
show("everything", whole)
for part in ("SES-IDW", "DCCEOF", "learned neighbours", "LSTM"):
    show(f"without {part}", trained_without(part))
show("the base estimate, with no model", errors(Mixer()))
