"""A live feed alerts however late it is, and a replay or a backlog pages nobody on its way to the present."""

import math

import pytest
from watches import Watch, told

TWELVE = "abcdefghijkl"
AIR = {"kind": "air_quality"}


def catch_up(watch, levels, **own):
    """Sends an hour for each level while no time passes, the last of them as late as the feed usually is."""
    usual, alerts = watch.late_h, []
    for behind, level in reversed(list(enumerate(reversed(levels)))):
        watch.late_h = usual + behind
        alerts += watch.hours(1, level, close=False, **own)
    return alerts


def with_punctual_stations(watch, count, level, **punctual):
    """The next hours of a feed that is 5 h late, but for some stations."""
    alerts = []
    for _ in range(count):
        alerts += watch.hours(1, level, close=False, **dict.fromkeys(punctual))
        hour = watch.hour + 5
        alerts += watch.send(*((id, hour, pm25 + 0.2 * (hour % 2)) for id, pm25 in punctual.items() if pm25))
    return alerts


@pytest.mark.parametrize("grace_s", [0, 1800, 7200])
@pytest.mark.parametrize("late_h", [0, 5, 22])
def test_smoke_alerts_as_it_arrives_and_says_how_old_it_is(late_h, grace_s):
    watch = Watch(late_h=late_h, engine={"grace_s": grace_s})
    assert watch.hours(12, 15) == []
    watch.restart()
    ((band, age, summary),) = told(watch.hours(1, 400, close=False), "band", "age_hours", "summary", station="a")
    assert (band, age) == ("very-unhealthy", late_h)
    assert summary.endswith(f"(as of {late_h} h ago)" if late_h else "µg/m³")


def test_a_feed_whose_delay_varies_alerts():
    watch = Watch()
    for hour in range(12):
        watch.late_h = 5 + 0.9 * (hour % 2)
        watch.hours(1, 400 if hour == 11 else 15)
    assert told(watch.alerts, "station", **AIR) == list("abcd")


def test_a_late_feed_reports_its_monitors():
    watch = Watch(late_h=9)
    watch.hours(24, 12)
    for hour in range(8):
        watch.hours(1, 12 + hour % 3, a=999.9, b=None, wobble=0)
    watch.hours(6, None)
    fired = told(watch.alerts, "kind", "station", "age_hours", state="firing")
    assert fired == [("stuck", "a", 9), ("silent", "b", 9), ("outage", None, 9)]


def test_a_punctual_stations_outage_among_late_ones_alerts():
    watch = Watch(TWELVE, late_h=5)
    assert with_punctual_stations(watch, 12, 15, a=15, b=15) == []
    assert told(with_punctual_stations(watch, 20, 15, a=None, b=15), "kind", "station") == [("silent", "a")]
    assert told(with_punctual_stations(watch, 1, 15, a=15, b=15), "reason") == ["returned"]


def test_a_punctual_stations_smoke_does_not_wait_for_the_late_ones():
    watch = Watch(TWELVE, late_h=5)
    with_punctual_stations(watch, 12, 15, a=15, b=15)
    assert with_punctual_stations(watch, 1, 15, a=400, b=15) == []
    assert told(with_punctual_stations(watch, 1, 15, a=380, b=15), "station", "age_hours") == [("a", 0)]


def test_a_punctual_stations_spike_among_late_ones_pages_nobody():
    watch = Watch(TWELVE, late_h=5)
    for hour in range(24):
        with_punctual_stations(watch, 1, 15, a=400 if hour == 12 else 15, b=15)
    assert watch.alerts == []


@pytest.mark.parametrize("late_h", [5, 12, 20])
def test_a_late_station_among_punctual_ones_alerts(late_h):
    watch = Watch()
    for hour in range(40):
        watch.hours(1, 15, a=None)
        watch.send(("a", hour - late_h, (400 if hour >= 37 else 15) + hour % 2))
    # Nobody shares its smoke, so it waits an hour for the checks.
    assert told(watch.alerts, "station", "basis", "age_hours", **AIR)[0] == ("a", "measured", late_h + 1)


def test_a_feed_that_falls_behind_for_good_goes_on_alerting():
    watch = Watch()
    watch.hours(12, 15)
    watch.hours(8, None)
    for hour in range(12, 20):
        watch.hours(1, None)
        watch.send(*((station, hour, (400 if hour == 19 else 15) + hour % 2) for station in "abcd"))
    assert told(watch.alerts, "station", "age_hours", basis="measured") == [(station, 8) for station in "abcd"]


@pytest.mark.parametrize("late_h", [0, 5])
@pytest.mark.parametrize("downtime", [False, True])
def test_a_replay_or_a_backlog_pages_nobody_on_its_way_to_the_present(late_h, downtime):
    watch = Watch(scale="eea", late_h=late_h)
    if downtime:
        watch.hours(12, 15)
        watch.restart()
        watch.engine.resume(watch.now + 40 * 3600)
    watch.late_h = late_h + 10
    catch_up(watch, [15] * 20 + [300] * 10, a=None)
    watch.late_h = late_h
    catch_up(watch, [300] * 6 + [15] * 4)
    assert watch.alerts + watch.hours(3, 15) == []


def test_a_sources_backlog_pages_nobody_for_smoke_that_has_gone():
    watch = Watch(scale="eea")
    watch.hours(12, 15)
    watch.hours(20, None)
    for hour in range(12, 32):
        watch.send(*((station, hour, (300 if hour < 28 else 15) + hour % 2) for station in "abcd"), close=False)
    assert told(watch.alerts, "kind", "state") == [("outage", "firing"), ("outage", "resolved")]


def test_a_replay_that_ends_in_a_late_feeds_smoke_alerts_once_it_has_come_to_rest():
    watch = Watch(late_h=5)
    assert catch_up(watch, [15] * 30 + [400] * 3) == []
    assert not watch.pipeline.status().alerting
    assert told(watch.send(), "station", "band") == [(station, "hazardous") for station in "abcd"]
    assert watch.pipeline.status().alerting


def test_a_feed_that_is_days_old_pages_nobody_unless_asked_to():
    quiet, asked = Watch(late_h=100), Watch(late_h=100, max_age_h=math.inf)
    assert quiet.hours(12, 15) + quiet.hours(4, 400, a=None) == []
    alerts = asked.hours(12, 15) + asked.hours(4, 400, a=None)
    assert set(told(alerts, "kind", "age_hours")) == {("air_quality", None), ("silent", None)}


def test_a_stated_age_limit_holds_for_a_live_feed_too():
    watch = Watch(late_h=5, max_age_h=6)
    assert watch.hours(12, 15) + watch.hours(4, 400, a=None) == []
