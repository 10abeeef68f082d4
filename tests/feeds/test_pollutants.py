"""The feeds bring in every pollutant, in airmend's units."""

from collections import Counter

import pytest
from polls import RETRACTED, T0, hours, nothing, readings
from services import HOUR
from sources import at

from airmend.feeds.openaq import feed
from airmend_models.pollutants import NO2, POLLUTANTS

ALL = tuple(POLLUTANTS.values())
LAST = T0 - HOUR
SENSORS = {1: (1, "pm10", "µg/m³"), 2: (7, "no2", "ppm"), 3: (4, "co", "µg/m³")}


def about(value):
    return pytest.approx(value, rel=1e-3)


def test_airnow_converts_each_gas_and_retracts_it_alone(files):
    files.hours = {LAST: {("a", 51.5, 0.1): 12, ("b", 51.5, 0.2): ""}}
    ozone = {"a": 50, "b": 10}
    files.gases = {"OZONE": ("PPB", {LAST: ozone}), "CO": ("PPM", {LAST: {"a": 2}}), "SO2": ("PPB", {})}
    first, second = readings(files, lambda: ozone.pop("a"), pollutants=ALL)
    assert first == [
        ("a", at(-1), 12),
        ("a", at(-1), about(98.1), "o3"),
        ("b", at(-1), about(19.62), "o3"),
        ("a", at(-1), about(2.29), "co"),
    ]
    assert second == [("a", at(-1), RETRACTED, "o3")]
    assert files.statuses.count(200) == 2


def test_airnow_needs_no_pm25_and_sends_only_what_is_asked_for(files):
    files.hours = {LAST: {("a", 51.5, 0.1): ""}}
    files.gases = {name: ("PPB", {LAST: {"a": 10}}) for name in ("NO2", "SO2")}
    assert [row[3] for row in readings(files, pollutants=ALL)[0]] == ["no2", "so2"]
    assert readings(files, pollutants=(NO2,)) == [[("a", at(-1), about(18.8), "no2")]]


def add_site(api, location, values, span=(-1,)):
    """`values` are by the last digit of a sensor's id, which is 0 for PM2.5."""
    api.parameters |= {10 * location + digit: kind for digit, kind in SENSORS.items()}
    sensors = {10 * location + digit: hours(*span, value=value) for digit, value in values.items()}
    api.add(location, 51.5, -0.1, sensors)


def test_openaq_sends_a_locations_sensors_as_one_station(api):
    add_site(api, 1, {0: 5, 1: 9, 2: 0.02, 3: 400})
    first, second = readings(api, lambda: api.flagged.add((12, LAST)), pollutants=ALL, every_s=7 * HOUR)
    assert [row[2:] for row in first] == [(5,), (9, "pm10"), (about(37.6), "no2"), (0.4, "co")]
    assert {row[:2] for row in first} == {("1", at(-1))}
    assert second == [("1", at(-1), RETRACTED, "no2")]
    assert readings(api, pollutants=(NO2,))[0] == [("1", at(-1), RETRACTED, "no2")]


def test_openaq_gives_the_others_what_pm25_leaves_of_the_rate_limit(api, monkeypatch):
    monkeypatch.setattr(feed, "MOST_SENSORS", 2 + 3 * feed.COMPANION_COST)
    for location, digits in {1: (1,), 2: (0, 1, 2), 3: (0, 1, 2)}.items():
        add_site(api, location, dict.fromkeys(digits, 0.5))
    sent = [(row[0], *row[3:]) for row in readings(api, pollutants=ALL)[0]]
    assert sent == [("2",), ("3",), ("2", "pm10"), ("3", "pm10"), ("2", "no2")]


@pytest.mark.parametrize("late_h", [0.3, 1, 2])
def test_a_companion_costs_no_more_requests_than_are_set_aside(api, late_h):
    add_site(api, 1, {0: 5, 1: 9}, span=range(-5, 30))
    api.rollup_s = late_h * HOUR
    polls = readings(api, *[nothing] * 6 * 24, pollutants=ALL)
    asked = Counter(path for _, path, _ in api.requests)
    assert asked["/sensors/11/hours"] <= 24 * feed.COMPANION_COST and not asked["/parameters/1/latest"]
    assert {row[1] for poll in polls for row in poll if row[3:]} >= set(map(at, range(20)))
