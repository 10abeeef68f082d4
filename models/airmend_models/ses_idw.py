"""SES-IDW: the mean of a station's nearby hours and of its neighbours' same hour.

Tan et al. (2022), Environ. Res. Lett. 17, 034014, section 2.2. Each function returns one float64 per gap, in the
pollutant's unit, or NaN where it has no reading to go by. docs/methods.md says which choices the paper leaves open.
"""

import numpy as np

from airmend_models.arrays import Array, Gaps, Network
from airmend_models.compiled import kernel
from airmend_models.visible import value_at, visible_as_of

ALPHA = 0.85  # the weight of the nearest hour
BETA = 2  # the power of the distance
WINDOW_HOURS = 3
MIN_KM = 0.1  # two monitors on one roof would otherwise have infinite weight


def ses(network: Network, gaps: Gaps) -> Array:
    """Simple exponential smoothing (equation 3) over the station's readings within WINDOW_HOURS of a gap."""
    estimates = np.empty(len(gaps.station))
    _ses(network.values, *gaps, estimates)
    return estimates


def idw(network: Network, gaps: Gaps) -> Array:
    """Inverse distance weighting (equations 4 and 5) over the neighbours that have the gap's hour."""
    estimates = np.empty(len(gaps.station))
    _idw(network.values, network.neighbours, network.km, *gaps, estimates)
    return estimates


def ses_idw(network: Network, gaps: Gaps) -> Array:
    """The mean of `ses` and `idw`, or the one that exists."""
    in_time, in_space = ses(network, gaps), idw(network, gaps)
    return (np.fmin(in_time, in_space) + np.fmax(in_time, in_space)) / 2


@kernel
def _ses(values: Array, stations: Array, hours: Array, as_ofs: Array, estimates: Array) -> None:
    for gap in range(len(stations)):
        readings = visible_as_of(values, as_ofs[gap])
        total = weights = 0.0
        weight = ALPHA
        for lag in range(1, WINDOW_HOURS + 1):
            for hour in (hours[gap] - lag, hours[gap] + lag):
                value = value_at(readings, stations[gap], hour)
                if not np.isnan(value):
                    total += weight * value
                    weights += weight
            weight *= 1 - ALPHA
        estimates[gap] = total / weights if weights else np.nan


@kernel
def _idw(
    values: Array, neighbours: Array, km: Array, stations: Array, hours: Array, as_ofs: Array, estimates: Array
) -> None:
    for gap in range(len(stations)):
        readings, station = visible_as_of(values, as_ofs[gap]), stations[gap]
        total = weights = 0.0
        for rank in range(neighbours.shape[1]):
            if neighbours[station, rank] < 0:
                break
            value = value_at(readings, neighbours[station, rank], hours[gap])
            if not np.isnan(value):
                weight = 1 / max(km[station, rank], MIN_KM) ** BETA
                total += weight * value
                weights += weight
        estimates[gap] = total / weights if weights else np.nan
