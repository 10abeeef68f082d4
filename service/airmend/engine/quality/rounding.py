"""Whether a station's readings have lost a digit, as with a slipped decimal point or a switch to index values.

Smoke does not change how a monitor rounds.
"""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part

STEPS = (10.0, 1.0, 0.1)
FEWEST_CHANGES = 6  # by chance, one run of this many in a million is all round numbers
MOST_ROUND_BEFORE = 0.25


@part
def lost_a_digit(before: Array, after: Array) -> bool:
    changes, lowest = 0, after[0]["reported"]
    for at in range(1, len(after)):
        changes += after[at]["reported"] != after[at - 1]["reported"]
        lowest = min(lowest, after[at]["reported"])
    for step in STEPS:
        # Some monitors always give three digits, such as 15.2 and then 163, so high readings alone prove nothing.
        telling = changes >= FEWEST_CHANGES and lowest < 100 * step
        if telling and _round_share(after, step) == 1 and _round_share(before, step) <= MOST_ROUND_BEFORE:
            return True
    return False


@part
def _round_share(pairs: Array, step: float) -> float:
    count = 0
    for pair in pairs:
        steps = pair["reported"] / step
        count += abs(steps - np.rint(steps)) < 0.001  # the history holds float32
    return count / len(pairs)
