import numpy as np
import pytest

from airmend.batch.backtest.outages import own_outages, typical_outages
from airmend_models.outages import outages_of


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
