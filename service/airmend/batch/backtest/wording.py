"""How the terminal and the page put a report's figures."""

from typing import NamedTuple

from airmend.batch.backtest.scores import INCUMBENTS, Scores
from airmend.batch.backtest.trial import AIRMEND

# With fewer scored readings than this, another seed may well change the order of the methods.
FEW_READINGS = 500


class Column(NamedTuple):
    title: str
    style: str


COLUMNS = {
    "mae": Column("MAE", ".2f"),
    "rmse": Column("RMSE", ".2f"),
    "r2": Column("R²", ".3f"),
    "nmb": Column("NMB", "+z.1%"),
    "fe": Column("FE", ".1%"),
    "filled": Column("Filled", ".1%"),
    "missed": Column("Missed", ","),
    "false": Column("False", ","),
    "coverage": Column("Coverage", ".1%"),
    "width": Column("Width", ".1f"),
}
STAGES = {"live": "Live: as each hour closes", "settled": "Settled: after the day closes"}
SPLITS = {"by_gap_length": "gap length", "by_concentration": "concentration"}


def figure(scores: Scores, key: str) -> str:
    return "-" if scores[key] is None else format(scores[key], COLUMNS[key].style)


def difference(mae: float, other: float) -> str:
    """Such as "31% lower"."""
    if not other:
        return "higher" if mae else "no different"
    change = round(100 * (mae / other - 1))
    return f"{abs(change)}% {'lower' if change < 0 else 'higher'}" if change else "no different"


def method_summary(report: Scores) -> str:
    network = report["network"]
    shapes = {
        "own": "the shapes of this network's own outages",
        "typical": "typical outage shapes, because this network has too few outages of its own",
    }[network["outage_shapes"]]
    text = (
        f"Hid {network['hidden']:,} of {network['readings']:,} readings from {network['stations']:,} stations "
        f"({network['first_hour'][:10]} to {network['last_hour'][:10]}) in {shapes}, and scored {network['scored']:,}."
    )
    return text + (
        " That is few: give more days, or compare several seeds." if network["scored"] < FEW_READINGS else ""
    )


def verdict(report: Scores) -> str:
    better = {}
    for stage in INCUMBENTS:
        maes = {method: scores["all"]["mae"] for method, scores in report[stage].items()}
        better[stage] = [method for method, mae in maes.items() if method != AIRMEND and mae <= maes[AIRMEND]]
    if not any(better.values()):
        return "airmend has the lowest error on this network, both live and settled."
    clauses = [
        f"{stage}, airmend does not beat {' or '.join(methods)}"
        if methods
        else f"{stage}, airmend has the lowest error"
        for stage, methods in better.items()
    ]
    return " ".join(f"{clause[0].upper()}{clause[1:]}." for clause in clauses)
