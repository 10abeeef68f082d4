"""The spatial index, which is brought up to date one change at a time."""

from unittest.mock import patch

import numpy as np
import pytest

from airmend.engine.neighbours import Neighbours
from airmend_models.spatial import nearest


def sites(rng, count, step):
    """Latitudes, longitudes, keys and which are monitors. A coarse `step` puts many on one spot."""
    latitude, longitude = (rng.normal(0, 0.8, (2, count)) / step).round() * step
    return [latitude, longitude, rng.integers(2**62, size=count), rng.random(count) < 0.9]


def made_at_once(limit, columns):
    neighbours = Neighbours(limit)
    neighbours.update(*columns)
    return neighbours


def lists(neighbours, key):
    rows = zip(key.tolist(), neighbours.slots, neighbours.km, neighbours.fingerprints.tolist(), strict=True)
    return {own: (key[slots[slots >= 0]].tolist(), km[km < np.inf].tolist(), mark) for own, slots, km, mark in rows}


@pytest.mark.parametrize("step", [1e-6, 0.2, 1])
@pytest.mark.parametrize("limit", [3, 32, 70, 1024])
def test_lists_do_not_depend_on_how_the_network_came_about_or_on_its_slots(limit, step):
    rng = np.random.default_rng(limit)
    columns = sites(rng, 150, step)
    kept = made_at_once(limit, columns)
    for _ in range(15):
        columns = list(map(np.append, columns, sites(rng, rng.integers(3), step)))
        for column, new in zip(columns, sites(rng, 1, step), strict=True):
            column[rng.integers(len(column), size=rng.integers(2))] = new
        columns[0][rng.integers(150, size=rng.integers(2))] = np.nan
        kept.update(*columns)
        order = rng.permutation(len(columns[0]))
        shuffled = [column[order] for column in columns]
        assert lists(kept, columns[2]) == lists(made_at_once(limit, shuffled), shuffled[2])
    km = nearest(*columns[:2], limit, columns[3])[1]
    np.testing.assert_array_equal(kept.km[kept.km < np.inf], km[km < np.inf])


def test_a_newcomer_has_only_the_lists_around_it_made_again():
    columns = sites(np.random.default_rng(0), 2001, 1e-6)
    columns[3][-1] = True
    neighbours = made_at_once(8, [column[:-1] for column in columns])
    with patch("airmend.engine.neighbours.nearest", wraps=nearest) as look_up:
        neighbours.update(*columns)
    assert len(look_up.call_args.args[-1]) == 1 + (neighbours.slots == 2000).sum() < 30
