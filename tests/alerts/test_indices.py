import numpy as np
import pytest

from airmend.outputs.alerts.indices import averaged, band_of, index_of
from airmend.outputs.alerts.settings import AlertSettings
from airmend_models.errors import AirmendError
from airmend_models.pollutants import PM25

SCALES = {scale.name: scale for scale in PM25.scales}

GAP = np.nan


def nowcast(hours):
    return averaged("nowcast", np.array([hours], float))


@pytest.mark.parametrize(
    ("hours", "expected", "aqi"),
    [
        ([13, 16, 10, 21, 74, 64, 53, 82, 90, 75, 80, 50], 17.4, 66),
        ([21, GAP, 35, 49.2, 48.6, 53.7, 66.2, 69.2, 64.9, 50, 43, 34.9], 28.4, 87),
        ([9.1] * 12, 9.1, 51),
        ([0] * 12, 0, 0),
        ([-3] * 12, 0, 0),
        ([30, -3] + [GAP] * 10, 20, 71),
    ],
)
def test_nowcast_and_its_aqi(hours, expected, aqi):
    assert nowcast(hours) == [expected]
    assert index_of(SCALES["us"], nowcast(hours)) == [aqi]


def test_nowcast_needs_two_of_the_latest_three_hours():
    assert np.isnan(nowcast([10, GAP, GAP] + [10] * 9))
    assert np.isnan(nowcast([GAP] * 12))
    assert nowcast([GAP, 10, 10] + [GAP] * 9) == [10]


def test_a_24_hour_mean_needs_16_hours():
    hours = np.array([[10, 20] * 8 + [GAP] * 8, [10] * 15 + [GAP] * 9])
    np.testing.assert_array_equal(averaged("24h", hours), [15, GAP])


@pytest.mark.parametrize(
    ("scale", "pm25", "band", "index"),
    [
        ("us", 9.0, "good", 50),
        ("us", 35.4, "moderate", 100),
        ("us", 35.5, "unhealthy-for-sensitive-groups", 101),
        ("us", 125.5, "very-unhealthy", 201),
        ("us", 325.4, "hazardous", 500),
        ("us", 425.3, "hazardous", 699),
        ("eea", 50, "moderate", GAP),
        ("eea", 140.1, "extremely-poor", GAP),
        ("india", 75, "moderate", 150),
        ("india", 60, "satisfactory", 100),
        ("india", 60.1, "moderate", 101),
        ("india", 263, "severe", 410),
        ("india", 900, "severe", 500),
        ("china", 60, "good", 100),
        ("china", 60.1, "lightly-polluted", 101),
        ("china", 900, "severely-polluted", 500),
    ],
)
def test_bands_and_indices(scale, pm25, band, index):
    scale, pm25 = SCALES[scale], np.array([pm25], float)
    assert scale.bands[band_of(scale, pm25)[0]] == band
    np.testing.assert_array_equal(index_of(scale, pm25), [index])


@pytest.mark.parametrize(
    ("scale", "top_indices"),
    [("us", [50, 100, 150, 200, 300]), ("india", [50, 100, 200, 300, 400]), ("china", [50, 100, 150, 200, 300])],
)
def test_every_index_lies_in_its_band_and_none_falls(scale, top_indices):
    scale, pm25 = SCALES[scale], np.arange(20_000) / 10
    index = index_of(scale, pm25)
    np.testing.assert_array_equal(np.searchsorted(top_indices, index), band_of(scale, pm25))
    assert index[0] == 0 and (np.diff(index) >= 0).all()


def test_a_band_is_named_as_people_write_it():
    assert AlertSettings(from_band="Very Unhealthy").chosen_scale(PM25).first_alerting == 4
    with pytest.raises(AirmendError, match="one of fair, moderate, poor"):
        AlertSettings(scale="eea", from_band="unhealthy").chosen_scale(PM25)
