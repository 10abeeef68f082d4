"""The inputs that come from the station's other instruments."""

import numpy as np

from airmend_models.base import Base
from airmend_models.companions import estimate_companion
from airmend_models.compiled import Record, part
from airmend_models.inputs import or_zero
from airmend_models.span import Gap, change_between, interpolate, z_at


@part
def describe_companion(
    ours: Gap, theirs: Gap, stride: int, local: Record, observed: Record, base: Base, companion: Record, row: Record
) -> None:
    """`theirs` is the same gap, in the companion's readings."""
    own, hour = theirs.station, theirs.hour
    z = z_at(theirs, own, hour)
    kriged, estimate = estimate_companion(theirs, stride, local, observed, base, companion)
    innovation = z - estimate
    row.by_residuals = companion.residuals.slope * innovation
    row.by_recent_residuals = companion.recent_residuals.slope * innovation
    row.by_residual_changes = companion.residual_changes.slope * innovation
    row.by_ratio = companion.ratio * innovation
    row.to_residual_estimate = base.kriged.z + companion.residuals.slope * (z - kriged) - base.z
    row.to_regional_estimate = z * base.z / max(estimate, 1.0) - base.z

    our_line = interpolate(ours, ours.station, ours.before, ours.after)
    their_line = interpolate(theirs, own, ours.before, ours.after)
    row.to_change_estimate = or_zero(our_line + companion.changes.slope * (z - their_line) - base.z)
    row.to_ratio_estimate = z * (companion.ratio if np.isnan(their_line) else our_line / their_line) - base.z

    row.heard = 1
    row.overlap = companion.hours / (companion.hours + 48)
    row.innovation = innovation / (companion.residuals.size + companion.changes.size / 4)
    row.bend = or_zero(z - their_line) / companion.changes.size
    row.step = -change_between(theirs, own, hour, hour - 1) / companion.changes.size
    row.step_ahead = change_between(theirs, own, hour, hour + 1) / companion.changes.size
    row.unchanged = z == z_at(theirs, own, hour - 1) and z == z_at(theirs, own, hour - 2)
    row.residuals_agree = companion.residuals.correlation
    row.recent_residuals_agree = companion.recent_residuals.correlation
    row.residual_changes_agree = companion.residual_changes.correlation
    row.changes_agree = companion.changes.correlation
    row.log_ratio = np.log(max(base.z, 0.5) / z)
    row.usual_log_ratio = np.log(companion.ratio)
