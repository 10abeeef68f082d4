"""Trains the LSTM of the `paper` profile: one model for every station, forward and backward in time."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from airmend_models.arrays import Array, Gaps, Network
from airmend_models.inputs import Names
from airmend_models.lstm import BACKWARD, CONTEXT_HOURS, FORWARD, PORTS, REACH_HOURS, STEP, context
from airmend_models.transform import to_log
from airmend_training.export import Exportable

HIDDEN_UNITS = 32
STEPS = 2000
EDGES_PER_STEP = 128
# Short gaps are the common ones, so an error counts for less the deeper it lies in a gap.
DEPTH_WEIGHTS = torch.arange(1, REACH_HOURS + 1) ** -0.75


class Variant(NamedTuple):
    given: Network
    truth: Array
    edges: Array  # the flat positions from which a gap may start


class PaperLstm(Exportable):
    name, ports = "lstm", PORTS

    def __init__(self, names: Names | None = None) -> None:
        super().__init__(names)
        self.lstm = nn.LSTM(len(self.selection.names[STEP.name]), HIDDEN_UNITS, batch_first=True)
        self.head = nn.Linear(HIDDEN_UNITS, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        """`Context.inputs` to (edges, REACH_HOURS). The bound keeps a series unlike any in training sane."""
        states, _ = self.lstm(inputs)
        return 3 * torch.tanh(self.head(states[:, CONTEXT_HOURS:])[..., 0] / 3)


def train(networks: list[Network], seed: int = 0, steps: int = STEPS, start: PaperLstm | None = None) -> PaperLstm:
    """Fits a new model, or tunes `start`, to the median of the hours that follow an edge."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    module = start or PaperLstm()
    optimiser = torch.optim.AdamW(module.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3 if start else 1e-2, total_steps=steps)
    variants = [variant for network in networks for variant in _variants(network, rng)]
    for _ in range(steps):
        chosen = rng.integers(len(variants), size=4)
        parts = [_sample(variants[index], (FORWARD, BACKWARD)[turn % 2], rng) for turn, index in enumerate(chosen)]
        inputs, spread, wanted = (torch.from_numpy(np.concatenate(part)).float() for part in zip(*parts, strict=True))
        weights = wanted.isfinite() * DEPTH_WEIGHTS
        change = module(*module.selection.take([inputs])) * spread
        loss = ((change - wanted.nan_to_num()).abs() * weights).sum() / weights.sum().clamp(min=1)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1)
        optimiser.step()
        schedule.step()
    return module.eval()


def _variants(network: Network, rng: np.random.Generator) -> list[Variant]:
    """The network with some readings lost, with and without its neighbours."""
    truth, nearest = network.values, network.neighbours[:, 0]
    given = network.without(rng.random(truth.shape) < 0.05)
    alone = given.isolated()
    measured = np.isfinite(given.values)
    repaired = np.isfinite(truth) & measured[nearest] & (nearest >= 0)[:, None]
    return [Variant(given, truth, np.flatnonzero(measured | repaired)), Variant(alone, truth, np.flatnonzero(measured))]


def _sample(variant: Variant, direction: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Inputs at random edges, their spread, and the true change from their level."""
    given, truth, edges = variant
    station, hour = np.divmod(rng.choice(edges, EDGES_PER_STEP // 4), truth.shape[1])
    # Going backward, a day close often has only a few hours after the gap to read.
    as_of = hour + (rng.geometric(1 / 36, len(hour)) - 1) * (direction == BACKWARD)
    inputs, level, spread = context(given, Gaps(station, hour, as_of), direction)
    hours = hour[:, None] + direction * np.arange(1, REACH_HOURS + 1)
    inside = (hours >= 0) & (hours < truth.shape[1])
    logs = to_log(truth[station[:, None], hours * inside], given.pollutant)
    return inputs, spread, np.where(inside, logs - level, np.nan)
