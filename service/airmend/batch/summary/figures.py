"""Days and years by the rules of 40 CFR 50 Appendix N, whose sections the comments name.

Each figure is worked out twice: from measurements alone, with the suffix `_observed`, and with fills as well.
"""

import polars as pl

from airmend.engine.batches import Flag, Status
from airmend_models.pollutants import Pollutant

FEWEST_HOURS = 18  # of a valid day, 3.0(c)
DAYS_A_RANK = 50  # the 98th percentile is the highest of up to 50 days, the second of up to 100, and so on, 4.5(a)
LEAST_CAPTURE = 0.745  # of a complete quarter's days: 75% once it is rounded, 4.1(b)
DOUBTS = Flag.STUCK | Flag.SPIKE | Flag.MISCALIBRATED

OBSERVED, FILLED = (pl.col("status") == status.value for status in (Status.OBSERVED, Status.FILLED))
SIDES = {"": OBSERVED | FILLED, "_observed": OBSERVED}  # the hours that count, by suffix
HOURS = ("observed_hours", "filled_hours", "flagged_hours")


def _truncated(number: pl.Expr) -> pl.Expr:
    """Towards zero. The rounding only undoes binary fractions, by which 1.13 times 100 is under 113."""
    return number.round(6).cast(pl.Int64)


def days_of(records: pl.DataFrame, pollutant: Pollutant) -> pl.DataFrame:
    """A row for each station and date. Its `day` and `day_observed` are null unless they are valid."""
    scale = 10**pollutant.decimals
    digits = _truncated(pl.col("value").fill_nan(None) * scale)  # 3.0(b)

    def daily_value(side: str) -> pl.Expr:
        total, hours = pl.col(f"total{side}"), pl.col(f"hours{side}")
        # With fewer hours, a day is valid if it is over the standard even with zero for the missing ones, 3.0(c).
        with_zeros = _truncated(total / 24)
        surely_over = pl.when(with_zeros > round(pollutant.daily_limit * scale)).then(with_zeros)
        mean = pl.when(hours >= FEWEST_HOURS).then(_truncated(total / hours.clip(1))).otherwise(surely_over)
        return (mean / scale).round(pollutant.decimals)

    sums = records.lazy().group_by("station", "date")
    return (
        sums.agg(
            *((digits * counts).sum().alias(f"total{side}") for side, counts in SIDES.items()),
            *(counts.sum().alias(f"hours{side}") for side, counts in SIDES.items()),
            flagged_hours=(OBSERVED & (pl.col("flags") & DOUBTS.value > 0)).sum(),
            virtual=(pl.col("flags") & Flag.VIRTUAL.value > 0).any(),
        )
        .select(
            "station",
            "date",
            *(daily_value(side).alias(f"day{side}") for side in SIDES),
            "flagged_hours",
            "virtual",
            observed_hours="hours_observed",
            filled_hours=pl.col("hours") - pl.col("hours_observed"),
            year=pl.col("date").dt.year(),
        )
        .collect()
    )


def _from_quarters(days: pl.DataFrame, pollutant: Pollutant) -> pl.DataFrame:
    """The annual mean is that of the quarters which have a valid day, 4.4."""
    start = pl.col("quarter")
    length = (start.dt.offset_by("1q") - start).dt.total_days()
    quarters = days.group_by("station", "year", quarter=pl.col("date").dt.truncate("1q")).agg(
        *(pl.mean(f"day{side}") for side in SIDES), valid=pl.count("day_observed")
    )
    return quarters.group_by("station", "year").agg(
        *(pl.mean(f"day{side}").round(pollutant.decimals + 2).alias(f"mean{side}") for side in SIDES),
        complete_quarters=(pl.col("valid") / length >= LEAST_CAPTURE).sum(),
    )


def years_of(days: pl.DataFrame, pollutant: Pollutant, limit: float) -> pl.DataFrame:
    """A row for each station and year."""
    keys = ["station", "year"]
    years = days.group_by(keys).agg(
        *((pl.col(f"day{side}") > limit).sum().alias(f"days_over{side}") for side in SIDES),
        *(pl.count(f"day{side}").alias(f"days{side}") for side in SIDES),
        pl.sum(*HOURS),
        pl.any("virtual"),
    )
    for side in SIDES:
        valid = days.select(*keys, f"day{side}").drop_nulls().sort(f"day{side}", descending=True)
        at_rank = pl.col(f"day{side}").get((pl.len() - 1) // DAYS_A_RANK).alias(f"daily_p98{side}")
        years = years.join(valid.group_by(keys).agg(at_rank), keys, "left")
    year_hours = 24 * pl.date("year", 12, 31).dt.ordinal_day().cast(pl.Int32)
    return years.join(_from_quarters(days, pollutant), keys).select(
        *keys,
        (pl.col("observed_hours") / year_hours).round(6).alias("completeness"),
        *(f"{figure}{side}" for figure in ("mean", "daily_p98", "days_over", "days") for side in SIDES),
        "complete_quarters",
        *HOURS,
        "virtual",
    )
