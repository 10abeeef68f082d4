"""The inputs that go by distance alone. They matter in a plume, and for a place that has no readings of its own."""

import numpy as np

from airmend_models.base import Base
from airmend_models.compiled import Record, part, record_type
from airmend_models.inputs import or_zero
from airmend_models.local_statistics import NEIGHBOURS
from airmend_models.ses_idw import MIN_KM
from airmend_models.span import Gap, interpolate, z_at

# The hours back at which a neighbour is compared with the others. Seven hours apart, they cover every time of day.
USUAL_HOURS = np.arange(0, 14 * 24, 7)

_EACH = np.float32, NEIGHBOURS
REGION = record_type(
    # By the neighbours' places.
    z=_EACH,  # in the gap's hour
    idw_weight=_EACH,
    median_weight=_EACH,
    usual_departure=_EACH,
    departure_size=_EACH,
    compared=_EACH,
    past_z=_EACH,
    # Of the neighbours that are kriged. NaN with none.
    idw=np.float32,
    median=np.float32,
    scatter=np.float32,
)


@part
def survey_region(gap: Gap, local: Record, observed: Record, base: Base, is_site: bool, region: Record) -> None:
    for place in range(local.count):
        region.z[place] = observed.level[place] - local.relations[place].bias
        region.idw_weight[place] = region.median_weight[place] = 0
        region.usual_departure[place] = region.departure_size[place] = region.compared[place] = 0
    idw_total = median_total = 0.0
    for place in observed.chosen[: base.used]:
        km = max(local.relations[place].km, MIN_KM)
        region.idw_weight[place], region.median_weight[place] = 1 / (km * km), 1 / np.sqrt(km + 1)
        idw_total += region.idw_weight[place]
        median_total += region.median_weight[place]

    # The weighted median is the value that lies nearest to the others.
    idw, region.median, region.scatter = 0.0, np.nan, np.nan
    for place in observed.chosen[: base.used]:
        region.idw_weight[place] /= idw_total
        idw += region.idw_weight[place] * region.z[place]
        scatter = 0.0
        for other in observed.chosen[: base.used]:
            scatter += region.median_weight[other] * abs(region.z[other] - region.z[place])
        if not scatter / median_total >= region.scatter:
            region.median, region.scatter = region.z[place], scatter / median_total
    region.idw = idw if base.used else np.nan
    if is_site:
        _compare_neighbours(gap, local, region)


@part
def _compare_neighbours(gap: Gap, local: Record, region: Record) -> None:
    """A neighbour that is usually above the others, or unlike them, says more about its street than about the area."""
    for back in USUAL_HOURS:
        total = weights = 0.0
        for place in range(local.count):
            region.past_z[place] = z_at(gap, local.relations[place].station, gap.hour - back)
            if not np.isnan(region.past_z[place]):
                total += region.median_weight[place] * region.past_z[place]
                weights += region.median_weight[place]
        for place in range(local.count):
            departure = region.past_z[place] - total / weights
            if not np.isnan(departure):
                region.usual_departure[place] += departure
                region.departure_size[place] += departure * departure
                region.compared[place] += 1
    for place in range(local.count):
        hours = region.compared[place] + 1
        region.usual_departure[place] = usual = region.usual_departure[place] / hours
        region.departure_size[place] = np.sqrt(max(region.departure_size[place] / hours - usual * usual, 0))


@part
def region_neighbour(place: int, region: Record, row: Record) -> None:
    row.idw_weight = region.idw_weight[place]
    row.excess = _log_ratio(region.z[place], region.median)
    row.usual_departure = region.usual_departure[place]
    row.departure_size = region.departure_size[place]


@part
def region_station(gap: Gap, local: Record, base: Base, region: Record, row: Record) -> None:
    row.to_idw = or_zero(region.idw - base.z)
    row.to_median = or_zero(region.median - base.z)
    row.log_scatter = np.log(or_zero(region.scatter) + 0.05)
    row.surprise = np.log((base.kriged.disagreement + 0.05) / (np.sqrt(base.kriged.variance) + 0.05))
    row.novelty = _log_ratio(base.kriged.z, local.mean) if local.hours > 0 else 0.0
    row.unlike_ends = _log_ratio(base.kriged.z, interpolate(gap, gap.station, gap.before, gap.after))


@part
def _log_ratio(z: float, other: float) -> float:
    return or_zero(np.log((abs(z) + 0.5) / (abs(other) + 0.5)))
