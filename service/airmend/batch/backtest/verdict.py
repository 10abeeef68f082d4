"""A report in a few sentences, which say where airmend loses as plainly as where it wins."""

from airmend.batch.backtest.scores import INCUMBENTS, Scores
from airmend.batch.backtest.trial import AIRMEND

# The figures of a method that estimated less than this are mostly its stand-in's.
LEAST_FILLED = 0.5
# A baseline has far less bias if it has at most half of airmend's, and that is at least so much less.
BIAS_MARGIN = 0.02
LOWEST = "airmend has the lowest mean error on this network, both live and settled."


def rivals(methods: Scores) -> Scores:
    """The overall measures of the baselines that could estimate most of the hidden readings."""
    overall = {method: scores["all"] for method, scores in methods.items() if method != AIRMEND}
    return {method: scores for method, scores in overall.items() if scores["filled"] >= LEAST_FILLED}


def _on_error(report: Scores) -> str:
    better = {}
    for stage in INCUMBENTS:
        ours = report[stage][AIRMEND]["all"]["mae"]
        better[stage] = [method for method, scores in rivals(report[stage]).items() if scores["mae"] <= ours]
    if not any(better.values()):
        return LOWEST
    return " ".join(
        f"{stage.title()}, airmend does not beat {' or '.join(methods)}."
        if methods
        else f"{stage.title()}, airmend has the lowest mean error."
        for stage, methods in better.items()
    )


def _on_exceedances(stage: str, ours: Scores, others: Scores) -> str | None:
    method, best = min(others.items(), key=lambda other: other[1]["missed"])
    if best["missed"] >= ours["missed"]:
        return None
    return (
        f"{stage.title()}, {method} misses fewer exceedances: {best['missed']:,} against airmend's {ours['missed']:,}, "
        f"with {best['false']:,} false ones against {ours['false']:,}."
    )


def _on_bias(stage: str, ours: Scores, others: Scores) -> str | None:
    if ours["nmb"] is None:  # it depends on the readings alone whether there is one
        return None
    method, best = min(others.items(), key=lambda other: abs(other[1]["nmb"]))
    if abs(best["nmb"]) > min(abs(ours["nmb"]) / 2, abs(ours["nmb"]) - BIAS_MARGIN):
        return None
    return f"{stage.title()}, {method} has far less bias: {best['nmb']:+z.1%} against airmend's {ours['nmb']:+z.1%}."


def verdict(report: Scores) -> list[str]:
    """The headline, and then each measure on which a baseline does better."""
    losses = [
        loss
        for measure in (_on_exceedances, _on_bias)
        for stage in INCUMBENTS
        if (loss := measure(stage, report[stage][AIRMEND]["all"], rivals(report[stage])))
    ]
    headline = _on_error(report)
    if losses:
        headline += " On other measures, a baseline does better" + ("." if headline == LOWEST else " too.")
    return [headline, *losses]
