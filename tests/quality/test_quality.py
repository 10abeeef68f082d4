"""The checks on readings, through the engine."""

import numpy as np
import polars as pl
import pytest
from cities import city_air
from replays import START, Replay, readings, town

from airmend.batch.backtest.history import read_history
from airmend.engine.quality import doubted, lone_leaps
from airmend.inputs.files import read_files
from airmend_models.profiles import load_profile

PAPER = load_profile("paper")
IDS = "ABCDE"


def calm(stations=5, hours=60):
    """Air at about 12 µg/m³ that no monitor reads the same twice running."""
    return (12 + np.random.default_rng(0).uniform(0, 0.9, (stations, hours)) + np.arange(hours) % 2).round(1)


def rows_of(pm25):
    return [(IDS[at], hour, pm25[at, hour]) for hour, at in np.argwhere(np.isfinite(pm25.T))]


def run(pm25, **settings):
    return Replay(PAPER, town(*IDS[: len(pm25)]), **settings).hourly(readings(*rows_of(pm25))).finish()


def flagged(replay):
    table = replay.table().filter(pl.col("status") == "observed", pl.col("flags").list.len() > 0)
    return {(row["station"], int(row["hour"])): row["flags"] for row in table.to_dicts()}


def fills(replay, station):
    return replay.records().filter(station=station, status="filled")["pm25"].to_numpy()


@pytest.mark.parametrize("start", [0, 30])
@pytest.mark.parametrize("steady", [False, True])
def test_999_9_six_times_beside_neighbours_at_12_is_flagged_and_feeds_no_fill(start, steady):
    pm25 = np.full((5, 60), 12.0) if steady else calm()
    pm25[0, start : start + 6], pm25[1, max(start, 1) : start + 6] = 999.9, np.nan
    replay = run(pm25)
    assert flagged(replay) == {("A", hour): ["stuck"] for hour in range(start, start + 6)}
    assert {row["pm25"] for hour in range(start, start + 6) for row in replay.history("A", hour)} == {999.9}
    assert 11 < fills(replay, "B").min() <= fills(replay, "B").max() < 15
    assert fills(run(pm25, checks=False), "B").max() > 100


@pytest.mark.parametrize("wobble", [0, 20])
def test_three_nearby_sites_jumping_from_15_to_600_are_smoke_that_is_kept_and_used(wobble):
    pm25 = calm() + 3
    pm25[:3, 30:38] = 600 + np.random.default_rng(1).normal(0, wobble, (3, 8)).round()
    pm25[1, 33] = np.nan
    replay = run(pm25)
    assert replay.records()["flags"].list.len().max() == 0
    assert fills(replay, "B").min() > 400


def test_a_lone_spike_is_flagged_before_any_fill_can_use_it():
    pm25 = calm()
    pm25[0, 30], pm25[1, 30], pm25[0, 31] = 300, np.nan, np.nan
    replay = run(pm25)
    assert flagged(replay) == {("A", 30): ["spike"]}
    assert max(fills(replay, "A").max(), fills(replay, "B").max()) < 15


def test_smoke_at_one_site_is_cleared_by_its_next_reading():
    pm25 = calm()
    pm25[0, 30:35] = 300, 340, 280, 150, 60
    replay = run(pm25)
    assert [row["flags"] for row in replay.history("A", 30)] == [[], ["spike"], []]
    assert flagged(replay) == {}


def test_with_no_neighbour_a_spike_is_flagged_only_once_the_readings_fall_back():
    pm25 = calm(1)
    pm25[0, [20, 59]] = 300
    assert flagged(run(pm25)) == {("A", 20): ["spike"]}


@pytest.mark.parametrize("stations", [1, 5])
def test_a_sensor_that_freezes_at_an_ordinary_value_is_flagged_from_its_first_hour(stations):
    pm25 = city_air(stations, 90, np.random.default_rng(2)).round(1)
    pm25[0, 40:70], pm25[0, 50] = pm25[0, 40], np.nan
    assert flagged(run(pm25)) == {("A", hour): ["stuck"] for hour in range(40, 70) if hour != 50}


