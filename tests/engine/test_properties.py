from itertools import pairwise
from unittest.mock import patch

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from replays import LATER, START, Replay, patchy

from airmend.engine.batches import HOUR_S, hour_of

seeds = st.integers(0, 10_000)


def assert_same(one, other):
    assert_frame_equal(one, other, check_exact=True)


def in_pieces(batch, rng, count=25):
    cuts = np.sort(rng.integers(1, len(batch.time), count))
    return [batch.select(rows) for rows in np.split(np.arange(len(batch.time)), cuts)]


def delayed(batch, rng, hours=50):
    """A fifth of the readings come up to two days late."""
    delay = rng.integers(1, hours, len(batch.time)) * (rng.random(len(batch.time)) < 0.2)
    return batch.select(np.argsort(batch.time + delay * HOUR_S, kind="stable"))


@given(seeds)
def test_stream_equals_batch(profile, seed):
    stations, batch = patchy(seed)
    rng = np.random.default_rng(seed)
    stream = Replay(profile, stations[::-1])
    for piece in in_pieces(batch.select(np.lexsort([rng.random(len(batch.time)), batch.time])), rng):
        stream.send(piece)
    assert_same(stream.finish().revisions(), Replay(profile, stations).send(batch).finish().revisions())


@given(seeds)
def test_every_active_station_hour_has_a_record_and_observations_are_intact(profile, seed):
    stations, batch = patchy(seed)
    table = Replay(profile, stations).send(batch).finish().table()
    for (station,), rows in table.group_by("station"):
        own = batch.select(batch.station == station)
        assert rows["hour"].to_list() == list(range(hour_of(own.time[0]) - START, 80))
        assert rows.filter(status="observed")["pm25"].to_list() == own.value.tolist()
    fills = table.filter(pl.col("status") != "observed")
    assert fills.select("status", "stage").unique().rows() == [("filled", "daily")]
    assert fills["pm25"].min() >= 0


@given(seeds, st.integers(0, 5))
def test_later_readings_never_change_an_earlier_live_fill(profile, seed, into_blackout):
    stations, batch = patchy(seed)
    hours = hour_of(batch.time) - START
    silent = np.setdiff1d(np.arange(80), hours)
    cut = silent[min(into_blackout, len(silent) - 1)]
    changed = batch._replace(value=np.where(hours > cut, batch.value * 3 + 40, batch.value))
    changed = changed.select((hours <= cut) | (np.arange(len(hours)) % 3 > 0))
    one, other = (
        Replay(profile, stations).send(version).finish().revisions().filter(pl.col("hour") <= cut, stage="live")
        for version in (batch, changed)
    )
    assert len(one.filter(status="filled", hour=cut))
    assert_same(one.filter(status="filled"), other.filter(status="filled"))


@given(seeds)
def test_late_readings_end_in_the_same_table(profile, seed):
    stations, batch = patchy(seed, hours=300)
    rng = np.random.default_rng(seed)
    late = Replay(profile, stations)
    for piece in in_pieces(delayed(batch, rng), rng, 80):
        late.send(piece)
    assert late.records().filter(status="filled").height > late.table().filter(status="filled").height
    assert_same(late.finish().table(), Replay(profile, stations).send(batch).finish().table())


@given(seeds)
def test_a_restart_changes_no_record(profile, seed):
    stations, batch = patchy(seed, hours=120)
    rng = np.random.default_rng(seed)
    steady, restarted = Replay(profile, stations), Replay(profile, stations)
    for piece in restarted.restarting(in_pieces(delayed(batch, rng), rng), rng, 0.3):
        steady.send(piece)
        restarted.send(piece)
    assert_same(restarted.finish().records(), steady.finish().records())


@given(seeds)
def test_a_snapshot_that_takes_turns_with_the_steps_restores_the_state(paper, seed):
    stations, batch = patchy(seed, stations=12, hours=120)
    rng = np.random.default_rng(seed)
    pieces = in_pieces(delayed(batch, rng), rng)
    start = rng.integers(10)
    steady, restored = Replay(paper, stations), Replay(paper)
    for piece in pieces[:start]:
        steady.send(piece)
    steady.engine.state.track_changes()
    rest = iter(pieces[start:])
    with patch("airmend.engine.window.BLOCK_SLOTS", 2):
        for entry in steady.engine.state.snapshot():
            restored.engine.state.apply(entry)
            restored.engine.state.apply(steady.send(next(rest)).engine.state.changes())
    steady.published = []
    for piece in rest:
        steady.send(piece)
        restored.send(piece)
    assert_same(restored.finish().records(), steady.finish().records())


@given(seeds)
def test_hours_get_the_same_fills_in_pieces_as_several_at_a_time(profile, seed):
    stations, batch = patchy(seed)
    spiked = np.random.default_rng(seed).random(len(batch.time)) < 0.03
    batch = batch._replace(value=batch.value + 400 * spiked)
    with patch("airmend.engine.hours.HOUR_CLOSE_GAPS", 2), patch("airmend.engine.engine.FEW_GAPS", -1):
        piecewise = Replay(profile, stations).send(batch).finish()
    whole = Replay(profile, stations).send(batch).finish()
    assert len(piecewise.published) > len(whole.published)
    assert_same(piecewise.revisions(), whole.revisions())


@given(seeds)
def test_three_shards_publish_what_one_does(profile, seed):
    stations, batch = patchy(seed, stations=9)
    shards = [Replay(profile, stations, shard=shard, shards=3).send(batch).finish() for shard in range(3)]
    together = pl.concat(shard.revisions() for shard in shards).sort("station", "time", maintain_order=True)
    assert_same(together, Replay(profile, stations).send(batch).finish().revisions())


@given(seeds)
def test_revisions_grow_and_each_changes_something(profile, seed):
    stations, batch = patchy(seed)
    rng = np.random.default_rng(seed)
    replay = Replay(profile, stations)
    for piece in in_pieces(delayed(batch, rng), rng) * 2:
        replay.send(piece)
    revision = replay.finish().records()["revision"]
    assert (revision.diff().drop_nulls() > 0).all()
    assert revision.max() < 2**53
    rows = replay.revisions().rows()
    assert all(row != following for row, following in pairwise(rows))


@given(seeds)
def test_a_station_that_is_always_three_hours_late_is_filled_like_a_punctual_one_in_a_gap(profile, seed):
    stations, batch = patchy(seed, newcomer=False)
    slow, hours = batch.station == "s2", hour_of(batch.time) - START
    arrival = batch.time + 3.5 * HOUR_S * slow
    late = Replay(profile, stations)
    for hour in range(76):
        late.send(batch.select(arrival // HOUR_S == START + hour), through=START + hour)
        late.wait(LATER + 1e6, through=START + hour)
    punctual = Replay(profile, stations).send(batch.select(~(slow & (hours > 72)))).finish()
    assert late.history("s2", 75)[0]["pm25"] == punctual.history("s2", 75)[0]["pm25"]
