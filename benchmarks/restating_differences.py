"""How the records after a restatement differ from those of an engine that had the corrections in time.

python benchmarks/restating_differences.py ../shared/data/networks/beijing-multi

It takes the network's first 200 days. In their third month, one station's week is retracted, another's is rescaled,
and the first also loses a week of PM10.
"""

import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend_models.pollutants import POLLUTANTS
from airmend_models.profiles import load_profile

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from restatements import Service, joined, retracted

DAYS = 200


def readings_of(table, name):
    table = table.drop_nulls(name).drop_nans(name)
    time, value, nowhere = table["time"].dt.epoch("s").to_numpy(), table[name].to_numpy(), np.full(len(table), np.nan)
    return Readings(table["station"].to_numpy(), time, value.astype(float), np.ones(len(table), bool), nowhere, nowhere)


def last_records(service):
    records = pl.read_ndjson(b"\n".join(service.records), infer_schema_length=None)
    return records.sort("revision").unique(["station", "time"], keep="last").sort("station", "time").drop("revision")


def main(folder):
    places = pl.read_csv(folder / "stations.csv", schema_overrides={"station": pl.String})
    stations = [Station(*row) for row in places.select("station", "latitude", "longitude").rows()]
    table = pl.read_parquet(folder / "readings.parquet").sort("time")
    table = table.filter(pl.col("time") < pl.col("time").min() + timedelta(days=DAYS))
    others = {name: readings_of(table, name) for name in POLLUTANTS if name in table.columns}
    history = others.pop("pm25")

    def week(readings, station, first_day):
        day = (readings.time - history.time[0]) // (24 * HOUR_S) - first_day
        return readings.select((readings.station == stations[station].id) & (day >= 0) & (day < 7))

    rescaled, pm10 = week(history, 1, 70), retracted(week(others["pm10"], 0, 62))
    corrections = joined(retracted(week(history, 0, 60)), rescaled._replace(value=(rescaled.value * 0.8).round(1)))
    service = Service(profile := load_profile(), stations).send(history, **others)
    before, after = last_records(service), last_records(service.send(corrections, pm10=pm10).restate())
    others["pm10"] = joined(others["pm10"], pm10)
    punctual = last_records(Service(profile, stations).send(joined(history, corrections), **others))

    assert after.select("station", "time").equals(punctual.select("station", "time"))
    filled = punctual["status"] == "filled"
    print(f"Model {profile.version}: {len(stations)} stations, {len(after):,} records, {filled.sum():,} fills")
    for title, records in {"before": before, "after": after}.items():
        print(title, {name: int(records[name].ne_missing(punctual[name]).sum()) for name in records.columns}, "differ")
    widths = [(records["upper"] - records["lower"]).filter(filled) for records in (after, punctual)]
    share = (widths[0] / widths[1] - 1).abs()
    print(f"Widths differ by {share.median():.1%} at the median, and by {share.quantile(0.99):.1%} at p99")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
