"""Samples on the topic end as the hours that a file of them gives."""

import json
from datetime import timedelta, timezone
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from replays import LATER, START, Replay
from sampled import SEEDS, STATIONS, every, message, samples_of, untidy
from sources import read, write

from airmend.engine.batches import HOUR_S
from airmend.inputs.dataset import external_sort

RISING = [5, 30, 55, 80, 105, 130]


class Stream(Replay):
    def take(self, messages, now=LATER, through=None):
        self.accepted = self.engine.accept_samples(samples_of(messages), now)
        self.published.append(self.accepted.records)
        return self.wait(now, through)

    def one_by_one(self, messages):
        for one in messages:
            self.take([one])
        return self

    def observed(self):
        return self.table().filter(status="observed").select("hour", "pm25").rows()


def test_an_hour_is_published_once_with_its_last_sample(paper):
    stream = Stream(paper).one_by_one(every(10, RISING * 3))
    assert [[(r["status"], r["pm25"]) for r in stream.history("A", hour)] for hour in range(3)] == [
        [("observed", 5), ("unfilled", None), ("observed", 67.5)],  # the very first looked like an hourly reading
        [("observed", 67.5)],
        [("observed", 67.5)],
    ]


@pytest.mark.parametrize(("minutes", "first"), [(10, 20), (10, 30), (15, 45), (30, 30), (2, 31.5)])
def test_a_stream_that_starts_within_an_hour_keeps_to_the_hours(paper, minutes, first):
    stream = Stream(paper).one_by_one(every(minutes, [7] * int((180 - first) / minutes + 0.99), first))
    assert stream.records().select("hour", "pm25").rows() == [(1, 7), (2, 7)]


def test_hours_that_start_at_half_past_are_hours(paper):
    india = timezone(timedelta(minutes=330))
    assert Stream(paper).take([message("A", 30, 9, india)]).observed() == [(0.5, 9)]
    assert Stream(paper).one_by_one(every(60, [1, 2, 3], 30)).observed() == [(0.5, 1), (1.5, 2), (2.5, 3)]
    assert Stream(paper).take([message("A", 30, 9)]).wait(LATER + 1800).observed() == [(0.5, 9)]
    assert Stream(paper).one_by_one(every(15, [1, 2, 3, 4], 30, zone=india)).observed() == [(0.5, 2.5)]
    assert not len(Stream(paper).one_by_one(every(60, [1, 2, 3], 30)).engine.state.samples)


def test_a_mean_that_lacks_its_last_sample_is_published_before_its_hour_closes(paper):
    stream = Stream(paper, STATIONS).take(every(10, [6] * 11))
    assert stream.observed() == [(0, 6)]
    stream.take(every(60, [9] * 3, station="B") + every(60, [9] * 3, station="C"))
    assert [record["status"] for record in stream.history("A", 1)] == ["observed"]
    assert Stream(paper).take(every(10, [6] * 11)).wait(LATER + 1800).observed() == [(0, 6), (1, 6)]


def test_a_retracted_sample_can_leave_a_gap_which_is_filled(paper):
    stream = Stream(paper).take(every(15, [8] * 16)).take(every(15, [8, 8], 60, valid=False))
    assert [(record["status"], record["flags"]) for record in stream.history("A", 1)][-1] == ("filled", [])


def test_an_hourly_station_keeps_its_hours_when_a_stray_stamp_comes_or_it_begins_to_sample(paper):
    stream = Stream(paper).one_by_one(every(60, range(10))).take([message("A", 9 * 60 + 7, 99)])
    assert "off its hour" in stream.accepted.refused[0]
    stream.one_by_one(every(60, range(10, 30), 600) + every(15, [1, 2, 3, 4] * 2, 1800))
    assert stream.observed() == [*((hour, hour) for hour in range(30)), (30, 2.5), (31, 2.5)]
    assert set(stream.records()["status"]) == {"observed"}


def test_a_few_stated_hours_are_not_mistaken_for_lone_samples(paper):
    stream = Stream(paper).take(every(60, [1, 2], period="1h")).one_by_one(every(15, [4] * 8, 120))
    assert stream.observed() == [(0, 1), (1, 2), (2, 4), (3, 4)]


