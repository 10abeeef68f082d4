"""`fill` skips the live fills that it would not write, and that changes nothing."""

from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import airmend
from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import HOUR_S
from airmend_models.learned import Learned

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NETWORK = SimulatedNetwork(5, missing=0.3)
PERIOD = NETWORK.take(14 * 24)
A, B, C, D, _ = NETWORK.ids
STATIONS = pl.DataFrame({"station": NETWORK.ids.tolist(), "latitude": NETWORK.latitude, "longitude": NETWORK.longitude})
TIME = pl.from_epoch(pl.Series(PERIOD.readings().time)).dt.replace_time_zone("UTC")
READINGS = pl.DataFrame({"station": PERIOD.readings().station.tolist(), "time": TIME, "pm25": PERIOD.readings().value})
HOUR = pl.col("time").dt.epoch("s") // HOUR_S - PERIOD.first_hour
OF_A = pl.col("station") == A
# A is silent until shortly before it moves, in the afternoon of the fourth day.
BEFORE_MOVE = READINGS.remove(OF_A & HOUR.is_between(78, 82))
MOVED_NORTH = pl.col("latitude") + (OF_A & (HOUR > 84))


def listed(*rows):
    return pl.concat([STATIONS, pl.DataFrame(rows)], how="diagonal")


def day(number):
    return TIME[0] + timedelta(days=number)


CASES = {
    "positions on the rows": (READINGS.join(STATIONS, "station"), None),
    "bad readings": (READINGS.with_columns(valid=HOUR % 11 > 0, pm25=pl.when(HOUR % 13 > 0).then("pm25")), STATIONS),
    "a return": (READINGS.remove(OF_A & HOUR.is_between(30, 300)), STATIONS),
    "a jump of the clock": (READINGS.remove(HOUR.is_between(40, 290)), STATIONS),
    "events": (
        READINGS.remove(OF_A & (HOUR < 250)),
        listed(
            {"station": A, "state": "virtual", "from": None, "until": None},
            {"station": B, "state": "muted", "from": day(1.3), "until": day(4.6)},
            {"station": C, "state": "retired", "from": day(2.5), "until": None},
            {"station": D, "timezone": "Asia/Kolkata"},
        ),
    ),
}
MOVES = {
    "listed": (BEFORE_MOVE, listed({"station": A, "latitude": 42.3, "longitude": 10.0, "from": day(3.6)})),
    "on the rows": (BEFORE_MOVE.join(STATIONS, "station").with_columns(latitude=MOVED_NORTH), None),
}


def last_revisions(readings, stations):
    every = airmend.fill(readings, stations, retire_after=2, revisions=True)
    return every.unique(["station", "time"], keep="last").sort("time", "station")


@pytest.mark.parametrize("case", CASES)
def test_the_last_revisions_need_no_live_fill(case, monkeypatch):
    expected = last_revisions(*CASES[case])
    monkeypatch.setattr(Learned, "live", None)
    assert_frame_equal(airmend.fill(*CASES[case], retire_after=2), expected, check_exact=True)


@pytest.mark.parametrize("move", MOVES)
def test_a_live_fill_that_a_move_makes_the_last_is_kept(move):
    expected = last_revisions(*MOVES[move])
    assert len(expected.filter(status="filled", stage="live"))
    assert_frame_equal(airmend.fill(*MOVES[move], retire_after=2), expected, check_exact=True)
