"""The life of a station-hour, case by case. Hour 0 is midnight in the town."""

import numpy as np
import pytest
from replays import LATER, Replay, readings, steady, story, town, without

from airmend.engine.batches import Station
from airmend_models.profiles import load_profile

STAGES = ("live", "daily")


@pytest.fixture
def three(paper):
    """Three stations, of which A missed hour 5."""
    return Replay(paper, town(*"ABC")).hourly(without(steady("ABC", range(10)), "A", [5]))


def test_a_reading_is_published_before_its_hour_closes(paper):
    replay = Replay(paper).send(readings(("001001", 0, 12.3456789)))
    assert replay.closed is None
    assert story(replay, "001001", 0, "pm25", "status", "method", "lower") == [(12.3456789, "observed", None, None)]


@pytest.mark.parametrize("hour", [3, 9], ids=["closed", "open"])
def test_a_repeat_publishes_nothing_and_the_later_value_wins(three, hour):
    three.send(readings(*[("A", hour, 20.0)] * 1000, ("A", hour, 7.0), ("A", hour, 7.0), ("A", hour, 8.0)))
    assert story(three, "A", hour, "pm25") == [(20.0,), (7.0,), (8.0,)]
    assert three.accepted.repeats == 1001


@pytest.mark.parametrize("value", [-999.0, 9999.0, np.nan, np.inf])
def test_a_sentinel_never_replaces_a_value(three, value):
    three.send(readings(("A", 3, value), ("A", 9, value)))
    assert len(three.accepted.records.time) == 0


def test_a_sentinel_is_a_gap_that_keeps_its_raw_value(three):
    three.send(readings(("A", 10, -999.0))).hourly(steady("BC", [10, 11])).send(readings(("A", 10, 62.0)))
    assert story(three, "A", 10, "status", "raw", "flags") == [
        ("filled", -999, ["implausible"]),
        ("observed", None, []),
    ]


@pytest.mark.parametrize("hour", [3, 9], ids=["closed", "open"])
def test_a_retracted_reading_becomes_a_fill(three, hour):
    three.send(readings(("A", hour, np.nan, {"valid": False}))).hourly(steady("ABC", [10]))
    assert story(three, "A", hour, "status", "raw", "flags")[-1] == ("filled", 20.0, ["retracted"])


def test_a_fill_is_corrected_three_hours_after_midnight(three):
    three.hourly(steady("ABC", range(10, 27)))
    assert story(three, "A", 5, "stage", "gap_hours", "neighbours") == [("live", 1, 2)]
    three.hourly(steady("ABC", [27]))
    assert story(three, "A", 5, "stage") == [("live",), ("daily",)]


@pytest.mark.parametrize(
    ("described", "closes_with"),
    [
        (Station("A", 40.7, -74.0), 31),
        (Station("A", 43.8, 87.6, "Asia/Shanghai"), 18),
        (Station("A", 53.3, -6.3, "Europe/Dublin"), 26),
    ],
    ids=["by longitude", "by zone", "in summer time"],
)
def test_the_day_ends_at_local_standard_midnight(paper, described, closes_with):
    replay = Replay(paper, [described]).hourly(without(steady("A", range(closes_with + 1)), "A", [10]))
    assert story(replay, "A", 10, "stage") == [("live",)]
    assert story(replay.hourly(steady("A", [closes_with + 1])), "A", 10, "stage")[-1] == ("daily",)


def test_a_late_reading_replaces_its_fill_at_once_and_its_neighbours_day_is_redone(paper):
    batch = without(without(steady("ABC", range(40)), "A", [5]), "B", [5])
    replay = Replay(paper, town(*"ABC")).hourly(batch).send(readings(("A", 5, 45.0)))
    assert story(replay, "A", 5, "status")[-1] == ("observed",)
    replay.hourly(steady("ABC", range(40, 80)))
    assert story(replay, "B", 5, "stage") == [("live",), ("daily",), ("daily",)]


