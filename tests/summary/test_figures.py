"""The rules of 40 CFR 50 Appendix N, on records whose figures can be worked out by hand."""

import numpy as np
import polars as pl
import pytest

import airmend


def year(*records, **options):
    return airmend.summarize(pl.concat(records), timezone="UTC", **options).row(0, named=True)


def days(*means):
    return np.repeat(means, 24).tolist()


@pytest.mark.parametrize(
    ("hours", "mean"),
    [
        ([10.0] * 18, 10.0),
        ([10.0] * 17, None),
        ([35.49] * 24, 35.4),  # each hour is truncated
        ([10.09] * 12 + [10.19] * 12, 10.0),  # before they are averaged
        ([10.0] + [10.1] * 23, 10.0),  # and so is their mean
        ([-1.19] * 24, -1.1),
        ([71.0] * 12, 35.5),  # over the standard even with zero for the rest
        ([70.9] * 12, None),
    ],
)
def test_a_days_mean(records_of, hours, mean):
    row = year(records_of(hours))
    assert (row["mean_observed"], row["daily_p98_observed"], row["days_observed"]) == (mean, mean, mean is not None)
    assert row["days_over_observed"] == (mean == 35.5)


@pytest.mark.parametrize(
    ("count", "rank"), [(1, 1), (50, 1), (51, 2), (100, 2), (101, 3), (350, 7), (351, 8), (365, 8)]
)
def test_the_98th_percentile_is_a_day_by_its_rank(records_of, count, rank):
    means = np.random.default_rng(0).permutation(count) + 1.0
    assert year(records_of(days(*means)))["daily_p98_observed"] == count + 1 - rank


def test_the_annual_mean_weighs_alike_the_quarters_that_have_a_day(records_of):
    assert year(records_of(days(*[10.0] * 90)), records_of(days(30.0), "2023-08-01"))["mean_observed"] == 20


def test_completeness_counts_a_leap_years_hours_and_rounds_a_quarters_share(records_of):
    """68 of 91 days are 74.7%, and 68 of 92 are 73.9%."""
    row = year(*(records_of(days(*[5.0] * 68), f"2024-{month}-01") for month in ("01", "07")))
    assert (row["completeness"], row["complete_quarters"]) == (pytest.approx(136 / 366, abs=1e-6), 1)


def test_fills_stand_beside_measurements_and_never_among_them(records_of):
    row = year(
        records_of([10.0] * 24 + [20.0] * 6),
        records_of([None] * 30 + [60.0] * 18, status="filled"),
        records_of([None] * 48 + [np.nan] * 24, status="unfilled"),
    )
    figures = [(row[name + "_observed"], row[name]) for name in ("mean", "daily_p98", "days_over", "days")]
    assert figures == [(10, 30), (10, 50), (0, 1), (1, 2)]
    assert (row["observed_hours"], row["filled_hours"], row["completeness"]) == (30, 18, round(30 / 8760, 6))


def test_the_limit_changes_only_the_days_over_it(records_of):
    records = records_of([*days(15.0, 15.1), *[40.0] * 12])
    assert year(records, limit=15) == year(records) | {"limit": 15, "days_over": 1, "days_over_observed": 1}


def test_a_flagged_reading_is_a_measurement(records_of):
    row = year(records_of([10.0] * 23), records_of([None] * 23 + [250.0], flags=["spike"]))
    assert (row["mean_observed"], row["mean"], row["flagged_hours"], row["virtual"]) == (20, 20, 1, False)


def test_a_virtual_station_has_no_measured_figure(records_of):
    row = year(records_of(days(40.0), status="filled", flags=["virtual"]))
    assert (row["virtual"], row["completeness"], row["mean_observed"], row["mean"]) == (True, 0, None, 40)


def test_another_pollutant_has_its_own_decimals_and_limit(records_of):
    row = year(records_of(days(1.13, 4.01)).rename({"pm25": "co"}))
    assert (row["pollutant"], row["limit"], row["mean"], row["days_over"]) == ("co", 4, 2.57, 1)


@pytest.mark.parametrize(
    ("place", "first_hour", "offset"),
    [
        ({"timezone": "America/Los_Angeles", "latitude": 1, "longitude": 1}, "2023-01-01T08:00", -8),
        ({"timezone": "Australia/Sydney"}, "2022-12-31T14:00", 10),  # which is in summer time then
        ({"timezone": "Asia/Kolkata"}, "2022-12-31T18:30", 5),
        ({"latitude": 40, "longitude": 116.4}, "2022-12-31T16:00", 8),
    ],
)
def test_days_and_years_follow_local_standard_time(records_of, place, first_hour, offset):
    records = records_of([99.0, *days(10.0), 77.0], first_hour).with_columns(pl.col("time").dt.offset_by("-1h"))
    table = airmend.summarize(records, pl.DataFrame({"station": "A"} | place))
    assert table["year", "observed_hours", "mean", "utc_offset"].rows() == [
        (2022, 1, None, offset),
        (2023, 25, 10, offset),
    ]


def test_a_station_with_no_place_takes_the_given_zone_or_says_that_it_has_none(records_of):
    with pytest.warns(UserWarning, match="midnight UTC at 'A'"):
        assert airmend.summarize(records_of([1.0]))["year"].to_list() == [2023]
    assert airmend.summarize(records_of([1.0]), timezone="-05:00")["year"].to_list() == [2022]
