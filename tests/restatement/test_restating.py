"""Corrections of any age end in the records that an engine gives which had them from the start."""

import json

import numpy as np
import pytest
from replays import START, patchy, readings
from restatements import Service, assert_same, at, joined, retracted

from airmend.batch.restatement import differences, plan
from airmend.batch.restatement.requests import Request
from airmend.engine.batches import HOUR_S, Station, hour_of
from airmend.outputs.records import time_text
from airmend_models.profiles import load_profile

DAYS = 50
STATIONS, HISTORY = patchy(4, stations=5, hours=24 * DAYS + 5, newcomer=False)
HOUR = hour_of(HISTORY.time) - START


@pytest.fixture(scope="module")
def learned():
    return load_profile()


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(differences, "PIECE_CELLS", 1)


def week(station, day, days=7):
    return HISTORY.select((HISTORY.station == station) & (24 * day <= HOUR) & (24 * (day + days) > HOUR))


@pytest.mark.parametrize(("shards", "kill_after"), [(1, ()), (1, (1, 3)), (2, (1,))])
def test_retractions_and_rescalings_reach_the_fills_and_the_daily_means(learned, shards, kill_after):
    rescaled = week("s2", 30, days=2)._replace(value=(week("s2", 30, days=2).value * 1.3).round(1))
    corrections = joined(retracted(week("s1", 10)), rescaled, retracted(week("s3", 42, days=1)))
    service = Service(learned, STATIONS, shards).send(HISTORY)
    before = service.table()
    service.send(corrections).restate(kill_after)
    assert_same(service, Service(learned, STATIONS).send(joined(HISTORY, corrections)))
    after = service.table()
    assert {station for (station, _), one in after.items() if before[station, _] != one} == {f"s{n}" for n in range(5)}
    assert after["s1", "2015-09-01"]["observed_hours"] == 0
    assert after["s1", "2015-09-01"]["filled_hours"] == 24


def test_fills_after_a_restatement_read_the_corrected_history(learned):
    early, late = HISTORY.select(HOUR < 24 * 30), HISTORY.select(HOUR >= 24 * 30)
    wrong = early._replace(value=np.where((early.station == "s1") & (early.time < at(24 * 19)), 1.5, 1) * early.value)
    service = Service(learned, STATIONS, shards=2).send(wrong).send(week("s1", 0, days=19)).restate().send(late)
    assert_same(service, Service(learned, STATIONS).send(HISTORY))


def test_a_shard_that_reads_a_correction_after_another_has_published_it_still_restates(learned):
    service, correction = (
        Service(learned, STATIONS, shards=2).send(HISTORY),
        joined(*(retracted(week(s.id, 12, days=1)) for s in STATIONS[:2])),
    )
    first, second = service.shards
    sent_at = service.now + 10
    service.send(correction, [first]).restate()
    second.engine.accept(correction, service.now)
    second.engine.state.corrections.note_sent(sent_at)
    assert_same(service.restate(), Service(learned, STATIONS).send(joined(HISTORY, correction)))


@pytest.mark.parametrize("shards", [1, 2])
def test_the_whole_history_sent_again_publishes_nothing(learned, shards):
    time = int(week("s1", 4).time[0])
    spiked = HISTORY._replace(value=np.where((HISTORY.time == time) & (HISTORY.station == "s1"), 900, HISTORY.value))
    service = Service(learned, STATIONS, shards).send(spiked)
    assert service.table()["s1", time_text(time)]["flags"] == ["spike"]
    published = len(service.records), len(service.days)
    service.describe(*STATIONS).send(spiked).restate()
    assert (len(service.records), len(service.days)) == published
    assert not any(shard.pipeline.restated.passes for shard in service.shards)


def test_a_retraction_of_an_hour_that_was_never_measured_leaves_its_fill(learned):
    service = Service(learned, STATIONS).send(HISTORY)
    hour = int(np.setdiff1d(np.arange(200, 300), HOUR[HISTORY.station == "s1"])[0])
    fill = service.table()[key := ("s1", time_text(at(hour)))]
    service.send(readings(("s1", hour, np.nan, {"valid": False}))).restate()
    assert service.table()[key] == fill
    service.send(readings(("s1", hour, 77, {"valid": False}))).restate()
    assert service.table()[key] == fill | {"raw": 77, "flags": ["retracted"]}


