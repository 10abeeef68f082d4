"""The training loop of the learned model."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from airmend_models.kriging import SHIFT
from airmend_training.examples import Examples, Source, draw
from airmend_training.mixer import Mixer

QUANTILES = torch.tensor([0.05, 0.5, 0.95])
BATCH = 512
# Examples are made this many steps ahead, so that a batch mixes many networks and periods.
POOL_STEPS = 200


def predict(model: Mixer, examples: Examples) -> Tensor:
    """The three quantiles in µg/m³."""
    z = examples.base[:, None] + examples.spread[:, None] * model(*examples[:3])
    pm25: Tensor = z * z.abs() - float(SHIFT)  # unlike a plain square, this keeps a gradient below zero
    return pm25


def pinball(model: Mixer, examples: Examples) -> Tensor:
    miss = examples.truth[:, None] - predict(model, examples)
    return (torch.maximum(QUANTILES * miss, (QUANTILES - 1) * miss).sum(1) * examples.weight).mean()


def _orthogonal(update: Tensor) -> Tensor:
    """Roughly the nearest orthogonal matrix, by the Newton-Schulz iteration of the Muon optimiser (Jordan, 2024)."""
    if update.shape[0] > update.shape[1]:
        return _orthogonal(update.T).T
    update = update / (update.norm() + 1e-9)
    for _ in range(5):
        gram = update @ update.T
        update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
    return update


def fit(
    model: Mixer,
    sources: Sequence[Source],
    steps: int,
    seed: int = 0,
    rate: float = 3e-3,
    on_step: Callable[[], object] = lambda: None,
    decay: float = 0.05,
    muon: bool = True,
) -> Mixer:
    """Trains in place. Hidden layers take orthogonalised momentum steps (Muon), and the rest AdamW's."""
    rng = np.random.default_rng(seed)
    hidden = [weights for weights in model.parameters() if muon and weights.ndim == 2 and len(weights) >= 32]
    momenta = [torch.zeros_like(weights) for weights in hidden]
    rest = [weights for weights in model.parameters() if not any(weights is other for other in hidden)]
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    for step in range(steps):
        if step % POOL_STEPS == 0:
            pool = draw(sources, BATCH * min(POOL_STEPS, steps - step), rng)
            batches = torch.from_numpy(rng.permutation(len(pool.truth))).split(BATCH)
        now = rate * min((step + 1) / 50, 1 - step / steps)
        model.zero_grad()
        pinball(model, pool.select(batches[step % POOL_STEPS])).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.param_groups[0]["lr"] = now / 2
        adam.step()
        with torch.no_grad():
            for weights, momentum in zip(hidden, momenta, strict=True):
                gradient = weights.grad
                assert gradient is not None
                update = _orthogonal(gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95))
                weights.mul_(1 - now * decay).sub_(update, alpha=now * 0.2 * max(weights.shape) ** 0.5)
        on_step()
    return model.eval()