def test_a_sensor_stuck_for_longer_than_the_window_stays_flagged():
    pm25 = calm(1, 300)
    pm25[0, 30:] = 7
    assert set(flagged(run(pm25))) == {("A", hour) for hour in range(30, 300)}


def test_clean_air_in_whole_numbers_and_steady_air_pass():
    coarse = (3 + 0.6 * np.sin(np.arange(120) / 9 + np.arange(5)[:, None])).round()
    assert flagged(run(coarse)) == {}
    assert flagged(run(np.array([[10.0], [80.0], [300.0]]).repeat(80, axis=1))) == {}


@pytest.mark.parametrize("seed", range(6))
def test_flags_end_the_same_however_late_readings_come(seed):
    rng = np.random.default_rng(seed)
    pm25 = city_air(4, 100, rng).round()
    for at, start in zip(range(4), rng.integers(10, 80, 4), strict=True):
        pm25[at, start : start + rng.integers(3, 30)] = rng.choice([pm25[at, start], 0, 999.9])
    pm25[rng.random(pm25.shape) < 0.03] *= 8
    pm25[rng.random(pm25.shape) < 0.1] = np.nan
    rows = rows_of(pm25)
    arrival = np.array([row[1] for row in rows]) + rng.integers(1, 40, len(rows)) * (rng.random(len(rows)) < 0.25)
    late = Replay(PAPER, town(*IDS[:4]))
    for hour in np.unique(arrival):
        late.send(readings(*(rows[at] for at in np.flatnonzero(arrival == hour))))
    expected = flagged(run(pm25))
    assert expected
    assert flagged(late.finish()) == expected


def test_correcting_a_reading_clears_the_flags_that_rested_on_it():
    pm25 = calm()
    pm25[0, 30:32] = 999.9
    replay = Replay(PAPER, town(*IDS)).hourly(readings(*rows_of(pm25)))
    assert flagged(replay) == {("A", 30): ["stuck"], ("A", 31): ["stuck"]}
    assert flagged(replay.send(readings(("A", 31, 13.0))).finish()) == {("A", 30): ["spike"]}


def saturating(ceiling, hours_at_ceiling, nearby, smoke_hours=8, ramp=(40, 90, 200, 420, 800)):
    """A reaches its ceiling in hour 40, when its neighbours' smoke begins."""
    pm25 = calm(hours=hours_at_ceiling + 50)
    ramp = [value for value in ramp if value < ceiling]
    pm25[0, 40 - len(ramp) : 40], pm25[0, 40 : 40 + hours_at_ceiling] = ramp, ceiling
    pm25[1:, 40 : 40 + smoke_hours] += nearby - 12
    return pm25


@pytest.mark.parametrize("ceiling", [300, 500, 985, 999.9, 1000])
@pytest.mark.parametrize("nearby", [12, 400])
def test_a_monitor_that_climbs_to_its_ceiling_is_measuring(ceiling, nearby):
    assert flagged(run(saturating(ceiling, 8, nearby))) == {}


@pytest.mark.parametrize("ceiling", [500, 985, 1000])
def test_a_leap_to_the_ceiling_is_a_measurement_only_if_neighbours_bear_it_out(ceiling):
    assert flagged(run(saturating(ceiling, 8, 400, ramp=()))) == {}
    assert set(flagged(run(saturating(ceiling, 8, 12, ramp=())))) == {("A", hour) for hour in range(40, 48)}


@pytest.mark.parametrize(("before", "nearby", "stuck"), [(12, 260, False), (260, 260, True), (380, 400, False)])
def test_neighbours_in_new_smoke_bear_out_a_greater_leap_than_those_in_steady_smog(before, nearby, stuck):
    pm25 = calm() + before - 12
    pm25[0, 40:48], pm25[1:, 40:48] = 1000, pm25[1:, 40:48] + nearby - before
    assert len(flagged(run(pm25))) == 8 * stuck


