"""The fits that the estimators are given, and the months that they are made from."""

from unittest.mock import patch

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from replays import LATER, START, Attentive, Replay, event, patchy, readings, steady

from airmend.engine.batches import hour_of
from airmend.engine.past import REFIT_HOURS
from airmend.engine.window import WINDOW_HOURS
from airmend_models.memory import MEMORY_HOURS, pack, remember
from airmend_models.pollutants import PM25

HOURS = 45 * 24
STATIONS, BATCH = patchy(3, stations=4, hours=HOURS, newcomer=False)
IDS = np.array([station.id for station in STATIONS], object)


def between(first, end, *silent, batch=BATCH):
    hour = hour_of(batch.time) - START
    return batch.select((first <= hour) & (hour < end) & ~np.isin(batch.station, silent))


def slots(replay, ids=IDS):
    return replay.engine.state.stations.find(np.array(ids, object))


def fits(replay, station):
    return replay.engine.network().memory.fits[slots(replay, [station])[0]].copy()


def ring(replay):
    return replay.engine.state.window.past.ring[slots(replay)]


def table_of(batch, hours):
    values = np.full((len(IDS), hours), np.nan, np.float32)
    values[IDS.searchsorted(batch.station), hour_of(batch.time) - START] = batch.value
    return values


def ring_of(batch, last_hour):
    hours = np.arange(max(0, last_hour + 1 - MEMORY_HOURS), last_hour + 1)
    expected = np.zeros((len(IDS), MEMORY_HOURS), np.uint16)
    expected[:, (START + hours) % MEMORY_HOURS] = pack(table_of(batch, 6000)[:, hours], PM25)
    return expected


@pytest.fixture(scope="module")
def stored():
    replay = Replay(Attentive(), STATIONS, checks=False, retire_hours=200 * 24).send(BATCH)
    return list(replay.engine.state.snapshot())


@pytest.fixture
def running(stored):
    return Replay(Attentive(), checks=False, retire_hours=200 * 24).restart(stored)


def test_each_station_is_fitted_every_twelve_days_to_the_hours_that_have_left_the_window(running):
    network, closed = running.engine.network(), running.engine.closed
    np.testing.assert_array_equal(ring(running), ring_of(BATCH, running.closed - WINDOW_HOURS))
    made = [fits(running, station)["made"].tolist() for station in IDS]
    assert all(closed - REFIT_HOURS < newer == older + REFIT_HOURS <= closed for older, newer in made)
    assert len({newer for _, newer in made}) == len(IDS)
    for slot, station in zip(slots(running), IDS, strict=True):
        for fit in fits(running, station):
            past = ring_of(BATCH, fit["made"] - WINDOW_HOURS - START)[slots(running).argsort()]
            expected = remember(past, fit["made"] - WINDOW_HOURS, network, np.array([slot]))
            expected["made"] = fit["made"]
            assert fit["count"] == 3 and fit == expected[0]


def test_a_fit_outlasts_the_readings_that_it_was_made_from_until_the_station_has_returned(running):
    running.send(steady(IDS[1:], range(HOURS, HOURS + 600)))
    kept, back = fits(running, "s0"), HOURS + 2700
    running.send(steady(IDS[1:], range(HOURS + 600, back)))
    assert not ring(running)[0].any()
    assert running.history("s0", back - 2)[0]["pm25"] > 100
    running.send(steady(IDS, range(back, back + 5))).send(steady(IDS[1:], range(back + 5, back + 520)))
    np.testing.assert_array_equal(fits(running, "s0"), kept)  # five hours make no fit
    running.send(steady(IDS, range(back + 520, back + 1100)))
    assert fits(running, "s0")["made"][-1] > START + back + 520


def test_a_move_drops_the_past_and_gives_a_new_identity(running):
    before, old_ring = running.engine.network().memory.identity[slots(running)], ring(running)
    running.describe(event("s0", 700, latitude=51.7, longitude=0.1))
    assert (running.engine.network().memory.identity[slots(running)] != before).tolist() == [True, False, False, False]
    assert not fits(running, "s0")["hours"].any() and fits(running, "s1")["hours"].all()
    old_ring[0, (START + np.arange(700)) % MEMORY_HOURS] = 0
    np.testing.assert_array_equal(ring(running), old_ring)


def test_a_late_reading_from_before_a_move_is_not_remembered(running):
    running.describe(event("s0", HOURS - 5, latitude=51.7, longitude=0.1))
    running.send(readings(("s0", HOURS - 9, 77))).send(steady(IDS, range(HOURS, HOURS + WINDOW_HOURS - 5)))
    assert running.history("s0", HOURS - 9)[-1]["pm25"] == 77
    assert not ring(running)[0].any()


