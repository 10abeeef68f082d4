"""Where a change of gain or offset begins. Steps, scatter and errors are natural logs of ratios of levels."""

import numpy as np

from airmend.engine.quality.distortions import ADDED, GAIN, NO_FAULT, Fault, effect, log_level, mean_readings, own_share
from airmend.engine.quality.likelihoods import dynamics_of, likeliest_fault
from airmend.engine.quality.pairs import mean_ratio, position
from airmend.engine.quality.rounding import lost_a_digit
from airmend.engine.quality.trials import FULL_TRIAL, LEAST_NOISE, Trial, shows_fault
from airmend_models.arrays import Array
from airmend_models.compiled import part

USUAL_PAIRS = 120  # how many pairs before a step tell what is usual
FEWEST_PAIRS = 4
# The hours after a step are tried at each of these lengths. No verdict looks further ahead than the last.
TRIAL_HOURS = (4, 8, 12, 18, 24, 32, 43, 72)
LEAST_STEP = 0.3
LEAST_EXCESS = 30  # a step is worth a trial if its size, in scatters, times its pairs comes to this
# A smaller change does little harm, and the estimators learn it in days. The offset is 22 µg/m³ of PM2.5.
LEAST_FACTOR, LEAST_OFFSET = 1.8, 22 / 3
# The least and the most of a fault's effect by which the station's own readings jump at its start. The ranges are
# narrower without a majority of neighbours to show who moved.
OWN_SHARE, AMONG_FEW, AMONG_FEW_ACROSS_GAP = (0.4, 2.0), (0.5, 2.0), (0.75, 1.25)
GAP_HOURS, MAJORITY = 6, 3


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
        if abs(step) < max(LEAST_STEP, LEAST_EXCESS * scatter / min(end - at, at - first, FULL_TRIAL)):
            continue
        # 2. It is large enough to matter.
        before, after = pairs[first:at], pairs[at:end]
        read, due = mean_readings(after, usual)
        scaled = abs(log_level(read) - log_level(due)) >= np.log(LEAST_FACTOR)
        if not scaled and abs(read - due) < LEAST_OFFSET:
            continue
        dynamics = dynamics_of(before)
        fault, likelihood = likeliest_fault(pairs[at - 1 : end], usual, scatter, dynamics, index)
        if not scaled and fault.kind == GAIN:
            continue
        # 3. The station's rounding gives it away. Or else the station jumped, and neither chance nor smoke explains it.
        trial = Trial(before, after, step, fault, likelihood, dynamics.error)
        if lost_a_digit(before, after) or (_jumped(pairs, at, fault, witnesses, index) and shows_fault(trial, index)):
            return fault
    return NO_FAULT


@part
def _lasting_step(pairs: Array, first: int, end: int, usual: float) -> float:
    """The lesser of the steps in a trial's two halves. Zero for a step towards the neighbours, which is a repair."""
    early, late = mean_ratio(pairs, first, (first + end) // 2), mean_ratio(pairs, (first + end) // 2, end)
    # A step that starts on the other side of the neighbours is partly a repair, so it must end further beyond them.
    if (early + late) / 2 >= LEAST_STEP - min(usual, 0.0) / 2:
        return max(min(early, late) - usual, 0.0)
    if (early + late) / 2 <= -LEAST_STEP - max(usual, 0.0) / 2:
        return min(max(early, late) - usual, 0.0)
    return 0.0


@part
def _jumped(pairs: Array, at: int, fault: Fault, witnesses: int, index: Array) -> bool:
    """Whether the fault came with its first pair. False if it may be the neighbours that moved."""
    if _local_step(pairs, at) / effect(pairs[at]["nearby"], fault, index)[1] < OWN_SHARE[0]:
        return False
    share, across_gap = own_share(pairs, at, fault, index), pairs[at]["hour"] - pairs[at - 1]["hour"] > GAP_HOURS
    if witnesses >= MAJORITY:
        return across_gap or OWN_SHARE[0] <= share <= OWN_SHARE[1]
    # Among few, a neighbour's unnoticed fault looks like the station's own once the air changes. So the neighbours must
    # have held still at the step, and a station that reads a fixed amount under them leaves the doubt with them.
    least, most = AMONG_FEW_ACROSS_GAP if across_gap else AMONG_FEW
    return least <= share <= most and not (fault.kind == ADDED and fault.size < 0)
