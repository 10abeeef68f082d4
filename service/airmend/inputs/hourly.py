"""From rows to hourly readings. Where a source does not state its averaging period, its rhythm tells."""

from collections.abc import Iterable

import polars as pl

from airmend.engine.batches import HOUR_S, hour_of
from airmend.engine.quality import plausible
from airmend.inputs.faults import Fault
from airmend.inputs.rules import MIN_COVERAGE, QUARTER_S, SCALED_DECIMALS
from airmend.inputs.summary import Summary

DAY_S = 24 * HOUR_S
SUB_HOURLY_S = 45 * 60  # the longest gap that counts towards a station that reports more than once an hour
JITTER_S = 30
OWN_RHYTHM_GAPS = 6  # with fewer, a station's day takes the station's rhythm
HOURLY = ["station", "time", "pm25", "valid", "latitude", "longitude", "origin"]

STAMP, PERIOD, GAP = pl.col("stamp"), pl.col("period_s"), pl.col("gap")
PHASE = STAMP % HOUR_S
# The start of the source's own hour that holds a sample.
BIN = (STAMP - pl.col("ends") + pl.col("offset_s")) // HOUR_S * HOUR_S - pl.col("offset_s")
START = STAMP - pl.col("ends").cast(pl.Int64) * HOUR_S
# The lower quartile is the interval between samples, whatever is missing between them.
INTERVAL = pl.when(GAP <= SUB_HOURLY_S).then(GAP).quantile(0.25, "lower").alias("interval")
GAPS = {"gaps": GAP.count(), "short_gaps": (GAP <= SUB_HOURLY_S).sum()}
REPORTS_OFTEN = (pl.col("short_gaps") > 0) & (2 * pl.col("short_gaps") >= pl.col("gaps"))


