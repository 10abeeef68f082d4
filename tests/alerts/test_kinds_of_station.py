"""Stations whose alerts are turned off, and virtual ones."""

from replays import town
from watches import Watch, told

from airmend.engine.batches import Station

SCHOOL = Station("school", 51.51, -0.09, state="virtual")


def describe(watch, *stations):
    before = len(watch.alerts)
    watch.engine.describe(list(stations))
    watch.send()
    return watch.alerts[before:]


def test_a_station_with_alerts_off_raises_none_about_the_air_but_can_still_be_silent():
    watch = Watch()
    describe(watch, Station("a", alerts=False))
    watch.hours(12, 15)
    assert told(watch.hours(2, 300), "station", previous_band=None) == ["b", "c", "d"]
    assert told(watch.hours(4, 300, a=None), "kind", station="a") == ["silent"]


def test_turning_alerts_off_resolves_an_open_one_and_turning_them_on_fires_at_once():
    watch = Watch()
    watch.hours(12, 15)
    [opened] = told(watch.hours(1, 600), "id", station="a")
    assert told(describe(watch, Station("a", alerts=False)), "id", "state", "reason") == [
        (opened, "resolved", "disabled")
    ]
    watch.restart()
    assert told(describe(watch, Station("a", alerts=True)), "station", "state", "band") == [
        ("a", "firing", "hazardous")
    ]
    describe(watch, Station("a", alerts=False))
    assert told(watch.hours(2, 600) + watch.open_alerts(), "id", station="a") == []
    assert told(describe(watch, Station("a", alerts=True)), "station", "state") == [("a", "firing")]


def with_school():
    watch = Watch()
    describe(watch, SCHOOL)
    assert watch.hours(12, 15) == []
    return watch


def test_smoke_at_a_virtual_station_is_plainly_an_estimate_until_it_clears():
    watch = with_school()
    fired = watch.hours(1, 600)
    [alert] = [each for each in fired if each["station"] == "school"]
    assert (alert["basis"], alert["virtual"], alert["band"]) == ("estimated", True, "hazardous")
    assert alert["summary"].startswith("Virtual station, with no monitor. Hazardous: estimated NowCast")
    assert alert["lower"] < alert["pm25"] < alert["upper"]
    assert not any(each.get("virtual") for each in fired if each is not alert)
    later = told(watch.hours(14, 15), "id", "virtual", "basis", "reason", station="school")
    assert later[-1] == (alert["id"], True, "estimated", "cleared")


def test_virtual_stations_are_never_silent_and_are_no_part_of_an_outage():
    watch = Watch("abcdef")
    places = [
        Station(f"v{at}", each.latitude + 0.01, each.longitude, state="virtual")
        for at, each in enumerate(town(*"abcdef"))
    ]
    describe(watch, *places)
    assert watch.hours(12, 15) == []
    assert told(watch.hours(5, None, a=15, b=15), "kind", "stations") == [("outage", 4)]
    assert watch.pipeline.status().states["silent"] == 4


def test_a_first_reading_takes_a_virtual_stations_alert_over():
    watch = with_school()
    [opened] = told(watch.hours(1, 600), "id", station="school")
    watch.stations = [*watch.stations, SCHOOL]
    [*_, alert] = [each for each in watch.hours(3, 600) if each["station"] == "school"]
    assert (alert["id"], alert["basis"], alert.get("virtual")) == (opened, "measured", None)
