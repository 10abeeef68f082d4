"""Scores airmend on AQI-36, from the benchmark's own three files. It needs nothing else from outside the repository."""

import argparse
from pathlib import Path

import pandas as pd

import airmend

SCORED_MONTHS = (3, 6, 9, 12)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="holds pm25_ground.txt, pm25_missing.txt and pm25_latlng.txt")
parser.add_argument("--model", type=Path)
args = parser.parse_args()


def readings(name):
    table = pd.read_csv(args.folder / name, index_col="datetime", parse_dates=True)
    return table.tz_localize("Asia/Shanghai").rename_axis(index="time", columns="station")


truth, given = readings("pm25_ground.txt"), readings("pm25_missing.txt")
stations = pd.read_csv(args.folder / "pm25_latlng.txt", dtype={"sensor_id": str})
stations = stations.rename(columns={"sensor_id": "station"}).assign(timezone="Asia/Shanghai")
scored = truth.where(given.isna())[truth.index.month.isin(SCORED_MONTHS)].stack().dropna()

records = airmend.fill(given, stations, stamps="end", revisions=True, model=args.model)
records["time"] = (records.time + pd.Timedelta(hours=1)).dt.tz_convert("Asia/Shanghai")  # the files' labels
print(f"Mean absolute error in {len(scored):,} hidden readings")
for stage, keep in (("live", "first"), ("settled", "last")):
    fills = records.drop_duplicates(["time", "station"], keep=keep).set_index(["time", "station"]).pm25
    print(f"{stage:8}{(fills.reindex(scored.index) - scored).abs().mean(skipna=False):6.2f}")
