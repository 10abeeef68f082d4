import numpy as np
import polars as pl
import pytest
from replays import LATER, START, Replay, readings

from airmend.engine.batches import HOUR_S

GRACE_S = 1800
NETWORK = [f"s{at}" for at in range(20)]


def hours(ids, *which):
    return readings(*((station, hour, 10.0 + hour % 5) for hour in which for station in ids))


def wall(hour, minutes=0):
    return (START + hour) * HOUR_S + minutes * 60


@pytest.fixture
def live(paper):
    """Each hour's readings came ten minutes after its end, up to hour 3."""
    replay = Replay(paper)
    for hour in range(4):
        replay.send(hours(NETWORK, hour), wall(hour + 1, 10))
    return replay


def test_an_hour_is_seen_when_a_quarter_of_the_stations_have_reached_it(live):
    assert live.send(hours(NETWORK[:4], 4), wall(5, 1), START + 2).closed == 2
    assert live.engine.clock.seen == START + 3
    assert live.send(hours(NETWORK[4:5], 4), wall(5, 2)).engine.clock.seen == START + 4


def test_an_hour_closes_before_its_grace_is_over_when_a_later_one_is_seen(paper):
    replay = Replay(paper).send(hours(NETWORK, 0, 1, 2, 3))
    assert replay.send(hours(NETWORK[:4], 4)).closed == 2
    assert replay.send(hours(NETWORK[4:5], 4)).closed == 3


def test_an_hour_closes_when_its_grace_is_over(live):
    assert live.wait(wall(4, 10) + GRACE_S - 1).closed == 2
    assert live.wait(wall(4, 10) + GRACE_S).closed == 3


def test_a_silent_live_feed_closes_an_hour_each_hour_and_a_back_fill_replaces_the_fills(live):
    assert live.wait(wall(9, 39)).closed == 7
    assert live.wait(wall(9, 40)).closed == 8
    assert set(live.table().filter(hour=8)["status"]) == {"filled"}
    assert set(live.send(hours(NETWORK, *range(4, 10)), wall(10, 10)).table()["status"]) == {"observed"}
    assert live.wait(wall(10, 40)).closed == 9


def test_a_replay_that_has_ended_closes_its_last_hour_and_stops(paper):
    assert Replay(paper).send(hours(NETWORK, 0, 1, 2)).wait(LATER + 100 * HOUR_S).closed == 2


def test_a_feed_that_is_always_three_hours_late_has_no_gaps(paper):
    replay = Replay(paper)
    for hour in range(30):
        replay.wait(wall(hour + 4, 9)).send(hours(NETWORK, hour), wall(hour + 4, 10))
    assert set(replay.records()["status"]) == {"observed"}
    assert replay.closed == 28


def test_a_slow_provider_delays_nobody(live):
    for hour in range(4, 12):
        live.send(hours(NETWORK[:8], hour), wall(hour + 1, 10)).send(hours(NETWORK[8:], hour - 3), wall(hour + 1, 10))
        assert live.closed == hour - 1


def test_after_downtime_the_feed_gets_its_grace_and_then_the_missed_time_counts(live):
    live.engine.resume(wall(12))
    assert live.wait(wall(12)).closed == 2
    assert live.send(hours(NETWORK, 4, 5), wall(12, 1)).wait(wall(12, 29)).closed == 4
    assert live.wait(wall(12, 45)).closed == 11


@pytest.mark.parametrize("stamp", [-START, 9000], ids=["1970", "next year"])
@pytest.mark.parametrize("network", [NETWORK, NETWORK[:2]], ids=["twenty", "two"])
def test_one_wrong_stamp_moves_nothing(paper, network, stamp):
    replay = Replay(paper).send(hours(network, 0, 1)).send(hours(network[:1], stamp)).send(hours(network, 2, 3))
    assert replay.closed == 2
    assert set(replay.records()["status"]) == {"observed"}


def test_a_first_stamp_from_1970_does_not_stall_it(paper):
    replay = Replay(paper).send(hours(["odd"], -START)).wait(LATER + GRACE_S)
    assert replay.send(hours(NETWORK, 0, 1, 2), LATER + GRACE_S).closed == 1
    assert replay.records().height == 61


def test_the_last_survivor_keeps_it_going(paper):
    replay = Replay(paper).send(hours(NETWORK, 0, 1)).send(hours(NETWORK[:1], *range(2, 30)))
    assert replay.closed == 28


