"""How many hidden exceedances the alerts catch in wildfire smoke, and how much filling helps daily means.

python benchmarks/alerts.py ../shared/data/networks
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from networks import SMOKE_SPLIT, load
from numpy.lib.stride_tricks import sliding_window_view

from airmend.batch.backtest.outages import own_outages, typical_outages
from airmend.engine.batches import HOUR_S, Readings, Records, Station
from airmend.engine.engine import Engine
from airmend.outputs.alerts.evidence import gather
from airmend.outputs.alerts.indices import averaged
from airmend.outputs.alerts.settings import AlertSettings
from airmend.outputs.pipeline import Pipeline
from airmend_models.arrays import LOOKBACK_HOURS, Estimates
from airmend_models.profiles import load_profile

SMOKE, LIMIT = "us-northwest-2015", 35.4
DAILY_NETWORKS = ("beijing-uci", "poland-gios", "london-laqn")
WARM_UP_HOURS, HIDDEN_SHARE = 30 * 24, 0.1


class LastValue:
    version, max_neighbours, remembers = "last-value", 16, False

    def live(self, network, gaps):
        past = network.values[gaps.station[:, None], gaps.hour[:, None] - np.arange(LOOKBACK_HOURS)]
        value = past[np.arange(len(past)), np.isfinite(past).argmax(axis=1)].astype(float)
        return Estimates(value, value * np.nan, value * np.nan, np.ones(len(value), np.uint8))

    daily = live


def held_out(folder):
    """The period that no model is trained on, after a month of warm-up: the readings, their hours and the stations."""
    network, times = load(folder)
    first = (times < SMOKE_SPLIT[folder.name]).sum() if folder.name in SMOKE_SPLIT else -min(len(times) // 4, 2880)
    kept = slice(first - WARM_UP_HOURS, None)
    places = enumerate(zip(network.latitude.tolist(), network.longitude.tolist(), strict=True))
    stations = [Station(str(row), *place, "UTC") for row, place in places]
    return network.values[:, kept].astype(float).round(1), times[kept].as_unit("s").asi8 // HOUR_S, stations


def stream(profile, given, hours, stations):
    """Feeds a pipeline as if live. Yields it, and what it published, as each hour closes."""
    pipeline, ids = Pipeline(Engine(profile), AlertSettings()), np.array([each.id for each in stations], object)
    pipeline.engine.describe(stations)
    for hour, values in zip(hours, given.T, strict=True):
        has, now = np.isfinite(values), (hour + 1.1) * HOUR_S
        nowhere = np.full(has.sum(), np.nan)
        readings = Readings(ids[has], np.full(has.sum(), hour * HOUR_S), values[has], has[has], nowhere, nowhere)
        records = [pipeline.engine.accept(readings, now).records]
        while (more := pipeline.engine.advance(now + 0.6 * HOUR_S)) is not None:
            records.append(more)
        yield pipeline, pipeline.follow(Records.join(records), now)


def verdicts(profile, given, hours, stations):
    """For each station and hour: whether its live NowCast was over the limit, and whether an alert was open."""
    over, alerting, open_ids = np.zeros(given.shape, bool), np.zeros(given.shape, bool), {}
    for column, (pipeline, derived) in enumerate(stream(profile, given, hours, stations)):
        view, slots = pipeline.view, pipeline.view.owned()
        over[view.ids[slots].astype(int), column] = gather(view, "nowcast", slots)[1].average > LIMIT
        open_ids |= dict(derived.alerts.filter(kind="air_quality").select("station", "state").iter_rows())
        alerting[[int(station) for station, state in open_ids.items() if state == "firing"], column] = True
    return over, alerting


def exceedances(folder, profile, seeds):
    truth, hours, stations = held_out(folder)
    recent = sliding_window_view(np.pad(truth, [(0, 0), (11, 0)], constant_values=np.nan), 12, axis=1)[..., ::-1]
    nowcast, rows = averaged("nowcast", recent.reshape(-1, 12)).reshape(truth.shape), []
    for seed in range(seeds):
        hidden = typical_outages(np.isfinite(truth), HIDDEN_SHARE, np.random.default_rng(seed))
        hidden[:, :WARM_UP_HOURS] = False
        given = np.where(hidden, np.nan, truth)
        last_seen = pd.DataFrame(np.where(np.isnan(given), np.nan, nowcast).T).ffill().to_numpy().T
        exceeded, clean = hidden & (nowcast > LIMIT), hidden & (nowcast <= LIMIT)
        unseen = exceeded & (last_seen <= LIMIT)
        for name, fills in (("airmend", profile), ("last value", LastValue())):
            for by, said in zip(("NowCast over", "alert open"), verdicts(fills, given, hours, stations), strict=True):
                counts = said[exceeded].sum(), said[unseen].sum(), said[clean].sum()
                rows.append((by, name, *counts, exceeded.sum(), unseen.sum(), clean.sum()))
    columns = ["by", "fills", "caught", "caught unseen", "false", "exceeded", "unseen", "clean"]
    total = pd.DataFrame(rows, columns=columns).groupby(["by", "fills"]).sum()
    print(f"{folder.name}: hidden hours with a true NowCast over {LIMIT}, over {seeds} masks")
    print(
        "{exceeded} exceedance hours, {unseen} of them begun with the monitor down; {clean} others".format(
            **total.iloc[0]
        )
    )
    shares = {
        "caught %": 100 * total.caught / total.exceeded,
        "of those begun unseen %": 100 * total["caught unseen"] / total.unseen,
        "false hours": total.false,
        "false % of clean": 100 * total.false / total.clean,
    }
    print(pd.DataFrame(shares).round(1).to_string(), end="\n\n")


def daily_errors(folder, profile):
    truth, hours, stations = held_out(folder)
    hidden = own_outages(np.isfinite(truth), HIDDEN_SHARE, np.random.default_rng(0))
    hidden[:, :WARM_UP_HOURS] = False
    days = pl.concat(derived.days for _, derived in stream(profile, np.where(hidden, np.nan, truth), hours, stations))
    days = days.to_pandas().drop_duplicates(["station", "date"], keep="last").set_index(["date", "station"])
    by_date = pd.DataFrame(truth.T, columns=[each.id for each in stations]).groupby(
        (hours // 24).astype("M8[D]").astype(str)
    )
    days["truth"] = by_date.mean().where(by_date.count() == 24).stack()
    days = days.dropna(subset=["truth", "pm25"])
    for label, least, most in (("1 to 6", 18, 23), ("7 to 23", 1, 17), ("24", 0, 0)):
        some = days[days.observed_hours.between(least, most)]
        errors = (some[column].sub(some.truth).abs().mean() for column in ("observed_pm25", "pm25"))
        yield folder.name, label, len(some), *errors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--profile", default="learned")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    profile = load_profile(args.profile)
    print(f"Model {profile.version}")
    exceedances(args.folder / SMOKE, profile, args.seeds)
    rows = [row for name in DAILY_NETWORKS for row in daily_errors(args.folder / name, profile)]
    print("Mean absolute error of daily means (UTC days) in µg/m³, on complete days with some hours hidden")
    table = pd.DataFrame(rows, columns=["network", "hours hidden", "days", "readings alone", "with fills"])
    print(table.round(2).to_string(index=False, na_rep="no mean"))


if __name__ == "__main__":
    main()
