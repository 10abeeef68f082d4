"""The properties again, over a month and with a profile that reads long memory and companions."""

from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from replays import LATER, START, Attentive, Replay, event, patchy, with_companions

from airmend.engine.batches import HOUR_S, hour_of

HOURS, MOVE = 34 * 24, 650


class Month:
    """A town with two more instruments, a long outage, a mute, a move and some spikes."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        stations, batch = patchy(seed, stations=6, hours=HOURS)
        hour = hour_of(batch.time) - START
        batch = batch._replace(value=batch.value + 400 * (rng.random(len(hour)) < 0.01))
        self.batches = {None: batch.select((batch.station != "s1") | (hour < 450))} | with_companions(batch, seed)
        self.stations = [*stations, event("s2", 600, 640, state="muted"), event("s3", MOVE, latitude=51.4, longitude=0)]
        self.whole = self.at_once(self.replay())

    def replay(self, **settings):
        return Replay(Attentive(), self.stations, **settings)

    def at_once(self, replay):
        return send(replay, self.batches).finish()

    def pieces(self, late=(), count=40):
        """By their arrival. Of the pollutants in `late`, a fifth of the readings are up to two days late."""
        arrival = {}
        for pollutant, batch in self.batches.items():
            delay = self.rng.integers(1, 50, len(batch.time)) * (self.rng.random(len(batch.time)) < 0.2)
            arrival[pollutant] = batch.time / HOUR_S - START + delay * (pollutant in late)
        cuts = np.sort(self.rng.integers(1, HOURS, count))
        return [
            {
                one: batch.select(cuts.searchsorted(arrival[one], "right") == piece)
                for one, batch in self.batches.items()
            }
            for piece in range(count + 1)
        ]


def send(replay, batches):
    for pollutant, batch in batches.items():
        if pollutant:
            replay.engine.accept_companions(pollutant, batch, LATER)
    return replay.send(batches[None])


def assert_same(one, other):
    assert_frame_equal(one, other, check_exact=True)


@pytest.fixture(scope="module", params=[0, 1])
def month(request):
    month = Month(request.param)
    remembered = month.whole.table().filter(pl.col("hour") > HOURS - 24, station="s1", status="filled")
    assert remembered["pm25"].min() > 110 and remembered["pm25"].n_unique() > 10
    return month


def test_a_stream_with_restarts_equals_batch(month):
    stream = month.replay()
    for piece in stream.restarting(month.pieces(), month.rng, 0.2):
        send(stream, piece)
    assert_same(stream.finish().revisions(), month.whole.revisions())


@pytest.mark.parametrize("own_too", [False, True])
def test_late_readings_end_in_the_same_table_through_restarts(month, own_too):
    stream = month.replay()
    for piece in stream.restarting(month.pieces([one for one in month.batches if one or own_too]), month.rng, 0.2):
        send(stream, piece)
    assert stream.finish().records().height > month.whole.records().height
    # No day close goes back to the hours before a move.
    redone = (pl.col("station") != "s3") | ~pl.col("hour").is_between(MOVE - 80, MOVE - 1)
    assert_same(stream.table().filter(redone), month.whole.table().filter(redone))


def test_a_snapshot_that_takes_turns_with_the_steps_restores_the_state(month):
    pieces = iter(month.pieces(month.batches, count=150))
    steady, restored = month.replay(), Replay(Attentive())
    while (steady.closed or 0) < 580:
        send(steady, next(pieces))
    steady.engine.state.track_changes()
    with patch("airmend.engine.window.BLOCK_SLOTS", 2), patch("airmend.engine.companion_window.ENTRY_VALUES", 1000):
        for entry in steady.engine.state.snapshot():
            restored.engine.state.apply(entry)
            restored.engine.state.apply(send(steady, next(pieces)).engine.state.changes())
    steady.published = []
    for piece in pieces:
        send(steady, piece)
        send(restored, piece)
    assert_same(restored.finish().records(), steady.finish().records())


def test_hours_get_the_same_fills_in_pieces_as_several_at_a_time(month):
    with patch("airmend.engine.hours.HOUR_CLOSE_GAPS", 2), patch("airmend.engine.engine.FEW_GAPS", -1):
        assert_same(month.at_once(month.replay()).revisions(), month.whole.revisions())


def test_two_shards_publish_what_one_does(month):
    shards = [month.at_once(month.replay(shard=shard, shards=2)).revisions() for shard in range(2)]
    assert_same(pl.concat(shards).sort("station", "time", maintain_order=True), month.whole.revisions())
