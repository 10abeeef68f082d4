import numpy as np
import polars as pl
import pytest
from replays import LATER, START, Replay, patchy

from airmend.batch.backtest.outages import typical_outages
from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine import hiding
from airmend.engine.batches import Stage, hour_of
from airmend.engine.self_scoring import HIDDEN_STATIONS, LIVE_EVERY_HOURS
from airmend_models.arrays import Companions, Estimates, Memory, Method, Network
from airmend_models.memory import FIT
from airmend_models.pollutants import NO2, PM10
from airmend_models.profiles import load_profile


class Misjudged:
    """The learned profile with intervals of the wrong width."""

    def __init__(self, factor):
        self.learned, self.factor = load_profile(), factor
        self.version, self.max_neighbours = "misjudged", self.learned.max_neighbours
        self.remembers = self.learned.remembers

    def live(self, network, gaps):
        return self.scaled(self.learned.live(network, gaps))

    def daily(self, network, gaps):
        return self.scaled(self.learned.daily(network, gaps))

    def scaled(self, estimates):
        value, lower, upper, _ = estimates
        return estimates._replace(
            lower=value + self.factor * (lower - value), upper=value + self.factor * (upper - value)
        )


@pytest.mark.parametrize("factor", [0.5, 1.6])
def test_intervals_find_their_width(factor):
    stations, batch = patchy(1, stations=40, hours=1200, newcomer=False)
    lost = typical_outages(np.ones((40, 1200), bool), 0.1, np.random.default_rng(1)) & (np.arange(1200) > 600)
    hidden = lost[[int(station[1:]) for station in batch.station], hour_of(batch.time) - START]
    replay = Replay(Misjudged(factor), stations).send(batch.select(~hidden)).finish()
    truth = (
        Replay(load_profile("paper"))
        .send(batch.select(hidden), through=0)
        .table()
        .select("station", "time", truth="pm25")
    )
    for stage in ("live", "daily"):
        fills = replay.records().filter(stage=stage, status="filled").join(truth, on=["station", "time"])
        assert fills["truth"].is_between(fills["lower"], fills["upper"]).mean() == pytest.approx(0.9, abs=0.05)


def test_the_engine_scores_itself_beside_last_value(profile):
    stations, batch = patchy(2, stations=30, hours=200)
    engine = Replay(profile, stations).engine
    assert np.isnan(engine.self_scoring.score(Stage.LIVE).mae)
    score = Replay(profile, stations).send(batch).engine.self_scoring.score(Stage.LIVE)
    assert score.trials > 100
    assert 0 < score.mae < score.last_value_mae


@pytest.mark.parametrize("level", [-1.5, -8])
def test_intervals_hold_readings_that_are_mostly_below_zero(level):
    stations, batch = patchy(3, stations=12, hours=500, newcomer=False)
    rng = np.random.default_rng(3)
    batch = batch._replace(value=(level + batch.value / 40 + rng.normal(0, 0.8, len(batch.time))).round(1))
    hidden = (rng.random(len(batch.time)) < 0.1) & (hour_of(batch.time) > START + 100)
    records = Replay(load_profile(), stations).send(batch.select(~hidden)).finish().records()
    truth = Replay(load_profile("paper")).send(batch.select(hidden), through=0).table()
    fills = records.filter(status="filled").join(truth.select("station", "time", truth="pm25"), on=["station", "time"])
    assert fills["truth"].is_between(fills["lower"], fills["upper"]).mean() > 0.88
    assert fills["pm25"].min() == 0
    assert fills["lower"].min() > level - 4


class Overconfident:
    """Takes the neighbours' mean, or PM10 if it is there, or the last reading. Its intervals are all alike."""

    version, max_neighbours, remembers = "overconfident", 8, True

    def live(self, network, gaps):
        station, hour = gaps.station, gaps.hour
        nearby = np.ma.masked_invalid(network.values[network.neighbours[station], hour[:, None]])
        value, last = nearby.mean(axis=1).filled(np.nan), network.values[station, hour - 1]
        pm10 = network.companions.values[station, 0, hour] if network.companions else last * np.nan
        value = np.select([np.isfinite(pm10), np.isfinite(last)], [pm10, last], value)
        method = np.where(np.isfinite(pm10), Method.COMPANIONS, Method.SES_IDW).astype(np.uint8)
        return Estimates(value, value - 3, value + 3, method)

    daily = live