def with_day(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(day=(hour_of(BIN) // 24).cast(pl.Int32))


def _with_gaps(rows: pl.DataFrame) -> pl.DataFrame:
    """The seconds since the station's last stamp, where no period is stated."""
    rows = rows.sort(pl.col("station").cast(pl.Int64) * (1 << 34) + STAMP, maintain_order=True)
    step = pl.when(pl.col("station") == pl.col("station").shift()).then(STAMP.diff())
    return rows.with_columns(repeat=step == 0, gap=pl.when(step > 0, PERIOD == 0).then(step))


def profile(windows: Iterable[tuple[int | None, pl.DataFrame]]) -> pl.DataFrame:
    """A row for each station: how much it reports, how often and from where."""
    sums = GAPS | {
        "rows": pl.len(),
        "values": (pl.col("pm25").is_not_null() | ~pl.col("valid")).sum(),
        "empty": pl.col("pm25").null_count(),
        "repeats": pl.col("repeat").sum(),
        "whole_days": (GAP % DAY_S == 0).sum(),
        "short_periods": PERIOD.is_between(1, HOUR_S - 1).sum(),
    }
    lows = {"first": STAMP.min(), "low_phase": PHASE.min(), "origin": pl.col("origin").min()}
    highs = {"last": STAMP.max(), "high_phase": PHASE.max()}
    position = pl.col("latitude", "longitude").drop_nans().last()
    parts: list[pl.DataFrame] = []
    latest = None
    for _, rows in windows:
        # Each station's last stamp is carried over, so that no gap is lost between windows.
        rows = _with_gaps(rows if latest is None else pl.concat([latest, rows], how="diagonal"))
        latest = rows.filter(pl.col("station").ne_missing(pl.col("station").shift(-1))).select("station", "stamp")
        parts.append(rows.drop_nulls("origin").group_by("station").agg(position, INTERVAL, **sums, **lows, **highs))
    stations = (
        pl.concat(parts)
        .group_by("station")
        .agg(
            pl.col(*sums).sum(),
            pl.col(*lows).min(),
            pl.col(*highs).max(),
            pl.col("interval").median(),
            pl.col("latitude", "longitude").drop_nulls().last(),
        )
    )
    # Three readings at one time of day may be chance in an hourly network, but a week of them is not.
    looks_daily = (pl.col("whole_days") >= 0.75 * pl.col("gaps")) & (pl.col("gaps") >= 2)
    daily = looks_daily & ((pl.col("gaps") >= 6) | (looks_daily | (pl.col("gaps") < 2)).all())
    steady = (pl.col("low_phase") == pl.col("high_phase")) & (pl.col("low_phase") % QUARTER_S == 0)
    return stations.with_columns(daily=daily, steady=steady & (pl.col("short_periods") == 0))


def _expected_samples(rows: pl.DataFrame, stations: pl.DataFrame) -> pl.DataFrame:
    """The rows with the number of samples that make a whole hour; null where a row is the hour's own value."""
    # An hourly logger's clock wanders by seconds. But 08:59:59 is a way to write the end of the hour from 08:00.
    slow = stations.filter(~REPORTS_OFTEN, pl.col("short_periods") == 0)["station"].implode()
    nearest = (STAMP + QUARTER_S // 2) // QUARTER_S * QUARTER_S
    wanders = pl.col("station").is_in(slow) & ((STAMP - nearest).abs() <= JITTER_S) & (STAMP - nearest != -1)
    rows = _with_gaps(rows.with_columns(stamp=pl.when(wanders).then(nearest).otherwise(STAMP)))
    days = rows.group_by("station", "day").agg(
        INTERVAL, **GAPS, loose=(STAMP % QUARTER_S != 0).mean() > 0.5, phase=PHASE.mode().min()
    )
    rhythm = pl.when(REPORTS_OFTEN).then("interval")
    days = days.join(stations.select("station", overall=rhythm), "station")
    days = days.with_columns(interval=pl.when(pl.col("gaps") >= OWN_RHYTHM_GAPS).then(rhythm).otherwise("overall"))
    interval_s = (
        pl.when(PERIOD.is_between(1, HOUR_S - 1))
        .then(PERIOD)
        .when(PERIOD == 0, pl.col("interval").is_not_null())
        .then("interval")
        .when("loose")  # once an hour, but not on it
        .then(HOUR_S)
    )
    rows = rows.join(days, ["station", "day"], maintain_order="left")
    return rows.with_columns(expected=(HOUR_S / interval_s).round())


def _means(samples: pl.DataFrame, summary: Summary) -> pl.DataFrame:
    samples = samples.with_columns(time=BIN, plausible=plausible(samples["pm25"].to_numpy()))
    # As with hours, a later value replaces an earlier one, and only a retraction takes one away.
    latest = samples.filter(pl.col("plausible") | ~pl.col("valid")).sort("origin", maintain_order=True)
    good = latest.unique(["station", "stamp"], keep="last", maintain_order=True).filter("valid")
    covered = (1 / pl.col("expected")).sum() >= MIN_COVERAGE - 1e-9
    means = good.group_by("station", "time").agg(pm25=pl.when(covered).then(pl.col("pm25").mean()))
    hours = samples.group_by("station", "time", maintain_order=True).agg(
        pl.col("latitude", "longitude").drop_nans().last(), pl.col("origin").max(), valid=True
    )
    hours = hours.join(means, ["station", "time"], "left", maintain_order="left").with_columns(
        pl.col("pm25").round(SCALED_DECIMALS)
    )
    summary.averaged += samples.height
    summary.means += hours.height
    summary.thin_hours += hours["pm25"].null_count()
    return hours.select(HOURLY)


def hourly(rows: pl.DataFrame, stations: pl.DataFrame, summary: Summary) -> pl.DataFrame:
    """Whole days of rows as hourly readings. `stations` is their profile."""
    unsteady = stations.filter(~pl.col("steady"))
    if unsteady.is_empty():
        return rows.with_columns(time=START).select(HOURLY)
    steady = ~pl.col("station").is_in(unsteady["station"].implode())
    others = _expected_samples(rows.filter(~steady), unsteady)
    whole, on_the_hour = others.filter(pl.col("expected").is_null()), pl.col("phase") == PHASE
    strays = whole.filter(~on_the_hour | (STAMP % QUARTER_S != 0))
    if not strays.is_empty():
        fault = Fault("sub_hourly", "the station reports hourly, and this stamp is off its hour")
        summary.refuse(fault, strays.sort("origin")["origin"][0], strays.height)
    kept = (rows.filter(steady), whole.filter(on_the_hour, STAMP % QUARTER_S == 0))
    means = _means(others.drop_nulls("expected"), summary)
    return pl.concat([*(part.with_columns(time=START).select(HOURLY) for part in kept), means])
