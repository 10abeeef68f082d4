import numpy as np
import pytest

from airmend_models.scoring import bias, coverage, covered, errors, mae


def test_the_measures_of_a_worked_example():
    estimate, truth = np.array([12.0, 16, 38]), np.array([10.0, 20, 30])
    assert bias(estimate - truth) == 2
    assert errors(estimate, truth) == pytest.approx((14 / 3, 28**0.5, 1 - 84 / 200, 6 / 60, 14 / 63))


def test_what_is_not_defined_is_nan():
    assert np.isnan(errors(np.empty(0), np.empty(0))).all()
    assert np.isnan(mae(np.array([1, np.nan])))
    assert np.isnan(errors(np.ones(2), np.zeros(2))).tolist() == [False, False, True, True, False]


def test_an_interval_includes_its_ends():
    held = covered(np.array([1, 1, 1, np.nan]), np.array([3, 3, 3, np.nan]), np.array([1, 3, 4, 2]))
    np.testing.assert_array_equal(held, [1, 1, 0, np.nan])
    assert coverage(held[:3]) == pytest.approx(2 / 3)
