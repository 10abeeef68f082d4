"""The base estimate of one hour, in z: the neighbours kriged, plus the residuals at the gap's ends as they fade."""

from typing import NamedTuple

import numpy as np

from airmend_models.compiled import Record, part, record_type
from airmend_models.kriging import krige
from airmend_models.local_statistics import NEIGHBOURS, error_at
from airmend_models.span import FIRST_AFTER, LAST_BEFORE, Gap, closeness, has_an_end, interpolate, z_at
from airmend_models.visible import earliest_reading, latest_reading

# A neighbour with no reading this close to the hour has nothing to say.
STALE_HOURS = 72
# A neighbour's freshness is the `closeness` of its nearest reading, which halves at this distance.
FRESH_HOURS = 2.0
# Neighbours are kriged if they have more than this share of the best freshness. If any reports, only those that do.
FRESH_ENOUGH = 0.8
# With no neighbour reporting, a residual is the best guide there is, and fades only slowly.
BLACKOUT_MEMORY = 0.95
LEAST_SPREAD = 0.03

# The neighbours in the gap's hour, by their places in the local statistics.
OBSERVATIONS = record_type(
    since=(np.int64, NEIGHBOURS),  # its last reading up to that hour, or NO_HOUR
    until=(np.int64, NEIGHBOURS),  # its first from that hour on
    level=(np.float32, NEIGHBOURS),  # its z on a line between those two, plus its bias; NaN if it is stale
    freshness=(np.float32, NEIGHBOURS),
    weight=(np.float32, NEIGHBOURS),  # in the kriging
    # Room for `krige`.
    chosen=(np.int64, NEIGHBOURS),
    solved=(np.float32, NEIGHBOURS),
    factor=(np.float32, (NEIGHBOURS, NEIGHBOURS)),
)


class Kriged(NamedTuple):
    """What the neighbours make of the station."""

    z: float  # NaN if there is nothing to go by
    variance: float
    disagreement: float  # the weighted distance of their levels from `z`
    residual_before: float  # the error of the same mix at the gap's start
    residual_after: float  # and at its end


class Base(NamedTuple):
    z: float  # NaN if there is nothing to go by
    spread: float  # a rough size of its error
    kriged: Kriged
    used: int  # the neighbours that were kriged
    freshness: float  # 1 if a neighbour reported, less the longer the blackout
    share_before: float  # of `Kriged.residual_before`
    share_after: float


@part
def estimate_base(gap: Gap, local: Record, observed: Record) -> Base:
    """Also fills in `observed`."""
    freshness = _observe_neighbours(gap, local, observed)
    used = _choose_freshest(local.count, freshness, observed)
    kriged = _krige_neighbours(used, local, observed) if used else _own_mean(gap, local)
    share_before, share_after = _bridge(gap, local.memory if freshness == 1 else BLACKOUT_MEMORY)
    z = kriged.z + share_before * kriged.residual_before + share_after * kriged.residual_after

    # The spread is the root mean square of five measures of how hard this hour is to estimate.
    squares = local.change_square + local.recent_change_square + local.recent_residual_square
    spread = np.sqrt((squares + kriged.variance + kriged.disagreement * kriged.disagreement) / 5) + LEAST_SPREAD
    return Base(z, spread, kriged, used, freshness, share_before, share_after)


@part
def _observe_neighbours(gap: Gap, local: Record, observed: Record) -> float:
    """Finds each neighbour's readings nearest to the hour, and returns the best freshness."""
    hour, best = gap.hour, 0.0
    for place in range(local.count):
        relation = local.relations[place]
        since = latest_reading(gap.readings, relation.station, hour - STALE_HOURS, hour)
        until = earliest_reading(gap.readings, relation.station, hour, hour + STALE_HOURS)
        observed.since[place], observed.until[place] = since, until
        observed.level[place] = interpolate(gap, relation.station, since, until) + relation.bias
        observed.freshness[place] = max(closeness(hour, since, FRESH_HOURS), closeness(hour, until, FRESH_HOURS))
        observed.weight[place] = 0
        best = max(best, observed.freshness[place])
    return best


@part
def _choose_freshest(count: int, best_freshness: float, observed: Record) -> int:
    used = 0
    for place in range(count):
        if observed.freshness[place] > FRESH_ENOUGH * best_freshness:
            observed.chosen[used] = place
            used += 1
    return used


@part
def _krige_neighbours(used: int, local: Record, observed: Record) -> Kriged:
    variance = krige(local.covariance, observed.chosen, used, observed.factor, observed.solved)
    z = residual_before = residual_after = disagreement = 0.0
    for at in range(used):
        place, weight = observed.chosen[at], observed.solved[at]
        observed.weight[place] = weight
        z += weight * observed.level[place]
        residual_before += weight * error_at(local, place, LAST_BEFORE)
        residual_after += weight * error_at(local, place, FIRST_AFTER)
    for at in range(used):
        disagreement += abs(observed.solved[at] * (observed.level[observed.chosen[at]] - z))
    return Kriged(z, variance, disagreement, residual_before, residual_after)


@part
def _own_mean(gap: Gap, local: Record) -> Kriged:
    """With no neighbour to go by, the station's mean takes their place."""
    z = local.mean if has_an_end(gap) else np.nan
    residual_before = z_at(gap, gap.station, gap.before) - z if gap.before >= 0 else 0.0
    residual_after = z_at(gap, gap.station, gap.after) - z if gap.after >= 0 else 0.0
    return Kriged(z, np.float64(local.residual_square), 0.0, residual_before, residual_after)


@part
def _bridge(gap: Gap, memory: float) -> tuple[float, float]:
    """The weights of the gap's two ends in a first-order autoregression that keeps `memory` of itself each hour."""
    log_memory = np.log(memory)
    from_before = np.exp(log_memory * (gap.hour - gap.before)) if gap.before >= 0 else 0.0
    from_after = np.exp(log_memory * (gap.after - gap.hour)) if gap.after >= 0 else 0.0
    across = from_before * from_after
    share_before = from_before * (1 - from_after * from_after) / (1 - across * across)
    return share_before, from_after * (1 - from_before * share_before)
