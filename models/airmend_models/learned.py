"""The `learned` profile: a model weighs SES-IDW, DCCEOF, learned neighbours and an LSTM, and says how sure it is."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from airmend_models.arrays import Estimates, Gaps, Network
from airmend_models.features import features
from airmend_models.learned_inputs import COMPANION, PORTS, STATION
from airmend_models.local_statistics import CANDIDATES
from airmend_models.runtime import BATCH_ROWS, Model
from airmend_models.transform import from_z

THREADS = 2


class Learned:
    max_neighbours = CANDIDATES

    def __init__(self, folder: Path) -> None:
        self._model = Model(folder, "learned", PORTS)
        self.version = self._model.version
        self.remembers = "to_memory" in self._model.selection.names[STATION.name]
        self._threads = ThreadPoolExecutor(THREADS)

    def live(self, network: Network, gaps: Gaps) -> Estimates:
        return self._estimate(network, gaps, daily=False)

    def daily(self, network: Network, gaps: Gaps) -> Estimates:
        return self._estimate(network, gaps, daily=True)

    def _estimate(self, network: Network, gaps: Gaps, *, daily: bool) -> Estimates:
        if COMPANION.name not in self._model.selection.names:  # `method` must not say that they were used
            network = network._replace(companions=None)
        count = len(gaps.station)
        z, method = np.empty((count, 3)), np.empty(count, np.uint8)

        def estimate(first: int) -> None:
            piece = slice(first, first + BATCH_ROWS)
            made = features(network, gaps.select(piece), daily=daily)
            quantiles = self._model(*made.ports)
            z[piece] = made.base[:, None] + made.spread[:, None] * quantiles
            method[piece] = made.method

        # Both the features and the model let go of the interpreter's lock.
        list((self._threads.map if count > BATCH_ROWS else map)(estimate, range(0, count, BATCH_ROWS)))
        lower, value, upper = from_z(z, network.pollutant).T
        return Estimates(value, lower, upper, method)
