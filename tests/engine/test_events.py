"""Mutes, moves and retirements, dated or not. Hour 0 is midnight in the town."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from replays import LATER, START, Replay, event, patchy, readings, steady, story, town, without
from watches import Watch, told

from airmend.engine.batches import Records, Station, hour_of
from airmend.engine.corrections import Span
from airmend.engine.stations import MOST_EVENTS

MUTE, UNMUTE = Station("A", state="muted"), Station("A", state="active")
FAR = {"latitude": 48.0, "longitude": 2.0}


def muted_hours(replay, station="A"):
    return replay.table().filter(pl.col("flags").list.contains("muted"), station=station)["hour"].to_list()


def reasons(replay):
    """The reason of each station-hour's last revision, where it has one."""
    records = Records.join(replay.published)
    last = dict(zip(zip(records.station, hour_of(records.time) - START, strict=True), records.reason, strict=True))
    return {key: reason for key, reason in last.items() if reason}


def count(replay):
    return sum(len(records.time) for records in replay.published)


@pytest.fixture
def three(paper):
    return Replay(paper, town(*"ABC")).hourly(steady("ABC", range(10)))


def test_a_late_mute_fills_its_hours_at_once_and_an_unmute_brings_the_readings_back(three):
    three.describe(event("A", 3.5, 5.25, state="muted", reason="calibration"))
    assert muted_hours(three) == [3, 4, 5]
    assert story(three, "A", 4, "status", "raw")[-1] == ("filled", 21.0)
    three.describe(event("A", 4, 5, state="active"))
    assert muted_hours(three) == [3, 5]
    assert story(three, "A", 4, "status", "pm25", "raw")[-1] == ("observed", 21.0, None)
    assert reasons(three) == {("A", 3): "calibration", ("A", 5): "calibration"}


def test_a_half_hour_station_is_muted_in_the_hours_that_the_span_touches(paper):
    replay = Replay(paper, [event("A", 2, 3, state="muted")]).send(steady("A", np.arange(6) + 0.5)).finish()
    assert muted_hours(replay) == [1.5, 2.5]


@pytest.mark.parametrize("other", [("A", 4, np.nan, {"valid": False}), ("A", 4, -999.0), ("A", 4, 7.0)])
def test_what_follows_a_muted_reading_counts_as_it_would_have_without_the_mute(paper, three, other):
    plain = Replay(paper, town(*"ABC")).hourly(steady("ABC", range(10))).send(readings(other))
    three.describe(event("A", 4, 5, state="muted")).send(readings(other)).describe(event("A", 0, state="active"))
    assert_frame_equal(three.finish().table(), plain.finish().table())


def test_a_calibration_that_is_uploaded_after_the_unmute_stays_muted(three):
    three.describe(MUTE).hourly(steady("BC", [10, 11, 12])).describe(UNMUTE)
    three.send(readings(*(("A", hour, 400.0) for hour in (10, 11, 12)))).hourly(steady("ABC", [13, 14]))
    assert muted_hours(three) == [10, 11, 12]
    assert three.table()["pm25"].max() < 30


def test_an_undated_mute_leaves_the_hours_before_it_alone(paper):
    replay = Replay(paper, town(*"ABC")).hourly(without(steady("ABC", range(10)), "A", [5])).describe(MUTE)
    assert story(replay.send(steady("A", [5])), "A", 5, "status")[-1] == ("observed",)


@pytest.mark.parametrize("through", [START - 1, START + 4, None], ids=["none closed", "behind", "level"])
def test_undated_events_cover_the_same_hours_however_far_a_shard_has_got(paper, through):
    replay = Replay(paper, town(*"ABC"))
    for description, hours in (UNMUTE, range(10)), (MUTE, [10, 11]), (UNMUTE, [12, 13]):
        replay.engine.describe([description])
        replay.send(steady("ABC", hours), through=through)
    assert muted_hours(replay.finish()) == [10, 11]


