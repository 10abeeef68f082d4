"""The training loop of the learned model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from airmend_models.transform import SQRT_SHIFT
from airmend_training.examples import Examples, Source, draw
from airmend_training.mixer import Mixer

QUANTILES = torch.tensor([0.05, 0.5, 0.95])
QUANTILE_WEIGHTS = torch.tensor([0.5, 1.0, 0.5])
# A plain median falls short of the highest hours, which matter most, so an error in one counts this much more.
PEAK_WEIGHT = 1.0
BATCH = 512
# Examples from one period are much alike, so batches come from a large pool, which is renewed as it is used.
POOL_EXAMPLES = 400_000
USES_PER_EXAMPLE = 3
RENEW_STEPS = 20
WARM_UP_STEPS = 50
WEIGHT_DECAY = 0.05


def predict(model: Mixer, examples: Examples) -> Tensor:
    """The three quantiles in the models' unit."""
    inputs = model.selection.take(examples.ports)
    z = examples.base[:, None] + examples.spread[:, None] * model(*inputs)
    values: Tensor = z * z.abs() - float(SQRT_SHIFT)  # unlike a plain square, this keeps a gradient below zero
    return values


def pinball(model: Mixer, examples: Examples) -> Tensor:
    miss = examples.truth[:, None] - predict(model, examples)
    # A weight that depends on the inputs alone moves no quantile. This one keeps smoke from ruling a batch.
    tempered = examples.weight / (examples.weight * examples.base * examples.spread).clamp(min=0.2).sqrt()
    losses = torch.maximum(QUANTILES * miss, (QUANTILES - 1) * miss)
    return ((losses @ QUANTILE_WEIGHTS + PEAK_WEIGHT * examples.peak * losses[:, 1]) * tempered).mean()


def _orthogonal(update: Tensor) -> Tensor:
    """Roughly the nearest orthogonal matrix, as in the Muon optimiser. torch's own uses bfloat16, slow on most CPUs."""
    if update.shape[0] > update.shape[1]:
        return _orthogonal(update.T).T
    update = update / (update.norm() + 1e-9)
    for _ in range(5):
        gram = update @ update.T
        update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
    return update


def _batches(sources: Sequence[Source], steps: int, rng: np.random.Generator) -> Iterator[Examples]:
    pool = draw(sources, min(POOL_EXAMPLES, steps * BATCH // USES_PER_EXAMPLE), rng)
    size, renewed = len(pool.truth), 0
    for step in range(1, steps + 1):
        yield pool.select(torch.from_numpy(rng.integers(size, size=BATCH)))
        if step % RENEW_STEPS == 0:
            fresh = draw(sources, RENEW_STEPS * BATCH // USES_PER_EXAMPLE, rng).select(slice(size))
            rows = (renewed + torch.arange(len(fresh.truth))) % size
            renewed += len(rows)
            for column, new in zip(pool, fresh, strict=True):
                column[rows] = new


def fit(
    model: Mixer,
    sources: Sequence[Source],
    steps: int,
    seed: int = 0,
    rate: float = 3e-3,
    on_step: Callable[[], object] = lambda: None,
) -> Mixer:
    """Trains in place. Hidden layers take orthogonalised momentum steps (Muon), and the rest AdamW's."""
    torch.set_num_threads(1)  # the matrices are too small to share out
    torch.set_flush_denormal(True)
    hidden = [weights for weights in model.train().parameters() if weights.ndim == 2 and len(weights) >= 32]
    momenta = [torch.zeros_like(weights) for weights in hidden]
    rest = [weights for weights in model.parameters() if not any(weights is other for other in hidden)]
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    for step, batch in enumerate(_batches(sources, steps, np.random.default_rng(seed))):
        now = rate * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
        model.zero_grad()
        pinball(model, batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.param_groups[0]["lr"] = now / 2
        adam.step()
        with torch.no_grad():
            for weights, momentum in zip(hidden, momenta, strict=True):
                assert weights.grad is not None
                update = _orthogonal(weights.grad.lerp(momentum.lerp_(weights.grad, 0.05), 0.95))
                weights.mul_(1 - now * WEIGHT_DECAY).sub_(update, alpha=now * 0.2 * max(weights.shape) ** 0.5)
        on_step()
    torch.set_flush_denormal(False)
    return model.eval()
