"""The `learned` profile: a model weighs SES-IDW, DCCEOF, learned neighbours and an LSTM, and says how sure it is."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from airmend_models.arrays import Estimates, Gaps, Network
from airmend_models.features import INPUTS_VERSION, features
from airmend_models.kriging import CANDIDATES, from_z
from airmend_models.runtime import BATCH_ROWS, Model

THREADS = 2


class Learned:
    max_neighbours = CANDIDATES

    def __init__(self, folder: Path) -> None:
        self._model = Model(folder, "learned", INPUTS_VERSION)
        self.version = self._model.version
        self._threads = ThreadPoolExecutor(THREADS)

    def live(self, network: Network, gaps: Gaps) -> Estimates:
        return self._estimate(network, gaps, daily=False)

    def daily(self, network: Network, gaps: Gaps) -> Estimates:
        return self._estimate(network, gaps, daily=True)

    def _estimate(self, network: Network, gaps: Gaps, *, daily: bool) -> Estimates:
        count = len(gaps.station)
        z, method = np.empty((count, 3)), np.empty(count, np.uint8)

        def estimate(first: int) -> None:
            piece = slice(first, first + BATCH_ROWS)
            made = features(network, gaps.select(piece), daily=daily)
            z[piece] = made.base[:, None] + made.spread[:, None] * self._model(*made[:3])
            method[piece] = made.method

        # Both the features and the model let go of the interpreter's lock.
        list((self._threads.map if count > BATCH_ROWS else map)(estimate, range(0, count, BATCH_ROWS)))
        lower, pm25, upper = from_z(z).T
        return Estimates(pm25, lower, upper, method)