def with_truth(replay, period):
    hours = np.arange(period.truth.shape[1]) + period.first_hour - START
    truth = {"station": period.ids.repeat(len(hours)).tolist(), "hour": np.tile(hours, len(period.ids)) * 1.0}
    fills = replay.records().filter(pl.col("hour") > hours[len(hours) // 2], status="filled")
    fills = fills.join(pl.DataFrame(truth | {"truth": period.truth.ravel()}), on=["station", "hour"])
    return fills.with_columns(
        held=pl.col("truth").is_between("lower", "upper"), width=pl.col("upper") - pl.col("lower")
    )


def test_intervals_hold_with_and_without_other_instruments():
    network, rng = SimulatedNetwork(216, missing=0.2, others=["pm10"]), np.random.default_rng(0)
    period, replay = network.take(600), Replay(Overconfident(), network.stations(), checks=False)
    pm10 = period.others["pm10"]._replace(truth=np.abs(period.truth + rng.normal(0, 2.4, period.truth.shape)))
    replay.engine.accept_companions(PM10, pm10.readings(), LATER)
    fills = with_truth(replay.send(period.readings()), period).filter(stage="live")
    helped, plain = (fills.filter(method=method) for method in ("companions", "ses-idw"))
    assert (helped["held"].mean(), plain["held"].mean()) == pytest.approx((0.9, 0.9), abs=0.05)
    assert helped["width"].mean() < 0.75 * plain["width"].mean()


def test_virtual_stations_are_calibrated_apart_and_only_where_there_are_some():
    network = SimulatedNetwork(216, missing=0.05)
    alone = Replay(Overconfident(), network.stations(), checks=False).send(network.take(30).readings())
    assert alone.engine.self_scoring.score(Stage.LIVE, virtual=True).trials == 0
    network.virtual = dict.fromkeys(range(0, 216, 5), "A place")
    period = network.take(600)
    replay = Replay(Overconfident(), network.stations(), checks=False).send(period.readings())
    fills = with_truth(replay, period).filter(pl.col("flags").list.contains("virtual"))
    live, settled = (fills.filter(stage=stage) for stage in ("live", "daily"))
    assert (live["held"].mean(), settled["held"].mean()) == pytest.approx((0.9, 0.9), abs=0.05)
    score = replay.engine.self_scoring.score(Stage.LIVE, virtual=True)
    same_days = live.filter(pl.col("hour") > pl.max("hour") - score.trials / HIDDEN_STATIONS * LIVE_EVERY_HOURS)
    assert score.mae == pytest.approx((same_days["pm25"] - same_days["truth"]).abs().mean(), rel=0.2)


def three_stations():
    """In a row, with two other instruments each."""
    neighbours, km = np.array([[1, 2], [0, 2], [1, 0]], np.int32), np.ones((3, 2), np.float32)
    companions = Companions((PM10, NO2), np.ones((3, 2, 600), np.float32))
    memory = Memory(np.ones((3, 1), FIT), np.arange(3), 0)
    values = np.arange(3, dtype=np.float32)[:, None].repeat(600, axis=1)
    return Network(values, neighbours, km, *np.zeros((3, 3)), companions=companions, memory=memory)


def test_a_hidden_station_keeps_its_neighbours_and_nothing_of_its_own():
    copy = hiding.as_virtual(three_stations(), np.array([1, 2]))
    assert copy.values[copy.neighbours[:2], 0].tolist() == [[0, 2], [1, 0]]
    assert np.isnan(copy.values[:2]).all() and np.isnan(copy.companions.values[:2]).all()
    assert copy.memory.fits["hours"].ravel().tolist() == [0, 0, 1, 1, 1]
    assert len(set(copy.memory.identity)) == 5


def test_trials_lose_the_instruments_that_real_gaps_do():
    network = three_stations()
    network.values[0, 200:300] = network.companions.values[0, 0, 200:275] = np.nan
    network.values[1, :400] = network.companions.values[1, :, :400] = np.nan  # it had yet to be installed
    lost = hiding.lost_companions(network, np.arange(3), 599, np.arange(102))
    assert lost.sum(axis=0).tolist() == [75 + 1, 1]
