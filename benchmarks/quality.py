"""What the quality checks do on real networks.

    python benchmarks/quality.py flagged ../shared/data/networks [NETWORK...]  # of the untouched readings
    python benchmarks/quality.py found ../shared/data/networks [--pairs]       # of planted changes of calibration
    python benchmarks/quality.py fills ../shared/data/networks                 # errors beside stuck and spiking sensors
    python benchmarks/quality.py others ../shared/data/networks [POLLUTANT...] # flags and finds, by pollutant

Add --training to keep to the training periods, as for tuning.
"""

import argparse
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from networks import SMOKE_SPLIT, TRAINING_NETWORKS, before_test, load, with_companions
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

import airmend
from airmend.batch.backtest.outages import typical_outages
from airmend.engine.batches import Flag
from airmend.engine.quality import replay_checks
from airmend.engine.quality.distortions import US_BREAKPOINTS
from airmend_models.pollutants import PM25, POLLUTANTS

DAY = 24
HOURS = 60 * DAY
FAULTY_SHARE = 0.25
SMOKE_NETWORK = "us-northwest-2015"
SIX_POLLUTANTS = ("beijing-multi", "china-north-2019", "china-west-2019", "madrid", "taiwan-epa")

CHANGES = {
    "x3": lambda readings: 3 * readings,
    "x10": lambda readings: 10 * readings,
    "x9.7": lambda readings: 9.7 * readings,  # unlike x10, it leaves no trace in the rounding
    "x0.3": lambda readings: 0.3 * readings,
    "+30": lambda readings: readings + 30,
    "US index": lambda readings: np.interp(readings, *US_BREAKPOINTS["pm25"]).round(),
}
LEAD_IN, CHANGE_HOURS, REST_HOURS = 10 * DAY, 10 * DAY, 4 * DAY
# For any pollutant: the hours that each lasts, and what it makes of the readings.
FAULTS = {
    "spike": (1, lambda readings, rng, pollutant: pollutant.local_peak + spike(readings, rng, pollutant.model_factor)),
    "frozen": (3 * DAY, lambda readings, *_: readings[0]),
    "zero": (3 * DAY, lambda *_: 0),
    "x10": (CHANGE_HOURS, lambda readings, *_: 10 * readings),
    "x3": (CHANGE_HOURS, lambda readings, *_: 3 * readings),
}
CHANGES_OF_EACH_KIND, CHANGED_SHARE = 50, 0.1


