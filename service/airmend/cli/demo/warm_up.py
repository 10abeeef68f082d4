"""A new install compiles its loops on first use. The demo has a second process do the slowest while it starts."""

import numpy as np

from airmend.engine.quality import doubted
from airmend_models.arrays import Network, at_own_hour
from airmend_models.features import describe
from airmend_models.ses_idw import ses_idw

NONE, TABLE = np.empty(0), np.empty((0, 0), np.float32)
NO_STATIONS = Network(TABLE, TABLE.astype(np.int32), TABLE, NONE, NONE, NONE.astype(np.int64))
NO_GAPS = at_own_hour(NONE, NONE)


def compile_the_rest() -> None:
    doubted(Network(np.empty((0, 1), np.float32), *NO_STATIONS[1:]))
    ses_idw(NO_STATIONS, NO_GAPS)


if __name__ == "__main__":
    describe(NO_STATIONS, NO_GAPS, NONE, NONE)
