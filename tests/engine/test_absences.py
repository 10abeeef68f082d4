"""Stations that fall silent for longer than they are filled."""

import numpy as np
import polars as pl
import pytest
from replays import START, Replay, readings, steady, story, town, without

from airmend.engine.batches import Station
from airmend.engine.view import EngineView


def hours_of(replay, status, station="A"):
    return replay.table().filter(station=station, status=status)["hour"].to_list()


@pytest.mark.parametrize("back", [60, 200, 700], ids=["soon", "after days", "after its slot was released"])
@pytest.mark.parametrize("late", [0, 10])
def test_a_station_that_returns_has_a_record_for_every_hour(paper, back, late):
    replay = Replay(paper, town(*"AB"), retire_hours=24).send(steady("AB", range(10)))
    replay.send(steady("B", range(10, back + late))).restart()
    replay.send(steady("A", range(back, back + late))).send(steady("AB", range(back + late, back + 60))).finish()
    assert hours_of(replay, "filled") == list(range(10, 34))
    assert hours_of(replay, "unfilled") == list(range(34, back))
    assert replay.records().filter(status="unfilled").height == back - 34


def test_a_late_reading_from_within_an_absence_has_the_hours_after_it_filled(paper):
    batch = without(steady("AB", range(110)), "A", range(10, 100))
    replay = Replay(paper, town(*"AB"), retire_hours=24).send(batch).send(steady("A", [60]))
    replay.send(steady("AB", range(110, 130))).finish()
    assert hours_of(replay, "unfilled") == [*range(34, 60), *range(85, 100)]


def test_old_readings_that_wait_for_a_restatement_are_not_published_as_unfilled(paper):
    replay = Replay(paper, town(*"AB"), retire_hours=24).send(steady("AB", [0])).send(steady("B", range(1, 700)))
    replay.send(steady("A", [100])).send(steady("AB", [700, 701]))
    assert hours_of(replay, "unfilled") == list(range(125, 700))


@pytest.mark.parametrize("retired_in", [20, 100, 500])
def test_no_hours_are_owed_from_a_retirement_on(paper, retired_in):
    replay = Replay(paper, town(*"AB"), retire_hours=24).send(steady("AB", [0])).send(steady("B", range(1, retired_in)))
    last = replay.closed
    replay.describe(Station("A", state="retired")).send(steady("B", range(retired_in, 900)))
    table = replay.send(steady("AB", [900, 901])).table().filter(station="A")
    assert table["hour"].to_list() == [*range(last + 1), 900, 901]


@pytest.mark.parametrize("corrected", [5, 90])
def test_an_old_correction_does_not_undo_a_retirement(paper, corrected):
    replay = Replay(paper, town(*"AB"), retire_hours=24).send(steady("AB", range(100)))
    replay.describe(Station("A", state="retired")).send(steady("B", range(100, 700)))
    assert not hours_of(replay.send(readings(("A", corrected, 3.0))).send(steady("AB", [700, 701])), "unfilled")


def test_a_first_stamp_from_1970_makes_no_rows_up_to_the_present(paper):
    replay = Replay(paper).send(readings(("A", 1 - START, 5.0))).send(steady("A", range(5))).finish()
    assert replay.table().height == 6


def test_long_absences_are_published_in_pieces_by_the_shards_that_own_them(paper):
    ids = [f"s{at}" for at in range(8)]
    batch = steady(ids, [0, 1, 9000, 9001])
    shards = [Replay(paper, shard=shard, shards=2).send(batch).finish() for shard in range(2)]
    assert max(len(records.time) for shard in shards for records in shard.published) < 20_000
    together = pl.concat(shard.records() for shard in shards)
    assert together.height == together.n_unique(["station", "time"]) == 8 * 9002


@pytest.mark.parametrize(("days", "filled_until"), [(1, 38), (2, 57), (4, 105)])
def test_state_that_was_stored_with_another_setting_follows_the_new_one(paper, days, filled_until):
    replay = Replay(paper, town(*"AB"), retire_hours=72).send(without(steady("AB", range(40)), "A", range(10, 40)))
    replay.restart(retire_hours=24 * days).send(steady("B", [40]))
    if days > 1:
        assert EngineView(replay.engine).last_heard(np.array([0])) == START + 9
    replay.send(steady("B", range(41, 150))).send(steady("AB", [150, 151])).finish()
    assert hours_of(replay, "filled") == list(range(10, filled_until + 1))
    assert story(replay, "A", filled_until + 1, "status", "flags") == [("unfilled", [])]