def first_test_hour(name, times):
    return (times < SMOKE_SPLIT[name]).sum() if name in SMOKE_SPLIT else len(times) - min(len(times) // 4, 120 * DAY)


def check(network):
    """Each reading's last flags, and the hour at whose close it was first flagged as miscalibrated."""
    last, found = np.zeros(network.values.shape, np.uint8), np.full(network.values.shape, np.inf, np.float32)
    for closed, (slot, hour, flags) in replay_checks(network):
        last[slot, hour] = flags
        found[slot, hour] = np.minimum(found[slot, hour], np.where(flags & Flag.MISCALIBRATED, closed, np.inf))
    return last, found


def flagged_shares(network):
    (last, found), present = check(network), np.isfinite(network.values)
    figures = {"any %": 100 * (last > 0)[present].mean()}
    for flag in (Flag.STUCK, Flag.SPIKE, Flag.MISCALIBRATED):
        figures[f"{flag.name.lower()} %"] = 100 * (last & flag > 0)[present].mean()
    onsets = (np.diff(np.isfinite(found[present]).astype(int), prepend=0) > 0).sum()
    return figures | {"miscalibrations a station-year": onsets / present.sum() * 365 * DAY}


def in_pairs(network):
    """Networks of two: stations that are each other's nearest have no other neighbour, and the rest have none."""
    reporting = np.isfinite(network.values).mean(axis=1) > 0.5
    candidates = np.where(reporting[network.neighbours] & (network.neighbours >= 0), network.neighbours, -1)
    nearest = candidates[np.arange(len(candidates)), (candidates >= 0).argmax(axis=1)]
    mutual = (nearest >= 0) & (nearest[nearest] == np.arange(len(nearest)))
    return network._replace(neighbours=np.where(mutual, nearest, -1).astype(np.int32)[:, None])


def plume(readings, rng):
    """Smoke at one station that starts at once, at 30 to 300 µg/m³, and blows unsteadily for 6 to 72 h."""
    gusts = lfilter([0.6], [1, -0.8], rng.normal(size=len(readings))) * rng.uniform(0.3, 0.8)
    return readings + 30 * 10 ** rng.random() * np.exp(gusts) * (np.arange(len(readings)) < rng.integers(6, 73))


def real_smoke(folder):
    """Every three days of the smoke network's training period that start over 30 µg/m³ and average over 40."""
    network, times = load(folder / SMOKE_NETWORK)
    values = pd.DataFrame(network.values.T[: first_test_hour(SMOKE_NETWORK, times)]).interpolate(limit=3).to_numpy().T
    spells = sliding_window_view(values, 3 * DAY, axis=1)
    return spells[(spells[..., 0] > 30) & (spells.mean(axis=-1) > 40)]


def with_smoke(spells):
    """The changes that are no fault: a made-up plume, and 6 to 72 h of real smoke moved to one station."""

    def smoke(readings, rng):
        spell = rng.choice(spells)[: rng.integers(6, 73)]
        return readings + np.pad(spell, (0, len(readings) - len(spell)))

    return {"plume": plume, "smoke": smoke}


def plant_changes(network, kinds, smokes, rng):
    """Every two weeks, changes a tenth of the stations that report for ten days. Lists kinds, stations and hours."""
    values, planted = network.values.copy(), []
    for start in range(LEAD_IN, values.shape[1] - CHANGE_HOURS - REST_HOURS, CHANGE_HOURS + REST_HOURS):
        present = np.isfinite(values[:, start - 5 * DAY : start + 4 * DAY]).mean(axis=1) > 0.75
        able = np.flatnonzero(present & np.append(present, False)[network.neighbours].any(axis=1))
        for station in rng.permutation(able)[: int(np.ceil(CHANGED_SHARE * len(able)))]:
            first = start + rng.integers(DAY)
            first += np.isfinite(values[station, first:]).argmax()
            kind, hours = next(kinds), slice(first, first + CHANGE_HOURS)
            readings = values[station, hours]
            readings[:] = CHANGES[kind](readings) if kind in CHANGES else smokes[kind](readings, rng)
            planted.append((kind, station, hours))
    return network._replace(values=values), planted


def planted_changes(network, smokes, rng):
    """What became of each planted change."""
    # In a fixed order, each kind could fall on the same days in every round.
    kinds = (kind for _ in count() for kind in rng.permutation([*CHANGES, *smokes]).tolist())
    present, untouched = np.isfinite(network.values), check(network)[1]
    outcomes = []
    while len(outcomes) < CHANGES_OF_EACH_KIND * (len(CHANGES) + len(smokes)):
        changed, planted = plant_changes(network, kinds, smokes, rng)
        if not planted:
            break
        last, found = check(changed)
        for kind, station, hours in planted:
            delay = found[station, hours].min() + 1 - hours.start
            nearby = network.neighbours[station, :5]
            nearby = np.setdiff1d(nearby, [-1, *(other for _, other, when in planted if when.start < hours.stop)])
            blamed = np.isfinite(found[nearby, hours]) & np.isinf(untouched[nearby, hours])
            outcome = {"kind": kind, "found %": 100 * (delay <= 48), "neighbour flagged %": 100 * blamed.any()}
            before, after = (np.nanmean(each.values[station, hours][:48]) for each in (network, changed))
            if max(before, after) >= 2 * min(before, after) and abs(after - before) >= 10:
                outcome["found % of large"] = outcome["found %"]
            if delay <= 48:
                outcome |= {
                    "hours to find": delay,
                    "from first hour %": 100 * (last[station, hours.start] > 0),
                    "readings flagged %": 100 * (last[station, hours] > 0)[present[station, hours]].mean(),
                    "readings flagged after": np.isfinite(found[station, hours.stop :][: 3 * DAY]).sum(),
                }
            outcomes.append(outcome)
    return pd.DataFrame(outcomes)


def spike(readings, rng, factor=1):
    return readings * rng.uniform(3, 10, len(readings)) + rng.uniform(50, 400, len(readings)) / factor


def plant(readings, faulty, rng):
    """At each faulty station, a stuck run of 6 to 72 h every two weeks and a spike every four days."""
    planted = readings.copy()
    for row in np.flatnonzero(faulty):
        hours = np.flatnonzero(np.isfinite(readings[row]))
        for start in rng.choice(hours, len(hours) // 336):
            planted[row, start : start + rng.integers(6, 73)] = rng.choice([readings[row, start], 0, 985, 999.9])
        spikes = np.unique(rng.choice(hours, len(hours) // 96))
        # A lone spike has sound readings on both sides.
        spikes = spikes[(planted[row, spikes] == readings[row, spikes]) & (np.diff(spikes, prepend=-9) > 3)]
        planted[row, spikes] = spike(readings[row, spikes], rng)
    return np.where(np.isnan(readings), np.nan, planted)


def planted_faults(network, rng):
    """The share of each kind of which most readings are flagged. A tenth of the stations have one at a time."""
    values = network.values.copy()
    present, cases = np.isfinite(values), []
    able = np.flatnonzero((present.mean(axis=1) > 0.5) & (network.neighbours[:, 0] >= 0))
    for start in range(LEAD_IN, values.shape[1] - CHANGE_HOURS, CHANGE_HOURS + REST_HOURS):
        for station in rng.permutation(able)[: int(np.ceil(CHANGED_SHARE * len(able)))]:
            first = start + rng.integers(DAY)
            if present[station, first - 1 : first + 2].all():
                kind = list(FAULTS)[len(cases) % len(FAULTS)]
                hours, fault = FAULTS[kind]
                span = station, slice(first, first + hours)
                values[span] = np.where(present[span], fault(values[span], rng, network.pollutant), np.nan)
                cases.append((kind, span))
    flagged = check(network._replace(values=values))[0] > 0
    found = pd.DataFrame([(kind, flagged[span][present[span]].mean() > 0.5) for kind, span in cases])
    return (100 * found.groupby(0, sort=False)[1].mean()).to_dict()


def by_pollutant(folder, names, seed):
    """On the training periods."""
    rows = {}
    for place in SIX_POLLUTANTS:
        for name, network in before_test(folder / place).items():
            if name in names:
                network = with_companions({name: network}, name)
                rows[name, place] = flagged_shares(network) | planted_faults(network, np.random.default_rng(seed))
    return pd.DataFrame(rows).T.sort_index()


def errors(given, truth, scored, times, stations, **settings):
    """The mean absolute errors, live and settled. An hour left unfilled counts as the last value."""
    wide = pd.DataFrame(given.T.astype(float).round(3), times, stations.station)
    readings = wide.stack().dropna().rename("pm25")
    records = airmend.fill(readings.reset_index(), stations, revisions=True, **settings)
    for keep in ("first", "last"):
        values = records.drop_duplicates(["station", "time"], keep=keep).pivot(index="time", columns="station")["pm25"]
        yield np.nanmean(np.abs(values.reindex_like(wide).fillna(wide.ffill()).to_numpy().T - truth)[scored])


def errors_beside_faults(network, times, profile, rng):
    """The rise in the error at the other stations once stuck runs and spikes are planted."""
    ids = [f"s{row}" for row in range(len(network.values))]
    stations = pd.DataFrame({"station": ids, "latitude": network.latitude, "longitude": network.longitude})
    truth, times = network.values[:, -HOURS:], times[: network.values.shape[1]][-HOURS:]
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
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figures", choices=["flagged", "found", "fills", "others"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--training", action="store_true")
    parser.add_argument("--pairs", action="store_true", help="split each network into networks of two")
    parser.add_argument("--profile", default="learned")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_intermixed_args()
    if args.figures == "others":
        table = by_pollutant(args.folder, args.networks or POLLUTANTS, args.seed)
        print(table.round(2).to_string(), table.groupby(level=0).mean().round(2).to_string(), sep="\n")
        return
    every = sorted(path.parent.name for path in args.folder.glob("*/stations.csv"))
    rows, smokes = {}, with_smoke(real_smoke(args.folder))
    for name in args.networks or (TRAINING_NETWORKS if args.figures == "fills" else every):
        (network, times), rng = load(args.folder / name), np.random.default_rng(args.seed)
        if args.training and (name == "aqi-36" or len(times) < 40 * DAY):
            continue  # no stretch of these is free of test hours
        split = first_test_hour(name, times)
        hours = (
            slice(split) if args.training else slice(max(split - LEAD_IN, 0) if args.figures == "found" else 0, None)
        )
        values = network.values[:, hours]
        network = network._replace(values=np.where(PM25.plausible(values), values, np.nan))
        network = in_pairs(network) if args.pairs else network
        if args.figures == "flagged":
            rows[name] = flagged_shares(network)
        elif args.figures == "fills":
            rows[name] = errors_beside_faults(network, times, args.profile, rng)
        elif len(outcomes := planted_changes(network, smokes, rng)):
            rows[name] = outcomes
    if args.figures == "found":
        means = pd.concat(rows, names=["network"]).groupby(["network", "kind"], sort=False).mean()
        found = means["found %"].unstack()[[*CHANGES, *smokes]]
        print("Flagged as miscalibrated within 48 h, in %", found.round().to_string(), sep="\n")
        print("A large change doubles or halves the first 48 h's mean, and by 10 µg/m³ or more")
        print("Means over the networks", means.groupby("kind", sort=False).mean().round(1).to_string(), sep="\n")
    else:
        print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
