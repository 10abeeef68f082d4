"""One set of checks, run on every estimator and on both profiles."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cities import city, gaps_of, network_of

from airmend_models.arrays import LOOKBACK_HOURS, Gaps, Method, at_own_hour
from airmend_models.dcceof import dcceof
from airmend_models.lstm import Lstm
from airmend_models.pollutants import PM25
from airmend_models.profiles import load_profile
from airmend_models.runtime import SHIPPED
from airmend_models.ses_idw import idw, ses, ses_idw

profile = cache(load_profile)
lstm = Lstm(SHIPPED)


def stage(name, which):
    return lambda network, gaps: np.array(getattr(profile(name), which)(network, gaps)[:3]).T


def alone(estimator):
    return lambda network, gaps: estimator(network, gaps)[:, None]


# Each estimator, giving a row per gap that starts with the value, and how many days after a gap's own it runs.
ESTIMATORS = {
    "ses live": (alone(ses), None),
    "ses two-sided": (alone(ses), 0),
    "idw": (alone(idw), None),
    "ses-idw live": (alone(ses_idw), None),
    "ses-idw two-sided": (alone(ses_idw), 0),
    "dcceof": (alone(dcceof), 1),
    "lstm live": (alone(lstm), None),
    "lstm two-sided": (alone(lstm), 1),
    "paper live": (stage("paper", "live"), None),
    "paper daily": (stage("paper", "daily"), 1),
    "learned live": (stage("learned", "live"), None),
    "learned daily": (stage("learned", "daily"), 1),
}
every_estimator = pytest.mark.parametrize(("estimate", "days_later"), ESTIMATORS.values(), ids=list(ESTIMATORS))


@every_estimator
def test_a_station_with_no_neighbours_is_filled_as_if_alone(estimate, days_later):
    values = city().values
    apart = network_of(values[:3], [50, 55, np.nan], [20, 20, np.nan])
    single = network_of(values[:1], [50], [20])
    gaps = gaps_of(single, days_later)
    estimates = estimate(apart, gaps)
    np.testing.assert_array_equal(estimates, estimate(single, gaps))
    assert np.isfinite(estimates[:, 0]).any() == (estimate is not ESTIMATORS["idw"][0])


@every_estimator
def test_nothing_comes_of_no_readings(estimate, days_later):
    network = network_of(np.full((3, 30), np.nan), [50, 50.1, 50.2], [20, 20, 20])
    assert np.isnan(estimate(network, gaps_of(network, days_later))).all()


@every_estimator
def test_with_no_history_an_estimate_stays_near_the_few_readings(estimate, days_later):
    network = network_of([[20, np.nan], [np.nan, 22], [21, 21]], [50, 50.1, 50.2], [20, 20, 20])
    values = estimate(network, gaps_of(network, days_later))[:, 0]
    if estimate is ESTIMATORS["dcceof"][0]:  # it needs six readings in the day
        assert np.isnan(values).all()
    elif estimate in (ESTIMATORS["ses live"][0], ESTIMATORS["lstm live"][0]):  # nothing comes before the first hour
        np.testing.assert_allclose(values, [21, np.nan], atol=4)
    else:
        np.testing.assert_allclose(values, [21, 21], atol=4)


@every_estimator
@pytest.mark.parametrize("level", [0, 25, 800])
def test_constant_input_gives_that_constant(estimate, days_later, level):
    network = city()
    network = network._replace(values=network.values * 0 + level)
    values = estimate(network, gaps_of(network, days_later))[:, 0]
    assert np.isfinite(values).any()
    assert np.nanmax(np.abs(values - level)) <= 1 + 0.05 * level


@every_estimator
@pytest.mark.parametrize("hours_later", [-30, -2, -1, 0, 1, 2, 30, LOOKBACK_HOURS - 1, LOOKBACK_HOURS + 2])
def test_nothing_is_read_after_as_of_or_before_the_lookback(estimate, days_later, hours_later):
    network = city(stations=24, days=50)
    network.values[7, 100:] = np.nan
    network.values[1:13, 570:580] = np.nan  # so many that farther neighbours stand in
    network = network_of(network.values, network.latitude, network.longitude, limit=32)
    for hour in (5, 575, 600, 1165):
        as_of = hour + hours_later
        given = network.without((np.arange(24)[:, None] % 7 == 0) & (np.arange(1200) == hour))
        gaps = Gaps(np.arange(0, 24, 7), np.full(4, hour), np.full(4, as_of))
        unseen = (np.arange(1200) > as_of) | (np.arange(1200) < as_of - LOOKBACK_HOURS)
        expected = estimate(given, gaps)
        for other in (500, np.nan):
            changed = given._replace(values=np.where(unseen, np.float32(other), given.values))
            np.testing.assert_array_equal(estimate(changed, gaps), expected)


@pytest.mark.parametrize("name", ["ses live", "lstm live", "paper live", "learned live"])
def test_an_hour_after_as_of_gets_a_forecast(name):
    network = city()
    gaps = Gaps(np.arange(8), np.full(8, 122), np.full(8, 120))
    forecast = ESTIMATORS[name][0](network, gaps)[:, 0]
    assert np.abs(forecast / np.nanmean(network.values[:, 119:124], axis=1) - 1).max() < 0.5


@pytest.mark.parametrize("name", ["lstm live", "learned live"])
def test_the_transform_is_the_pollutants(name):
    """Readings in a unit that is 64 times as large, with a factor to match, are the same to the models."""
    network, estimate = city(), ESTIMATORS[name][0]
    network = network._replace(values=network.values.round()).isolated()
    other = replace(PM25, model_factor=64.0)
    smaller, gaps = network._replace(values=network.values / 64), gaps_of(network, 1)
    expected = estimate(network, gaps) / 64
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(estimate(smaller._replace(pollutant=other), gaps), expected, rtol=1e-4)
    assert np.abs(estimate(smaller, gaps) / expected - 1).max() > 0.001


@every_estimator
def test_an_estimate_does_not_depend_on_the_batch(estimate, days_later):
    network = city()
    gaps = gaps_of(network, days_later)
    together = estimate(network, gaps)
    for part in np.split(np.random.default_rng(0).permutation(len(together)), [1, 4, 50]):
        np.testing.assert_array_equal(estimate(network, gaps.select(part)), together[part])


@every_estimator
def test_an_estimate_does_not_depend_on_the_order_of_stations(estimate, days_later):
    network = city()
    mirrored = network_of(network.values[::-1], network.latitude[::-1], network.longitude[::-1])
    gaps = gaps_of(network, days_later)
    np.testing.assert_array_equal(estimate(mirrored, gaps._replace(station=7 - gaps.station)), estimate(network, gaps))


@every_estimator
def test_no_gaps_give_no_estimates(estimate, days_later):
    assert len(estimate(city(), at_own_hour([], []))) == 0


def test_the_paper_profile_names_the_first_method_that_applies():
    network = city()
    live = gaps_of(network)
    methods = profile("paper").live(network, live).method
    np.testing.assert_array_equal(methods, np.where(np.isnan(ses_idw(network, live)), Method.LSTM, Method.SES_IDW))
    network.values[:, 100:150] = np.nan
    daily = gaps_of(network, 0)
    values = np.array([dcceof(network, daily), ses_idw(network, daily), lstm(network, daily)])
    first = np.isfinite(values).argmax(0)
    assert set(first) == {0, 1, 2}
    estimates = profile("paper").daily(network, daily)
    np.testing.assert_array_equal(estimates.value, np.choose(first, values))
    np.testing.assert_array_equal(estimates.method, np.choose(first, [Method.DCCEOF, Method.SES_IDW, Method.LSTM]))
