"""What the estimators see of a station's other instruments."""

import json
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from replays import LATER, START, Replay, event, readings, steady, town
from sampled import SEEDS, STATIONS, every, samples_of, untidy
from sources import read, write

from airmend.engine.batches import hour_of
from airmend.engine.companions import keys_of
from airmend.engine.window import HISTORY_HOURS
from airmend_models.pollutants import NO2, PM10, PM25


def shown(replay, station, pollutant=PM10):
    """By hours after START."""
    state, companions = replay.engine.state, replay.engine.network().companions
    values = companions.values[state.stations.slots[station], companions.pollutants.index(pollutant)]
    return {state.window.origin + at - START: values[at] for at in np.flatnonzero(~np.isnan(values)).tolist()}


def send(replay, *rows, pollutant=PM10):
    assert replay.engine.accept_companions(pollutant, readings(*rows), LATER) == {}
    return replay.wait(LATER)


def send_samples(replay, messages, pollutant=PM10):
    return replay.engine.accept_companions(pollutant, samples_of(messages), LATER)


@pytest.fixture
def running(paper):
    """Its last closed hour is 8."""
    return Replay(paper, town(*"ABC")).send(steady("ABC", range(10)))


def test_a_network_that_sends_one_pollutant_keeps_nothing_for_the_others(running):
    assert running.engine.accept_companions(PM10, readings(), LATER) == {}
    assert running.engine.network().companions is None
    assert not [name for entry in running.engine.state.snapshot() for name in entry if "companions/" in name]


def test_an_hour_shows_once_it_has_closed(running):
    send(running, ("A", 8, 1), ("A", 9, 2), ("A", 10, 3))
    send(running, ("A", 9, 7), pollutant=NO2)
    assert (shown(running, "A"), shown(running, "A", NO2)) == ({8: 1}, {})
    running.send(steady("ABC", [10]))
    assert (shown(running, "A"), shown(running, "A", NO2), shown(running, "B")) == ({8: 1, 9: 2}, {9: 7}, {})


@pytest.mark.parametrize("first", [0, 10])
def test_values_replace_retractions_remove_and_sentinels_change_nothing(running, first):
    send(running, *(("A", first + hour, 5) for hour in range(4)))
    later = [(0, 6), (1, -999), (2, np.nan), (3, 5, {"valid": False}), (4, -999), (5, 1), (5, 2)]
    send(running, *(("A", first + hour, *rest) for hour, *rest in later)).send(steady("ABC", range(10, 20)))
    assert shown(running, "A") == {first: 6, first + 1: 5, first + 2: 5, first + 5: 2}


def test_companions_make_no_record_move_no_clock_and_add_no_station(running):
    before = running.records().height
    send(running, *((station, hour, 5) for hour in range(40) for station in "ABCD"))
    assert (running.records().height, running.closed) == (before, 8)
    assert running.engine.state.stations.known() == ["A", "B", "C"]


def test_they_may_come_before_the_stations_first_reading_and_outlast_its_slot(paper):
    replay = send(Replay(paper, retire_hours=24), ("A", -30, 1), ("D", 2, 4)).send(steady("ABC", range(10))).restart()
    assert shown(replay.send(steady("ABCD", [10])), "D") == {2: 4}
    assert shown(replay, "A") == {-30: 1}
    slot = replay.engine.state.stations.slots["D"]
    replay.send(steady("ABC", range(11, 290))).send(steady("ABCE", [290]))
    assert (replay.engine.state.stations.slots["E"], shown(replay, "E")) == (slot, {})
    assert shown(replay.restart().send(steady("ABCDE", [291])), "D") == {2: 4}


@pytest.mark.parametrize("early", [False, True])
def test_muted_hours_stay_out_until_the_mute_is_lifted(running, early):
    mute = event("A", 7, 11, state="muted")
    running.describe(*[mute] * early)
    send(running, *(("A", hour, hour) for hour in range(6, 12))).describe(*[mute] * (not early))
    assert shown(running.send(steady("ABC", range(10, 14))), "A") == {6: 6, 11: 11}
    send(running, ("A", 8, 80), ("A", 9, 9, {"valid": False}))
    assert shown(running.restart(), "A") == {6: 6, 11: 11}
    assert shown(running.describe(event("A", 8, 11, state="active")), "A") == {6: 6, 8: 80, 10: 10, 11: 11}