def test_a_reused_slot_has_no_past(running):
    running.restart(retire_hours=24)
    [slot] = slots(running, ["s0"])
    running.send(steady(IDS[1:], range(HOURS, HOURS + 280))).send(steady(["new"], [HOURS + 280]))
    assert slots(running, ["new"]) == [slot]
    assert not fits(running, "new")["hours"].any() and not running.engine.state.window.past.ring[slot].any()


@pytest.mark.parametrize("away", [500, 1800, 3000])
def test_the_past_keeps_its_hours_when_the_clock_jumps(running, away):
    later = steady(IDS, range(HOURS + away, HOURS + away + 8))
    running.restart(retire_hours=24).send(later)
    assert running.closed == HOURS + away + 6
    np.testing.assert_array_equal(ring(running), ring_of(BATCH, running.closed - WINDOW_HOURS))


def test_corrections_reach_the_past_and_are_stored(running, stored):
    engine, hours = running.engine, np.array([10, 700])
    cells = engine.state.window.read(slots(running)[:2], np.full(2, START + HOURS - 1))
    cells["value"][0], cells["flags"][1] = 300, 1
    engine.adoption.amend_history(slots(running)[:2], START + hours, cells)
    expected = ring_of(BATCH, running.closed - WINDOW_HOURS)
    expected[[0, 1], (START + hours) % MEMORY_HOURS] = pack(np.array([300, np.nan]), PM25)
    np.testing.assert_array_equal(ring(running.restart([*stored, engine.state.changes()])), expected)


def test_a_new_engine_that_is_warmed_up_has_the_same_fits(running):
    later = steady(IDS[1:], range(HOURS, HOURS + 900))
    running.send(later)
    last = running.closed
    new = Replay(Attentive(), STATIONS, checks=False).send(steady(IDS, [last, last + 1]))
    values = np.fmax(table_of(BATCH, HOURS + 900), table_of(later, HOURS + 900))[:, :last]
    list(new.engine.memory.warm_up(slots(new), START, values))
    np.testing.assert_array_equal(ring(new), ring(running))
    assert fits(new, "s0")["made"][-1] < START + last - REFIT_HOURS
    for station in IDS:
        np.testing.assert_array_equal(fits(new, station), fits(running, station))


def test_a_profile_that_reads_no_memory_makes_no_fits_and_the_next_one_catches_up():
    profile = Attentive()
    profile.remembers, profile._remembered = False, lambda network, gaps: np.zeros(len(gaps.hour))
    replay = Replay(profile, STATIONS).send(between(0, 600))
    assert replay.engine.network().memory is None and not replay.engine.state.window.past.fits["hours"].any()
    replay.engine.profile = Attentive()
    replay.restart().send(between(600, 601))
    assert all(fits(replay, station)["made"][-1] == START + 599 for station in IDS)


def test_a_merged_state_has_each_shards_fits(running, stored):
    shards = [Replay(Attentive(), shard=shard, shards=2).restart(stored) for shard in range(2)]
    theirs = np.flatnonzero(shards[1].engine.state.owns(slice(None)))
    restated = shards[1].engine.memory.fits(theirs)
    restated["error"] += 1
    shards[1].engine.memory.set_fits(theirs, restated)
    shards[0].engine.state.merge(shards[1].engine.state)
    expected = running.engine.network().memory.fits.copy()
    expected[theirs] = restated
    assert 0 < len(theirs) < len(IDS)
    np.testing.assert_array_equal(shards[0].restart().engine.network().memory.fits, expected)


def test_fits_that_are_made_in_pieces_with_restarts_between_them_give_the_same_fills():
    def records(restarting):
        replay = Replay(Attentive(), STATIONS, checks=False)
        replay.published.append(replay.engine.accept(between(0, 700), LATER).records)
        while (piece := replay.engine.advance(LATER)) is not None:
            replay.published.append(piece)
            if restarting and replay.engine.memory.any_due():
                restarts.append(replay.restart())
        return replay.revisions()

    restarts = []
    with patch("airmend.engine.stations.stable_key", lambda station: REFIT_HOURS * int(station[1])):  # all in one hour
        whole = records(restarting=False)
        with patch("airmend.engine.memory.FIT_SLOTS", 1):
            assert_frame_equal(records(restarting=True), whole, check_exact=True)
    assert len(restarts) >= len(IDS) - 1 and whole["pm25"].max() > 110
