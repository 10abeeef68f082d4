"""Sub-hourly readings become hourly means, and daily ones are refused."""

import pytest
from sources import at, read, rows_of, table

from airmend.inputs import spool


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
    monkeypatch.setattr(spool, "WINDOW_ROWS", 1)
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
    monkeypatch.setattr(spool, "WINDOW_ROWS", 1)
    path = table(tmp_path, samples([1] * 24 * 8, 60) + samples([2] * 8, 24 * 60, station="D"))
    dataset = read(path)
    assert {row[0] for row in rows_of(dataset)} == {"A"}
    assert "Rejected 8 daily or longer means" in str(dataset.summary)
    assert {row[0] for row in rows_of(read(path, period_minutes=60))} == {"A", "D"}
