"""Trains on a user's history, and judges the result on the days that were held back."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import torch

from airmend_models import lstm
from airmend_models.arrays import Network, at_own_hour
from airmend_models.errors import AirmendError
from airmend_models.learned import Learned
from airmend_models.local_statistics import CANDIDATES
from airmend_models.runtime import SHIPPED
from airmend_models.scoring import mae
from airmend_training import paper_lstm
from airmend_training.examples import Source, as_settled, questions
from airmend_training.export import export, restore
from airmend_training.fit import fit
from airmend_training.masking import outages
from airmend_training.mixer import Mixer
from airmend_training.periods import cut

HELD_BACK_SHARE = 0.2
FEWEST_HOURS = 14 * 24
JUDGED_READINGS = 60_000
JUDGING_MASKS = 6
# A short history is soon learned by heart, so it gets no more steps than this for each reading.
STEPS_PER_READING = 0.02
TUNING_RATE = 1e-3
# Smaller changes come and go with the seed.
CLEAR_GAIN = 0.005


class Verdict(NamedTuple):
    folder: Path
    held_back_days: int
    unit: str
    errors: dict[str, tuple[float, float]]  # the shipped model's and the new one's

    @property
    def better(self) -> bool:
        live, settled = (self.errors[stage][1] / self.errors[stage][0] for stage in ("live", "settled"))
        return (live + settled) / 2 < 1 - CLEAR_GAIN

    def __str__(self) -> str:
        lines = [f"Mean absolute error in {self.unit} on the last {self.held_back_days} days, which were held back:"]
        lines += [f"{'':24}{'shipped':>9}{'yours':>9}"]
        lines += [f"{name:24}{old:9.2f}{new:9.2f}{new / old - 1:+9.1%}" for name, (old, new) in self.errors.items()]
        if self.better:
            return "\n".join([*lines, f"Your model is better. Use it with --model {self.folder}"])
        return "\n".join([*lines, f"Your model, in {self.folder}, is not better. Keep using the shipped one."])


def prepare_folder(folder: Path) -> None:
    """Fails now, not after the training."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise AirmendError(f"cannot write to {folder}: {error.strerror}") from error


def tune(
    network: Network, folder: Path, steps: int, seed: int, *, from_scratch: bool, advance: Callable[[float], object]
) -> Verdict:
    """`advance` is told each further share of the work that is done."""
    network = network._replace(
        neighbours=network.neighbours[:, :CANDIDATES].copy(), km=network.km[:, :CANDIDATES].copy()
    )
    reported = np.flatnonzero(np.isfinite(network.values).any(axis=0))
    if len(reported) < FEWEST_HOURS:
        raise AirmendError(f"training needs {FEWEST_HOURS} hours with readings, and the input has {len(reported)}")
    split = reported[round(len(reported) * (1 - HELD_BACK_SHARE))]
    past = cut(network, np.arange(len(network.values)), 0, split)

    torch.manual_seed(seed)
    sources = [Source(past, vary=False), Source(past, vary=True)]
    if from_scratch:
        model, small = fit(Mixer(), sources, steps, seed, on_step=lambda: advance(1 / steps)), None
    else:
        steps = min(steps, 1 + int(STEPS_PER_READING * np.isfinite(past.values).sum()))
        model = fit(restore(Mixer, SHIPPED), sources, steps, seed, TUNING_RATE, on_step=lambda: advance(1 / steps))
        small = restore(paper_lstm.PaperLstm, SHIPPED)
    export(model, folder)
    export(paper_lstm.train([past], seed, 20 + steps // 10, small), folder)
    held_back_days = round((reported[-1] + 1 - split) / 24)
    return Verdict(folder, held_back_days, network.pollutant.unit, _compare(network, split, folder, seed))


def _compare(network: Network, split: int, folder: Path, seed: int) -> dict[str, tuple[float, float]]:
    """Both models fill the same hidden readings after `split`, through the code that the service runs."""
    rng, truth = np.random.default_rng(seed), network.values
    models = [(Learned(each), lstm.Lstm(each)) for each in (SHIPPED, folder)]
    misses = []
    for _ in range(JUDGING_MASKS):
        hidden = outages(truth.shape, rng) & np.isfinite(truth) & (np.arange(truth.shape[1]) >= split)
        given = network.without(hidden)._replace(companions=None)
        judged = hidden & (rng.random(hidden.shape) * hidden.sum() < JUDGED_READINGS / JUDGING_MASKS)
        for period, station, hour, readings in questions(given, truth, judged, split):
            live, settled = at_own_hour(station, hour), as_settled(period, station, hour)
            fills = [
                [learned.live(period, live).value, learned.daily(period, settled).value, small(period.isolated(), live)]
                for learned, small in models
            ]
            misses.append(np.array(fills) - readings)
    # Whether a gap can be filled at all does not depend on the weights, so both models leave out the same ones.
    old, new = ([mae(error[np.isfinite(error)]) for error in model] for model in np.concatenate(misses, axis=2))
    return dict(zip(("live", "settled", "the paper profile's LSTM"), zip(old, new, strict=True), strict=True))
