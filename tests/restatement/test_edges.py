"""Corrections at the ends of a station's life, and while it or the whole network is silent."""

import numpy as np
import pytest
from replays import START, patchy, readings
from restatements import Service, assert_same, at, joined, retracted

from airmend.batch.restatement import plan, rerun
from airmend.engine.batches import HOUR_S, hour_of
from airmend.outputs.records import time_text
from airmend_models.profiles import load_profile

STATIONS, HISTORY = patchy(4, stations=3, hours=24 * 16 + 5, newcomer=False)


@pytest.fixture(scope="module")
def paper():
    return load_profile("paper")


def hours(first, end, station=None, history=HISTORY):
    hour = hour_of(history.time) - START
    return history.select((first <= hour) & (hour < end) & ((history.station == station) | (station is None)))


def statuses(service, station):
    records = (one for key, one in service.table().items() if key[0] == station and "time" in one)
    return {one["time"]: one["status"] for one in records}


def test_a_retraction_of_a_stations_first_readings_withdraws_them_and_their_fills(paper):
    first_days = hours(0, 48, "s1")
    table = Service(paper, STATIONS).send(HISTORY).send(retracted(first_days)).restate().table()
    assert {table["s1", time_text(at(hour))]["status"] for hour in range(48)} == {"unfilled"}
    records = [table["s1", time_text(time)] for time in first_days.time]
    assert [(one["raw"], one["flags"]) for one in records] == [(value, ["retracted"]) for value in first_days.value]
    assert table["s1", "2015-08-20"]["hours"] == 0


def test_a_station_with_no_neighbours_is_filled_after_its_last_old_reading(paper):
    alone = hours(10, 30, "s1")
    alone = alone._replace(station=np.full(len(alone.time), "alone", object))
    service = Service(paper, STATIONS, retire_hours=100).send(HISTORY).send(alone).restate()
    assert_same(service, Service(paper, STATIONS, retire_hours=100).send(joined(HISTORY, alone)))


@pytest.mark.parametrize("shards", [1, 2])
def test_every_hour_between_the_history_and_a_much_later_feed_has_a_record(paper, monkeypatch, shards):
    monkeypatch.setattr(rerun, "FURTHER_HOURS", 300)
    live = hours(0, 30)._replace(time=hours(0, 30).time + 1200 * HOUR_S)
    service = Service(paper, STATIONS, shards, retire_hours=48).send(live).send(hours(0, 30)).restate()
    for station in STATIONS:
        status = statuses(service, station.id)
        assert status.keys() >= {time_text(at(hour)) for hour in range(1200)}
        assert {status[time_text(at(hour))] for hour in range(80, 1000)} == {"unfilled"}
    assert not service.repeats()


def test_a_reading_from_while_a_station_was_away_has_it_filled_until_it_would_be_retired(paper):
    _, long = patchy(4, stations=2, hours=1500, newcomer=False)
    history = joined(hours(0, 1500, "s0", long), hours(0, 5, "s1", long), hours(1450, 1500, "s1", long))
    service = Service(paper, STATIONS[:2], retire_hours=600).send(history)
    status = statuses(service.send(readings(("s1", 700, 20.0))).restate(), "s1")
    assert [status[time_text(at(hour))] for hour in (699, 700, 1300, 1301)] == [
        *("unfilled", "observed", "filled", "unfilled")
    ]
    assert ("s1", "2015-10-15") not in service.table()


def test_a_stamp_from_1970_gets_one_record(paper):
    service = Service(paper, STATIONS).send(hours(0, 30))
    published = len(service.records)
    assert len(service.send(readings(("s1", -START, 12.0))).restate().records) == published + 1


def test_a_retraction_keeps_the_reading_as_raw_when_its_hours_are_restated_again(paper):
    first = readings(("s1", int(hours(50, 60, "s1").time[0]) // HOUR_S - START, 777.0, {"valid": False}))
    second = retracted(hours(60, 63, "s2"))
    service = Service(paper, STATIONS, shards=2).send(HISTORY).send(first).restate().send(second).restate()
    assert service.table()["s1", time_text(first.time[0])]["raw"] == hours(50, 60, "s1").value[0]


def test_old_readings_that_are_done_with_are_forgotten_after_a_restart(paper):
    service = Service(paper, STATIONS, shards=2).send(HISTORY).send(hours(0, 5)).restate()
    shard = service.shards[0]
    shard.restart()
    assert shard.engine.state.corrections.compared()
    for _ in range(2):
        shard.take_turn()
        service.now += HOUR_S
    assert not shard.engine.state.corrections.compared()


def test_an_old_reading_that_starts_at_another_minute_replaces_no_measurement(paper, caplog):
    service = Service(paper, STATIONS).send(HISTORY)
    before, measured = service.table(), hours(50, 60, "s1")
    service.send(measured._replace(time=measured.time - 1800, value=measured.value + 1)).restate()
    assert service.table() == before
    assert f"left out {len(measured.time)} old readings" in caplog.text


def test_an_hour_keeps_its_key_when_its_station_has_since_changed_its_minute(paper):
    later = hours(110, 400, "s1")
    others = HISTORY.select(HISTORY.station != "s1")
    history = joined(others, hours(0, 100, "s1"), later._replace(time=later.time - 1800))
    service = Service(paper, STATIONS).send(hours(0, 109, None, history)).send(hours(109, 400, None, history))
    before = service.table()
    after = service.send(retracted(hours(90, 100, "s1"))).restate().table()
    assert after.keys() == before.keys() and after != before


@pytest.mark.parametrize("retire_hours", [480, 600])
def test_an_old_reading_has_a_station_filled_in_the_last_days_that_it_was_away(paper, retire_hours):
    _, long = patchy(4, stations=2, hours=1030, newcomer=False)
    history = joined(hours(0, 1004, "s0", long), hours(0, 5, "s1", long), hours(990, 1004, "s1", long))
    late, settings = readings(("s1", 450, 20.0)), {"stations": STATIONS[:2], "retire_hours": retire_hours}
    service = Service(paper, **settings).send(history)
    assert statuses(service, "s1")[time_text(at(920))] == "unfilled"
    next_day, expected = hours(1004, 1030, None, long), Service(paper, **settings).send(joined(history, late))
    assert_same(service.send(late).restate().send(next_day), expected.send(next_day))


def test_a_station_whose_history_comes_late_is_filled_until_it_is_retired(paper, monkeypatch):
    monkeypatch.setattr(plan, "MOST_CELLS", 1)
    _, long = patchy(4, stations=2, hours=1230, newcomer=False)
    live, late, settings = hours(0, 1204, "s0", long), hours(0, 5, "s1", long), {"retire_hours": 1120}
    next_day = hours(1204, 1230, "s0", long)
    service = Service(paper, STATIONS[:2], **settings).send(live).send(late).restate().send(next_day)
    assert_same(service, Service(paper, STATIONS[:2], **settings).send(joined(live, late, next_day)))
