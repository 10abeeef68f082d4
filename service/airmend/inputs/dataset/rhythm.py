"""What each station's stamps say of it: how much it reports, whether always hourly, and which rows are daily means."""

from collections.abc import Iterable

import polars as pl

from airmend.engine.averaging import QUARTER_S
from airmend.engine.batches import HOUR_S
from airmend.inputs.cells.times import DAY_S
from airmend.inputs.dataset.external_sort import Window

COLUMNS = ("station", "stamp", "value", "valid", "period_s", "ends", "at_midnight", "latitude", "longitude")
LONG_GAP_S = DAY_S - HOUR_S  # the shortest day
WEEK_S = 7 * DAY_S
STATION, STAMP, GAP, VALUE = pl.col("station"), pl.col("stamp"), pl.col("gap"), pl.col("value")
KEY = STATION.cast(pl.Int64) * (1 << 34) + STAMP  # one number for both, which is quicker to sort and compare
UNSTATED = pl.col("period_s") == 0
# A station's profile is the total of its rows' profiles, by these rules.
TOTALS = (
    pl.col("rows", "values", "empty", "repeats", "short_periods", "change", "level").sum(),
    pl.col("first", "first_hourly", "low_phase", "south", "west").min(),
    pl.col("last", "last_hourly", "high_phase", "north", "east").max(),
    pl.col("latitude", "longitude").drop_nulls().last(),
)


def _profiles(rows: pl.DataFrame) -> pl.LazyFrame:
    """Of each row alone. `change` and `level` compare it with the value an hour before."""
    change = pl.when(GAP == HOUR_S).then(VALUE.diff().abs())
    return rows.lazy().select(
        "station",
        pl.col("latitude", "longitude").fill_nan(None),
        *map(pl.col("latitude").fill_nan(None).alias, ("south", "north")),
        *map(pl.col("longitude").fill_nan(None).alias, ("west", "east")),
        *map(STAMP.alias, ("first", "last")),
        *map(pl.when(GAP.is_between(1, LONG_GAP_S - 1)).then(STAMP).alias, ("first_hourly", "last_hourly")),
        *map((STAMP % HOUR_S).alias, ("low_phase", "high_phase")),
        rows=pl.col("valid").is_not_null(),
        values=VALUE.is_not_null() | ~pl.col("valid"),
        empty=VALUE.is_null() & pl.col("valid").is_not_null(),
        repeats=GAP == 0,
        short_periods=pl.col("period_s").is_between(1, HOUR_S - 1),
        change=change,
        level=pl.when(change.is_not_null()).then(VALUE.abs()),
    )


def rhythm(windows: Iterable[Window]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each station's profile, and the station and stamp of each daily or longer mean that does not say so."""
    parts, long_gaps, latest = [], [], pl.DataFrame()
    for _, window in windows:
        # Each station's last stamp is carried over, so that no gap is lost between windows.
        rows = pl.concat([latest, window.select(COLUMNS)], how="diagonal")
        rows = rows.sort(KEY, maintain_order=True).set_sorted("station")
        rows = rows.with_columns(gap=pl.when(STATION.shift() == STATION).then(STAMP.diff()))
        latest = rows.select("station", "stamp").filter(STATION.ne_missing(STATION.shift(-1)))
        parts.append(_profiles(rows).group_by("station").agg(TOTALS).collect())
        long_gaps.append(rows.filter(GAP >= LONG_GAP_S, UNSTATED))
    on_its_hour = (pl.col("low_phase") == pl.col("high_phase")) & (pl.col("low_phase") % QUARTER_S == 0)
    stations = pl.concat(parts).group_by("station").agg(TOTALS)
    stations, gaps = stations.with_columns(steady=on_its_hour & (pl.col("short_periods") == 0)), pl.concat(long_gaps)
    return stations, _daily(gaps, stations) if len(gaps) else gaps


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
