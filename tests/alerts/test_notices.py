"""What Alertmanager is to be told. tests/kafka/test_alertmanager.py tells a real one."""

import pytest
from watches import Watch

from airmend.engine.batches import Station
from airmend.outputs.alerts import notices
from airmend.outputs.alerts.address import Address
from airmend_models.errors import AirmendError
from airmend_models.pollutants import NO2


def open_labels(watched, *names):
    firing = (notice.labels for notice in watched.notices.values() if not notice.ended_at)
    return sorted(tuple(labels.get(name, "") for name in names) for labels in firing)


def test_following_the_steps_agrees_with_the_state_at_every_hour():
    watch = Watch("abcdef")
    watched, follow = notices.Watch([watch.pipeline], "city"), watch.pipeline.follow

    def follow_both(records, now):
        watched.follow([(derived := follow(records, now)).alerts])
        return derived

    watch.pipeline.follow, kinds = follow_both, set()
    hours = [(15, {})] * 12 + [(80, {"a": None})] * 4 + [(300, {})] * 2 + [(None, {})] * 4 + [(15, {})] * 14
    for level, own in hours:
        watch.hours(1, level, **own)
        (fresh := notices.Watch([watch.pipeline], "city")).refresh()
        assert open_labels(watched, "kind", "station", "band") == open_labels(fresh, "kind", "station", "band")
        kinds.update(open_labels(watched, "kind"))
    assert kinds == {("air_quality",), ("silent",), ("outage",)} and not open_labels(watched)


def test_each_pollutant_and_a_virtual_station_have_labels_of_their_own():
    watches = Watch(), Watch(engine={"pollutant": NO2})
    for watch in watches:
        watch.engine.describe([Station("school", 51.51, -0.09, state="virtual", name="Elm School")])
        watch.hours(12, 15)
        watch.hours(1, 600)
    (watched := notices.Watch([watch.pipeline for watch in watches], "city")).refresh()
    assert open_labels(watched, "virtual", "name", "basis", "pollutant", "band")[-3:] == [
        ("", "", "measured", "pm25", "hazardous"),
        ("true", "Elm School", "estimated", "no2", "above-200"),
        ("true", "Elm School", "estimated", "pm25", "hazardous"),
    ]


def test_a_refresh_comes_less_often_when_very_many_alerts_are_open(monkeypatch):
    watch = Watch()
    watch.hours(12, 15)
    watch.hours(1, 600)
    (watched := notices.Watch([watch.pipeline], "city")).refresh()
    assert not watched.is_due
    watched.refreshed_at -= notices.REFRESH_S + 1
    assert watched.is_due
    monkeypatch.setattr(notices, "REFRESH_S_AN_ALERT", notices.REFRESH_S)
    assert not watched.is_due


def test_a_shard_answers_for_no_alert_of_prometheus_or_of_another_pollutant():
    watched = notices.Watch([Watch().pipeline], "city")
    ours = {"alertname": "AirmendSilent", "service": "city", "kind": "silent", "pollutant": "pm25", "station": "a"}
    others = [ours | {"alertname": "MyOwnRule"}, ours | {"pollutant": "no2"}]
    assert list(map(watched.is_responsible_for, [ours, *others])) == [True, False, False]


@pytest.mark.parametrize("path", ["/am", "/am/", "/am/api/v2/alerts"])
def test_an_address_may_have_a_path(path):
    address = Address.parse(f"https://ada:hunter@example.org:9093{path}")
    assert address.url == "https://example.org:9093/am/api/v2/alerts"
    assert repr(address) == "Address(host='example.org:9093')"


@pytest.mark.parametrize(
    "url",
    ["ada:hunter@host", "ftp://ada:hunter@host", "http://ada:hunter/2@host", "http://ada:12/hunter@host", "http://"],
)
def test_a_url_that_would_be_misread_is_refused_without_being_quoted(url):
    with pytest.raises(AirmendError, match="takes a URL") as refusal:
        Address.parse(url)
    assert "hunter" not in str(refusal.value) and refusal.value.__context__ is None
