"""Doubts about readings. Nothing here alters one."""

import numpy as np

from airmend.engine.window import Window
from airmend_models.arrays import Array, Network

# Instruments read a little below zero in clean air. Sentinels such as -99 and 9999 lie outside.
LOWEST, HIGHEST = -50.0, 9000.0


def plausible(pm25: Array) -> Array:
    """False for nulls, sentinels and impossible values, which are gaps and not observations."""
    return (pm25 >= LOWEST) & (pm25 <= HIGHEST)


def review(window: Window, network: Network, changed_from: Array) -> tuple[Array, Array, Array]:
    """The slot, hour and new flags of each observation whose flags should change, once `window.closed` has closed.

    `changed_from` is each slot's earliest closed hour that a late or revised reading has changed since the last
    review, or FOREVER. Raw readings are in `window.cells`; flagged ones are missing from `network.pm25`.
    """
    return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint8)
