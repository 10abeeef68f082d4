"""How the benchmarks train the learned model."""

from pathlib import Path

import torch
from networks import OTHER_SHARE, TRAINING_NETWORKS, before_test, with_companions

from airmend_training.examples import Source
from airmend_training.fit import fit
from airmend_training.mixer import Mixer


def training_sources(networks: Path) -> dict[tuple[str, str], Source]:
    """By network and pollutant."""
    sources = {}
    for name, share in TRAINING_NETWORKS.items():
        for pollutant in (pollutants := before_test(networks / name)):
            network = with_companions(pollutants, pollutant)
            sources[name, pollutant] = Source(network, share * (1 if pollutant == "pm25" else OTHER_SHARE))
    return sources


def pretrain(sources: list[Source], steps: int, seed: int) -> Mixer:
    torch.manual_seed(seed)
    return fit(Mixer(), sources, steps, seed)