def test_a_station_that_has_moved_shows_nothing_from_its_old_place(running):
    send(running, ("A", 3, 3), ("A", 6, 6)).describe(event("A", 5, latitude=51.7, longitude=0.2))
    assert shown(send(running, ("A", 4, 4)), "A") == shown(running.restart(), "A") == {6: 6}


def test_old_ones_are_left_to_a_restatement(paper):
    replay = send(Replay(paper), ("A", 50, 2)).send(steady("AB", range(240)))
    send(replay, ("A", 3, 1), ("A", 50, 2), ("A", 51, 3), ("A", 200, 4))
    queued = replay.engine.state.corrections.uncompared()
    assert [(one.companion, one.applied, one.rows["value"].tolist()) for one in queued] == [
        ("pm10", False, [1]),
        ("pm10", True, [3]),
    ]
    assert shown(replay, "A") == {50: 2, 51: 3, 200: 4}


def test_an_engine_whose_pollutant_nobody_sends_keeps_only_so_many(paper):
    replay = Replay(paper)
    with patch("airmend.engine.waiting.MOST_WAITING", 1000):
        for day in range(60):
            replay.engine.accept_companions(PM10, steady("AB", range(24 * day, 24 * day + 24)), LATER)
            send_samples(replay, every(30, [5] * 48, 24 * 60 * day, "C"))
    companions = replay.engine.state.companions
    kept = companions.read(PM10, keys_of(np.array(["A"])))
    assert (kept["hour"].max() - START, len(kept)) == (24 * 60 - 1, pytest.approx(HISTORY_HOURS, abs=1))
    assert len(companions.of(PM10).samples.all_of(keys_of(np.array(["C"])))[0]) < 48 * 14


def test_stated_hours_are_not_mistaken_for_lone_samples(running):
    send_samples(running, every(60, [1, 2], period="1h"))
    send_samples(running.restart(), every(15, [4] * 8, 120))
    assert shown(running, "A") == {0: 1, 1: 2, 2: 4, 3: 4}


def test_old_samples_count_with_the_rest_of_their_hour(paper):
    replay = Replay(paper).send(steady("AB", range(300)))
    send_samples(replay, every(30, [5] * 20, 290 * 60))
    for messages in every(30, [70], 60), every(30, [70, 80], 60), every(15, [9], 615):
        send_samples(replay, messages)
    queued = [row for one in replay.engine.state.corrections.uncompared() for row in one.rows.tolist()]
    assert [(hour_of(time) - START, value) for _, time, value, _ in queued] == [(1, 75)]


@given(SEEDS)
def test_late_and_shuffled_samples_end_as_the_hours_of_a_file_through_restarts(paper, tmp_path, seed):
    rng = np.random.default_rng(seed)
    sent = untidy(rng)
    arrival = [at for at, _ in sent] + rng.integers(0, 250, len(sent)) * (rng.random(len(sent)) < 0.2)
    stream = Replay(paper, STATIONS, pollutant=NO2)
    for hour in stream.restarting(range(40), rng, 0.1):
        for part in np.array_split(np.flatnonzero(arrival // 60 == hour), 2):
            send_samples(stream, [sent[n][1] for n in part[arrival[part].argsort(kind="stable")]], PM25)
        stream.send(steady("ABCDEF", [hour]))

    from_file = Replay(paper, STATIONS, pollutant=NO2)
    in_order = [sent[n][1] for n in np.argsort(arrival, kind="stable")]
    for batch in read(write(tmp_path, "\n".join(map(json.dumps, in_order)), "in.jsonl")).batches():
        from_file.engine.accept_companions(PM25, batch, LATER)
    from_file.send(steady("ABCDEF", range(40)))
    for station in "ABCDEF":
        assert len(shown(from_file, station, PM25)) > 10
        assert shown(stream, station, PM25) == shown(from_file, station, PM25)
