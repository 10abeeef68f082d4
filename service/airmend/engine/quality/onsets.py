"""Where a change of gain or offset begins. Steps, scatter and errors are natural logs of ratios of levels."""

from typing import NamedTuple

import numpy as np

from airmend.engine.quality.distortions import (
    ADDED,
    NO_FAULT,
    Fault,
    effect,
    fit_fault,
    log_level,
    mean_readings,
    own_share,
)
from airmend.engine.quality.pairs import mean_ratio, position
from airmend_models.arrays import Array
from airmend_models.compiled import part

USUAL_PAIRS = 120  # how many pairs before a step tell what is usual
FEWEST_PAIRS = 4
# The hours after a step are tried at each of these lengths. No verdict looks further ahead than the last.
TRIAL_HOURS = (4, 8, 12, 18, 24, 32, 42, 72)
LEAST_STEP = 0.3
LEAST_NOISE = 0.03
# A smaller change does little harm, and the estimators learn it in days. The offset is 22 µg/m³ of PM2.5.
LEAST_FACTOR, LEAST_OFFSET = 1.8, 22 / 3
# The clarity that a step needs after FULL_TRIAL pairs. After half as many it needs four times as much.
CLARITY, FULL_TRIAL = 3.0, 38
LEAST_MISFIT = 1 / 3  # as a share of the scatter. A step that would need a closer fit than this is not worth trying
# The share of a step that the station's own readings must make at once. Across a gap, a step counts for half.
OWN_SHARE, UNSEEN_SHARE = 0.4, 0.5
# Without a majority of neighbours to show who moved, that share must be this near to the whole step.
MARGIN_AMONG_FEW, MARGIN_ACROSS_GAP = 0.4, 0.25
GAP_HOURS, MAJORITY = 6, 3
# A rise could be smoke, unless the neighbours have ups and downs and the station follows them.
LEAST_MOVEMENT, LOOSENESS = 0.06, 0.7
EARLY_HOURS, EARLY_CORRELATION = 36, 0.8
LOOSE_SCATTER = 0.4  # a station with more may already be in smoke of its own


class Agreement(NamedTuple):
    misfit: float  # the mean distance of the readings from what the fault predicts
    movement: float  # the standard deviation of the neighbours
    correlation: float


@part
def next_fault(pairs: Array, start: int, closed: int, witnesses: int, index: Array) -> tuple[int, Fault]:
    """The position of the first fault that begins at or after `start`, and the fault."""
    for at in range(max(start, FEWEST_PAIRS), len(pairs) - FEWEST_PAIRS + 1):
        if _sharpness(pairs, at) >= LEAST_STEP and _is_sharpest(pairs, at):
            fault = _try_step(pairs, at, closed, witnesses, index)
            if not np.isnan(fault.since):
                return at, fault
    return len(pairs), NO_FAULT


@part
def _sharpness(pairs: Array, at: int) -> float:
    """How far the ratio steps here, both from one pair to the next and over a few on each side."""
    return float(abs(_local_step(pairs, at) + pairs[at]["ratio"] - pairs[at - 1]["ratio"]) / 2)


@part
def _local_step(pairs: Array, at: int) -> float:
    return mean_ratio(pairs, at, at + FEWEST_PAIRS) - mean_ratio(pairs, at - FEWEST_PAIRS, at)


@part
def _is_sharpest(pairs: Array, at: int) -> bool:
    sharpness, sharpest = _sharpness(pairs, at), True
    for other in range(max(at - FEWEST_PAIRS + 1, FEWEST_PAIRS), min(at + FEWEST_PAIRS, len(pairs) - FEWEST_PAIRS + 1)):
        sharpest &= other == at or _sharpness(pairs, other) <= sharpness
    return sharpest


