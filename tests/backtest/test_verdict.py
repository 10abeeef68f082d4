import pytest

from airmend.batch.backtest.verdict import verdict

LOWEST = "airmend has the lowest mean error on this network, both live and settled."


def judged(ours=(), theirs=()):
    """airmend wins on every measure, but for these changes to its settled figures and to linear interpolation's."""
    good, poor = ({"mae": 5 * n, "missed": 90 * n, "false": 10 * n, "nmb": -0.01 * n, "filled": 1} for n in (1, 2))
    live = {"airmend": good, "last value": poor}
    settled = {"airmend": good | dict(ours), "last value": poor, "linear interpolation": poor | dict(theirs)}
    stages = {"live": live, "settled": settled}
    return verdict({stage: {name: {"all": one} for name, one in methods.items()} for stage, methods in stages.items()})


def test_a_baseline_that_misses_fewer_exceedances_is_named():
    assert judged(theirs={"missed": 65}) == [
        f"{LOWEST} On other measures, a baseline does better.",
        "Settled, linear interpolation misses fewer exceedances: 65 against airmend's 90, "
        "with 20 false ones against 10.",
    ]


def test_a_baseline_with_far_less_bias_is_named():
    _, loss = judged({"nmb": -0.12}, {"nmb": 0.01})
    assert loss == "Settled, linear interpolation has far less bias: +1.0% against airmend's -12.0%."


def test_a_baseline_with_a_lower_error_is_named():
    assert judged(theirs={"mae": 4}) == [
        "Live, airmend has the lowest mean error. Settled, airmend does not beat linear interpolation."
    ]


@pytest.mark.parametrize("theirs", [{}, {"missed": 90}, {"nmb": 0}, {"mae": 1, "missed": 0, "filled": 0.1}])
def test_a_tie_a_small_bias_and_a_method_that_estimated_little_are_no_loss(theirs):
    assert judged(theirs=theirs) == [LOWEST]
