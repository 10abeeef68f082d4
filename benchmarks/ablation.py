"""What each part adds, on the gaps that it is meant for. The model is trained anew without it, or with another form.

The last sixth of each network's training period is held back and scored, so the test periods are never read.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from networks import NETWORKS
from recipes import pretrain, training_sources

from airmend_models.arrays import Gaps
from airmend_models.dcceof import dcceof
from airmend_models.features import describe, features
from airmend_models.learned_inputs import BORDER, STATION
from airmend_models.outages import OutageKind
from airmend_models.ses_idw import MIN_KM, ses_idw
from airmend_models.transform import SQRT_SHIFT
from airmend_models.visible import look_up
from airmend_training.examples import examples, questions
from airmend_training.fit import predict
from airmend_training.masking import outages
from airmend_training.periods import cut

SCORED = ("poland-gios", "london-laqn", "beijing-multi", "delhi", "taiwan-epa", "china-north-2019")
MASKS, GAPS_PER_MASK = 4, 2500
# The LSTM's 16 values on each side, as means over these spans of hours: five days in all.
DAY_SPANS = np.repeat([1, 5, 6, 18], 4)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--networks", type=Path, default=NETWORKS)
parser.add_argument("--steps", type=int, default=4000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()


def z_and_residual(network):
    """Every reading's z, and that less the neighbours' by IDW."""
    z = np.sqrt(np.maximum(network.values * network.pollutant.model_factor + SQRT_SHIFT, 0.25))
    weights = np.zeros((len(z), len(z) + 1), np.float32)
    np.put_along_axis(weights, network.neighbours.astype(int), np.maximum(network.km, MIN_KM) ** -2, axis=1)
    with np.errstate(invalid="ignore"):
        return z, z - weights[:, :-1] @ np.nan_to_num(z) / (weights[:, :-1] @ np.isfinite(z))


def ends_of(network, gaps):
    """The station's last reading before each gap and its first after it, which may lie beyond `as_of`."""
    hours, present = np.arange(network.values.shape[1]), np.isfinite(network.values)
    before = np.maximum.accumulate(np.where(present, hours, -1), axis=1)
    after = np.minimum.accumulate(np.where(present, hours, 10**6)[:, ::-1], axis=1)[:, ::-1]
    return before[gaps.station, gaps.hour], after[gaps.station, gaps.hour]


def without_memory(network, gaps, *, daily):
    return features(network._replace(memory=None), gaps, daily=daily)


def without_dcceof(network, gaps, *, daily):
    return describe(network, gaps, ses_idw(network, gaps), np.full(len(gaps.hour), np.nan))


def dcceof_on_residuals(network, gaps, *, daily):
    """Its curve of the station's own residuals, less the base's shares of that curve at the gap's ends."""
    made = without_dcceof(network, gaps, daily=daily)
    row, residuals = STATION.by_name(made.station), network.isolated()._replace(values=z_and_residual(network)[1])
    hours = gaps.hour, *(np.clip(end, 0, gaps.as_of) for end in ends_of(network, gaps))
    now, start, end = (dcceof(residuals, gaps._replace(hour=hour)) for hour in hours)
    bend = row["start_share"] * np.nan_to_num(now - start) + row["end_share"] * np.nan_to_num(now - end)
    row["to_dcceof"], row["has_dcceof"] = np.nan_to_num(bend / made.spread), np.isfinite(now)
    return made


def without_lstm(network, gaps, *, daily):
    made = features(network, gaps, daily=daily)
    made.borders[:] = 0
    return made


def lstm_over_days(network, gaps, *, daily):
    made, firsts = features(network, gaps, daily=daily), DAY_SPANS.cumsum() - DAY_SPANS
    for side, (end, outwards) in enumerate(zip(ends_of(network, gaps), (-1, 1), strict=True)):
        hours, row = end[:, None] + outwards * np.arange(DAY_SPANS.sum()), BORDER.by_name(made.borders)[:, side, ::-1]
        cells = Gaps(gaps.station.repeat(hours.shape[1]), hours.ravel(), gaps.as_of.repeat(hours.shape[1]))
        z, residual = (
            look_up(network._replace(values=one), cells)[0].reshape(hours.shape) for one in z_and_residual(network)
        )
        row["known"] = np.add.reduceat(np.isfinite(z), firsts, axis=1, dtype=int) / DAY_SPANS
        for name, series in (("from_edge", z - z[:, :1]), ("residual", residual - residual[:, :1])):
            total, count = (
                np.add.reduceat(one, firsts, axis=1) for one in (np.nan_to_num(series), 1 * (series == series))
            )
            row[name] = total / np.maximum(count, 1) / np.nan_to_num(made.spread[:, None], nan=1)
    return made


def held_back_from(network):
    return network.values.shape[1] * 5 // 6


def misses(model, network, *, long):
    """A row for each scored gap."""
    for seed in range(MASKS):
        rng, shape, first = np.random.default_rng(seed), network.values.shape, held_back_from(network)
        hidden = OutageKind(22 * 24, 45 * 24).draw(1 / 3000, shape, rng).mask(shape) if long else outages(shape, rng)
        hidden &= np.isfinite(network.values) & (np.arange(shape[1]) >= first)
        scored = hidden & (rng.random(shape) * hidden.sum() < GAPS_PER_MASK)
        for period, station, hour, truth in questions(network.without(hidden), network.values, scored, first):
            for stage in ("live", "settled"):
                cases = examples(period, station, hour, truth, daily=stage == "settled")
                with torch.no_grad():
                    miss = (predict(model, cases)[:, 1] - cases.truth).abs().numpy()
                row = STATION.by_name(cases.station.numpy())
                short = np.minimum(row["start_within_days"], row["end_within_days"]) >= 2 / 3  # 12 h at most each way
                yield pd.DataFrame({"stage": stage, "miss": miss, "blackout": row["freshness"] < 1, "short": short})


def errors(model):
    """For each kind of gap, the geometric mean of the networks' errors."""
    found = []
    for name in SCORED:
        network = sources[name, "pm25"].network._replace(companions=None)
        usual, long = (pd.concat(misses(model, network, long=long)) for long in (False, True))
        kinds = {
            "all gaps": usual,
            "short gaps": usual[usual.short & ~usual.blackout],
            "blackouts": usual[usual.blackout],
            "no neighbour": pd.concat(misses(model, network.isolated(), long=False)),
            "long outages": long,
        }
        found.append(pd.concat({kind: rows.groupby("stage").miss.mean() for kind, rows in kinds.items()}))
    return np.exp(np.log(pd.DataFrame(found)).mean())


def trained_with(variant):
    with patch("airmend_training.examples.features", variant):
        return errors(pretrain(earlier, args.steps, args.seed))


sources = training_sources(args.networks)
earlier = [
    each._replace(network=cut(each.network, np.arange(len(each.network.values)), 0, held_back_from(each.network)))
    for each in sources.values()
]
whole = trained_with(features)
print("The change in the error, in percent:", *(" ".join(kind) for kind in whole.index), sep="\n  ")
for variant in (dcceof_on_residuals, lstm_over_days, without_dcceof, without_lstm, without_memory):
    print(
        f"{variant.__name__:22}", *(f"{100 * change:+6.1f}" for change in trained_with(variant) / whole - 1), flush=True
    )