@part
def _try_step(pairs: Array, at: int, closed: int, witnesses: int, index: Array) -> Fault:
    """The fault that begins with this pair, if any trial that has run its length shows one."""
    first, since, end = max(at - USUAL_PAIRS, 0), pairs[at]["hour"], at
    lately = mean_ratio(pairs, first, at)
    variance = (pairs[at]["squares"] - pairs[first]["squares"]) / (at - first) - lately**2
    scatter = np.sqrt(max(variance, 0.0)) + LEAST_NOISE
    # The last days may have been the odd ones, so a step counts from the weeks before them if that makes it smaller.
    earlier = mean_ratio(pairs, np.int64(0), first) if first >= 2 * USUAL_PAIRS else lately
    usual = max(lately, earlier) if _local_step(pairs, at) > 0 else min(lately, earlier)
    for hours in TRIAL_HOURS:
        end = position(pairs, since + hours, end)
        if since + hours - 1 > closed or end - at < FEWEST_PAIRS:
            continue
        # 1. The step lasts, and stands out from the usual scatter.
        step = _lasting_step(pairs, at, end, usual)
        needed = CLARITY * (FULL_TRIAL / min(end - at, at - first, FULL_TRIAL)) ** 2
        needed *= max(scatter / LOOSE_SCATTER, 1.0) if step > 0 else 1.0
        if abs(step) < LEAST_STEP or (step / scatter) ** 2 < needed * LEAST_MISFIT:
            continue
        # 2. It is large enough to matter.
        trial = pairs[at:end]
        read, due = mean_readings(trial, usual)
        scaled = abs(log_level(read) - log_level(due)) >= np.log(LEAST_FACTOR)
        if not scaled and abs(read - due) < LEAST_OFFSET:
            continue
        # 3. It came at once, from the station itself, and one gain or offset explains what has followed.
        fault, error_undone = fit_fault(trial, read, due, usual, scatter, index)
        agreement = _agreement(trial, fault, index)
        clarity = (
            step / scatter * step / (agreement.misfit + LEAST_NOISE) * _abruptness(pairs, at, fault, witnesses, index)
        )
        if clarity < needed * _novelty(pairs[first:at], trial) ** 2 or not (scaled or fault.kind == ADDED):
            continue
        # 4. If it is a rise, it is no smoke.
        if step < 0 or _follows(agreement, error_undone / scatter, hours):
            return fault
    return NO_FAULT


@part
def _lasting_step(pairs: Array, first: int, end: int, usual: float) -> float:
    """The lesser of the steps in a trial's two halves. Zero for a step towards the neighbours, which is a repair."""
    early, late = mean_ratio(pairs, first, (first + end) // 2), mean_ratio(pairs, (first + end) // 2, end)
    if (early + late) / 2 >= LEAST_STEP:
        return max(min(early, late) - usual, 0.0)
    return min(max(early, late) - usual, 0.0) if (early + late) / 2 <= -LEAST_STEP else 0.0


@part
def _abruptness(pairs: Array, at: int, fault: Fault, witnesses: int, index: Array) -> float:
    """The share of the fault that came with its first pair, up to 1. Zero if it may be the neighbours that moved."""
    if _local_step(pairs, at) / effect(pairs[at]["nearby"], fault, index)[1] < OWN_SHARE:
        return 0.0
    share, across_gap = own_share(pairs, at, fault, index), pairs[at]["hour"] - pairs[at - 1]["hour"] > GAP_HOURS
    if witnesses >= MAJORITY:
        return UNSEEN_SHARE if across_gap else min(share, 1.0) * (share >= OWN_SHARE)
    # Among few, a neighbour's unnoticed fault looks like the station's own once the air changes. So the neighbours must
    # have held still at the step, and a station that reads a fixed amount under them leaves the doubt with them.
    if fault.kind == ADDED and fault.size < 0:
        return 0.0
    return min(share, 1.0) * (abs(share - 1) <= (MARGIN_ACROSS_GAP if across_gap else MARGIN_AMONG_FEW))


@part
def _novelty(before: Array, trial: Array) -> float:
    """How many times dirtier the neighbours' air gets than it has been. What is usual in clean air fails in smoke."""
    known = highest = 0.0
    for pair in before:
        known = max(known, pair["nearby"])
    for pair in trial:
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


@part
def _follows(agreement: Agreement, looseness: float, hours: int) -> bool:
    """`looseness` is the station's error with the fault undone, over its usual scatter."""
    return (
        agreement.movement >= LEAST_MOVEMENT
        and looseness <= LOOSENESS + agreement.correlation
        and (hours >= EARLY_HOURS or agreement.correlation >= EARLY_CORRELATION)
    )
