"""Sensors whose gain or offset changes and stays changed."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cities import city_air, network_of
from polars.testing import assert_frame_equal
from replays import LATER, Replay, readings, town
from scipy.signal import lfilter

import airmend
from airmend.engine.batches import HOUR_S, Flag, Station
from airmend.engine.quality import doubted, replay_checks
from airmend_models.pollutants import PM25
from airmend_models.profiles import load_profile

PAPER = load_profile("paper")
IDS = "ABCDEF"
DAY = 24
ONSET = 6 * DAY + 5


def us_index(pm25):
    return np.interp(pm25, [0, 12, 35.4, 55.4, 150.4, 250.4, 500], [0, 50, 100, 150, 200, 300, 500]).round()


FAULTS = {
    "x3": lambda pm25: 3 * pm25,
    "x10": lambda pm25: 10 * pm25,
    "x0.3": lambda pm25: 0.3 * pm25,
    "+30": lambda pm25: pm25 + 30,
    "index": us_index,
    "mg": lambda pm25: pm25 / 1000,
}


def air(stations, days, seed=0):
    return (0.6 * city_air(stations, days * DAY, np.random.default_rng(seed))).round(2)


def faulty(pm25, fault="x10", *, station=0, since=ONSET, until=None):
    pm25 = pm25.copy()
    pm25[station, since:until] = FAULTS[fault](pm25[station, since:until])
    return pm25


def network(pm25):
    return network_of(pm25, 50 + 0.02 * np.arange(len(pm25)), np.full(len(pm25), 20))


def span(pm25, since, until=None, station=0):
    hours = np.zeros(pm25.shape, bool)
    hours[station, since:until] = True
    return hours & np.isfinite(pm25)


def verdicts(pm25):
    """For each reading, the hour at whose close it was first flagged `miscalibrated`, and whether it still is."""
    found, final = np.full(pm25.shape, np.inf), np.zeros(pm25.shape, bool)
    for closed, (slot, hour, flags) in replay_checks(network(pm25)):
        final[slot, hour] = flags & Flag.MISCALIBRATED
        found[final & np.isinf(found)] = closed
    return found, final


def batch_of(pm25, first=0, end=None):
    cells = np.argwhere(np.isfinite(pm25.T[:end]))
    return readings(*((IDS[at], hour, pm25[at, hour]) for hour, at in cells[cells[:, 0] >= first]))


def replay_of(pm25, **settings):
    return Replay(PAPER, town(*IDS[: len(pm25)]), **settings)


def flagged_hours(replay, station="A"):
    return replay.table().filter(pl.col("flags").list.contains("miscalibrated"), station=station)["hour"].to_list()


@pytest.mark.parametrize("stations", [2, 3, 6])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_within_48_hours_and_flagged_from_its_first_hour_at_its_own_station(fault, stations):
    for seed in range(3):
        pm25 = faulty(air(stations, 12, seed), fault, station=seed % stations)
        found, final = verdicts(pm25)
        expected = span(pm25, ONSET, station=seed % stations)
        assert (final == expected).all()
        assert np.isinf(found[~expected]).all()
        assert found.min() < ONSET + 48
        assert (found[expected] == np.maximum(np.nonzero(expected)[1], found.min())).all()


def test_two_faulty_neighbours_are_both_found_and_nobody_else():
    pm25 = faulty(faulty(air(6, 14), station=1), "x3", station=2, since=ONSET + 30)
    assert (doubted(network(pm25)) == span(pm25, ONSET, station=1) | span(pm25, ONSET + 30, station=2)).all()


@pytest.mark.parametrize("stations", [2, 6])
@pytest.mark.parametrize("fault", ["x10", "x0.3", "+30", "index"])
def test_a_fault_stays_flagged_for_weeks_and_through_an_outage_and_clears_when_it_is_mended(fault, stations):
    mended = ONSET + 45 * DAY
    pm25 = faulty(air(stations, 56), fault, until=mended)
    pm25[0, 20 * DAY : 31 * DAY] = np.nan
    found, final = verdicts(pm25)
    assert (final == span(pm25, ONSET, mended)).all()
    assert np.isinf(found[:, mended + 10 :]).all()


def test_a_sensor_that_comes_back_wrong_from_two_weeks_away_is_flagged():
    pm25 = faulty(air(6, 24))
    pm25[0, ONSET : 20 * DAY] = np.nan
    assert (verdicts(pm25)[1] == span(pm25, ONSET)).all()


def test_a_change_that_lasts_for_60_days_is_the_new_level():
    pm25 = faulty(air(4, 75), "x3")
    assert (verdicts(pm25)[1] == span(pm25, ONSET, ONSET + 60 * DAY)).all()


@pytest.mark.parametrize("fault", FAULTS)
def test_the_repair_of_a_sensor_that_was_always_wrong_is_no_fault(fault):
    assert not verdicts(faulty(air(5, 12), fault, since=0, until=ONSET))[1].any()


@pytest.mark.parametrize("hours", [6, 30, 72])
def test_smoke_at_one_station_is_no_fault(hours):
    for seed in range(5):
        pm25 = air(5, 12, seed)
        gusts = lfilter([0.6], [1, -0.8], np.random.default_rng(seed + 100).normal(size=hours))
        pm25[0, ONSET : ONSET + hours] += 150 * np.exp(0.6 * gusts)
        assert np.isinf(verdicts(pm25)[0]).all()


def test_steady_smoke_beside_steady_air_is_no_fault():
    pm25 = 12 + np.random.default_rng(0).uniform(0, 1, (5, 12 * DAY))
    pm25[0, ONSET:] += 200
    assert np.isinf(verdicts(pm25)[0]).all()


@pytest.mark.parametrize("decimals", [0, 1])
def test_a_slipped_decimal_point_is_found_though_the_station_does_not_follow_its_neighbours(decimals):
    pm25 = np.random.default_rng(0).uniform(6, 12, (4, 9 * DAY)).round(decimals)
    found, final = verdicts(faulty(pm25))
    assert (final == span(pm25, ONSET)).all()
    assert found.min() < ONSET + DAY


def test_smoke_at_a_monitor_that_reports_three_digits_is_no_slipped_decimal_point():
    rng = np.random.default_rng(0)
    pm25 = rng.uniform(12, 18, (4, 9 * DAY)).round(1)
    pm25[0, ONSET : ONSET + DAY] = rng.integers(120, 180, DAY)
    assert np.isinf(verdicts(pm25)[0]).all()


def test_a_short_file_whose_source_switches_to_index_values(tmp_path):
    truth = np.array([18.2, 19.5, 22.0, 20.1, 17.3, 16.4, 15.8, 18.9, 23.5, 24.6, 21.0])
    pm25 = faulty(truth + np.array([[0], [0.4], [1.1]]), "index", since=6)
    rows = [f"{IDS[at]},2025-05-01T{hour:02}:00Z,{value:.1f},48.{at},16" for (at, hour), value in np.ndenumerate(pm25)]
    (path := tmp_path / "readings.csv").write_text("\n".join(["station,time,pm25,latitude,longitude", *rows]))
    records = airmend.fill(pl.read_csv(path), profile="paper")
    doubtful = records.filter(pl.col("flags").list.len() > 0).select("station", pl.col("time").dt.hour(), "flags")
    assert doubtful.rows() == [("A", hour, ["miscalibrated"]) for hour in range(6, 11)]


@pytest.mark.parametrize("stations", [2, 5])
def test_nothing_is_learned_from_a_fault_so_fills_stay_near_the_truth_after_a_mute(stations):
    truth = air(stations, 12)
    pm25, muted = faulty(truth), ONSET + 3 * DAY
    pm25[1, ONSET + 2 * DAY : ONSET + 2 * DAY + 4] = np.nan

    def worst_error(**settings):
        replay = replay_of(pm25, **settings).send(batch_of(pm25, end=muted))
        replay.engine.describe([Station("A", state="muted")])
        fills = replay.send(batch_of(pm25, first=muted)).finish().records().filter(status="filled")
        errors = []
        for (station,), rows in fills.group_by("station"):
            true = truth[IDS.index(station), rows["hour"].cast(int)]
            errors.append(np.abs(rows["pm25"].to_numpy() - true).mean() / true.mean())
        assert len(errors) == 2
        return max(errors)

    assert worst_error() < 0.35 < 1 < worst_error(checks=False)


@pytest.mark.parametrize("event", [Station("A", state="retired"), Station("A", 51.53, -0.1)], ids=["retired", "moved"])
def test_a_station_that_is_retired_or_moved_starts_afresh_at_its_new_level(event):
    pm25, told = faulty(air(4, 20), "x3"), 10 * DAY
    replay = replay_of(pm25).send(batch_of(pm25, end=told))
    replay.engine.describe([event])
    hours = flagged_hours(replay.send(batch_of(pm25, first=told)).finish())
    assert hours == list(range(ONSET, len(hours) + ONSET))
    assert told - 2 <= hours[-1] < told


def troubled(seed):
    """One fault that is mended, one that is not, spikes and gaps."""
    rng = np.random.default_rng(seed)
    one, other = rng.choice(list(FAULTS), 2)
    pm25 = faulty(faulty(air(5, 18, seed), one, since=3 * DAY, until=12 * DAY), other, station=3, since=14 * DAY)
    pm25[rng.random(pm25.shape) < 0.01] *= 8
    pm25[:, 1:][rng.random(pm25[:, 1:].shape) < 0.05] = np.nan
    return pm25, rng


@pytest.mark.parametrize("seed", range(4))
def test_the_last_records_are_the_same_with_late_readings_and_restarts(seed):
    pm25, rng = troubled(seed)
    batch = batch_of(pm25)
    arrival = batch.time // HOUR_S + rng.integers(1, 66, len(batch.time)) * (rng.random(len(batch.time)) < 0.3)
    late = replay_of(pm25)
    stored = list(late.engine.state.snapshot())
    late.engine.state.track_changes()
    for turn in np.unique(arrival // 5):
        stored.append(late.send(batch.select(arrival // 5 == turn)).engine.state.changes())
        if rng.random() < 0.1:
            late.engine = Replay(PAPER).engine
            for entry in stored:
                late.engine.state.apply(entry)
            late.engine.state.track_changes()
            late.engine.resume(LATER)
    punctual = replay_of(pm25).send(batch).finish()
    assert len(flagged_hours(punctual)) > 7 * DAY
    assert_frame_equal(late.finish().table(), punctual.table(), check_exact=True)


@pytest.mark.parametrize("times", [1 / 1024, 1024])
def test_every_check_works_in_its_pollutants_own_unit(times):
    pm25, _ = troubled(1)
    pm25 *= 1.0123  # round numbers would not stay round in another unit
    pm25[2, 100:108] = 999.9
    other = replace(PM25, name="other", ratio_offset=times * PM25.ratio_offset, saturated=times * PM25.saturated)
    expected = doubted(network(pm25)._replace(pollutant=replace(PM25, name="other")))
    assert expected[2, 100:108].all()
    assert expected[0].sum() > 7 * DAY
    assert (doubted(network(times * pm25)._replace(pollutant=other)) == expected).all()


def test_shards_reach_one_verdict():
    pm25, _ = troubled(0)
    shards = [replay_of(pm25, shard=shard, shards=2).send(batch_of(pm25)).finish() for shard in range(2)]
    whole = replay_of(pm25).send(batch_of(pm25)).finish()
    assert flagged_hours(whole)
    together = pl.concat(shard.revisions() for shard in shards).sort("station", "time", maintain_order=True)
    assert_frame_equal(together, whole.revisions(), check_exact=True)