@pytest.mark.parametrize(("live_from_day", "shards"), [(49, 1), (38, 2)])
def test_history_that_is_sent_after_going_live_is_filled_like_any_other(learned, monkeypatch, live_from_day, shards):
    monkeypatch.setattr(plan, "MOST_CELLS", 5 * (plan.HOURS_BEFORE + plan.HOURS_AFTER + 400))
    history = HISTORY.select((HISTORY.station != "s4") | (HOUR < 24 * 20))  # it is silent long before going live
    live = history.time >= at(24 * live_from_day)
    service = Service(learned, STATIONS, shards).send(history.select(live)).send(history.select(~live)).restate()
    next_day = readings(*((f"s{n}", 24 * DAYS + 5 + hour, 20.0 + n + hour % 3) for hour in range(24) for n in range(4)))
    assert_same(service.send(next_day), Service(learned, STATIONS).send(history).send(next_day))
    assert service.shards[0].pipeline.restated.passes > 1


def test_dated_events_are_applied_at_any_age(learned):
    events = [
        Station("s1", state="muted", since=at(200), until=at(300), reason="calibration"),
        Station("s1", state="active", since=at(250), until=at(260), reason="it was sound"),
        Station("s2", 51.9, 0.3, since=at(700), reason="moved to the park"),
    ]
    service = Service(learned, STATIONS).send(HISTORY)
    for event in events:
        service.describe(event).restate()
    assert_same(service, Service(learned, [*STATIONS, *events]).send(HISTORY))
    muted = service.table()["s1", time_text(at(int(HOUR[(HISTORY.station == "s1") & (HOUR > 200)][0])))]
    assert (muted["status"], muted["flags"], muted["reason"]) == ("filled", ["muted"], "calibration")


def test_a_sensor_that_has_long_been_faulty_keeps_its_flags(learned):
    faulty = HISTORY._replace(value=np.where((HISTORY.station == "s1") & (HOUR > 100), 10, 1) * HISTORY.value)
    service = Service(learned, STATIONS).send(faulty)
    flags = {key: one["flags"] for key, one in service.table().items() if key[0] == "s1" and "flags" in one}
    assert flags["s1", time_text(int(week("s1", 41).time[0]))] == ["miscalibrated"]
    table = service.send(retracted(week("s3", 41, days=1))).restate().table()
    assert {key: table[key]["flags"] for key in flags} == flags


def test_a_request_estimates_just_its_span_again_with_the_new_model(learned):
    service = Service(load_profile("paper"), STATIONS).send(HISTORY)
    before, service.profile = service.table(), learned
    [shard] = service.shards
    shard.restart()
    shard.restater.take(Request("id", "", at(240), at(480), ["s1", "nobody"]))
    after, expected = service.restate().table(), Service(learned, STATIONS).send(HISTORY).table()
    span = {key for key in after if key[0] == "s1" and "2015-08-30" <= key[1] < "2015-09-09"}
    assert after == before | {key: expected[key] for key in span} != before
    [progress] = shard.restater.progress()
    assert (progress.hours, progress.hours_left, progress.unknown) == (240, 0, ["nobody"])
    assert progress.records + progress.daily_means == sum(after[key] != before[key] for key in span)


def test_where_records_have_expired_no_good_one_is_replaced_by_a_worse_one(learned, caplog):
    service = Service(learned, STATIONS).send(HISTORY)
    before, kept = service.table(), len(service.expire(START + 24 * 20).records)
    gone, still_there, revised = week("s1", 5, days=1), week("s1", 22, days=1), week("s2", 5, days=1)
    service.send(joined(retracted(gone), retracted(still_there), revised._replace(value=revised.value + 1))).restate()
    news = [json.loads(record) for record in service.records[kept:]]
    blind = [one for one in news if one["time"] < time_text(at(24 * 41))]
    assert {(one["station"], one["status"]) for one in blind} == {("s1", "filled"), ("s2", "observed")}
    assert {one["time"] for one in blind} == set(map(time_text, [*still_there.time, *revised.time]))
    assert service.table()["s2", "2015-08-25"] == before["s2", "2015-08-25"]
    assert service.shards[0].pipeline.restated.not_done > len(gone.time)
    assert "has expired" in caplog.text


def test_far_stations_are_left_out_and_a_large_network_is_cut_into_passes(learned, monkeypatch):
    monkeypatch.setattr(plan, "MOST_STATIONS", 5)
    towns = [*STATIONS, *(Station(f"t{n}", 40 + n / 50, 3.0) for n in range(5))]
    twins = HISTORY._replace(station=np.array([f"t{station[1:]}" for station in HISTORY.station], object))
    history = joined(HISTORY.select(HOUR < 600), twins.select(HOUR < 600))
    corrections = retracted(
        history.select(np.isin(history.station, ["s1", "t2"]) & (history.time // HOUR_S == START + 90))
    )
    service = Service(learned, towns).send(history).send(corrections).restate()
    assert_same(service, Service(learned, towns).send(joined(history, corrections)))
    assert service.shards[0].pipeline.restated.passes == len(corrections.time) == 2
