"""Turns gaps into filled cells."""

import numpy as np

from airmend.engine.batches import Flag, Records, Stage, Status, as_bytes, differ, pick
from airmend.engine.intervals import Scales, floors, publishable, unconfirmed_leaps
from airmend.engine.state import State
from airmend_models.arrays import LOOKBACK_HOURS, Array, Estimates, Gaps, Network, Profile
from airmend_models.compiled import kernel

# Longer than this after anyone nearby reported, a fill would be made up.
REACH_HOURS = 72
FILLED, UNFILLED = np.uint8(Status.FILLED), np.uint8(Status.UNFILLED)
NO_DATA, VIRTUAL = np.uint8(Flag.NO_DATA), np.uint8(Flag.VIRTUAL)


@kernel
def _find_evidence(values: Array, neighbours: Array, station: Array, hour: Array, evidence: Array) -> None:
    """Per gap: the hours since the last reading, the neighbours reporting, and whether it is in reach."""
    for gap in range(len(station)):
        own, now = station[gap], hour[gap]
        age = 1
        while age < LOOKBACK_HOURS and np.isnan(values[own, now - age]):
            age += 1
        reporting, in_reach = 0, age <= REACH_HOURS
        for place in range(neighbours.shape[1]):
            other = neighbours[own, place]
            if other < 0:
                break
            reporting += not np.isnan(values[other, now])
            back = 0
            while not in_reach and back <= REACH_HOURS:
                in_reach = not np.isnan(values[other, now - back])
                back += 1
        evidence[0, gap], evidence[1, gap], evidence[2, gap] = age, min(reporting, 255), in_reach


def estimate(profile: Profile, stage: Stage, network: Network, gaps: Gaps) -> tuple[Estimates, Array]:
    """The profile's estimates, NaN where out of reach, and the evidence behind them."""
    evidence = np.empty((3, len(gaps.station)), np.int64)
    _find_evidence(network.values, network.neighbours, gaps.station, gaps.hour, evidence)
    estimates = (profile.daily if stage is Stage.DAILY else profile.live)(network, gaps)
    return Estimates(np.where(evidence[2], estimates.value, np.nan), *estimates[1:]), evidence


def fill(
    state: State, profile: Profile, stage: Stage, network: Network, gaps: Gaps, scales: Scales, now: float
) -> Records:
    """Fills gaps, given in hours since 1970, and publishes those that this changes."""
    slot, hour, origin = gaps.station, gaps.hour, state.window.origin
    in_history = Gaps(slot, hour - origin, gaps.as_of - origin)
    estimates, evidence = estimate(profile, stage, network, in_history)
    floor, reach = floors(network, in_history), unconfirmed_leaps(state.window, gaps)
    virtual = hour < state.stations.monitored_from[slot]
    bounds = publishable(estimates, scales.of(estimates, virtual), floor, network.pollutant, reach)
    filled = np.isfinite(estimates.value)
    before = state.window.read(slot, hour)
    cells = as_bytes(before).copy().view(before.dtype)
    cells["value"], cells["lower"], cells["upper"] = np.where(filled, bounds, np.nan)
    cells["gap_hours"], cells["neighbours"] = evidence[0] * (filled & ~virtual), evidence[1] * filled
    cells["method"], cells["stage"] = estimates.method * filled, stage.value
    cells["status"] = np.where(filled, FILLED, UNFILLED)
    cells["flags"] = before["flags"] & ~(NO_DATA | VIRTUAL) | NO_DATA * ~filled | VIRTUAL * virtual
    cells["lead_min"] = np.where(before["status"], before["lead_min"], state.stations.lead_min[slot])
    if stage is Stage.DAILY:
        changed = differ(cells, before)
        slot, hour, cells = slot[changed], hour[changed], pick(cells, changed)
    return state.publish(slot, hour, cells, now)
