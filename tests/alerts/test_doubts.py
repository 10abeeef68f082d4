"""Alerts about readings that the checks doubt: a leap that nothing follows, and a sensor that has gone wrong."""

import numpy as np
import pytest
from watches import Watch, told

from airmend.engine.batches import Station
from airmend.outputs.monitoring import api
from airmend.outputs.monitoring.metrics import Metrics

UNCONFIRMED = {"kind": "unconfirmed"}


def leapt(reading=320):
    watch = Watch()
    assert watch.hours(12, 1.9) + watch.hours(1, 1.9, a=reading) == []
    return watch


def station(watch):
    return api.station(Metrics(lambda: [watch.pipeline]), "a")


def test_a_leap_and_then_silence_is_unconfirmed_and_every_alert_gives_the_reading():
    watch = leapt()
    assert told(watch.hours(1, 1.9, a=None), "id", "pm25", "summary") == [
        ("unconfirmed|a|2015-08-20T12:00:00Z", 320, "An unconfirmed leap, then silence; last read 320 µg/m³")
    ]
    assert told(watch.hours(5, 1.9, a=None), "pm25", "summary") == [(320, "Silent for 3 h; last read 320 µg/m³")]


def test_a_leap_has_no_band_while_it_is_doubted_or_unconfirmed():
    watch = leapt()
    assert [station(watch)[field] for field in ("state", "pm25", "band", "average")] == ["doubted", 320, None, None]
    watch.hours(4, 1.9, a=None)
    assert (station(watch)["state"], station(watch)["band"]) == ("silent", None)
    watch.hours(2, 1.9)
    assert station(watch)["band"] == "good"


def test_a_leap_too_low_to_alert_is_not_worth_confirming():
    watch = leapt(34)
    assert station(watch)["state"] == "doubted"
    assert told(watch.hours(5, 1.9, a=None), "kind") == ["silent"]


@pytest.mark.parametrize(("reading", "air"), [(2, set()), (300, {"firing"})])
def test_the_next_reading_decides_an_unconfirmed_leap(reading, air):
    watch = leapt()
    watch.hours(1, 1.9, a=None)
    alerts = watch.hours(1, 1.9, a=reading)
    assert told(alerts, "reason", "pm25", **UNCONFIRMED) == [("returned", reading)]
    assert set(told(alerts, "state", kind="air_quality")) == air


@pytest.mark.parametrize("reason", ["muted", "retired", "cleared", "no_data"])
def test_an_unconfirmed_leap_ends_without_another_reading(reason):
    watch = leapt()
    watch.hours(1, 1.9, a=None)
    if reason == "cleared":
        watch.send(("a", 12, 320, {"valid": False}))
    elif reason != "no_data":
        watch.engine.describe([Station("a", state=reason)])
    assert told(watch.hours(30, 1.9, a=None), "reason", **UNCONFIRMED) == [reason]


def test_a_late_stations_spike_is_not_unconfirmed_while_its_next_reading_is_on_the_way():
    watch = Watch()
    for hour in range(30):
        watch.hours(1, 5, a=None)
        watch.send(("a", hour - 3, 320 if hour == 20 else 5 + hour % 2))
    assert watch.alerts == []


def test_a_silent_alert_still_gives_a_reading_that_has_left_the_window():
    watch = Watch()
    watch.hours(5, 7)
    watch.hours(10 * 24, 15, a=None)
    assert told(watch.open_alerts(), "kind", "pm25") == [("silent", 7)]


def test_a_silent_alert_does_not_give_a_reading_that_was_retracted():
    watch = Watch()
    watch.hours(5, 7)
    watch.hours(1, 7, a=9)
    watch.hours(1, 7, a=None)
    watch.send(("a", 5, 9, {"valid": False}))
    assert told(watch.hours(4, 7, a=None), "kind", "pm25") == [("silent", 7)]


def in_town_air(watch, hours, gain=1):
    """The town's air rises and falls together, and station a reads it times a gain."""
    alerts = []
    for _ in range(hours):
        air = 15 + 7 * np.sin(watch.hour / 5.1) + 4 * np.sin(watch.hour / 1.7)
        values = air * np.random.default_rng(watch.hour + 1).normal(1, 0.04, 4) * [gain, 1, 1, 1]
        alerts += watch.hours(1, wobble=0, **dict(zip("abcd", values.round(1), strict=True)))
    return alerts


@pytest.mark.parametrize("scale", ["us", "eea"])
def test_a_miscalibrated_sensor_is_reported_and_its_air_alert_withdrawn(scale):
    watch = Watch(scale=scale)
    assert in_town_air(watch, 14 * 24) == []
    alerts = in_town_air(watch, 48, gain=10)
    assert told(alerts[-2:], "kind", "reason") == [("air_quality", "withdrawn"), ("miscalibrated", None)]
    assert watch.hours(4, 15, a=None) and in_town_air(watch, 1, gain=10)  # it falls silent, and returns
    assert (station(watch)["state"], station(watch)["band"]) == ("doubted", None)
    assert in_town_air(watch, 24, gain=10) == []
    assert told(in_town_air(watch, 72), "kind", "reason") == [("miscalibrated", "cleared")]
    assert told(watch.alerts, "reason", kind="air_quality")[-1] == "withdrawn"
