import pytest
from replays import readings
from watches import Watch, told

from airmend.engine.batches import Records, Station

FIGURES = "date", "pm25", "observed_pm25", "hours", "observed_hours", "observed_share"


def day_without_its_peak():
    watch = Watch()
    watch.hours(18, 10, wobble=1)
    watch.hours(6, 30, a=None, wobble=1)
    return watch


def test_a_day_is_published_when_it_closes_with_its_gaps_filled():
    watch = day_without_its_peak()
    watch.hours(2, 10)
    assert watch.days == []
    watch.hours(1, 10)
    assert told(watch.days, *FIGURES, station="a") == [("2015-08-20", 15.5, 10.5, 24, 18, 0.75)]
    assert told(watch.days, *FIGURES, station="b") == [("2015-08-20", 15.5, 15.5, 24, 24, 1)]


def test_a_day_is_published_again_only_when_an_hour_changes_it():
    watch = day_without_its_peak()
    watch.hours(3, 10)
    watch.send(("a", 20, 54))
    watch.send(("a", 2, 10.1))
    watch.hours(48, 10)
    first, second = told(watch.days, "pm25", "observed_hours", "revision", station="a", date="2015-08-20")
    assert (first[:2], second[:2]) == ((15.5, 18), (16.5, 19))
    assert second[2] > first[2]


def test_the_end_of_the_input_closes_a_part_of_a_day():
    watch = Watch()
    watch.hours(30, 10, wobble=2)
    for records in watch.engine.finish(watch.now):
        watch.follow(records)
    assert told(watch.days, "date", "pm25", "hours", station="a") == [("2015-08-20", 11, 24), ("2015-08-21", 11, 6)]


def test_the_days_before_a_jump_of_months_are_not_lost():
    watch = Watch()
    watch.hours(25, 10)
    watch.hour += 2000
    watch.hours(2, 10, close=False)
    assert told(watch.days, "date", "hours", station="a")[0] == ("2015-08-20", 24)


@pytest.mark.parametrize(
    ("longitude", "zone", "starts"),
    [
        (77.2, "Asia/Kolkata", -5.5),
        (-122.3, "America/Los_Angeles", 8),
        (174.8, None, -12),
        (-157.8, None, 11),
        (-157.4, "Pacific/Kiritimati", -14),
    ],
)
def test_days_are_local_standard_days(longitude, zone, starts):
    watch = Watch([Station("a", 10, longitude, zone)])
    watch.hour = 500
    watch.take(readings(*(("a", starts + hour, 10 * (1 + hour // 24) + hour % 2) for hour in range(60))))
    assert told(watch.days, "date", "pm25", "hours") == [("2015-08-20", 10.5, 24), ("2015-08-21", 20.5, 24)]


def day_with_a_spike():
    watch = Watch()
    watch.hours(12, 10, wobble=1)
    watch.hours(1, 10, a=250)
    watch.hours(1, 10, a=None)
    watch.hours(1, 10, a=-999)
    watch.hours(12, 10, wobble=1)
    return watch


def test_the_reported_mean_has_every_reading_flagged_or_not_and_no_fill_or_sentinel():
    figures = "pm25", "hours", "observed_hours", "reported_pm25", "reported_hours"
    assert told(day_with_a_spike().days, *figures, station="a") == [(10.5, 23, 21, 21.4, 22)]


def revise_and_close(watch, *row):
    """In one step, so that the reading is never published without its flag."""
    watch.hour += 1
    others = [(station, watch.hour, 10 + watch.hour % 2) for station in "abcd"]
    records = [watch.engine.accept(readings(row, *others), watch.now).records]
    records += iter(lambda: watch.engine.advance(watch.now + 2000), None)
    watch.follow(Records.join(records))


@pytest.mark.parametrize("stored_with_reported_means", [True, False])
def test_a_day_is_published_again_when_only_its_reported_mean_changes(stored_with_reported_means):
    watch = day_with_a_spike()
    if not stored_with_reported_means:
        without_reported_means(watch)
    revise_and_close(watch, "a", 12, 470)
    assert told(watch.days, "pm25", "reported_pm25", station="a") == [(10.5, 21.4), (10.5, 31.4)]


def without_reported_means(watch):
    watch.changelog = [
        {name: each for name, each in entry.items() if "reported" not in name} for entry in watch.changelog
    ]
    watch.restart()


def test_state_that_was_stored_without_reported_means_publishes_no_day_twice():
    watch = day_with_a_spike()
    without_reported_means(watch)
    watch.send(("b", 13, 10.9))  # moves a's fill of that hour, but not its mean
    watch.hours(48, 10, wobble=1)
    assert told(watch.days, "date", station="a") == ["2015-08-20", "2015-08-21", "2015-08-22"]


def test_only_a_virtual_stations_messages_say_virtual():
    watch = Watch()
    watch.engine.describe([Station("school", 51.51, -0.1, state="virtual")])
    watch.hours(24, 10)
    watch.hours(3, 400)
    for messages in watch.days, watch.alerts:
        said = {one["station"]: one.get("virtual", "nothing") for one in messages}
        assert said == dict.fromkeys("abcd", "nothing") | {"school": True}
