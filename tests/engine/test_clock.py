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


def test_an_hour_closes_when_a_quarter_of_the_stations_are_past_it(live):
    assert live.send(hours(NETWORK[:4], 4), wall(4, 20)).closed == 2
    assert live.send(hours(NETWORK[4:5], 4), wall(4, 20)).closed == 3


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


def test_a_jump_closes_the_open_day_and_publishes_nothing_in_between(paper):
    replay = Replay(paper).send(hours(NETWORK, 0, 2)).send(hours(NETWORK, 2000, 2001))
    assert replay.table().select("hour", "stage").unique().sort("hour").rows() == [
        (0, "live"),
        (1, "daily"),
        (2, "live"),
        (2000, "live"),
        (2001, "live"),
    ]
