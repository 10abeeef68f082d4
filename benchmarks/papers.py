"""Repeats the two papers' experiments on real networks, and tries the LSTM in blackouts. Prints Markdown tables.

python benchmarks/papers.py ../shared/data/networks
"""

import argparse
from pathlib import Path

import numpy as np
from networks import load, training_networks
from scipy.interpolate import CubicSpline

from airmend_models.arrays import Gaps, at_own_hour
from airmend_models.dcceof import DAYS_AROUND, dcceof
from airmend_models.lstm import Lstm
from airmend_models.outages import outages_of
from airmend_models.paper import Paper
from airmend_models.runtime import SHIPPED
from airmend_models.scoring import errors, mae
from airmend_models.ses_idw import ses_idw

LOSS_RATES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
BLOCK_HOURS = 1500
SAMPLED_DAYS = 1000
HIDDEN_HOURS = 5
BLACKOUT_HOURS = (6, 12, 24, 48, 72)
LSTM = Lstm(SHIPPED)


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")


def positions(mask):
    return map(np.ascontiguousarray, np.nonzero(mask))


def random_loss(network, rate, rng):
    """Tan et al., section 3.1: two-sided SES-IDW, then the LSTM, on a block of hours."""
    network = network._replace(values=network.values[:, -BLOCK_HOURS:].copy())
    hidden = np.isfinite(network.values) & (rng.random(network.values.shape) < rate)
    given, (station, hour) = network.without(hidden), positions(hidden)
    gaps = Gaps(station, hour, hour + 72)
    estimates = ses_idw(given, gaps)
    left = np.isnan(estimates)
    estimates[left] = LSTM(given, gaps.select(left))
    filled = np.isfinite(estimates)
    return errors(estimates[filled], network.values[hidden][filled])


def five_hidden_hours(network, polluted, rng):
    """Bai et al., figure 8: complete days from the cleanest or the most polluted tenth, one day at a time."""
    values = network.values
    starts = [(row, at) for row, first in enumerate(network.midnight) for at in range(first, values.shape[1] - 23, 24)]
    means = np.array([values[row, at : at + 24].mean() for row, at in starts])
    chosen = np.flatnonzero(means > np.nanquantile(means, 0.9) if polluted else means < np.nanquantile(means, 0.1))
    found = []
    for row, start in (starts[at] for at in rng.permutation(chosen)[:SAMPLED_DAYS]):
        hours = start + np.sort(rng.choice(24, HIDDEN_HOURS, replace=False))
        truth, values[row, hours] = values[row, hours], np.nan
        gaps = Gaps(np.full_like(hours, row), hours, np.full_like(hours, start + 24 * (DAYS_AROUND + 1) - 1))
        around = np.arange(max(start - 24, 0), min(start + 48, values.shape[1]))
        known = around[np.isfinite(values[row, around])]
        spline = CubicSpline(known, values[row, known])(hours.clip(known[0], known[-1]))
        found.append([truth, dcceof(network, gaps), spline])
        values[row, hours] = truth
    truth, *estimates = np.concatenate(found, axis=1)
    applies = np.isfinite(estimates[0])
    return [np.corrcoef(truth[applies], estimate[applies])[0, 1] for estimate in estimates]


def blackouts(network, rng):
    """Mean absolute errors of last value, the LSTM forward, linear interpolation and the LSTM from both ends."""
    hidden = np.zeros(network.values.shape, bool)
    for start in range(72, hidden.shape[1] - 72, 120):
        hidden[:, start : start + rng.choice(BLACKOUT_HOURS)] = True
    given = network.without(hidden)
    outages = outages_of(np.isfinite(given.values))
    inside = outages.select(outages.length <= 96).mask(hidden.shape)
    station, hour = positions(hidden & inside & np.isfinite(network.values))
    last, linear = np.full((2, len(hour)), np.nan)
    for row in np.unique(station):
        known, own = np.flatnonzero(np.isfinite(given.values[row])), station == row
        last[own] = given.values[row, known[known.searchsorted(hour[own]) - 1]]
        linear[own] = np.interp(hour[own], known, given.values[row, known])
    both_ends = LSTM(given, Gaps(station, hour, hour - (hour - 72) % 120 + 119))
    estimates = last, LSTM(given, at_own_hour(station, hour)), linear, both_ends
    return [mae(estimate - network.values[station, hour]) for estimate in estimates]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, rng = parser.parse_args().folder, np.random.default_rng(0)
    names = sorted(path.parent.name for path in folder.glob("*/stations.csv"))
    networks = {name: load(folder / name, max_neighbours=Paper.max_neighbours)[0] for name in names}

    scores = {name: [random_loss(network, rate, rng) for rate in LOSS_RATES] for name, network in networks.items()}
    header = ["Network", *(f"{rate:.0%}" for rate in LOSS_RATES)]
    for title, cell in (("RMSE / R²", "{rmse:.1f} / {r2:.2f}"), ("NMB / FE", "{nmb:+.3f} / {fe:.2f}")):
        rows = [[name, *(cell.format(**each._asdict()) for each in by_rate)] for name, by_rate in scores.items()]
        table(f"Random loss: {title}", header, rows)

    rows = [
        [name, *(f"{r:.2f}" for polluted in (False, True) for r in five_hidden_hours(network, polluted, rng))]
        for name, network in networks.items()
    ]
    table("Five hidden hours: correlation", ["Network", "Clean: DCCEOF", "Spline", "Polluted: DCCEOF", "Spline"], rows)

    trained_hours = {name: network.values.shape[1] for name, network in training_networks(folder).items()}
    rows = []
    for name in ("aqi-36", *trained_hours):
        unseen = networks[name].values[:, trained_hours.get(name, 0) :]
        network = networks[name]._replace(
            values=unseen.copy(), midnight=(networks[name].midnight - trained_hours.get(name, 0)) % 24
        )
        rows.append([name, *(f"{error:.2f}" for error in blackouts(network, rng))])
    table(
        "Blackouts, in hours not trained on: MAE",
        ["Network", "Last value", "LSTM forward", "Linear", "LSTM from both ends"],
        rows,
    )


if __name__ == "__main__":
    main()
