import json

import numpy as np
import pytest
from replays import readings
from watches import Watch, told

from airmend.engine.batches import Station
from airmend.inputs.messages import decode
from airmend.outputs.alerts.settings import AlertSettings
from airmend_models.pollutants import PM25
from airmend_models.profiles import load_profile

AIR = {"kind": "air_quality"}


def steady(level=15, **settings):
    watch = Watch(**settings)
    assert watch.hours(12, level) == []
    return watch


def test_smoke_at_three_nearby_sites_fires_at_once_and_resolves_under_the_same_id():
    watch = steady(stations="abc")
    fired = watch.hours(1, 600, close=False)
    assert told(fired, "station", "state", "band", "basis", "confidence") == [
        (station, "firing", "hazardous", "measured", 1) for station in "abc"
    ]
    assert told(fired, "time", "pm25", "index", station="a") == [("2015-08-20T12:00:00Z", 307.6, 465)]
    later = watch.hours(12, 15)
    assert set(told(later, "id", station="a")) == {"air_quality|a|2015-08-20T12:00:00Z"}
    bands, previous = told(later, "band", station="a"), told(later, "previous_band", station="a")
    assert previous == ["hazardous", *bands[:-1]]
    assert told(later, "state", "reason", "band", station="a")[-1] == ("resolved", "cleared", "moderate")


def test_smoke_that_reaches_a_dead_monitor_is_reported_as_an_estimate():
    watch = steady()
    watch.hours(5, 15, a=None)
    (estimate,) = [alert for alert in watch.hours(1, 110, a=None) if alert["station"] == "a"]
    assert (estimate["basis"], estimate["band"]) == ("estimated", "unhealthy")
    assert estimate["lower"] < 55.4 < estimate["pm25"] < estimate["upper"]
    assert 0.6 < estimate["confidence"] < 0.95
    assert told(watch.hours(3, 90), "id", "basis", station="a", **AIR) == [(estimate["id"], "measured")]


def test_fills_without_intervals_claim_no_confidence():
    watch = steady(profile=load_profile("paper"))
    assert told(watch.hours(1, 300, a=None), "basis", "confidence", station="a") == [("estimated", None)]


def test_an_estimated_alert_does_not_lapse_while_its_hour_waits_to_be_filled(monkeypatch):
    monkeypatch.setattr("airmend.engine.hours.HOUR_CLOSE_GAPS", 1)
    watch = steady(scale="china")
    assert told(watch.hours(2, 100, a=None, b=None), "state", station="b", **AIR) == ["firing"]
    watch.hour += 1
    watch.follow(watch.engine.accept(readings(("c", watch.hour, 101), ("d", watch.hour, 101)), watch.now).records)
    watch.follow(watch.engine.advance(watch.now + 2000))
    assert told(watch.send(("b", watch.hour - 20, 15)), "state", station="b", **AIR) == []


def test_an_estimate_never_clears_a_measured_exceedance():
    watch = steady()
    watch.hours(6, 80)
    assert told(watch.hours(30, 5, a=None), "state", station="a", **AIR) == []
    assert told(watch.hours(2, 5), "state", "basis", station="a", **AIR) == [("resolved", "measured")]


def test_a_late_reading_overrules_the_estimate_that_stood_in_for_it():
    watch = steady()
    assert told(watch.hours(1, 100, a=None), "basis", station="a") == ["estimated"]
    assert told(watch.send(("a", watch.hour, 14)), "state", "basis") == [("resolved", "measured")]


@pytest.mark.parametrize("scale", [{}, {"thresholds": (35.4,)}])
def test_air_that_hovers_at_a_bound_fires_once(scale):
    watch, rng = steady(34, **scale), np.random.default_rng(0)
    for hour in range(100):
        watch.hours(1, 35.4 + rng.uniform(-3, 3) + 3 * (hour % 5 == 0), **({"a": None} if hour % 7 == 0 else {}))
    assert told(watch.alerts, "state", station="b") == ["firing"]
    assert "resolved" not in told(watch.alerts, "state", station="a")


def test_air_just_under_the_bound_resolves_in_the_end():
    watch = steady(thresholds=(50,))
    watch.hours(1, 55)
    assert watch.hours(5, 48) == []
    assert told(watch.hours(1, 48), "state", station="a") == ["resolved"]


@pytest.mark.parametrize("hours_late", [1, 2, 8])
def test_a_late_reading_that_is_not_the_newest_raises_nothing(hours_late):
    watch = steady()
    watch.hours(1, 15, a=None)
    watch.hours(hours_late, 15)
    assert watch.send(("a", watch.hour - hours_late, 300)) + watch.hours(3, 15) == []


