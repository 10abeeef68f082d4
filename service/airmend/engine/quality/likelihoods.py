"""How likely a run of readings is if the sensor has a fault, and if the station is in smoke of its own.

Each account predicts every reading from the one before it, and the likelihoods are logs.
"""

from typing import NamedTuple

import numpy as np

from airmend.engine.quality.distortions import (
    ADDED,
    GAIN,
    LEAST_GAIN,
    LEAST_VALUE,
    NO_FAULT,
    US_INDEX,
    Fault,
    distort,
    expected,
    log_level,
    mean_readings,
    restore,
)
from airmend.engine.quality.pairs import mean_ratio
from airmend_models.arrays import Array
from airmend_models.compiled import part

LEAST_ERROR = 0.02
PRIOR_WEIGHT, PRIOR_PULL = 0.05, 0.3  # with few pairs to go by, a station is taken to follow its neighbours in full
LEAST_ERROR_SCALE = 0.15
SMOKE_PERSISTENCE = 0.75


class Dynamics(NamedTuple):
    """How a sound station's log level moves from one pair to the next."""

    response: float  # the share of its neighbours' move that it makes too
    pull: float  # the share of the way back to its usual ratio that it goes
    error: float  # the mean of what those two leave unexplained


@part
def dynamics_of(pairs: Array) -> Dynamics:
    """A least-squares fit of the station's moves to its neighbours' moves and to its distance from the usual ratio."""
    usual = mean_ratio(pairs, np.int64(0), len(pairs))
    moves = distances = by_move = PRIOR_WEIGHT
    both, by_distance = 0.0, PRIOR_WEIGHT * PRIOR_PULL
    for at in range(1, len(pairs)):
        own, move, distance = _moves(pairs, at, usual)
        moves, distances, both = moves + move**2, distances + distance**2, both + move * distance
        by_move, by_distance = by_move + own * move, by_distance + own * distance
    response = (by_move * distances - by_distance * both) / (moves * distances - both**2)
    pull, error = (by_distance - response * both) / distances, 0.0
    for at in range(1, len(pairs)):
        own, move, distance = _moves(pairs, at, usual)
        error += abs(own - response * move - pull * distance)
    return Dynamics(response, pull, error / (len(pairs) - 1) + LEAST_ERROR)


@part
def _moves(pairs: Array, at: int, usual: float) -> tuple[float, float, float]:
    """The station's move into this pair, its neighbours' move, and the move that would restore the usual ratio."""
    move = log_level(pairs[at]["nearby"]) - log_level(pairs[at - 1]["nearby"])
    return pairs[at]["ratio"] - pairs[at - 1]["ratio"] + move, move, usual - pairs[at - 1]["ratio"]


@part
def likeliest_fault(
    pairs: Array, usual: float, scatter: float, dynamics: Dynamics, index: Array
) -> tuple[Fault, float]:
    """The fault that best explains these pairs, of which the first is still sound, and its likelihood."""
    read, due = mean_readings(pairs[1:], usual)
    best, highest = NO_FAULT, -np.inf
    for kind, size in ((GAIN, max(read / due, LEAST_GAIN)), (ADDED, read - due), (US_INDEX, 1.0)):
        if kind == US_INDEX and (read <= due or not index.size):
            continue
        fault = Fault(float(pairs[1]["hour"]), kind, size, usual, scatter)
        likelihood = _fault_likelihood(pairs, fault, dynamics, index)
        if likelihood > highest:
            best, highest = fault, likelihood
    return best, highest


@part
def _fault_likelihood(pairs: Array, fault: Fault, dynamics: Dynamics, index: Array) -> float:
    """Behind the fault, the station keeps its dynamics."""
    likelihood, previous = 0.0, log_level(pairs[0]["own"])
    for at in range(1, len(pairs)):
        was, now = log_level(pairs[at - 1]["nearby"]), log_level(pairs[at]["nearby"])
        move = dynamics.response * (now - was) + dynamics.pull * (was + fault.usual - previous)
        sound = max(np.expm1(previous + move), LEAST_VALUE)
        predicted = log_level(distort(sound, fault, index))
        # A gain stretches the errors of clean air, and an offset shrinks them.
        error_scale = (log_level(distort(1.1 * (sound + 1) - 1, fault, index)) - predicted) / np.log(1.1)
        likelihood += _log_density(
            log_level(pairs[at]["own"]) - predicted, dynamics.error * max(error_scale, LEAST_ERROR_SCALE)
        )
        previous = log_level(restore(pairs[at]["own"], fault, index))
    return likelihood


@part
def smoke_likelihood(pairs: Array, usual: float) -> float:
    """Smoke adds to the neighbours' air an amount that wanders by itself, as steadily or not as these pairs show."""
    background, smoke, errors = np.empty((3, len(pairs)))
    for at, pair in enumerate(pairs):
        background[at] = expected(pair["nearby"], usual)
        smoke[at] = log_level(pair["own"] - background[at])
    mean = smoke.mean()
    for at, pair in enumerate(pairs):
        predicted = np.expm1(mean + SMOKE_PERSISTENCE * (smoke[at - 1] - mean) if at else mean)
        errors[at] = abs(log_level(pair["own"]) - log_level(background[at] + predicted))
    scale, likelihood = errors.mean() + LEAST_ERROR, 0.0
    for error in errors:
        likelihood += _log_density(error, scale)
    return likelihood


@part
def _log_density(error: float, scale: float) -> float:
    """Student's t with 4 degrees of freedom, less its constant. One wild reading does not decide."""
    return float(-2.5 * np.log1p((error / scale) ** 2 / 4) - np.log(scale))
