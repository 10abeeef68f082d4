"""What the checks hand back to the engine."""

from typing import NamedTuple

import numpy as np

from airmend_models.arrays import Array


class Doubts(NamedTuple):
    """Observations whose flags should change."""

    slot: Array
    hour: Array
    flags: Array


NO_DOUBTS = Doubts(*np.empty((3, 0), np.int64))
