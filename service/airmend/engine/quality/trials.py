"""Whether the hours after a step show a fault. Steps, scatter and errors are natural logs of ratios of levels.

The weights in `_clarity` and `_unlike_smoke` are those of a logistic regression on planted faults, planted smoke and
untouched readings, so each score is a log of odds. docs/quality.md says on which hours they were fitted.
"""

from typing import NamedTuple

import numpy as np

from airmend.engine.quality.distortions import Fault, effect, log_level
from airmend.engine.quality.likelihoods import smoke_likelihood
from airmend_models.arrays import Array
from airmend_models.compiled import part

LEAST_NOISE, LEAST_HOURLY_ERROR = 0.03, 0.07
FULL_TRIAL = 42  # more pairs than this make a step no clearer
LEAST_MOVEMENT = 0.06  # neighbours with fewer ups and downs than this cannot show that a station follows them
CLOSE_CORRELATION, CLOSE_MISFIT = 0.9, 0.05  # a station that follows them this closely need not do so for long


class Trial(NamedTuple):
    before: Array  # the pairs that tell what is usual
    after: Array
    step: float
    fault: Fault  # the likeliest one
    likelihood: float
    hourly_error: float  # of the station's dynamics


class Agreement(NamedTuple):
    misfit: float  # the mean distance of the readings from what the fault predicts
    movement: float  # the standard deviation of the neighbours
    correlation: float


@part
def shows_fault(trial: Trial, index: Array) -> bool:
    agreement, pairs = _agreement(trial.after, trial.fault, index), min(len(trial.before), len(trial.after), FULL_TRIAL)
    if _clarity(trial, agreement.misfit, pairs) < 0:
        return False
    if trial.step < 0:  # smoke lowers no readings
        return True
    if agreement.movement < LEAST_MOVEMENT:
        return False
    advantage = trial.likelihood - smoke_likelihood(trial.after, trial.fault.usual)
    close = agreement.correlation >= CLOSE_CORRELATION and agreement.misfit <= CLOSE_MISFIT
    return close or _unlike_smoke(advantage, agreement.correlation, pairs) > 0


@part
def _clarity(trial: Trial, misfit: float, pairs: int) -> float:
    """The odds of a fault against the ordinary differences between stations."""
    jump = np.sign(trial.step) * (log_level(trial.after[0]["own"]) - log_level(trial.before[-1]["own"]))
    return float(
        3.2 * np.log(abs(trial.step) / trial.fault.scatter)
        + 4.7 * np.log(pairs)
        + 1.8 * np.log(max(jump, 0.0) + 0.1)
        - 2.9 * np.log(misfit + LEAST_NOISE)
        + 1.8 * np.log(max(trial.hourly_error, LEAST_HOURLY_ERROR))  # scatter that lasts an hour explains no step
        - 1.3 * np.log(_novelty(trial))
        - (19.4 if trial.step > 0 else 20.5)
    )


@part
def _unlike_smoke(advantage: float, correlation: float, pairs: int) -> float:
    """The odds of a fault against smoke at this station alone. `advantage` is the difference of their likelihoods."""
    following = np.arctanh(min(max(correlation, -0.99), 0.99))
    return float(1.8 * np.arcsinh(advantage / 4) + 2.5 * following + 5.5 * np.log(pairs) - 19.4)


@part
def _novelty(trial: Trial) -> float:
    """How many times dirtier the neighbours' air gets than it has been. What is usual in clean air fails in smoke."""
    known = highest = 0.0
    for pair in trial.before:
        known = max(known, pair["nearby"])
    for pair in trial.after:
        highest = max(highest, pair["nearby"])
    return max((highest + 1) / (known + 1), 1.0)


@part
def _agreement(pairs: Array, fault: Fault, index: Array) -> Agreement:
    misfit = own_sum = sound_sum = own_squares = sound_squares = products = 0.0
    for pair in pairs:
        own = log_level(pair["own"])
        sound, moved = effect(pair["nearby"], fault, index)
        misfit += abs(own - sound - moved)
        own_sum, own_squares, products = own_sum + own, own_squares + own**2, products + own * sound
        sound_sum, sound_squares = sound_sum + sound, sound_squares + sound**2
    count = len(pairs)
    own_movement = np.sqrt(max(own_squares / count - (own_sum / count) ** 2, 1e-9))
    movement = np.sqrt(max(sound_squares / count - (sound_sum / count) ** 2, 1e-9))
    covariance = products / count - own_sum * sound_sum / count**2
    return Agreement(misfit / count, movement, covariance / (own_movement * movement))