def test_a_reading_that_comes_while_its_hour_is_being_filled_gets_no_fill(paper, monkeypatch):
    monkeypatch.setattr("airmend.engine.hours.HOUR_CLOSE_GAPS", 1)
    replay = Replay(paper, town(*"ABCD")).hourly(steady("ABCD", range(3))).hourly(steady("CD", [3]))
    replay.engine.accept(steady("CD", [4]), LATER)
    replay.published.append(replay.engine.advance(LATER))
    replay.send(readings(("B", 3, 33.0)))
    assert [story(replay, station, 3, "status") for station in "AB"] == [[("filled",)], [("observed",)]]


def test_the_end_of_an_outage_redoes_its_days(paper):
    batch = without(steady("A", range(100)), "A", range(20, 60))
    replay = Replay(paper).hourly(batch._replace(value=batch.value + 60 * (np.arange(60) >= 20)))
    live, at_close, redone = story(replay, "A", 23, "pm25")
    assert redone > at_close == live


def test_hours_are_unfilled_after_72_without_any_reading_nearby(profile):
    replay = Replay(profile, town(*"AB")).hourly(steady("AB", [*range(30), 140])).finish()
    hours = replay.table().filter(station="A", status="unfilled")
    assert hours["hour"].to_list() == list(range(29 + 73, 140))
    assert hours.select("pm25", "method", "flags").unique().rows() == [(None, None, ["no_data"])]


def test_a_silent_station_retires_after_its_time_and_comes_back_where_it_was(paper):
    replay = Replay(paper, town(*"BC"), retire_hours=720)
    replay.send(readings(("A", 0, 5.0, {"latitude": 51.5, "longitude": 0.0})))
    replay.send(steady("BC", range(1100)))
    assert "A" not in replay.engine.state.stations.slots
    table = replay.send(readings(("A", 1100, 5.0))).send(steady("BC", range(1100, 1103))).table().filter(station="A")
    assert table["hour"].to_list() == list(range(1102))
    assert table.filter(status="unfilled")["hour"].to_list() == list(range(721, 1100))
    assert table["neighbours"][-1] == 2


def test_a_station_can_be_retired_at_once(three):
    three.engine.describe([Station("A", state="retired")])
    table = three.hourly(steady("BC", range(10, 40))).table().filter(station="A")
    assert table["hour"].max() == 9
    assert story(three, "A", 5, "stage")[-1] == ("daily",)


def test_a_muted_station_is_filled_and_feeds_nobody(three):
    three.engine.describe([Station("A", state="muted")])
    three.send(readings(("A", 10, 500.0), ("C", 10, 22.0))).hourly(steady("BC", [11]))
    three.engine.describe([Station("A", state="active")])
    three.send(readings(("A", 11, 21.0)))
    assert story(three, "A", 10, "status", "raw", "flags") == [("filled", 500.0, ["muted"])]
    assert three.history("B", 10)[0]["pm25"] < 25
    assert story(three, "A", 11, "status") == [("observed",)]


def test_a_late_first_reading_is_followed_by_records_and_preceded_by_none(three):
    three.send(readings(("D", 4, 20.0))).hourly(steady("ABC", [10]))
    assert three.table().filter(station="D")["hour"].to_list() == list(range(4, 10))


def test_a_null_does_not_start_a_station(three):
    assert three.send(readings(("D", 9, np.nan), ("D", 10, -999.0))).finish().table().filter(station="D").is_empty()


def test_half_hour_stations_keep_their_own_start_and_refuse_another(paper):
    replay = Replay(paper).send(readings(("Delhi", 0.5, 80.0), ("Delhi", 2.5, 90.0), ("Delhi", 2.75, 1.0)))
    assert "start at :30" in replay.accepted.refused[2]
    assert replay.finish().table()["hour"].to_list() == [0.5, 1.5, 2.5]


