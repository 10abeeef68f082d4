"""Recognises a running 24 h mean, which some sources publish every hour as if it were that hour's reading.

Such a series is far smoother than air is, and each hour that joins the mean leaves it again a day later. So every bend
in it has an opposite bend 24 h on. A smooth series without that echo is left alone.
"""

import numpy as np

from airmend.engine.batches import HOUR_S
from airmend_models.arrays import Array
from airmend_models.pollutants import PM25, Pollutant

LONGEST_HOURS = 60 * 24  # that are looked at
FEWEST_PAIRS = 48
FEWEST_VALUES = 6  # a few steps up and down can echo by chance
# Its change in an hour is under this share of its level, and its change in 3 h under this share of that in 24 h.
HOURLY_CHANGE, SMOOTH = 0.07, 0.3
# Its bends correlate with those a day later by this or less, and with those at other lags by under half as much.
ECHO = -0.2
CERTAINTY = 2.7  # the echo's size over what chance gives in a series of that length
BEND_HOURS = (1, 3, 6)  # rounding to whole numbers drowns the shorter bends
NOISE = -0.45  # noise and random walks bend straight back: successive bends correlate by -0.5 or less
OTHER_LAGS = (18, 30)


def is_running_mean(time: Array, values: Array, pollutant: Pollutant = PM25) -> bool:
    """For one station's hourly series, with its times in seconds and in order. It takes four days to tell."""
    hour = (time - time[:1]) // HOUR_S
    known = pollutant.plausible(values) & (hour < LONGEST_HOURS)
    series = np.full(LONGEST_HOURS, np.nan)
    series[hour[known]] = values[known]
    if len(np.unique(values[known])) < FEWEST_VALUES:
        return False
    return any(_echoes(series, hours) for hours in BEND_HOURS) and _is_smooth(series)


def _echoes(series: Array, bend_hours: int) -> bool:
    bends = _change(_change(series, bend_hours), bend_hours)
    echo, pairs = _correlation(bends, 24), np.isfinite(bends[24:] + bends[:-24]).sum()
    beyond_chance = echo <= ECHO and echo**2 * pairs / bend_hours >= CERTAINTY**2
    is_noise = _correlation(bends, bend_hours) < NOISE
    is_wave = any(_correlation(bends, lag) < echo / 2 for lag in OTHER_LAGS) or _correlation(bends, 48) > -0.75 * echo
    return beyond_chance and not is_noise and not is_wave


def _is_smooth(series: Array) -> bool:
    level, in_1_h, in_3_h, in_24_h = (
        np.nanmean(np.abs(values)) for values in (series, *(_change(series, hours) for hours in (1, 3, 24)))
    )
    return bool(in_1_h < HOURLY_CHANGE * level and in_3_h < SMOOTH * in_24_h)


def _change(series: Array, hours: int) -> Array:
    change: Array = series[hours:] - series[:-hours]
    return change


def _correlation(series: Array, lag: int) -> float:
    both = np.isfinite(series[lag:] + series[:-lag])
    later, earlier = series[lag:][both], series[:-lag][both]
    size = np.sqrt((later @ later) * (earlier @ earlier))
    return float(later @ earlier / size) if len(later) >= FEWEST_PAIRS and size > 1e-9 else np.nan
