"""What a station's other instruments say of a gap, in z.

A companion is estimated as the gap is: from the same neighbours, in the same hours, with the same weights and ends. Its
innovation, which is its reading less that estimate, is thus what it knows and the base does not. How much of it carries
over is learned for each station from the span around the gap.
"""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.base import Base
from airmend_models.compiled import Record, part, record_type
from airmend_models.local_statistics import NEIGHBOURS, trust_in
from airmend_models.span import (
    FIRST_AFTER,
    LAST_BEFORE,
    LONG,
    ONE,
    SHORT,
    SPAN,
    ZERO,
    Gap,
    interpolate,
    read_span,
    z_at,
)

# Neighbours with less than this share of the best one's say in the residual are not read.
LEAST_TRUST = 0.03
FEWEST_HOURS = 6

# How the gap's pollutant has followed a companion: the slope of its regression, and their correlation.
LINK = record_type(slope=np.float32, correlation=np.float32, size=np.float32)  # `size` is the companion's
COMPANION_STATISTICS = record_type(
    learned=np.bool_,  # for the present gap
    hours=np.float32,  # weighted, in which both have a reading
    mean=np.float32,
    ratio=np.float32,  # the gap's pollutant over the companion, lately
    residuals=LINK,
    recent_residuals=LINK,
    residual_changes=LINK,
    changes=LINK,
    bias=(np.float32, NEIGHBOURS),  # NaN for a neighbour that is not read
    start_error=(np.float32, NEIGHBOURS),  # NaN where unknown
    end_error=(np.float32, NEIGHBOURS),
    start_residual=np.float32,  # 0 where unknown
    end_residual=np.float32,
)
COMPANION_ROOM = record_type(
    **dict.fromkeys(("z", "other", "residual", "support", "ours", "theirs"), (np.float32, SPAN))
)


@part
def learn_companion(gap: Gap, stride: int, local: Record, room: Record, companion: Record) -> None:
    """`gap` reads the companion. Its station is the companion's row, and the next station's is `stride` rows on."""
    z, residual, support = room.z, room.residual, room.support
    read_span(gap, gap.station, z)
    hours = total = recent_ours = recent_theirs = ZERO
    for at in range(SPAN):
        known = not np.isnan(z[at] + local.z[at])
        z[at] = z[at] if known else np.nan
        hours += LONG[at] if known else ZERO
        total += LONG[at] * (z[at] if known else ZERO)
        recent_ours += (SHORT[at] + 1e-3) * (local.z[at] if known else ZERO)
        recent_theirs += (SHORT[at] + 1e-3) * (z[at] if known else ZERO)
        residual[at] = support[at] = ZERO
    companion.hours, companion.mean, companion.ratio = hours, total / hours, recent_ours / recent_theirs
    if hours < FEWEST_HOURS:
        return

    best = ZERO
    for place in range(local.count):
        best = max(best, trust_in(local, place))
    for place in range(local.count):
        companion.bias[place] = np.nan
        if trust_in(local, place) > LEAST_TRUST * best:
            read_span(gap, local.relations[place].station * stride + gap.station % stride, room.other)
            _add_neighbour(place, local, room, companion)
    for at in range(SPAN):
        residual[at] = residual[at] / support[at] if support[at] > ZERO else np.nan
    companion.start_residual = residual[LAST_BEFORE] if support[LAST_BEFORE] > ZERO else ZERO
    companion.end_residual = residual[FIRST_AFTER] if support[FIRST_AFTER] > ZERO else ZERO

    _link(local.residual, residual, LONG, companion.residuals)
    _link(local.residual, residual, SHORT, companion.recent_residuals)
    _link_changes(local.residual, residual, room, companion.residual_changes)
    _link_changes(local.z, z, room, companion.changes)


@part
def _add_neighbour(place: int, local: Record, room: Record, companion: Record) -> None:
    """Adds its errors to the companion's residual, in the hours in which it has a say in the station's own."""
    error, overlap, total = room.other, ZERO, ZERO
    for at in range(SPAN):
        error[at] = room.z[at] - error[at] if local.errors[place, at] != ZERO else np.nan
        known = not np.isnan(error[at])
        overlap += LONG[at] if known else ZERO
        total += LONG[at] * (error[at] if known else ZERO)
    if overlap < FEWEST_HOURS:
        return
    companion.bias[place] = bias = total / (overlap + ONE)
    companion.start_error[place], companion.end_error[place] = error[LAST_BEFORE] - bias, error[FIRST_AFTER] - bias
    trust = trust_in(local, place)
    for at in range(SPAN):
        known = not np.isnan(error[at])
        room.residual[at] += trust * (error[at] - bias if known else ZERO)
        room.support[at] += trust if known else ZERO


@part
def _link_changes(ours: Array, theirs: Array, room: Record, link: Record) -> None:
    for at in range(SPAN - 2):
        room.ours[at], room.theirs[at] = ours[at + 2] - ours[at], theirs[at + 2] - theirs[at]
    room.theirs[LAST_BEFORE - 1 : FIRST_AFTER] = room.theirs[-2:] = np.nan  # these have no hour two on in the span
    _link(room.ours, room.theirs, LONG, link)


@part
def _link(ours: Array, theirs: Array, weights: Array, link: Record) -> None:
    """A regression through zero. Few hours draw it towards no link."""
    hours = together = our_square = their_square = ZERO
    for at in range(SPAN):
        known = not np.isnan(ours[at] + theirs[at])
        own, other = (ours[at] if known else ZERO), (theirs[at] if known else ZERO)
        hours += weights[at] if known else ZERO
        together += weights[at] * own * other
        our_square += weights[at] * own * own
        their_square += weights[at] * other * other
    together *= hours / (hours + 2)
    link.slope = together / (their_square + 1e-3 * (hours + 1))
    link.correlation = together / np.sqrt(our_square * their_square + 1e-6)
    link.size = np.sqrt(their_square / (hours + 1e-3)) + 0.03


@part
def estimate_companion(
    gap: Gap, stride: int, local: Record, observed: Record, base: Base, companion: Record
) -> tuple[float, float]:
    """What the neighbours make of the companion in the gap's hour, and that with its residuals at the gap's ends."""
    kriged = start = end = weights = 0.0
    for at in range(base.used):
        place = observed.chosen[at]
        if not np.isnan(companion.bias[place]):
            row = local.relations[place].station * stride + gap.station % stride
            level = interpolate(gap, row, observed.since[place], observed.until[place]) + companion.bias[place]
            if not np.isnan(level):
                weight, start_error, end_error = observed.weight[place], companion.start_error, companion.end_error
                kriged += weight * level
                start += weight * (companion.start_residual if np.isnan(start_error[place]) else start_error[place])
                end += weight * (companion.end_residual if np.isnan(end_error[place]) else end_error[place])
                weights += weight
    if weights < 0.3:  # too little of the mix is left, so the companion's mean takes the neighbours' place
        kriged, weights = companion.mean, 1.0
        start, end = z_at(gap, gap.station, gap.before) - kriged, z_at(gap, gap.station, gap.after) - kriged
        start, end = 0.0 if np.isnan(start) else start, 0.0 if np.isnan(end) else end
    return kriged / weights, (kriged + base.share_before * start + base.share_after * end) / weights
