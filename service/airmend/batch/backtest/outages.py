"""Masks in the shapes of outages. Every array is (stations, hours), and a mask is True where a reading is hidden."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from airmend_models.arrays import Array, Network
from airmend_models.outages import BLACKOUTS, LOST_HOURS, STATION_OUTAGES, OutageKind, Outages, load_for, outages_of
from airmend_models.pollutants import Pollutant

WARM_UP_HOURS = 48
# A longer silence is a station out of service more than an outage, and would crowd out all others.
LONGEST_HOURS = 7 * 24
# With fewer outages than this, a network's own say too little about those to come.
FEWEST_OUTAGES = 20
MOST_COPIES = 10
# Which instruments fail together depends on the kind of outage: up to so many hours, longer, or a blackout.
KIND_HOURS = (1, 6, 24)
KINDS = len(KIND_HOURS) + 2


def hidden_readings(present: Array, lead_in: int, share: float, rng: np.random.Generator) -> tuple[Array, bool]:
    """The mask, and whether it has the network's own shapes. Breaks between campaigns are passed over."""
    running = maximum_filter1d(present.any(axis=0), LONGEST_HOURS)
    warm_up = max(WARM_UP_HOURS - running[:lead_in].sum(), 0)
    running[:lead_in] = False
    hidden, present = np.zeros_like(present), present[:, running]
    own = own_outages(present, share, rng)
    mask = typical_outages(present, share, rng) if own is None else own
    mask[:, : min(warm_up, mask.shape[1] // 4)] = False
    hidden[:, running] = mask
    return hidden, own is not None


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


def _kinds(outages: Outages, present: Array) -> Array:
    """In a blackout, under half of the usual number of stations report as the outage begins."""
    reporting = present.sum(axis=0)
    is_blackout = 2 * reporting < maximum_filter1d(reporting, LONGEST_HOURS)
    return np.where(is_blackout[outages.start], KINDS - 1, np.searchsorted(KIND_HOURS, outages.length))


def _shares_lost(outages: Outages, kind: Array, measured: Array) -> Array:
    """For each kind of outage, the share of its hours in which another instrument at the station was silent too."""
    station, start, length = outages
    has_instrument = measured[station, start - 1] | measured[station, start + length]
    so_far = measured.cumsum(axis=1, dtype=np.int32)
    kept = (so_far[station, start + length - 1] - so_far[station, start - 1]) / length
    weight = has_instrument * np.minimum(length, LONGEST_HOURS)
    hours, lost = np.bincount(kind, weight, KINDS), np.bincount(kind, weight * (1 - kept), KINDS)
    # A kind that has never been seen is taken to be like the others. A blackout, or a first outage, takes everything.
    usual = np.append(np.full(KINDS - 1, (lost[:-1].sum() + 1) / (hours[:-1].sum() + 1)), 1)
    shares: Array = (lost + usual) / (hours + 1)
    return shares


def companions_lost(network: Network, hidden: Array, rng: np.random.Generator) -> dict[Pollutant, Array]:
    """Masks of the other instruments, which go down in a hidden outage as often as in the real ones of its kind."""
    if not network.companions:
        return {}
    present = np.isfinite(network.values)
    given = present & ~hidden
    real, made = outages_of(present), outages_of(given)
    real_kind, made_kind = _kinds(real, present), _kinds(made, given)
    # One draw serves all of a station's instruments, since what takes the sturdiest takes the others too.
    draw, masks = rng.random(len(made.start)), {}
    for layer, pollutant in enumerate(network.companions.pollutants):
        shares = _shares_lost(real, real_kind, np.isfinite(network.companions.values[:, layer]))
        masks[pollutant] = hidden & ~made.select(draw >= shares[made_kind]).mask(hidden.shape)
    return masks
