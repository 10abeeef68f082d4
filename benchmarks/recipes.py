"""How the benchmarks train the learned model."""

import torch
from networks import TRAINING_NETWORKS

from airmend_models.arrays import Network
from airmend_training.examples import Source
from airmend_training.fit import fit
from airmend_training.mixer import Mixer


def sources(networks: dict[str, Network]) -> list[Source]:
    return [Source(network, TRAINING_NETWORKS[name]) for name, network in networks.items()]


def pretrain(networks: dict[str, Network], steps: int, seed: int) -> Mixer:
    torch.manual_seed(seed)
    return fit(Mixer(), sources(networks), steps, seed)
