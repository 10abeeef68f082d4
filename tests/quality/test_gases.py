"""What is no fault in the other pollutants, beside what is."""

import numpy as np
import pytest

from airmend.engine.quality import doubted
from airmend_models.arrays import Network
from airmend_models.pollutants import CO, NO2, O3, PM10, SO2
from airmend_models.spatial import nearest

HOURS = np.arange(6 * 24)
DAYLIGHT = np.sin((HOURS % 24 - 6) * np.pi / 12)


def air(course, noise, decimals=1):
    """Five stations that follow one course."""
    values = course * np.random.default_rng(0).lognormal(0, noise, (5, len(HOURS)))
    return values.round(decimals).astype(np.float32)


def flagged_hours(pollutant, values):
    """Those of the first station. No other may have a flag."""
    latitude, longitude = 51 + np.arange(5) / 50, np.zeros(5)
    place = *nearest(latitude, longitude, 4), latitude, longitude, np.zeros(5, int)
    flagged = doubted(Network(values, *place, pollutant))
    assert not flagged[1:].any()
    return np.flatnonzero(flagged[0]).tolist()


def test_ozone_may_rest_at_zero_all_night_and_leap_in_the_morning_but_not_stay_there():
    values = air(55 + 45 * DAYLIGHT, 0.1, decimals=0)
    values[0, DAYLIGHT < 0.4] = 0
    assert flagged_hours(O3, values) == []
    values[0, 65:] = 0
    assert flagged_hours(O3, values) == HOURS[65:].tolist()


@pytest.mark.parametrize(
    ("pollutant", "usual", "peak", "spike"),
    [(NO2, 20, 190, 700), (SO2, 4, 400, 1200), (PM10, 20, 180, 900), (CO, 0.35, 3, 20)],
    ids=["traffic", "plume", "dust", "exhaust"],
)
def test_one_hour_at_one_station_is_a_spike_only_above_what_a_source_nearby_can_do(pollutant, usual, peak, spike):
    values = air(usual, 0.1, decimals=3)
    values[0, [50, 100]] = peak, spike
    assert flagged_hours(pollutant, values) == [100]


def test_dust_that_lasts_is_kept_however_high():
    values = air(40, 0.1)
    values[0, 50:58] = 900, 4200, 9985, 9985, 9985, 6100, 2300, 400
    assert flagged_hours(PM10, values) == [] and PM10.plausible(values).all() and not PM10.plausible(np.array(9999))


@pytest.mark.parametrize(("pollutant", "usual", "decimals"), [(SO2, 5, 0), (CO, 0.3, 1)])
def test_a_gas_may_lie_flat_at_its_monitors_resolution_but_not_at_a_finer_one(pollutant, usual, decimals):
    for digits, expected in ((decimals, []), (decimals + 2, HOURS[48:].tolist())):
        values = air(usual * (1 + 0.4 * DAYLIGHT), 0.1, digits)
        values[0, 48:] = usual
        assert flagged_hours(pollutant, values) == expected