def test_a_station_counts_as_muted_only_while_the_clock_is_in_the_span(three):
    three.describe(event("A", 12, 14, state="muted"))
    stations = three.engine.state.stations
    shown = [three.send(steady("ABC", [hour])) and stations.muted[stations.slots["A"]] for hour in range(10, 16)]
    assert shown == [False, False, True, True, False, False]


def test_an_open_ended_unmute_or_move_gives_its_reason_to_its_first_hour(three):
    three.describe(event("A", 2, state="muted", reason="fault"), event("A", 4, state="active", reason="repaired"))
    three.describe(event("B", 7, reason="new roof", **FAR))
    assert reasons(three) == {("A", 2): "fault", ("A", 3): "fault", ("A", 4): "repaired", ("B", 7): "new roof"}


def test_a_history_with_its_events_sent_twice_publishes_and_keeps_nothing_new(paper):
    replay = Replay(paper)

    def send_history():
        replay.describe(*(Station(one.id, one.latitude, one.longitude, state="active") for one in town(*"ABC")))
        replay.describe(event("B", 3, 8, state="muted", reason="wasps")).hourly(steady("ABC", range(10)))
        replay.describe(MUTE).hourly(steady("ABC", [10, 11])).describe(UNMUTE, event("B", 5, 6, state="active"))
        replay.describe(event("C", 11, **FAR), event("B", 13, state="muted"), Station("A", 52.0, 0.0))
        state = replay.hourly(steady("ABC", range(12, 16))).engine.state
        return count(replay), list(state.corrections.spans), [state.stations.life(station) for station in "ABC"]

    assert send_history() == send_history()


def test_events_past_the_limit_are_refused_but_a_mute_can_still_be_lifted(three):
    three.describe(MUTE, *(event("A", 100 + 2 * at, 101 + 2 * at, state="muted") for at in range(MOST_EVENTS)))
    assert list(three.refused) == [MOST_EVENTS] and "5,000 for each station" in three.refused[MOST_EVENTS]
    three.hourly(steady("ABC", [10])).describe(UNMUTE).hourly(steady("ABC", [11, 12]))
    assert muted_hours(three) == [10]


def test_old_hours_are_left_to_a_restatement_within_the_hours_that_have_records(paper):
    replay = Replay(paper, town(*"AB")).send(steady("AB", range(901)))
    spans = replay.describe(event("A", 890, 895, state="muted"), event("B", 2000, **FAR)).engine.state.corrections.spans
    assert not spans
    replay.describe(event("A", -9000, 10, state="muted"), event("B", 600, 700, state="muted"))
    firsts = {"A": START, "B": START + 600 - 144}
    expected = [Span(station, first, replay.engine.closed, remembered=True) for station, first in firsts.items()]
    assert replay.engine.state.corrections.spans == expected
    assert muted_hours(replay, "B") == list(range(replay.closed - 215, 700))


def test_a_dated_move_takes_effect_in_its_hour(paper):
    others = [Station("D", 48.0, 2.01), Station("E", 48.01, 2.0)]
    replay = Replay(paper, [*town(*"ABC"), *others, event("A", 50, **FAR)], checks=False)
    for hour in range(60):
        own = [("A", hour, 20.0 if hour < 50 else 100.0)] * (hour not in (49, 55))
        replay.send(readings(*own, ("B", hour, 20.0), ("C", hour, 20.0), ("D", hour, 100.0), ("E", hour, 100.0)))
    assert [replay.history("A", hour)[-1]["pm25"] for hour in (49, 55)] == [20, 100]


def test_a_dated_retirement_ends_the_records_with_its_hour(paper):
    replay = Replay(paper, [*town(*"AB"), event("A", 20, state="retired")])
    table = replay.send(without(steady("AB", range(50)), "A", range(10, 40))).finish().table()
    assert table.filter(station="A")["hour"].to_list() == [*range(20), *range(40, 50)]


