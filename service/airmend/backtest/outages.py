"""Masks in the shapes of outages. Every array is (stations, hours), and a mask is True where a reading is hidden."""

from typing import NamedTuple

import numpy as np

from airmend_models.arrays import Array

# A longer silence is a station out of service more than an outage, and would crowd out all others.
LONGEST_HOURS = 7 * 24
# With fewer outages than this, a network's own say too little about those to come.
FEWEST_OUTAGES = 20
MOST_COPIES = 10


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


def own_outages(present: Array, share: float, rng: np.random.Generator) -> Array | None:
    """Copies of the network's outages, moved in time, that hide about `share` of its readings. None if it has too few.

    All stations move together, so a blackout stays a blackout. In the first copy each keeps its own faults. Further
    copies go to other stations, or they would leave an unreliable one with nothing.
    """
    outages, hours = outages_of(present), present.shape[1]
    if len(outages.start) < FEWEST_OUTAGES:
        return None
    outages = outages._replace(length=np.minimum(outages.length, min(LONGEST_HOURS, max(hours // 4, 1))))
    hidden, wanted = np.zeros_like(present), share * present.sum()
    for _ in range(MOST_COPIES):
        moved = outages._replace(start=outages.start + rng.integers(hours // 10 + 1, hours * 9 // 10 + 1))
        available = (moved.mask(present.shape) & present & ~hidden).sum()
        needed = (wanted - hidden.sum()) / max(available, 1)
        # Outages that began in the same hour are kept or dropped together.
        hidden |= moved.select(rng.random(int(hours))[outages.start] < needed).mask(present.shape) & present
        if needed < 1:
            break
        outages = outages._replace(station=rng.permutation(len(present))[outages.station])
    return hidden


def typical_outages(present: Array, share: float, rng: np.random.Generator) -> Array:
    """Single lost hours, stations out for 2 to 96 h and blackouts of 1 to 8 h, hiding about `share` of the readings."""
    stations, hours = present.shape

    def lapses(rows: int, weight: float, shortest: int, longest: int) -> Array:
        lengths = np.geomspace(shortest, min(longest, max(hours // 4, shortest)), 64).round().astype(int)
        count = rng.poisson(-np.log1p(-share) * weight * rows * hours / lengths.mean())
        drawn = Outages(rng.integers(rows, size=count), rng.integers(hours, size=count), rng.choice(lengths, count))
        return drawn.mask((rows, hours))

    hidden: Array = lapses(stations, 0.3, 1, 1) | lapses(stations, 0.6, 2, 96) | lapses(1, 0.1, 1, 8)
    return hidden & present
