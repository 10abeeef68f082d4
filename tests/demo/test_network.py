import numpy as np
import pytest

from airmend.cli.demo.network import SimulatedNetwork


def test_the_hours_do_not_depend_on_how_they_are_asked_for():
    whole = SimulatedNetwork(40, seed=3).take(50)
    pieces = list(SimulatedNetwork(40, seed=3).periods(50, at_a_time=7))
    assert np.array_equal(whole.truth, np.hstack([piece.truth for piece in pieces]))
    assert np.array_equal(whole.readings().time, np.concatenate([piece.readings().time for piece in pieces]))


@pytest.mark.parametrize("missing", [0, 0.1, 0.5])
def test_the_share_asked_for_is_lost(missing):
    reported = SimulatedNetwork(300, missing=missing).take(1000).reported
    assert reported[:, 0].all()
    assert 1 - reported.mean() == pytest.approx(missing, rel=0.15)


def test_outages_come_in_every_shape():
    reported = SimulatedNetwork(100).take(2000).reported
    edges = np.diff(np.pad(reported, [(0, 0), (1, 1)], constant_values=True).astype(int)).ravel()
    lengths = np.flatnonzero(edges == 1) - np.flatnonzero(edges == -1)
    assert np.median(lengths) == 1
    assert lengths.max() > 72
    assert not reported.any(axis=0).all()


def test_neighbours_agree_more_than_distant_cities():
    agreement = np.corrcoef(np.log1p(SimulatedNetwork(36 * 25).take(500).truth))
    assert agreement[:36, :36].mean() > 0.8 > 0.5 > agreement[:36, -36:].mean()


def test_other_pollutants_leave_pm25_as_it_is_and_go_with_it():
    alone, period = (SimulatedNetwork(others=others).take(1000) for others in ((), ("pm10", "no2", "o3", "so2", "co")))
    assert np.array_equal(alone.truth, period.truth) and np.array_equal(alone.reported, period.reported)
    truth = {name: other.truth.ravel() for name, other in period.others.items()}
    agreement = {name: np.corrcoef(period.truth.ravel(), values)[0, 1] for name, values in truth.items()}
    assert agreement["pm10"] > 0.85 > agreement["no2"] > 0.3 and agreement["o3"] < 0
    assert 0.2 < period.others["pm10"].reported[~period.reported].mean() < 0.6
