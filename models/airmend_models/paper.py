"""The `paper` profile: the published methods in a cascade, each filling what those before it could not."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from airmend_models.arrays import Array, Estimates, Gaps, Method, Network
from airmend_models.dcceof import dcceof
from airmend_models.lstm import Lstm
from airmend_models.ses_idw import ses_idw

Estimator = Callable[[Network, Gaps], Array]


class Paper:
    max_neighbours = 1024  # the papers use every station within 100 km; this bounds the work in a dense city
    remembers = False

    def __init__(self, folder: Path) -> None:
        self._lstm = Lstm(folder)
        self.version = self._lstm.version

    def live(self, network: Network, gaps: Gaps) -> Estimates:
        return _cascade(network, gaps, {Method.SES_IDW: ses_idw, Method.LSTM: self._lstm})

    def daily(self, network: Network, gaps: Gaps) -> Estimates:
        return _cascade(network, gaps, {Method.DCCEOF: dcceof, Method.SES_IDW: ses_idw, Method.LSTM: self._lstm})


def _cascade(network: Network, gaps: Gaps, estimators: dict[Method, Estimator]) -> Estimates:
    values, lower, upper = np.full((3, len(gaps.station)), np.nan)
    methods = np.zeros(len(values), np.uint8)
    for method, estimator in estimators.items():
        left = np.flatnonzero(np.isnan(values))
        if len(left):
            values[left] = estimator(network, gaps.select(left))
            methods[left] = np.where(np.isnan(values[left]), 0, method.value)
    return Estimates(values, lower, upper, methods)
