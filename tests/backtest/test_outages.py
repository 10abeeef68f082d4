import numpy as np
import pytest
from cities import network_of

from airmend.batch.backtest.outages import companions_lost, own_outages, typical_outages
from airmend_models.arrays import Companions
from airmend_models.outages import outages_of
from airmend_models.pollutants import NO2, PM10


def lengths(hidden):
    return outages_of(~hidden).length


def test_outages_are_the_gaps_between_two_readings():
    present = np.array([[0, 1, 0, 0, 1, 0], [1, 1, 1, 1, 0, 0], [0, 0, 1, 0, 1, 1], [0, 0, 0, 0, 0, 0]], bool)
    assert np.array(outages_of(present)).tolist() == [[0, 2], [2, 3], [2, 1]]


def test_own_outages_keep_their_lengths_their_stations_and_their_blackouts():
    present = np.ones((6, 4000), bool)
    for start in range(50, 3900, 100):
        present[:, start : start + 2] = present[0, start + 40 : start + 45] = False
    hidden = own_outages(present, 0.02, np.random.default_rng(0))
    assert not (hidden & ~present).any()
    assert set(lengths(hidden[:1])) == {2, 5}
    assert set(lengths(hidden[1:])) == {2}
    assert (hidden[1:] == hidden[1]).all()


@pytest.mark.parametrize("lost", [0.02, 0.3])
def test_about_the_share_asked_for_is_hidden(lost):
    rng = np.random.default_rng(0)
    present = rng.random((40, 3000)) > lost
    for mask in (own_outages, typical_outages):
        assert mask(present, 0.1, rng).sum() / present.sum() == pytest.approx(0.1, abs=0.02)


def test_one_unreliable_station_is_not_left_with_nothing():
    rng = np.random.default_rng(0)
    present = np.ones((30, 2000), bool)
    present[0] = rng.random(2000) > 0.4
    hidden = own_outages(present, 0.1, rng)
    assert hidden[0].sum() < 0.7 * present[0].sum()
    assert hidden.any(axis=1).sum() > 5


def test_a_complete_network_has_no_shapes_of_its_own():
    present, rng = np.ones((20, 5000), bool), np.random.default_rng(0)
    assert own_outages(present, 0.1, rng) is None
    hidden = typical_outages(present, 0.1, rng)
    assert hidden.all(axis=0).any()
    assert lengths(hidden).min() == 1
    assert lengths(hidden).max() > 48


def test_companions_are_lost_as_often_as_in_real_outages_of_the_same_kind():
    """PM10 goes in every other short outage and NO2 in every fourth. Both go in blackouts, and neither in long ones."""
    values, others = np.ones((8, 12_000)), np.ones((8, 2, 12_000), np.float32)
    hidden = {kind: np.zeros(values.shape, bool) for kind in ("short", "long", "blackout")}
    for number, start in enumerate(range(10, 11_900, 60)):
        station = number // 4 % 8
        values[station, start : start + 3] = values[station, start + 5 : start + 15] = values[:, start + 20] = np.nan
        others[station, : (number % 2 == 0) + (number % 4 == 0), start : start + 3] = others[..., start + 20] = np.nan
        hidden["short"][:3, start + 25 : start + 28] = hidden["long"][:3, start + 30 : start + 40] = True
        hidden["blackout"][:, start + 45] = True
    network = network_of(values, np.arange(8), np.arange(8))._replace(companions=Companions((PM10, NO2), others))
    every = np.any(list(hidden.values()), axis=0)
    lost = companions_lost(network, every, np.random.default_rng(0))
    shares = [mask[hidden[kind]].mean() for kind in hidden for mask in lost.values()]
    assert shares == pytest.approx([0.5, 0.25, 0, 0, 1, 1], abs=0.06)
    assert not (lost[NO2] & ~lost[PM10]).any() and not (lost[PM10] & ~every).any()


def test_with_no_real_outage_to_go_by_every_companion_is_lost():
    values, hidden = np.ones((2, 100), np.float32), np.arange(200).reshape(2, 100) % 10 == 5
    network = network_of(values, [0, 1], [1, 1])._replace(companions=Companions((PM10,), values[:, None]))
    assert (companions_lost(network, hidden, np.random.default_rng(0))[PM10] == hidden).all()
