"""Outages as runs of hours: those that a network has had, and random ones for the demo, backtests and training."""

from functools import cache
from typing import NamedTuple

import numpy as np

from airmend_models.arrays import Array


class Outages(NamedTuple):
    """Runs of hours, one per position."""

    station: Array
    start: Array
    length: Array

    def select(self, which: Array) -> "Outages":
        return Outages(self.station[which], self.start[which], self.length[which])

    def mask(self, shape: tuple[int, ...]) -> Array:
        """The hours that they cover. One that runs past the last hour goes on from the first."""
        into = np.arange(self.length.sum()) - (self.length.cumsum() - self.length).repeat(self.length)
        covered = np.zeros(shape, bool)
        covered[self.station.repeat(self.length), (self.start.repeat(self.length) + into) % shape[1]] = True
        return covered


def outages_of(present: Array) -> Outages:
    """The gaps that have a reading on both sides, by station and then hour."""
    station, hour = np.nonzero(present[:, 1:] != present[:, :-1])
    begins = np.flatnonzero(present[station[:-1], hour[:-1]] & (station[:-1] == station[1:]))
    return Outages(station[begins], hour[begins] + 1, hour[begins + 1] - hour[begins])


class OutageKind(NamedTuple):
    """Outages whose lengths are spread evenly on a log scale, so that there are many short ones and a few long."""

    shortest_hours: int
    longest_hours: int

    def rate_for(self, load: float) -> float:
        """The rate at which they cover `load` of the time, with overlaps counted twice."""
        return float(load / _lengths(self).mean())

    def draw(self, rate: float, shape: tuple[int, ...], rng: np.random.Generator) -> Outages:
        """Random outages in (stations, hours), of which `rate` start per station and hour."""
        stations, hours = shape
        count = rng.poisson(rate * stations * hours)
        station, start = rng.integers(stations, size=count), rng.integers(hours, size=count)
        return Outages(station, start, rng.choice(_lengths(self), count))


LOST_HOURS = OutageKind(1, 1)
STATION_OUTAGES = OutageKind(2, 96)
BLACKOUTS = OutageKind(1, 8)  # drawn for one row, which then stands for the whole network


def load_for(share: float) -> float:
    """The load at which independent outages, which may overlap, hide `share` of the time."""
    return float(-np.log1p(-share))


@cache
def _lengths(kind: OutageKind) -> Array:
    return np.geomspace(kind.shortest_hours, kind.longest_hours, 64).round().astype(int)