def test_a_muted_hour_stays_out_once_the_mute_is_lifted(paper):
    stream, station = Stream(paper).take(every(15, [5] * 8)), STATIONS[0]
    stream.engine.describe([type(station)("A", state="muted")])
    stream.take(every(15, [400] * 4, 120)).engine.describe([type(station)("A", state="active")])
    assert stream.take(every(15, [6] * 4, 180)).observed() == [(0, 5), (1, 5), (3, 6)]


def queued(stream):
    """The last value of each old hour that waits for a restatement."""
    batches = stream.engine.state.corrections.uncompared()
    rows = ((batch.ids[at], time, value) for batch in batches for at, time, value, _ in batch.rows.tolist())
    return {(station, time / HOUR_S - START): value for station, time, value in rows}


@pytest.mark.parametrize("minute", [60, 90])
def test_a_lone_old_sample_is_refused(paper, minute):
    stream = Stream(paper).take(every(30, [5, 6] * 24 * 11)).take(every(30, [70], minute))
    assert "the rest of its hour" in stream.accepted.refused[0]
    assert not queued(stream)
    assert [record["pm25"] for record in stream.history("A", 1)] == [5.5]


def test_all_the_samples_of_an_old_hour_revise_it(paper):
    stream = Stream(paper).take(every(30, [5, 6] * 24 * 11)).take(every(30, [70, 80], 60))
    assert (stream.accepted.refused, queued(stream)) == ({}, {("A", 1): 75})


@given(SEEDS, st.booleans())
def test_old_samples_make_the_hours_that_punctual_ones_do_through_restarts(paper, seed, backwards):
    rng = np.random.default_rng(seed)
    messages = [one for _, one in sorted(untidy(rng), key=lambda pair: pair[0]) if "valid" not in one]
    stream = Stream(paper).take(every(60, [5] * 3, 60 * 400, "Z"))
    pieces = np.split(np.array(messages[:: -1 if backwards else 1]), np.sort(rng.integers(200, len(messages), 30)))
    for piece in stream.restarting(pieces, rng, 0.1):
        stream.take(piece)
    punctual = Stream(paper).take(messages).finish().table().filter(status="observed")
    assert queued(stream) == {
        (station, hour): value for station, hour, value in punctual["station", "hour", "pm25"].rows()
    }


def test_an_old_reading_places_a_station_that_is_known_from_nothing_else(paper):
    stream = Stream(paper).take(every(60, [5] * 3, 60 * 400, "Z")).take(every(60, [5], latitude=51.0, longitude=1.0))
    assert stream.engine.state.stations.life("A")[0].latitude == 51


@given(SEEDS)
def test_late_and_shuffled_samples_end_as_a_file_of_them_does_through_restarts(paper, tmp_path, seed):
    rng = np.random.default_rng(seed)
    sent = untidy(rng)
    delay = rng.integers(0, 250, len(sent)) * (rng.random(len(sent)) < 0.2)
    messages = [sent[n][1] for n in np.argsort([at for at, _ in sent] + delay, kind="stable")]

    stream = Stream(paper, STATIONS)
    pieces = np.split(np.array(messages), np.sort(rng.integers(0, len(messages), 40)))
    for piece in stream.restarting(pieces, rng, 0.1):
        stream.take(piece)

    from_file = Replay(paper, STATIONS)
    with patch.object(external_sort, "WINDOW_ROWS", 1):
        for batch in read(write(tmp_path, "\n".join(map(json.dumps, messages)), "in.jsonl")).batches():
            from_file.send(batch)
    expected = from_file.finish().table()
    assert expected.filter(status="filled").height and expected.filter(pl.col("status") == "observed").height > 100
    # A station's first samples may arrive a whole hour apart, and pass for hours at their minute until others come.
    table, on_the_hour = stream.finish().table(), pl.col("hour") % 1 == 0
    assert "observed" not in table.filter(~on_the_hour)["status"]
    assert_frame_equal(table.filter(on_the_hour), expected, check_exact=True)
