"""The terms of the long memory's regression, in z.

The region's anomaly is a weighted mean of how far each neighbour is from its own long mean. A neighbour's departure is
its anomaly less the region's, or 0 where it is silent. A run of hours comes with one more hour on each side.
"""

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part
from airmend_models.span import ZERO

PLACES = 16
# In order: a constant and two daily harmonics, the same times the region's anomaly, and the departures. Then come the
# region's change and the departures an hour behind, and the same an hour ahead, which a live fill does not have.
HARMONICS = 5
NOW = 2 * HARMONICS
BEHIND = NOW + PLACES
LIVE_TERMS = AHEAD = BEHIND + 1 + PLACES
TERMS = AHEAD + 1 + PLACES

_ANGLE = np.arange(24) * np.pi / 12
_DAY = np.array([_ANGLE**0, np.sin(_ANGLE), np.cos(_ANGLE), np.sin(2 * _ANGLE), np.cos(2 * _ANGLE)], np.float32)
_NEARNESS = (1 / (np.arange(PLACES) + 3) ** 2).astype(np.float32)


@part
def find_departures(anomalies: Array, hours: int, region: Array, weights: Array) -> None:
    """Turns (PLACES, hours) of `anomalies` into departures. The `region` is NaN where all neighbours are silent."""
    for at in range(hours):
        region[at] = weights[at] = ZERO
    for place in range(PLACES):
        for at in range(hours):
            known = not np.isnan(anomalies[place, at])
            region[at] += _NEARNESS[place] * (anomalies[place, at] if known else ZERO)
            weights[at] += _NEARNESS[place] if known else ZERO
    for at in range(hours):
        region[at] /= weights[at]
    for place in range(PLACES):
        for at in range(hours):
            anomalies[place, at] = ZERO if np.isnan(anomalies[place, at]) else anomalies[place, at] - region[at]


@part
def write_terms(departures: Array, region: Array, hours: int, first_time_of_day: int, terms: Array) -> None:
    """(TERMS, hours) for the hours inside a run. An hour beside one, in which all are silent, counts as the same."""
    for at in range(hours):
        time_of_day = (first_time_of_day + at) % 24
        for harmonic in range(HARMONICS):
            terms[harmonic, at] = _DAY[harmonic, time_of_day]
            terms[HARMONICS + harmonic, at] = _DAY[harmonic, time_of_day] * region[at + 1]
        terms[BEHIND, at] = ZERO if np.isnan(region[at]) else region[at] - region[at + 1]
        terms[AHEAD, at] = ZERO if np.isnan(region[at + 2]) else region[at + 2] - region[at + 1]
    for place in range(PLACES):
        for at in range(hours):
            behind, now, ahead = departures[place, at], departures[place, at + 1], departures[place, at + 2]
            terms[NOW + place, at] = now
            terms[BEHIND + 1 + place, at] = now if np.isnan(region[at]) else behind
            terms[AHEAD + 1 + place, at] = now if np.isnan(region[at + 2]) else ahead
