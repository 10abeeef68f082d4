"""What the quality checks flag on real networks, and how well they keep planted faults out of neighbours' fills.

python benchmarks/quality.py ../shared/data/networks [--training] [NETWORK...]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from networks import TRAINING_NETWORKS, load, training_networks

import airmend
from airmend.backtest.outages import typical_outages
from airmend.engine.quality import doubted

HOURS = 60 * 24
FAULTY_SHARE = 0.25


def plant(pm25, faulty, rng):
    """At each faulty station, a stuck run of 6 to 72 h every two weeks and a spike every four days."""
    planted = pm25.copy()
    for row in np.flatnonzero(faulty):
        hours = np.flatnonzero(np.isfinite(pm25[row]))
        for start in rng.choice(hours, len(hours) // 336):
            planted[row, start : start + rng.integers(6, 73)] = rng.choice([pm25[row, start], 0, 985, 999.9])
        spikes = np.unique(rng.choice(hours, len(hours) // 96))
        # A lone spike has sound readings on both sides.
        spikes = spikes[(planted[row, spikes] == pm25[row, spikes]) & (np.diff(spikes, prepend=-9) > 3)]
        planted[row, spikes] = pm25[row, spikes] * rng.uniform(3, 10, len(spikes)) + rng.uniform(50, 400, len(spikes))
    return np.where(np.isnan(pm25), np.nan, planted)


def errors(given, truth, scored, times, stations, **settings):
    """The mean absolute errors, live and settled. An hour left unfilled counts as the last value."""
    wide = pd.DataFrame(given.T.astype(float).round(3), times, stations.station)
    readings = wide.stack().dropna().rename("pm25")
    records = airmend.fill(readings.reset_index(), stations, revisions=True, **settings)
    for keep in ("first", "last"):
        values = records.drop_duplicates(["station", "time"], keep=keep).pivot(index="time", columns="station")["pm25"]
        yield np.nanmean(np.abs(values.reindex_like(wide).fillna(wide.ffill()).to_numpy().T - truth)[scored])


def planted_faults(network, times, stations, profile, seed):
    rng = np.random.default_rng(seed)
    truth, times = network.pm25[:, -HOURS:], times[: network.pm25.shape[1]][-HOURS:]
    hidden = typical_outages(np.isfinite(truth), 0.1, rng)
    reporting = np.isfinite(truth).any(axis=1)
    faulty = np.isin(
        range(len(truth)), rng.permutation(np.flatnonzero(reporting))[: round(FAULTY_SHARE * reporting.sum())]
    )
    clean = np.where(hidden, np.nan, truth)
    planted = plant(clean, faulty, rng)
    common = truth, hidden & ~faulty[:, None], times, stations
    base = np.array([*errors(clean, *common, profile=profile)])
    figures = {}
    for name, checks in (("checks", True), ("no checks", False)):
        ratios = np.array([*errors(planted, *common, profile=profile, checks=checks)]) / base
        figures |= {
            f"{name}: {stage} %": 100 * (ratio - 1) for stage, ratio in zip(("live", "settled"), ratios, strict=True)
        }
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--training", action="store_true", help="use training periods alone, as for tuning")
    parser.add_argument("--profile", default="learned")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_intermixed_args()
    training = training_networks(args.folder) if args.training else {}
    rows = {}
    for name in args.networks or training or sorted(path.parent.name for path in args.folder.glob("*/stations.csv")):
        network, times = load(args.folder / name)
        network = training.get(name, network)
        rows[name] = {"flagged %": 100 * doubted(network).sum() / np.isfinite(network.pm25).sum()}
        if name in TRAINING_NETWORKS:
            ids = [f"s{row}" for row in range(len(network.pm25))]
            stations = pd.DataFrame({"station": ids, "latitude": network.latitude, "longitude": network.longitude})
            rows[name] |= planted_faults(network, times, stations, args.profile, args.seed)
    print("Readings flagged as they are; with faults planted, the rise in the error at the other stations")
    print(pd.DataFrame(rows).T.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
