"""A trial's figures, in the form of the JSON report."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from airmend.batch.backtest.trial import AIRMEND, LAST_VALUE, LINEAR, Trial
from airmend.engine.batches import HOUR_S
from airmend.outputs.records import TIME_FORMAT
from airmend_models.arrays import Array
from airmend_models.scoring import coverage, covered, errors, mae

FORMAT_VERSION = 1
# What a script would do at each stage. It also stands in where a baseline has no value.
INCUMBENTS = {"live": LAST_VALUE, "settled": LINEAR}
# Each group's highest value.
GAP_HOURS = {"1 h": 1, "2 h": 2, "3-6 h": 6, "7-24 h": 24, "25-72 h": 72, "over 72 h": np.inf}

Scores = dict[str, Any]


def complete(trial: Trial, stage: str, method: str) -> Array:
    """A method's estimates with a stand-in where it has none. airmend's is the last value at both stages."""
    estimates = trial.estimates[stage]
    stand_in = estimates[LAST_VALUE if method == AIRMEND else INCUMBENTS[stage]]
    return np.where(np.isnan(estimates[method]), stand_in, estimates[method])


def moment(trial: Trial, column: int) -> datetime:
    return datetime.fromtimestamp((trial.history.first_hour + int(column)) * HOUR_S, UTC)


def plain(value: float) -> float | None:
    return round(float(value), 4) if np.isfinite(value) else None


def _groups(values: Array, highest: dict[str, float]) -> dict[str, Array]:
    group = np.searchsorted(list(highest.values()), values)
    return {name: group == at for at, name in enumerate(highest) if (group == at).any()}


def _method_scores(trial: Trial, stage: str, method: str, exceedance: float) -> Scores:
    truth, estimate = trial.truth, complete(trial, stage, method)
    (lower, upper), ranges = trial.intervals[stage], dict(trial.pollutant.ranges)
    over, said_over = truth > exceedance, estimate > exceedance

    def among(rows: Array) -> Scores:
        measures = errors(estimate[rows], truth[rows])._asdict() | {
            "filled": np.isfinite(trial.estimates[stage][method][rows]).mean(),
            "coverage": np.nan,
            "width": np.nan,
        }
        if method == AIRMEND and np.isfinite(lower[rows]).any():
            # An hour that got no fill counts as a miss.
            measures["coverage"] = coverage(np.nan_to_num(covered(lower, upper, truth)[rows]))
            measures["width"] = np.nanmean((upper - lower)[rows])
        counts = {"readings": rows, "exceedances": over, "missed": over & ~said_over, "false": ~over & said_over}
        return {name: plain(value) for name, value in measures.items()} | {
            name: int(chosen[rows].sum()) for name, chosen in counts.items()
        }

    return {
        "all": among(np.ones(len(truth), bool)),
        "by_gap_length": {name: among(rows) for name, rows in _groups(trial.gap_hours, GAP_HOURS).items()},
        "by_concentration": {name: among(rows) for name, rows in _groups(truth, ranges).items()},
    }


def _station_scores(trial: Trial) -> list[Scores]:
    """The mean absolute errors of airmend and the incumbents at each scored station."""
    rows, counts = np.unique(trial.station, return_counts=True)
    scores: list[Scores] = [
        {"station": name, "readings": int(count)}
        for name, count in zip(trial.history.stations.ids[rows], counts, strict=True)
    ]
    for stage, incumbent in INCUMBENTS.items():
        for method in (AIRMEND, incumbent):
            # A trial's readings are in the order of their stations.
            by_station = np.split(complete(trial, stage, method) - trial.truth, counts.cumsum()[:-1])
            for score, error in zip(scores, by_station, strict=True):
                score.setdefault(stage, {})[method] = plain(mae(error))
    return scores


def report(trial: Trial, exceedance: float, settings: dict[str, Any]) -> Scores:
    values = trial.history.network.values[:, trial.lead_in :]
    return {
        "format": FORMAT_VERSION,
        "settings": settings | {"pollutant": trial.pollutant.name, "exceedance": exceedance},
        "network": {
            "stations": len(values),
            "first_hour": moment(trial, trial.lead_in).strftime(TIME_FORMAT),
            "last_hour": moment(trial, trial.hidden.shape[1] - 1).strftime(TIME_FORMAT),
            "earlier_days": trial.lead_in // 24,
            "readings": int(np.isfinite(values).sum()),
            "hidden": int(trial.hidden.sum()),
            "scored": len(trial.station),
            "outage_shapes": "own" if trial.own_shapes else "typical",
        },
        "companions": {
            "hidden": {pollutant.name: plain(share) for pollutant, share in trial.companions_lost.items()},
            "helped": plain(trial.helped.mean()),
        },
        **{
            stage: {method: _method_scores(trial, stage, method, exceedance) for method in methods}
            for stage, methods in trial.estimates.items()
        },
        "stations": _station_scores(trial),
    }
