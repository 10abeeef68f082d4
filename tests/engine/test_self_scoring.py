import numpy as np
import pytest
from replays import START, Replay, patchy

from airmend.batch.backtest.outages import typical_outages
from airmend.engine.batches import Stage, hour_of
from airmend_models.profiles import load_profile


class Misjudged:
    """The learned profile with intervals of the wrong width."""

    def __init__(self, factor):
        self.learned, self.factor = load_profile(), factor
        self.version, self.max_neighbours = "misjudged", self.learned.max_neighbours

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