def test_a_moved_station_forgets_its_old_neighbours(profile):
    far = [Station("D", 48.0, 2.0), Station("E", 48.01, 2.01)]
    replay = Replay(profile, town(*"ABC") + far, checks=False)
    for hour in range(60):
        here = {"latitude": 48.005, "longitude": 2.0} if hour >= 50 else {}
        own = [("A", hour, 100.0 if here else 20.0, here)] * (hour < 53)
        replay.send(readings(*own, ("B", hour, 20.0), ("C", hour, 20.0), ("D", hour, 100.0), ("E", hour, 100.0)))
    assert replay.history("A", 58)[0]["pm25"] == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize(
    "wrong", [{50: 0.02}, {50: 0.02, 51: 0.02}, {48: 0.02, 50: 0.02, 52: 0.02}, {50: 0.02, 51: 0.04, 52: 3}]
)
def test_positions_that_too_few_readings_agree_on_change_nothing(profile, wrong):
    stations, batch = town(*"ABC"), without(steady("ABC", range(60)), "A", [55, 56])
    north = [wrong.get(hour, 0) for hour in (batch.time - batch.time[0]) // 3600]
    own = np.where(batch.station == "A", 1, np.nan)
    placed = batch._replace(latitude=own * stations[0].latitude + north, longitude=own * stations[0].longitude)
    tables = (Replay(profile, stations).hourly(version).finish().table() for version in (placed, batch))
    assert next(tables).equals(next(tables))


def test_the_interval_reaches_up_to_a_leap_that_silence_follows(profile):
    clean = without(steady("ABCD", range(60), level=1.9), "A", range(40, 60))
    replay = Replay(profile, town(*"ABCD")).send(readings(("A", 40, 320.04)), through=0).hourly(clean).finish()
    assert story(replay, "A", 40, "flags")[-1] == (["spike"],)
    learned = profile.version.startswith("learned")
    for hour in (41, 52):
        assert story(replay, "A", hour, "stage", "upper") == [(stage, 320.1 if learned else None) for stage in STAGES]
        assert all(pm25 < 10 for (pm25,) in story(replay, "A", hour, "pm25"))
    assert all((upper or 0) < 20 for (upper,) in story(replay, "A", 53, "upper"))


def test_neighbours_are_found_across_the_date_line_and_not_at_zero_zero(paper):
    places = [Station("W", -16.8, 179.99), Station("E", -16.8, -179.99), Station("X", 0, 0), Station("Y", 0, 0)]
    replay = Replay(paper, places).hourly(steady("WEXY", [0])).hourly(steady("EY", [1, 2]))
    assert story(replay, "W", 1, "neighbours") == [(1,)]
    assert story(replay, "X", 1, "neighbours") == [(0,)]


def test_stations_past_the_limit_are_refused(paper):
    replay = Replay(paper, max_stations=2).send(steady("ABC", [0]))
    assert list(replay.accepted.refused) == [2]
    assert replay.records()["station"].to_list() == ["A", "B"]


def test_slots_are_used_again_as_stations_come_and_go(paper):
    replay = Replay(paper, retire_hours=720)
    for month in range(6):
        replay.send(steady([f"{month}-{at}" for at in range(3)], range(month * 500, month * 500 + 500)))
    assert len(replay.engine.state.stations) <= 9


def test_revisions_keep_growing_after_the_state_is_lost(paper):
    first, again = (Replay(paper).send(readings(("A", 0, 1.0)), now).records() for now in (1.8e9, 1.8e9 + 1))
    assert again["revision"][0] > first["revision"][0]


def test_a_farther_station_steps_in_when_the_nearest_are_all_silent():
    ids = [f"s{at}" for at in range(20)]
    row = [Station(station, 51.0 + 0.01 * at, 0.0) for at, station in enumerate(ids)]
    wave = [(station, hour, 40 + 25 * np.sin(hour / 5)) for hour in range(130) for station in ids]
    batch = readings(*(each for each in wave if each[1] < 110 or each[0] in ids[-2:]))
    replay = Replay(load_profile(), row).send(batch)
    assert replay.history("s0", 118)[0]["pm25"] == pytest.approx(40 + 25 * np.sin(118 / 5), abs=3)
