"""Scores `airmend fill` with the masks and baselines of the score.py that lies beside the real networks."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from airmend_models.scoring import coverage, covered, mae

PEAK_QUANTILE = 0.95


def scorer(networks: Path) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(networks.parents[1] / "score.py")))


def gap_lengths(given: np.ndarray) -> np.ndarray:
    """For each missing value of an (hours, stations) table, the length of its gap."""
    hours, present = np.arange(len(given))[:, None], np.isfinite(given)
    before = np.maximum.accumulate(np.where(present, hours, -1))
    after = np.minimum.accumulate(np.where(present, hours, len(given))[::-1])[::-1]
    return after - before - 1


def figures(networks: Path, name: str, seed: int = 0, model: Path | None = None) -> dict[str, float]:
    """Mean absolute errors in all gaps, in those of 1 to 2 h and at the peaks, and how the intervals did."""
    score = scorer(networks)
    case = score.load(networks / name, seed)
    truth, scored, estimates = case.truth.to_numpy(), case.scored, score.baselines(case)
    records = score.fill(case.given, case.stations, ["--model", str(model)] if model else [])
    found = {}
    for stage, keep in (("live", "first"), ("settled", "last")):
        value, lower, upper = (score.revision(records, case.truth, keep, part) for part in ("pm25", "lower", "upper"))
        estimates[stage] = np.where(np.isnan(value), estimates["live last-value"], value)
        found[f"{stage} filled"] = np.isfinite(value)[scored].mean()
        found[f"{stage} coverage"] = coverage(np.nan_to_num(covered(lower, upper, truth)[scored]))
        found[f"{stage} width"] = np.nanmean((upper - lower)[scored])
    subsets = {
        "": scored,
        " short": scored & (gap_lengths(case.given.to_numpy()) <= 2),
        " peak": scored & (truth >= np.quantile(truth[scored], PEAK_QUANTILE)),
    }
    errors = {method: value - truth for method, value in estimates.items()}
    return found | {
        method + part: mae(error[rows]) for part, rows in subsets.items() for method, error in errors.items()
    }


def over_best_baseline(found: dict[str, float]) -> tuple[float, float]:
    live = found["live"] / min(found["live last-value"], found["live ses-idw"])
    return live, found["settled"] / min(found["settled linear"], found["settled ses-idw"])
