"""SES-IDW: the mean of a station's nearby hours and of its neighbours' same hour.

Tan et al. (2022), Environ. Res. Lett. 17, 034014, section 2.2. Each function returns one float64 per gap, in µg/m³.
"""

import numpy as np

from airmend_models.arrays import Array, Gaps, Network
from airmend_models.compiled import kernel

ALPHA = 0.85
BETA = 2
WINDOW_HOURS = 3
MIN_KM = 0.1  # two monitors on one roof would otherwise have infinite weight


def ses(network: Network, gaps: Gaps) -> Array:
    """Simple exponential smoothing (equation 3) over the 3 h before a gap, and those after it up to its horizon."""
    _ses(network.pm25, *gaps, estimates := np.empty(len(gaps.station)))
    return estimates


def idw(network: Network, gaps: Gaps) -> Array:
    """Inverse distance weighting (equations 4 and 5) over the neighbours that have the gap's hour."""
    _idw(network.pm25, network.neighbours, network.km, gaps.station, gaps.hour, estimates := np.empty(len(gaps.hour)))
    return estimates


def ses_idw(network: Network, gaps: Gaps) -> Array:
    """The mean of `ses` and `idw`, or the one that exists, or NaN."""
    in_time, in_space = ses(network, gaps), idw(network, gaps)
    return (np.fmin(in_time, in_space) + np.fmax(in_time, in_space)) / 2


@kernel
def _ses(pm25: Array, stations: Array, hours: Array, horizons: Array, estimates: Array) -> None:
    for gap in range(len(stations)):
        station, hour = stations[gap], hours[gap]
        last = min(horizons[gap], pm25.shape[1] - 1)
        total = weights = 0.0
        weight = ALPHA
        for lag in range(1, WINDOW_HOURS + 1):
            for other in (hour - lag, hour + lag):
                if 0 <= other <= last and not np.isnan(pm25[station, other]):
                    total += weight * pm25[station, other]
                    weights += weight
            weight *= 1 - ALPHA
        estimates[gap] = total / weights if weights else np.nan


@kernel
def _idw(pm25: Array, neighbours: Array, km: Array, stations: Array, hours: Array, estimates: Array) -> None:
    for gap in range(len(stations)):
        station, hour = stations[gap], hours[gap]
        total = weights = 0.0
        for rank in range(neighbours.shape[1]):
            if neighbours[station, rank] < 0:
                break
            value = pm25[neighbours[station, rank], hour]
            if not np.isnan(value):
                weight = 1 / max(km[station, rank], MIN_KM) ** BETA
                total += weight * value
                weights += weight
        estimates[gap] = total / weights if weights else np.nan
