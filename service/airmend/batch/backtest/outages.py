"""Masks in the shapes of outages. Every array is (stations, hours), and a mask is True where a reading is hidden."""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.outages import BLACKOUTS, LOST_HOURS, STATION_OUTAGES, OutageKind, load_for, outages_of

# A longer silence is a station out of service more than an outage, and would crowd out all others.
LONGEST_HOURS = 7 * 24
# With fewer outages than this, a network's own say too little about those to come.
FEWEST_OUTAGES = 20
MOST_COPIES = 10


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

    def mask(kind: OutageKind, part_of_share: float, rows: int) -> Array:
        longest = min(kind.longest_hours, max(hours // 4, kind.shortest_hours))  # a short history gets short outages
        kind = kind._replace(longest_hours=longest)
        return kind.draw(kind.rate_for(part_of_share * load_for(share)), (rows, hours), rng).mask((rows, hours))

    hidden: Array = mask(LOST_HOURS, 0.3, stations) | mask(STATION_OUTAGES, 0.6, stations) | mask(BLACKOUTS, 0.1, 1)
    return hidden & present