@pytest.mark.parametrize("hour", [39, 40, 41])
def test_a_neighbours_spike_does_not_bear_out_a_leap_to_the_ceiling(hour):
    pm25 = saturating(1000, 8, 12, ramp=())
    pm25[1, hour] = 400
    assert {when for station, when in flagged(run(pm25)) if station == "A"} == set(range(40, 48))


@pytest.mark.parametrize(
    ("value", "earlier", "later_nearby", "stuck"),
    [(1, 4, 4, False), (0, 4, 4, True), (1, 0.4, 4, True), (1, 4, 30, True)],
    ids=["floor", "dead", "has read lower", "air changes"],
)
def test_a_monitor_at_its_reporting_floor_is_measuring_while_the_air_stays_clean(value, earlier, later_nearby, stuck):
    pm25 = np.random.default_rng(0).uniform(2, 6, (5, 70)).round(1)
    pm25[0, 20], pm25[0, 30:60] = earlier, value
    pm25[1:, 29:45] = pm25[1:, 29:30] + 0.1 * (np.arange(16) % 2)
    pm25[1:, 45:60] = pm25[1:, 30:45] + later_nearby - 4
    found = flagged(run(pm25))
    assert [hour for (station, hour), flags in found.items() if station == "A" and "stuck" in flags] == (
        list(range(30, 60)) * stuck
    )


def test_monitors_that_saturate_one_after_another_bear_each_other_out():
    pm25 = calm(3, 90)
    pm25[:2, 30:70], pm25[2, 40:70] = 1000, 1000
    assert flagged(run(pm25)) == {}


@pytest.mark.parametrize(
    ("nearby", "smoke_hours", "stuck_from"),
    [(400, 8, 49), (12, 8, 40), (400, 300, 112)],
    ids=["gone", "unseen", "stays"],
)
def test_a_sensor_that_stays_at_its_ceiling_is_stuck_from_where_the_smoke_no_longer_explains_it(
    nearby, smoke_hours, stuck_from
):
    found = flagged(run(saturating(1000, 300, nearby, smoke_hours)))
    assert found == {("A", hour): ["stuck"] for hour in range(stuck_from, 340)}


@pytest.mark.parametrize("closed", [28, 30])
def test_lone_leaps_are_told_before_their_hour_closes(closed):
    pm25 = calm(hours=31)
    pm25[0, 30], pm25[1:3, 29], pm25[1:3, 30], pm25[3, 30] = 900, 100, 14, np.nan
    engine = (
        Replay(PAPER, town(*IDS))
        .send(readings(*rows_of(pm25)), through=START + closed)
        .wait(2e9, START + closed)
        .engine
    )
    assert engine.closed == START + closed
    slots, hours = engine.state.stations.find(np.array([*"ABDE"], object)), START + np.array([30, 29, 30, 30])
    assert lone_leaps(engine.state.window, engine.network(), slots, hours).tolist() == [True, False, False, False]
    assert len(lone_leaps(engine.state.window, engine.network(), slots[:0], hours[:0])) == 0


@pytest.mark.parametrize(
    ("name", "broken"), [("us-northwest-2015", {"160871004_01"}), ("taiwan-airbox-2017", {"V29", "V44", "V70", "V348"})]
)
def test_real_smoke_and_low_cost_sensors_pass_but_for_the_few_that_are_broken(shared, name, broken):
    folder = shared / "data/networks" / name
    history = read_history(read_files([folder / "readings.parquet"], folder / "stations.csv"), 24 * 365)
    flagged, values = doubted(history.network), history.network.values
    often = flagged.sum(axis=1) > 150
    assert set(history.stations.ids[often]) == broken
    assert flagged[~often].sum() < 0.002 * np.isfinite(values).sum()
    assert flagged[values > 55].mean() < 0.01