def test_no_hour_closes_past_the_slowest_partition(paper):
    replay = Replay(paper).send(hours(NETWORK[:10], *range(50)), through=START - 1)
    assert replay.closed is None
    assert set(replay.send(hours(NETWORK[10:], *range(50))).records()["status"]) == {"observed"}


def test_a_jump_closes_the_open_day_and_leaves_the_hours_in_between_unfilled(paper):
    replay = Replay(paper).send(hours(NETWORK, 0, 2)).send(hours(NETWORK, 2000, 2001))
    away = pl.col("status") == "unfilled"
    assert replay.records().filter(away)["hour"].sort().to_list() == [hour for hour in range(3, 2000) for _ in NETWORK]
    assert replay.table().filter(~away).select("hour", "stage").unique().sort("hour").rows() == [
        (0, "live"),
        (1, "daily"),
        (2, "live"),
        (2000, "live"),
        (2001, "live"),
    ]


@pytest.mark.parametrize("delay_min", [5, 40])
def test_stations_that_are_an_hour_ahead_cause_no_fill_at_the_others(paper, delay_min):
    replay, ahead, healthy = Replay(paper), NETWORK[:4], NETWORK[4:12]
    replay.send(hours(NETWORK[:12], -1), wall(0, delay_min)).send(hours(ahead, 0), wall(0, delay_min))
    for hour in range(48):
        for minute in range(0, 60, 5):
            now = wall(hour + 1, minute)
            if minute == delay_min:
                replay.send(hours(ahead, hour + 1), now)
            if minute == delay_min + 5:
                replay.send(hours(healthy[hour in (10, 20, 30) :], hour), now)
            assert (replay.wait(now).closed or 0) <= hour
    fills = replay.records().filter(status="filled", stage="live")
    assert fills.select("station", "hour").rows() == [("s4", 10), ("s4", 20), ("s4", 30)]


@pytest.mark.parametrize("first_minute", [0, -30], ids=["UTC", "India"])
def test_an_hour_that_all_report_early_closes_only_after_it_has_ended(paper, first_minute):
    replay, shift = Replay(paper, grace_s=60), first_minute / 60
    for hour in range(3):
        replay.send(hours(NETWORK, hour + shift), wall(hour, first_minute + 5))
    assert replay.wait(wall(3, first_minute)).closed == 1
    assert replay.wait(wall(3, first_minute + 1)).closed == 2


def test_a_reading_from_just_ahead_of_the_wall_clock_does_not_close_the_running_hour(paper):
    assert Replay(paper).send(hours(NETWORK, 0, 1, 2, 3), wall(2, 50)).closed == 1


@pytest.mark.parametrize(
    ("senders", "at_hour", "ahead_hours"),
    [(3, 30, 5), (3, 30, 240), (3, 30, 720), (3, 30, 8760), (3, 0, 240), (12, 30, 240), (12, 0, 8760)],
)
def test_one_wrong_stamp_each_does_not_move_a_replay(paper, senders, at_hour, ahead_hours):
    replay, network = Replay(paper), NETWORK[:12]
    for hour in range(60):
        if hour == at_hour:
            replay.send(hours(network[:senders], hour + ahead_hours))
        assert replay.send(hours(network, hour)).closed == (hour - 1 if hour else None)
    assert set(replay.wait(LATER + 9 * GRACE_S).records()["status"]) == {"observed"}
    assert replay.closed == 59


def test_a_replay_that_ends_with_one_distant_hour_closes_it_after_the_grace(paper):
    replay = Replay(paper).send(hours(NETWORK, 0, 1)).send(hours(NETWORK, 100))
    assert replay.wait(LATER + GRACE_S - 1).closed == 0
    assert replay.wait(LATER + GRACE_S).closed == 100


def test_a_replay_of_stations_that_report_every_third_hour_keeps_moving(paper):
    assert Replay(paper).send(hours(NETWORK, *range(0, 100, 3))).closed == 98


def test_a_shuffled_replay_reaches_its_last_hour(paper):
    batch = hours(NETWORK, *range(120))
    shuffled = batch.select(np.random.default_rng(0).permutation(len(batch.time)))
    assert Replay(paper).send(shuffled).wait(LATER + GRACE_S).closed == 119


def test_a_replays_last_hour_closes_though_few_stations_reach_it_after_a_gap(paper):
    replay = Replay(paper).send(hours(NETWORK, 0, 1)).send(hours(NETWORK[:5], 4))
    assert replay.closed == 0
    assert replay.wait(LATER + GRACE_S).closed == 4