def test_a_stations_life_tells_a_new_engine_all_that_happened(profile):
    live = Replay(profile, [*town(*"ABC"), Station("C", timezone="Asia/Tokyo")])
    sent = []
    for hour in range(80):
        place = FAR if hour >= 30 else {"latitude": 51.49, "longitude": -0.1}
        own = [("D", hour, 25.0 + hour % 4, place)] * (hour not in (20, 60))
        sent += [*own, *((station, hour, 20.0 + hour % 5) for station in "ABC"[: 3 - (45 <= hour < 70)])]
        live.send(readings(*(row for row in sent if row[1] == hour)))
        live.describe(*{10: [MUTE], 13: [UNMUTE], 50: [Station("C", state="retired")]}.get(hour, []))
    stations = live.engine.state.stations
    lives = [description for station in stations.known() for description in stations.life(station)]
    assert stations.life("D")[1:] == [event("D", 30, **FAR)]
    fresh = Replay(profile, lives).send(readings(*(row[:3] for row in sent))).finish()
    columns = "station", "hour", "status", "flags", "raw"
    assert_frame_equal(fresh.table().select(columns), live.finish().table().select(columns))
    assert fresh.history("D", 60)[-1] | {"revision": 0} == live.history("D", 60)[-1] | {"revision": 0}


@given(st.integers(0, 10_000))
def test_mutes_that_come_early_on_time_or_late_end_as_in_a_station_list_through_restarts(profile, seed):
    stations, batch = patchy(seed, hours=150)
    rng, hours = np.random.default_rng(seed), hour_of(batch.time) - START
    starts = np.sort(rng.uniform(-3, 140, 8))
    arrivals = np.clip(starts + rng.choice([-30, 0, 5, 45], 8), 0, 145) // 5 * 5
    states = rng.choice(["muted"] * 3 + ["active"], 8).tolist()
    events = [
        (arrival, event(f"s{rng.integers(3)}", start, start + rng.uniform(0.5, 20), state=state, reason=f"why {start}"))
        for arrival, start, state in sorted(zip(arrivals, starts, states, strict=True))
    ]
    stream = Replay(profile, stations)
    for hour in stream.restarting(range(0, 150, 5), rng, 0.2):
        stream.send(batch.select(hours // 5 == hour // 5))
        stream.engine.describe([one for arrival, one in events if arrival == hour])
    listed = Replay(profile, [*stations, *(one for _, one in events)]).send(batch).finish()
    assert_frame_equal(stream.finish().table(), listed.table(), check_exact=True)
    assert reasons(stream) == reasons(listed) != {}


def test_a_mute_that_was_stored_without_a_date_goes_on_and_can_be_lifted(three):
    state = three.describe(MUTE).hourly(steady("ABC", [10, 11])).engine.state
    state.stations.replace_description(Station("A", 51.5, -0.1, state="muted"))
    added = "lives", "events/", "first_hour", "retire_hours"
    three.restart([{key: entry[key] for key in entry if not any(map(key.count, added))} for entry in state.snapshot()])
    three.hourly(steady("ABC", [12])).send(readings(("A", 3, 9.0))).describe(UNMUTE).hourly(steady("ABC", [13, 14]))
    assert muted_hours(three) == [10, 11, 12]
    assert story(three, "A", 3, "pm25")[-1] == (9.0,)
    assert muted_hours(three.describe(event("A", 10, 11, state="active")).wait(LATER)) == [11, 12]


def test_an_alert_is_withdrawn_when_a_later_event_mutes_its_readings():
    watch = Watch()
    watch.hours(6, 15)
    assert told(watch.hours(3, 15, a=60), "state", kind="air_quality")[0] == "firing"
    watch.engine.describe([event("a", 6, 9, state="muted")])
    assert told(watch.send(), "state", "reason", kind="air_quality") == [("resolved", "withdrawn")]


def test_a_calibration_that_is_uploaded_after_the_unmute_raises_no_alert():
    watch = Watch()
    watch.hours(6, 15)
    watch.engine.describe([Station("a", state="muted")])
    watch.hours(3, 15, a=None, close=False)
    watch.engine.describe([Station("a", state="active")])
    watch.send(*(("a", hour, 200.0 + hour) for hour in (6, 7, 8)))
    watch.hours(3, 15)
    assert not watch.alerts
