"""What a station's long memory (memory.py) makes of the hours in and around a gap, in z."""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import Record, part, record_type
from airmend_models.span import ZERO, Gap, z_at
from airmend_models.terms import AHEAD, BEHIND, LIVE_TERMS, NOW, PLACES, TERMS, find_departures, write_terms

# A fit is days old, so its residuals in these hours before and after the gap tell how it has fared since.
RECENT_HOURS, LATER_HOURS = np.int64(24), np.int64(4)

RECALL = record_type(
    rows=(np.int64, PLACES),  # of the fit's neighbours in the network; -1 for one that has left
    midnight=np.int64,
    start_residual=np.float32,  # 0 where unknown, as are the next three
    end_residual=np.float32,
    recent_residual=np.float32,
    recent_error=np.float32,  # the mean absolute residual
    # The last run of hours that was worked out. The region and the departures have one more on each side.
    z=(np.float32, RECENT_HOURS + 2),  # NaN where no neighbour reported
    region=(np.float32, RECENT_HOURS + 2),
    departures=(np.float32, (PLACES, RECENT_HOURS + 2)),
    terms=(np.float32, (TERMS, RECENT_HOURS)),
)


@part
def latest_fit(fits: Array, station: int, as_of: int) -> int:
    """The place of the station's newest fit that was made by an hour, or -1."""
    best = -1
    for place in range(fits.shape[1]):
        fit = fits[station, place]
        if fit.hours > 0 and fit.made <= as_of and (best < 0 or fit.made > fits[station, best].made):
            best = place
    return best


@part
def prepare_recall(gap: Gap, fit: Record, candidates: Array, identity: Array, midnight: int, recall: Record) -> None:
    """Finds the fit's neighbours, and its residuals at the gap's ends."""
    recall.midnight = midnight
    for place in range(fit.count):
        recall.rows[place] = -1
        for row in candidates:
            if row >= 0 and identity[row] == fit.neighbours[place]:
                recall.rows[place] = row
                break

    hours = total = size = recall.start_residual = recall.end_residual = ZERO
    for side in range(2):
        end, count = (gap.after, LATER_HOURS) if side else (gap.before, RECENT_HOURS)
        if end < 0 or fit.count == 0:
            continue
        first = end if side else end + 1 - count
        _recall_hours(gap, fit, first, count, recall)
        for at in range(count):
            residual = z_at(gap, gap.station, first + at) - recall.z[at]
            if not np.isnan(residual):
                hours, total, size = hours + 1, total + residual, size + abs(residual)
                recall.start_residual = residual if first + at == gap.before else recall.start_residual
                recall.end_residual = residual if first + at == gap.after else recall.end_residual
    recall.recent_residual, recall.recent_error = total / (hours + 2), size / (hours + 0.01)


@part
def recall_hour(gap: Gap, fit: Record, recall: Record) -> float:
    """The fit's estimate of the gap's own hour, or NaN."""
    _recall_hours(gap, fit, gap.hour, np.int64(1), recall)
    z: float = recall.z[0]
    return z


@part
def weight_of(fit: Record, place: int) -> float:
    """How much the fit leans on one neighbour, over all three hours."""
    weight: float = fit.settled[NOW + place] + fit.settled[BEHIND + 1 + place] + fit.settled[AHEAD + 1 + place]
    return weight


@part
def support(fit: Record, recall: Record) -> float:
    """After `recall_hour`: the share of the fit's weight that is on neighbours which reported."""
    reported, total = 0.0, 1e-6
    for place in range(fit.count):
        total += abs(weight_of(fit, place))
        reported += abs(weight_of(fit, place)) if recall.departures[place, 1] != 0 else 0.0
    return reported / total


@part
def _recall_hours(gap: Gap, fit: Record, first: int, hours: int, recall: Record) -> None:
    departures, region, terms, z = recall.departures, recall.region, recall.terms, recall.z
    for place in range(PLACES):
        row = recall.rows[place] if place < fit.count else -1
        for at in range(hours + 2):
            departures[place, at] = z_at(gap, row, first - 1 + at) - fit.means[place] if row >= 0 else np.nan
    find_departures(departures, hours + 2, region, z)
    write_terms(departures, region, hours, first - recall.midnight, terms)
    for at in range(hours):
        estimate = fit.mean + region[at + 1]
        if np.isnan(region[at + 2]):
            for term in range(LIVE_TERMS):
                estimate += fit.live[term] * terms[term, at]
        else:
            for term in range(TERMS):
                estimate += fit.settled[term] * terms[term, at]
        z[at] = estimate
