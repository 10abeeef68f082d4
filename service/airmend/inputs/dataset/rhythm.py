"""What each station's stamps say of it: how much it reports, whether always hourly, and which rows are daily means."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from airmend.engine.averaging import QUARTER_S
from airmend.engine.batches import HOUR_S
from airmend.inputs.cells.times import DAY_S

LONG_GAP_S = DAY_S - HOUR_S  # the shortest day
WEEK_S = 7 * DAY_S
STATION, STAMP, GAP, VALUE = pl.col("station"), pl.col("stamp"), pl.col("gap"), pl.col("value")
UNSTATED = pl.col("period_s") == 0


class Rhythm(NamedTuple):
    stations: pl.DataFrame  # a row for each
    daily: pl.DataFrame  # the station and stamp of each daily or longer mean that does not say so


def rhythm(windows: Iterable[pl.DataFrame]) -> Rhythm:
    sums = {
        "rows": pl.len(),
        "values": (VALUE.is_not_null() | ~pl.col("valid")).sum(),
        "empty": VALUE.null_count(),
        "repeats": (GAP == 0).sum(),
        "short_periods": pl.col("period_s").is_between(1, HOUR_S - 1).sum(),
        "change": pl.col("change").sum(),
        "level": VALUE.abs().filter(pl.col("change").is_not_null()).sum(),
    }
    hourly = STAMP.filter(GAP.is_between(1, LONG_GAP_S - 1))
    lows = {"first": STAMP.min(), "low_phase": (STAMP % HOUR_S).min(), "first_hourly": hourly.min()}
    highs = {"last": STAMP.max(), "high_phase": (STAMP % HOUR_S).max(), "last_hourly": hourly.max()}
    position = pl.col("latitude", "longitude").drop_nans().last()
    parts, long_gaps, latest = [], [], None
    for rows in windows:
        # Each station's last stamp is carried over, so that no gap is lost between windows.
        rows = _with_gaps(rows if latest is None else pl.concat([latest, rows], how="diagonal"))
        latest = rows.filter(STATION.ne_missing(STATION.shift(-1))).select("station", "stamp")
        parts.append(rows.drop_nulls("origin").group_by("station").agg(position, **sums, **lows, **highs))
        long_gaps.append(
            rows.filter(GAP >= LONG_GAP_S, UNSTATED).select("station", "stamp", "gap", "ends", "at_midnight")
        )
    stations = (
        pl.concat(parts)
        .group_by("station")
        .agg(
            pl.col(*sums).sum(),
            pl.col(*lows).min(),
            pl.col(*highs).max(),
            pl.col("latitude", "longitude").drop_nulls().last(),
        )
    )
    on_its_hour = (pl.col("low_phase") == pl.col("high_phase")) & (pl.col("low_phase") % QUARTER_S == 0)
    stations = stations.with_columns(steady=on_its_hour & (pl.col("short_periods") == 0))
    return Rhythm(stations, _daily(pl.concat(long_gaps), stations))


def _with_gaps(rows: pl.DataFrame) -> pl.DataFrame:
    """The seconds since the station's last stamp, and the change in its value if that was an hour ago."""
    rows = rows.sort(STATION.cast(pl.Int64) * (1 << 34) + STAMP, maintain_order=True)
    rows = rows.with_columns(gap=pl.when(STATION.shift() == STATION).then(STAMP.diff()))
    return rows.with_columns(change=pl.when(GAP == HOUR_S).then(VALUE.diff().abs()))


def _daily(long_gaps: pl.DataFrame, stations: pl.DataFrame) -> pl.DataFrame:
    """Three or more stamps in a row that are whole days apart, but for one whose own day has other stamps too."""
    gaps = long_gaps.join(stations, "station").sort("station", "stamp").with_columns(since=STAMP - GAP)
    since = pl.col("since")
    follows = ((STATION.shift() == STATION) & (STAMP.shift() == since)).fill_null(False)
    alone_before = follows | (since == pl.col("first"))
    alone_after = follows.shift(-1, fill_value=False) | (pl.col("last") == STAMP)
    clocks_changed = ((GAP + HOUR_S) % DAY_S).is_in([0, 2 * HOUR_S]) & alone_before & alone_after
    whole = (GAP % DAY_S == 0) | clocks_changed
    continues = whole & follows & whole.shift(fill_value=False)
    runs = gaps.with_columns(run=(~continues).cum_sum(), alone_before=alone_before, alone_after=alone_after)
    # A short run amid hourly readings, at another time than midnight, is what an outage left of them.
    amid_hours = (pl.col("first_hourly") <= since) & (pl.col("last_hourly") >= STAMP)
    is_outage = amid_hours.any() & ~pl.col("at_midnight").all() & (GAP.sum() + DAY_S < WEEK_S)
    runs = runs.filter(((pl.len() > 1) & ~is_outage).over("run"))
    # A day's mean covers the time after its stamp, or before it where stamps end their period.
    earlier = runs.filter(~pl.col("ends") | pl.col("alone_before")).select("station", stamp=since)
    later = runs.filter(pl.col("ends") | pl.col("alone_after")).select("station", "stamp")
    return pl.concat([earlier, later]).unique()
