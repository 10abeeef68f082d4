"""What the shipped model makes of long outages, smoke and a station's other instruments."""

import numpy as np
import pytest
from cities import city_air, network_of, with_companions, with_memory

from airmend_models.arrays import Method, at_own_hour
from airmend_models.profiles import load_profile
from airmend_models.scoring import mae

STATIONS = 9
learned = load_profile()


def town(days, seed=0):
    """Station 0 stands amid the others, and its air has a part of its own that lasts for hours."""
    rng, around = np.random.default_rng(seed), np.exp(2j * np.pi * np.arange(STATIONS) / (STATIONS - 1))
    values = city_air(STATIONS, days * 24, rng)
    values[0] *= np.exp(0.15 * np.convolve(rng.normal(size=days * 24 + 5), np.ones(6), "valid") / 6**0.5)
    place = around * np.arange(STATIONS) * 0.02
    return network_of(values, 50 + place.imag, 20 + place.real)


def live_fills(network, hours):
    """Station 0 is down for the last hours."""
    total = network.values.shape[1]
    hidden = (np.arange(STATIONS)[:, None] == 0) & (np.arange(total) >= total - hours)
    return learned.live(network.without(hidden), at_own_hour(np.zeros(hours, int), np.arange(total - hours, total)))


def error(network, hours, judged=slice(None)):
    return mae((live_fills(network, hours).value - network.values[0, -hours:])[judged])


def test_a_roadside_monitor_keeps_its_level_and_its_rush_hour_through_an_outage_of_two_months():
    network, outage = town(120), 60 * 24
    network.values[0] *= np.where(np.arange(120 * 24) % 24 < 8, 2.2, 1.5)
    last_days = slice(-10 * 24, None)
    remembering = error(with_memory(network, outage), outage, last_days)
    assert remembering < 0.2 * network.values[0, last_days].mean()
    assert remembering < 0.5 * error(network, outage, last_days)


def plume(peak_hour):
    """Five hours of smoke that is thickest at station 0's nearest neighbours. They saw only clean air before."""
    network = with_memory(town(40), 9 * 24)
    thickness = np.float32([800, 700, 500, 300, 150, 80, 40, 20])[:, None]
    network.values[1:] += thickness * np.exp(-(((np.arange(40 * 24) - peak_hour) / 2) ** 2))
    network.values[0, peak_hour - 8 : peak_hour + 9] = np.nan
    return network


def test_a_plume_raises_the_fill_and_widens_its_interval():
    (clean, smoky), lower, upper, _ = learned.live(plume(930), at_own_hour([0, 0], [922, 930]))
    assert smoky > 10 * clean
    assert upper[1] > 600
    assert upper[1] - lower[1] > 10 * (upper[0] - lower[0])


def test_a_plume_inside_a_gap_with_clean_ends_is_not_lost_when_the_gap_settles():
    network, live = plume(930), at_own_hour([0], [930])
    settled = learned.daily(network, live._replace(as_of=live.hour + 24))
    assert settled.value[0] > 0.8 * learned.live(network, live).value[0]


def with_pm10(network, seed=1):
    noise = np.random.default_rng(seed).normal(0, 0.03, network.values.shape)
    return with_companions(network, pm10=1.7 * network.values * np.exp(noise))


def test_pm10_that_still_reports_cuts_the_error_and_is_named():
    network = town(20)
    assert error(with_pm10(network), 72) < 0.6 * error(network, 72)
    assert (live_fills(with_pm10(network), 72).method & Method.COMPANIONS).all()
    assert not (live_fills(network, 72).method & Method.COMPANIONS).any()


def test_pm10_that_has_never_followed_the_station_does_no_harm():
    network = town(20)
    dust = np.exp(np.random.default_rng(1).normal(4, 1, network.values.shape))
    assert error(with_companions(network, pm10=dust), 72) < 1.1 * error(network, 72)


@pytest.mark.parametrize("stuck_at", [0, 900])
def test_pm10_that_sticks_when_the_station_fails_does_little_harm(stuck_at):
    network = with_pm10(town(20))
    network.companions.values[0, 0, -72:] = stuck_at
    after_three_hours = slice(3, None)
    assert error(network, 72, after_three_hours) < 1.3 * error(town(20), 72, after_three_hours)


def test_an_instrument_that_is_down_too_changes_nothing():
    network = with_pm10(town(20))
    network.companions.values[0, 0, -24:] = np.nan
    np.testing.assert_array_equal(live_fills(network, 24), live_fills(town(20), 24))
