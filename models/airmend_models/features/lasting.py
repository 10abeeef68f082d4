"""The inputs that come from the station's long memory."""

import numpy as np

from airmend_models.base import Base
from airmend_models.compiled import Record, part
from airmend_models.inputs import or_zero
from airmend_models.recall import recall_hour, support, weight_of
from airmend_models.span import Gap, has_an_end, share_of_later
from airmend_models.terms import AHEAD, BEHIND


@part
def lasting_neighbour(other: int, z: float, fit: Record, recall: Record, base: Base, row: Record) -> None:
    row.to_lasting_level = row.lasting_weight = row.lasting_lead = 0
    for place in range(fit.count):
        if recall.rows[place] == other:
            row.to_lasting_level = z - fit.means[place] + fit.mean - base.z
            row.lasting_weight = weight_of(fit, place)
            row.lasting_lead = fit.settled[BEHIND + 1 + place] - fit.settled[AHEAD + 1 + place]


@part
def lasting_station(gap: Gap, fit: Record, recall: Record, base: Base, row: Record) -> None:
    z = recall_hour(gap, fit, recall)
    row.has_memory = not np.isnan(z)
    row.to_memory = or_zero(z - base.z)
    bridge = base.share_before * recall.start_residual + base.share_after * recall.end_residual
    row.to_bridged_memory = or_zero(z + bridge - base.z)
    row.memory_start_residual = recall.start_residual
    row.memory_end_residual = recall.end_residual
    row.memory_recent_residual = recall.recent_residual
    row.memory_recent_error = recall.recent_error
    row.memory_error = fit.error
    row.memory_support = support(fit, recall) * row.has_memory
    row.remembered = fit.hours / (fit.hours + 240)
    row.region_anomaly = or_zero(recall.region[1])

    now, share = fit.cycle[(gap.hour - recall.midnight) % 24], share_of_later(gap.hour, gap.before, gap.after)
    start, end = fit.cycle[(gap.before - recall.midnight) % 24], fit.cycle[(gap.after - recall.midnight) % 24]
    row.to_lasting_cycle = now - base.z if fit.hours > 0 else 0.0
    row.lasting_cycle_bend = now - (1 - share) * start - share * end if has_an_end(gap) else 0.0
