import pytest
from watches import Watch, told

from airmend.engine.batches import Station

MANY = [Station(f"s{number}", 50 + number // 20 / 50, number % 20 / 50) for number in range(200)]


def test_a_station_falls_silent_and_returns():
    watch = Watch()
    assert watch.hours(6, 15) + watch.hours(2, 15, a=None) == []
    assert told(watch.hours(9, 15, a=None), "id", "state") == [("silent|a|2015-08-20T06:00:00Z", "firing")]
    assert told(watch.hours(1, 15, close=False), "id", "reason") == [("silent|a|2015-08-20T06:00:00Z", "returned")]


def test_a_station_that_is_always_late_is_silent_only_when_later_than_usual():
    watch = Watch()
    watch.hours(5, 15, a=None)
    for _ in range(30):
        watch.hours(1, 15, a=None)
        watch.send(("a", watch.hour - 5, 15 + watch.hour % 2))
    assert watch.alerts + watch.hours(2, 15, a=None) == []
    assert told(watch.hours(2, 15, a=None), "kind", "station") == [("silent", "a")]


def test_a_station_that_uploads_twice_a_day_is_soon_left_in_peace():
    watch = Watch()
    for upload in range(8):
        alerts = watch.hours(12, 15, a=None)
        alerts += watch.send(*(("a", watch.hour - back, 15 + back) for back in range(12)))
        assert upload < 3 or alerts == []


def test_one_back_fill_does_not_become_a_usual_delay():
    watch = Watch()
    watch.hours(6, 15)
    watch.hours(20, 15, a=None)
    watch.send(*(("a", watch.hour - back, 15 + back) for back in range(20)))
    watch.hours(2, 15)
    assert told(watch.hours(3, 15, a=None), "kind", "state") == [("silent", "firing")]


def test_98_percent_falling_silent_is_one_alert_and_stragglers_get_their_own():
    watch = Watch(MANY)
    watch.hours(8, 15)
    outage = watch.hours(12, None, s0=15, s1=15, s2=15, s3=15)
    assert told(outage, "kind", "state", "stations", "since") == [("outage", "firing", 196, "2015-08-20T08:00:00Z")]
    back = watch.hours(1, 15, s8=None, s9=None) + watch.hours(4, 15, s9=None)
    assert told(back, "id", "state") == [(outage[0]["id"], "resolved"), ("silent|s9|2015-08-20T08:00:00Z", "firing")]


def test_total_silence_is_one_alert_even_for_two_stations():
    watch = Watch("ab")
    watch.hours(8, 15)
    assert told(watch.hours(10, None) + watch.hours(1, 15), "kind", "state") == [
        ("outage", "firing"),
        ("outage", "resolved"),
    ]


def test_retiring_a_silent_station_resolves_its_alert():
    watch = Watch()
    watch.hours(3, 15)
    watch.hours(5, 15, a=None)
    watch.engine.describe([Station("a", state="retired")])
    assert told(watch.hours(5, 15, a=None), "kind", "reason") == [("silent", "retired")]


def test_a_stuck_sensor_is_reported_as_stuck_and_not_as_smoke():
    watch = Watch()
    watch.hours(24, 12)
    for hour in range(12):
        watch.hours(1, 12 + hour % 3, a=999.9, wobble=0)
    watch.hours(3, 12)
    assert told(watch.alerts, "kind", "state") == [("stuck", "firing"), ("stuck", "resolved")]


@pytest.mark.parametrize("after_h", [2400, 2401])
def test_a_jump_of_the_clock_resolves_the_alerts_of_stations_that_are_gone(after_h):
    watch = Watch("abcde")
    watch.hours(24, 12)
    for hour in range(6):
        watch.hours(1, 12 + hour % 3, a=999.9, b=40 + 5 * hour, wobble=0)
    firing = {alert["id"] for alert in watch.alerts}
    assert {name.split("|")[0] for name in firing} == {"stuck", "air_quality"}
    watch.hour = after_h + 100  # the readings that follow are too old to raise alerts
    watch.send(*((station, hour, 12 + hour % 3) for hour in range(after_h, after_h + 30) for station in "cde"))
    assert set(told(watch.alerts, "id", state="resolved")) == firing
