"""Each station-year's days as one text, which the page's script draws."""

import polars as pl

# About 20 MB of text, which a browser opens in a second or two. It is a year of 5,400 stations.
MOST_DAYS = 2_000_000
KEYS = ["station", "year"]


def calendars_of(days: pl.DataFrame, years: pl.DataFrame) -> pl.DataFrame:
    """A day is its number in the year and its measured mean. Unless all 24 hours were measured, more follows."""
    parts = [pl.col(name).cast(pl.String).fill_null("") for name in ("day", "observed_hours", "filled_hours")]
    rest = pl.when(pl.col("observed_hours") < 24).then(pl.concat_str(parts, separator=","))
    measured = pl.col("day_observed").cast(pl.String).fill_null("")
    text = pl.concat_str(pl.col("date").dt.ordinal_day(), measured, rest, separator=",", ignore_nulls=True)
    calendars = days.sort("date").with_columns(calendar=text).group_by(KEYS)
    return calendars.agg(pl.col("calendar").str.join(" "), length=pl.len()).join(years[*KEYS, "days_over"], KEYS)


def within_limit(calendars: pl.DataFrame) -> pl.DataFrame:
    """As many as a page can hold, from the station-years with the most days over the limit down."""
    ranked = calendars.sort("days_over", "year", "station", descending=[True, True, False])
    return ranked.filter(pl.col("length").cum_sum() <= MOST_DAYS)
