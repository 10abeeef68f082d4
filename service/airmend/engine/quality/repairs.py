"""Where a change of gain or offset ends."""

import numpy as np

from airmend.engine.batches import FOREVER
from airmend.engine.quality.distortions import Fault, effect, log_level, own_share
from airmend.engine.quality.onsets import GAP_HOURS, LEAST_STEP, TRIAL_HOURS
from airmend_models.arrays import Array
from airmend_models.compiled import part

# A pair that shows less than this share of the fault's effect is evidence of a repair, and one that shows more is
# evidence against. It counts as 1 at most, which it reaches at CLEAR_MARGIN from that share.
REMAINING_SHARE, CLEAR_MARGIN = 0.6, 0.3
# The evidence that a repair needs: after a jump back or a gap, without one, and to stand whatever follows.
AFTER_JUMP, WITHOUT_JUMP, FOR_GOOD = 4.0, 20.0, 36.0


@part
def mended_at(pairs: Array, start: int, fault: Fault, index: Array) -> int:
    """The hour from which the station reads as it did before the fault, or as its neighbours do, or FOREVER."""
    mended, evidence, needed = FOREVER, 0.0, WITHOUT_JUMP
    for at in range(start, len(pairs)):
        overdue = pairs[at]["hour"] - mended >= TRIAL_HOURS[-1]
        if overdue and evidence >= needed:
            return mended
        if overdue or evidence <= 0:
            mended, evidence, needed = pairs[at]["hour"], 0.0, WITHOUT_JUMP
        if at > 0 and evidence < AFTER_JUMP / 2 and _may_have_been_mended(pairs, at, fault, index):
            needed = AFTER_JUMP
        evidence += _evidence(pairs[at]["own"], pairs[at]["nearby"], fault, index)
        if evidence >= FOR_GOOD:
            return mended
    return mended if evidence >= needed else FOREVER


@part
def _may_have_been_mended(pairs: Array, at: int, fault: Fault, index: Array) -> bool:
    return bool(
        pairs[at]["hour"] - pairs[at - 1]["hour"] > GAP_HOURS or own_share(pairs, at, fault, index) < -REMAINING_SHARE
    )


@part
def _evidence(own: float, nearby: float, fault: Fault, index: Array) -> float:
    sound, moved = effect(nearby, fault, index)
    if fault.usual * moved < 0 and abs(fault.usual) < abs(moved):  # the neighbours' level is on the way back
        sound, moved = sound - fault.usual, moved + fault.usual
    # Air so clean that a wrong gain changes little is little evidence either way.
    short_by = np.sign(moved) * (sound + REMAINING_SHARE * moved - log_level(own))
    weight = min(abs(moved) / LEAST_STEP, 1.0)
    return float(weight * min(max(short_by / (CLEAR_MARGIN * max(abs(moved), LEAST_STEP)), -1.0), 1.0))
