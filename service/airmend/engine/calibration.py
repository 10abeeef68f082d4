"""The trials that self-scoring keeps, and the scales on intervals that follow from them."""

import numpy as np

from airmend.engine.batches import Stage
from airmend.engine.store import Store
from airmend_models.arrays import Array, Estimates

COVERAGE = 0.9
KEPT_TRIALS = 3000
# The scale that is expected before any trial counts for this many.
PRIOR_TRIALS = 150
SCALE_LIMITS = (0.3, 3.0)
SCALE_DAYS = 16

TRIAL = np.dtype([("error", "<f4"), ("last_value_error", "<f4"), ("scale_needed", "<f4"), ("covered", "<f4")])


class Calibration:
    """The latest trials of one kind of fill at one stage, and its scale. Settled fills have a scale for each day."""

    def __init__(self, store: Store, stage: Stage, kind: str = "") -> None:
        self._values, self._days = store.values, SCALE_DAYS if stage is Stage.DAILY else 1
        self._trials, self._scales = f"trials/{stage.name}{kind}", f"stretch/{stage.name}{kind}"
        self._values.setdefault(self._trials, np.empty(0, TRIAL))
        self._values.setdefault(self._scales, np.ones(self._days))

    @property
    def trials(self) -> Array:
        return self._values[self._trials].view(TRIAL)

    @trials.setter
    def trials(self, trials: Array) -> None:
        self._values[self._trials] = trials

    def scale(self, as_of: Array) -> Array:
        scale: Array = self._values[self._scales][as_of // 24 % self._days]
        return scale

    def set_scale(self, hour: int, scale: float) -> None:
        self._values[self._scales][hour // 24 % self._days] = scale

    def scale_to_cover(self, prior: float = 1.0) -> float:
        """The scale that would have covered enough of the trials, drawn towards `prior` while they are few."""
        needed = self.trials["scale_needed"][np.isfinite(self.trials["scale_needed"])]
        if not len(needed):
            return prior
        rank = int(COVERAGE * len(needed))
        measured = min(max(float(np.partition(needed, rank)[rank]), SCALE_LIMITS[0]), SCALE_LIMITS[1])
        return float(prior * (measured / prior) ** (len(needed) / (len(needed) + PRIOR_TRIALS)))


def add_trials(new: dict[Calibration, Array]) -> None:
    """Together they keep KEPT_TRIALS. Each loses the same share of its oldest, so the mix stays as it was drawn."""
    joined = {calibration: np.append(calibration.trials, trials) for calibration, trials in new.items()}
    total = max(sum(map(len, joined.values())), KEPT_TRIALS)
    for calibration, trials in joined.items():
        calibration.trials = trials[len(trials) - round(len(trials) * KEPT_TRIALS / total) :]


def scale_needed(estimates: Estimates, truth: Array, floor: Array) -> Array:
    """The scale at which each interval would hold the truth. Every one reaches up to zero, and none below its floor."""
    miss = truth - estimates.value
    room = np.where(miss > 0, estimates.upper - estimates.value, estimates.value - estimates.lower)
    needed = np.abs(miss) / np.maximum(room, 1e-3) * ~((miss > 0) & (truth <= 0))
    return np.where(truth < floor, SCALE_LIMITS[1] + room, needed)