def test_five_smoky_days_that_arrive_shuffled_raise_nothing():
    watch = Watch()
    watch.hour = 127
    rows = [(station, hour, 200 + hour % 7) for station in "abcd" for hour in range(120)]
    for part in np.array_split(np.random.default_rng(0).permutation(len(rows)), 10):
        watch.take(readings(*(rows[at] for at in part)), close=False)
    assert watch.engine.closed is not None
    assert watch.alerts == []


def test_a_station_that_is_always_late_is_alerted_on_by_its_measurements():
    watch = Watch()
    for hour in range(24):
        watch.hours(1, 15, a=None)
        watch.send(("a", hour - 3, (50 if 12 <= hour < 16 else 15) + hour % 2))
    assert told(watch.alerts, "state", "basis") == [("firing", "measured"), ("resolved", "measured")]


@pytest.mark.parametrize("spike", [80, 999.9])
def test_a_lone_spike_pages_nobody(spike):
    watch = steady()
    assert watch.hours(1, 15, a=spike) + watch.hours(6, 15) == []


def test_smoke_at_one_station_fires_with_its_second_hour():
    watch = steady()
    assert told(watch.hours(1, 15, a=300) + watch.hours(1, 15, a=320), "time") == ["2015-08-20T13:00:00Z"]


@pytest.mark.parametrize("correction", [(12,), (100, {"valid": False})])
def test_taking_back_the_reading_resolves_its_alert_at_once(correction):
    watch = steady(engine={"checks": False})
    assert told(watch.hours(1, 15, a=100), "station") == ["a"]
    assert told(watch.send(("a", watch.hour, *correction)), "state", "reason") == [("resolved", "withdrawn")]


@pytest.mark.parametrize("state", ["muted", "retired"])
def test_muting_or_retiring_a_station_resolves_its_alert(state):
    watch = steady(engine={"checks": False})
    watch.hours(3, 15, a=80)
    watch.engine.describe([Station("a", state=state)])
    assert told(watch.send(), "state", "reason") == [("resolved", state)]
    assert watch.hours(8, 15, a=80 if state == "muted" else None) == []


def test_a_band_that_is_held_above_the_air_has_no_index():
    watch = steady(scale="china")
    assert told(watch.hours(1, 62), "band", "index", station="a") == [("lightly-polluted", 102)]
    watch.hours(1, 58)
    assert told(watch.open_alerts(), "band", "pm25", "index", station="a") == [("lightly-polluted", 58.2, None)]


def test_a_stations_only_reading_raises_nothing_until_its_hour_has_ended():
    watch = steady(80, scale="eea", from_band="very-poor")
    watch.late_h = -1  # the next hour is six minutes old
    watch.hour += 1
    assert told(watch.send(("new", watch.hour, 120), ("a", watch.hour, 120), close=False), "station") == ["a"]
    watch.late_h = 0
    assert told(watch.send(("b", watch.hour, 80), close=False), "station", basis="measured") == ["new"]


def test_the_first_of_a_new_stations_samples_is_not_taken_for_its_hour():
    watch = steady(scale="eea")
    watch.hour += 1
    for minute, pm25 in zip(range(0, 60, 10), [120, 10, 12, 10, 12, 10], strict=True):
        watch.late_h = minute / 60 - 1
        sample = {"station": "new", "time": f"2015-08-20T12:{minute:02}:00Z", "pm25": pm25}
        samples = decode([json.dumps(sample).encode()], watch.now).of(PM25).samples
        watch.follow(watch.engine.accept_samples(samples, watch.now).records)
    watch.late_h = 0
    watch.send(*((station, watch.hour, 15) for station in "abcd"))
    assert watch.pipeline.status().stations.filter(station="new")["pm25"].to_list() == [29]
    assert watch.alerts == []


def test_a_new_scale_resolves_the_old_alerts_and_raises_its_own():
    watch = steady()
    watch.hours(3, 100)
    watch.settings = AlertSettings(scale="eea")
    watch.restart()
    assert told(watch.hours(1, 100), "reason", "band", station="a") == [("settings", None), (None, "very-poor")]


@pytest.mark.parametrize(
    ("settings", "hours", "band"),
    [
        ({"scale": "eea"}, 1, "poor"),
        ({"scale": "china"}, 1, "lightly-polluted"),
        ({"scale": "india"}, 15, "moderate"),
        ({"thresholds": (25, 75, 150)}, 1, "above-75"),
        ({"from_band": "unhealthy"}, 2, "unhealthy"),
    ],
)
def test_each_scale_fires_when_its_own_average_says_so(settings, hours, band):
    watch = steady(**settings)
    assert watch.hours(hours - 1, 90 - 1) == []
    assert told(watch.hours(1, 90 - 1), "band", station="a") == [band]
