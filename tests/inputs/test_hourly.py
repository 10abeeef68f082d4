"""Sub-hourly readings become hourly means, and daily ones are refused."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sources import at, read, rows_of, table

from airmend.inputs.dataset import external_sort


def samples(values, every_min, first_min=0, station="A"):
    return [(station, at((first_min + n * every_min) / 60), value) for n, value in enumerate(values) if value != "-"]


@pytest.mark.parametrize(
    ("values", "every_min", "means"),
    [
        ([10, 20, 30, 40, 10, "-", 30, 50, 10, "-", "-", 40], 15, [25, 30, None]),
        ([10, -999, 30, 50, 10, "NaN", 9999, 40], 15, [30, None]),
        ([10, 20, 30, "-", 1, 2], 30, [15, None, 1.5]),
        ([6] * 9 + ["-"] * 3 + [6] * 8, 5, [6, None]),
    ],
)
def test_an_hour_needs_three_quarters_of_its_samples(tmp_path, values, every_min, means):
    assert rows_of(read(table(tmp_path, samples(values, every_min)))) == [("A", at(h), m) for h, m in enumerate(means)]


def test_samples_that_end_their_period(tmp_path):
    assert rows_of(read(table(tmp_path, samples([10, 20, 30, 40], 15, 15)), stamps="end")) == [("A", at(0), 25)]


def test_samples_are_averaged_over_the_sources_own_hours(tmp_path):
    rows = [("A", f"2024-03-14 10:{minute:02}", minute) for minute in (0, 15, 30, 45)]
    assert rows_of(read(table(tmp_path, rows), timezone="Asia/Kolkata")) == [("A", at(4.5), 22.5)]


def test_a_repeated_sample_counts_once_and_a_retracted_one_not_at_all(tmp_path):
    rows = [(*row, True) for row in samples([10, 20, 30, 99], 15) + samples([40], 15) * 3] + [
        ("A", at(0.75), 99, False)
    ]
    assert rows_of(read(table(tmp_path, rows, "station,time,pm25,valid"))) == [("A", at(0), 30)]


def test_a_lone_sample_on_a_thin_day_is_not_an_hour(tmp_path, monkeypatch):
    monkeypatch.setattr(external_sort, "WINDOW_ROWS", 1)
    path = table(tmp_path, [*samples([8] * 96, 15), ("A", at(50), 70)])
    assert rows_of(read(path)) == [*(("A", at(h), 8) for h in range(24)), ("A", at(50), None)]


def test_a_station_may_change_its_rhythm(tmp_path):
    path = table(tmp_path, samples([5] * 48, 60) + samples([1, 2, 3, 4] * 24, 15, 48 * 60))
    assert [row[2] for row in rows_of(read(path))] == [5] * 48 + [2.5] * 24


def test_a_stray_stamp_does_not_replace_an_hour(tmp_path):
    dataset = read(table(tmp_path, [*samples([1, 2, 3, 4], 60), ("A", at(1 + 7 / 60), 99)]))
    assert [row[2] for row in rows_of(dataset)] == [1, 2, 3, 4]
    assert "Rejected 1 not on the station's hour" in str(dataset.summary)


def test_a_logger_that_reports_a_little_past_each_hour(tmp_path):
    assert rows_of(read(table(tmp_path, samples([1, 2, 3], 61, 4)))) == [("A", at(h), h + 1) for h in range(3)]


@pytest.mark.parametrize(("offsets_s", "stamps"), [([-2, 3, -5], "start"), ([3605] * 3, "end"), ([3599] * 3, "end")])
def test_an_hourly_loggers_clock_may_wander(tmp_path, offsets_s, stamps):
    rows = [("A", at(hour + offset / 3600), hour) for hour, offset in enumerate(offsets_s)]
    assert rows_of(read(table(tmp_path, rows), stamps=stamps)) == [("A", at(hour), hour) for hour in range(3)]


def test_a_daily_station_is_refused_and_the_hourly_one_beside_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(external_sort, "WINDOW_ROWS", 1)
    path = table(tmp_path, samples([1] * 24 * 8, 60) + samples([2] * 8, 24 * 60, station="D"))
    dataset = read(path)
    assert {row[0] for row in rows_of(dataset)} == {"A"}
    assert "Rejected 8 daily or longer means" in str(dataset.summary)
    assert {row[0] for row in rows_of(read(path, period_minutes=60))} == {"A", "D"}


@pytest.mark.parametrize(
    ("values", "mean"),
    [
        ([40, -1, -1, -1, 40, 41], None),
        ([40, 0, 42, 40, 42, 41], 41),
        ([12, 12, 999.9, 12, 14, 10], 12),
        ([5, 30, 55, 80, 105, 130], 67.5),
        ([5, 80, 80, 80, 80, 80], 67.5),
        ([5, 5, 5, 5, 5, 380], 67.5),
        ([5, 5, 5, 800, 820, 765], 400),
        ([0, 0, 0, 0, 40, 80], 20),
        ([2, -1, -1, -1, 3, 1], 0.5),
    ],
)
def test_an_error_code_stays_out_of_the_mean_and_smoke_or_noise_stays_in(tmp_path, values, mean):
    assert rows_of(read(table(tmp_path, samples(values, 10)))) == [("A", at(0), mean)]


def test_the_summary_counts_absurd_samples(tmp_path):
    dataset = read(table(tmp_path, samples([40, -1, -1, 41, 999.9, 40], 10)))
    assert rows_of(dataset) == rows_of(dataset) == [("A", at(0), None)]
    assert "Left 3 samples out of the means" in str(dataset.summary)


def test_lone_quarter_hours_make_no_hour_and_do_not_move_the_stations_hours(tmp_path):
    lone = [("A", at(hours), 9) for hours in (24.5, 25.75, 27, 31.5, 31.75, 33.75, 35.75, 37.75)]
    for order in (samples([8] * 12, 15) + lone, lone + samples([8] * 12, 15, 50 * 60)):
        rows = rows_of(read(table(tmp_path, order)))
        assert [value for _, _, value in rows if value is not None] == [8] * 3
        assert all(time.endswith(":00:00Z") for _, time, _ in rows)


def test_samples_that_are_hours_apart_are_rejected(tmp_path):
    dataset = read(table(tmp_path, samples([1, 2, 3, 4], 187, 7)))
    assert not rows_of(dataset)
    assert "Rejected 4" in str(dataset.summary)


@given(st.integers(0, 10_000), st.sampled_from([1, 7, 365]), st.sampled_from(["start", "end"]), st.booleans())
def test_daily_means_before_or_after_a_stations_hours_leave_them_as_they_were(tmp_path, seed, days, stamps, small):
    rng = np.random.default_rng(seed)
    first = 60 * (stamps == "end")
    hours = samples(rng.integers(5, 50, 48).tolist(), 60, first)
    before, after = (int(count) for count in rng.choice([0, 3, 4, 9], 2))
    means = [("A", at(-24 * days * (n + (stamps == "start"))), 77) for n in range(before)]
    means += [("A", at(48 + 24 * (n + (stamps == "end"))), 77) for n in range(after)]
    mixed = [(hours + means)[n] for n in rng.permutation(len(hours + means))]
    with patch.object(external_sort, "WINDOW_ROWS", 1 if small else 1000):
        assert rows_of(read(table(tmp_path, mixed), stamps=stamps)) == rows_of(
            read(table(tmp_path, hours), stamps=stamps)
        )


@pytest.mark.parametrize(
    ("clock", "days", "hourly_days", "rejected"),
    [
        ("07:00+08:00", 3, (10, 25), 0),
        ("07:00", 6, (10, 25), 0),
        ("00:00+08:00", 3, (10, 25), 3),
        ("00:00", 3, (10, 25), 3),
        ("08:00+08:00", 3, (10, 25), 3),
        ("07:00+08:00", 3, (10,), 3),
        ("07:00+08:00", 3, (25,), 3),
        ("07:00+08:00", 7, (10, 25), 7),
    ],
)
def test_one_hour_a_day_in_an_outage_is_no_daily_mean(tmp_path, clock, days, hourly_days, rejected):
    rows = [("A", f"2024-03-{day}T{hour}:00+08:00", hour) for day in hourly_days for hour in range(10, 20)]
    rows += [("A", f"2024-03-{13 + day}T{clock}", 50) for day in range(days)]
    assert len(rows_of(read(table(tmp_path, rows), timezone="Asia/Shanghai"))) == len(rows) - rejected


def test_daily_means_are_found_across_a_change_of_the_clocks(tmp_path):
    rows = [("A", f"2023-03-{day} 00:00", 7) for day in (24, 25, 26, 27)] + [("B", "2023-03-24 00:00", 1)]
    assert {row[0] for row in rows_of(read(table(tmp_path, rows), timezone="Europe/London"))} == {"B"}


@pytest.mark.parametrize(("decimals", "period"), [(0, ""), (1, ""), (1, "1h")])
def test_running_means_are_refused_and_the_air_that_they_average_is_not(tmp_path, decimals, period):
    air = 40 * np.exp(lfilter([1], [1, -0.93], np.random.default_rng(0).normal(0, 0.2, 24 * 15)))
    series = {"air": air, "mean": np.convolve(air, np.ones(24) / 24, "valid"), "swell": 30 + np.sin(np.arange(300) / 8)}
    rows = [(*row, period) for id, values in series.items() for row in samples(values.round(decimals), 60, 0, id)]
    path = table(tmp_path, rows, "station,time,pm25,period")
    dataset = read(path)
    assert {row[0] for row in rows_of(dataset)} == {"air", "swell"}
    assert "running 24 h means" in str(dataset.summary)
    assert {row[0] for row in rows_of(read(path, period_minutes=60))} == set(series)
