import numpy as np
import torch
from cities import city, city_air, network_of

from airmend_models import lstm
from airmend_models.arrays import Gaps, at_own_hour
from airmend_models.runtime import SHIPPED, Model
from airmend_training import paper_lstm
from airmend_training.export import export


def test_torch_and_onnx_agree(tmp_path):
    network = city()
    module = paper_lstm.train([network], steps=10)
    export(module, tmp_path)
    station, hour = np.nonzero(np.isfinite(network.values[:, :40]))
    inputs = lstm.context(network, at_own_hour(station, hour), lstm.BACKWARD).inputs
    with torch.no_grad():
        expected = module(torch.from_numpy(inputs)).numpy()
    assert expected.std() > 1e-3
    np.testing.assert_allclose(Model(tmp_path, "lstm", lstm.PORTS)(inputs), expected, atol=1e-5)


def test_the_shipped_model_beats_last_value_and_linear_interpolation_in_a_72_hour_blackout():
    rng = np.random.default_rng(0)
    truth = np.concatenate([city_air(1, 240, rng) for _ in range(60)])
    dark = np.arange(100, 172)
    given = truth.copy()
    given[:, dark] = np.nan
    network = network_of(given, np.full(60, np.nan), np.full(60, np.nan))
    station, hour = np.arange(60).repeat(72), np.tile(dark, 60)
    model = lstm.Lstm(SHIPPED)

    def error(estimates):
        return np.abs(estimates - truth[station, hour]).mean()

    before, after = truth[station, 99], truth[station, 172]
    live = error(model(network, at_own_hour(station, hour)))
    settled = error(model(network, Gaps(station, hour, np.full_like(hour, 200))))
    assert live < error(before)
    assert settled < min(live, error(before + (after - before) * (hour - 99) / 73))


def test_a_silent_station_goes_on_from_its_neighbours_repairs():
    values = np.full((2, 120), np.nan)
    values[0, :10], values[1, :100] = 10, 200
    [estimate] = lstm.Lstm(SHIPPED)(network_of(values, [50, 50.1], [20, 20]), at_own_hour([0], [105]))
    assert 190 < estimate < 210


def test_many_edges_are_run_in_chunks(monkeypatch):
    network, gaps = city(), at_own_hour(np.arange(8).repeat(5), np.tile(np.arange(250, 255), 8))
    whole = lstm.Lstm(SHIPPED)(network, gaps)
    monkeypatch.setattr(lstm, "CHUNK_EDGES", 3)
    np.testing.assert_array_equal(lstm.Lstm(SHIPPED)(network, gaps), whole)
