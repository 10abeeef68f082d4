"""The ways in which a miscalibrated sensor distorts the truth."""

from typing import NamedTuple

import numpy as np

from airmend.engine.quality.pairs import unit_of
from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.pollutants import Pollutant

GAIN, ADDED, US_INDEX = 0.0, 1.0, 2.0
# The US AQI's breakpoints of 2024: concentrations, and their index values. Earlier ones are near enough to be found.
US_BREAKPOINTS = {"pm25": ([0, 9.0, 35.4, 55.4, 125.4, 225.4, 325.4], [0, 50, 100, 150, 200, 300, 500])}
LEAST_GAIN = 0.001  # a sensor that has fallen to zero
LEAST_VALUE = 1 / 30  # no air is taken to be cleaner, so that a gain has something to multiply


class Fault(NamedTuple):
    since: float  # the first hour, or NaN for no fault
    kind: float
    size: float  # the gain, or the offset in the pairs' unit
    usual: float  # the mean of the station's ratios before the fault
    scatter: float  # and their standard deviation


NO_FAULT = Fault(np.nan, GAIN, 1.0, 0.0, 0.0)


def index_table(pollutant: Pollutant) -> Array:
    """The two rows of breakpoints in the pairs' unit. They are empty for a pollutant with no index."""
    return np.array(US_BREAKPOINTS.get(pollutant.name, ([], []))) / unit_of(pollutant)


@part
def log_level(value: float) -> float:
    return float(np.log(max(value, 0.0) + 1))


@part
def expected(nearby: float, usual: float) -> float:
    """What a sound station reads when its neighbours read this."""
    return float(max((nearby + 1) * np.exp(usual) - 1, LEAST_VALUE))


@part
def distort(value: float, fault: Fault, index: Array) -> float:
    if fault.kind == US_INDEX:
        return _along(value, index[0], index[1])
    return value * fault.size if fault.kind == GAIN else value + fault.size


@part
def restore(value: float, fault: Fault, index: Array) -> float:
    if fault.kind == US_INDEX:
        return _along(value, index[1], index[0])
    return value / fault.size if fault.kind == GAIN else value - fault.size


@part
def _along(value: float, knots: Array, results: Array) -> float:
    """Linear interpolation that carries on past the last knot."""
    at = 1
    while at < len(knots) - 1 and value > knots[at]:
        at += 1
    return float(results[at] + (value - knots[at]) * (results[at] - results[at - 1]) / (knots[at] - knots[at - 1]))


@part
def mean_readings(pairs: Array, usual: float) -> tuple[float, float]:
    """The mean of what the station read, and of what it would have read if it were sound."""
    read = due = 0.0
    for pair in pairs:
        read, due = read + pair["own"], due + expected(pair["nearby"], usual)
    return read / len(pairs), due / len(pairs)


@part
def effect(nearby: float, fault: Fault, index: Array) -> tuple[float, float]:
    """The log level of a sound station beside these neighbours, and how far the fault moves it."""
    sound = expected(nearby, fault.usual)
    return log_level(sound), log_level(distort(sound, fault, index)) - log_level(sound)


@part
def own_share(pairs: Array, at: int, fault: Fault, index: Array) -> float:
    """How far the station's own readings jump into this pair, as a share of the fault's effect."""
    jump = log_level(pairs[at]["own"]) - log_level(pairs[at - 1]["own"])
    return jump / effect(pairs[at]["nearby"], fault, index)[1]
