"""Scores `airmend fill` with the masks and baselines of the score.py that lies beside the real networks."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

STAGES = ("live", "settled")


def scorer(networks: Path) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(networks.parents[1] / "score.py")))


def figures(
    networks: Path, name: str, seed: int = 0, model: Path | None = None, task: str = "gaps", pollutant: str = "pm25"
) -> pd.Series:
    """What score.py prints for one network, and each stage's errors as ratios to SES-IDW's."""
    score = scorer(networks)
    case = score.load(networks / name, seed, task, pollutant)
    found = score.score(case, ["--model", str(model)] if model else [])
    for stage in STAGES:
        found[f"{stage} ratio"] = found[stage] / found[f"{stage} ses-idw"]
        found[f"{stage} peak ratio"] = found[f"{stage} peak"] / found[f"{stage} ses-idw peak"]
    return pd.Series(found | {"unhealthy": (case.truth.to_numpy()[case.scored] > score.UNHEALTHY).sum()})
