"""How one neighbour has differed from a station over the span around a gap, in z.

A neighbour's error is the station's z, less the neighbour's, less their bias. Relations are learned afresh for each
gap, so a late reading counts as soon as it is there.
"""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import Record, part, record_type
from airmend_models.span import LONG, ONE, ROOT_LONG, SHORT, SPAN, ZERO

# What distance alone says counts for this many hours of overlap.
PRIOR_HOURS = np.float32(6)

RELATION = record_type(
    station=np.int64,  # the neighbour's row in the network
    km=np.float32,
    east_km=np.float32,  # of the station
    north_km=np.float32,
    variogram=np.float32,  # the prior's, at that distance
    overlap=np.float32,  # the weighted hours in which both have a reading
    bias=np.float32,  # the station's mean z less the neighbour's
    recent_error=np.float32,  # the recent mean
    recent_square=np.float32,  # the recent mean square error
    lag=np.float32,  # the mean of the error times the station's slope: positive if the neighbour is late
    recent_lag=np.float32,
    gain=np.float32,  # how the error grows with the neighbour's level
    follows=np.float32,  # the share of the neighbour's hourly changes that the station follows
    explains=np.float32,  # the share of the station's hourly changes that the neighbour follows
)


@part
def relate_levels(own: Array, slope: Array, mean: float, other: Array, error: Array, relation: Record) -> None:
    """Learns from the station's z, slope and mean and the neighbour's z.

    `error` becomes the neighbour's error in each hour times ROOT_LONG, or 0 where it is not known.
    """
    overlap = total = ZERO
    for at in range(SPAN):
        difference = own[at] - other[at]
        known = not np.isnan(difference)
        overlap += LONG[at] if known else ZERO
        total += LONG[at] * (difference if known else ZERO)
    bias = total / (overlap + ONE)

    recent = recent_error = recent_square = lag = recent_lag = gain = level_square = ZERO
    for at in range(SPAN):
        miss, level = own[at] - other[at] - bias, other[at] + bias - mean
        known = not np.isnan(miss)
        miss, level = (miss if known else ZERO), (level if known else ZERO)
        error[at] = ROOT_LONG[at] * miss
        short, long = SHORT[at] * miss, LONG[at] * miss
        recent += SHORT[at] if known else ZERO
        recent_error += short
        recent_square += short * miss
        recent_lag += short * slope[at]
        lag += long * slope[at]
        gain += long * level
        level_square += LONG[at] * level * level

    # What is added to each divisor draws the statistic towards 0 where there are few hours.
    relation.overlap = overlap
    relation.bias = bias
    relation.recent_error = recent_error / (recent + 1)
    relation.recent_square = recent_square / (recent + 0.1)
    relation.lag = lag / (overlap + PRIOR_HOURS)
    relation.recent_lag = recent_lag / (recent + 1)
    relation.gain = gain / (level_square + PRIOR_HOURS)


@part
def relate_changes(change: Array, other: Array, relation: Record) -> None:
    """Regresses the station's hourly `change` and the neighbour's on each other. With few hours, both are a half."""
    together = theirs = ours = ZERO
    for at in range(SPAN - 1):
        step = other[at + 1] - other[at]
        known = (not np.isnan(step)) & (change[at + 1] != ZERO)
        step, own = (step if known else ZERO), (change[at + 1] if known else ZERO)
        together += LONG[at] * step * own
        theirs += LONG[at] * step * step
        ours += LONG[at] * own * own
    relation.follows = (together + 0.5) / (theirs + 1)
    relation.explains = (together + 0.5) / (ours + 1)
