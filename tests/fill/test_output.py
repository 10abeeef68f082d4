import csv
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sources import at, filled, network_frame, read, rows_of, run_fill, table

from airmend.batch import daily_means, replay
from airmend.batch.backtest.history import read_history
from airmend.engine.engine import Engine
from airmend_models.profiles import load_profile

READERS = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}
FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)"]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "in.parquet"
    network_frame(4, 24 * 14).write_parquet(path)
    return path


@pytest.fixture(scope="module")
def revisions(network):
    assert run_fill(network, "-o", network.with_name("all.parquet"), "--revisions").exit_code == 0
    return pl.read_parquet(network.with_name("all.parquet"))


@pytest.mark.parametrize("suffix", READERS)
def test_the_last_records_are_the_last_revisions_in_any_format(network, revisions, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(replay, "FRAME_ROWS", 150)
    result = run_fill(network, "-o", tmp_path / f"out{suffix}")
    written, columns = READERS[suffix](tmp_path / f"out{suffix}"), ["station", "pm25", "status", "stage", "revision"]
    last = revisions.unique(["station", "time"], keep="last").sort("time", "station")
    assert revisions.height > last.height == 4 * 24 * 14
    assert_frame_equal(written.select(columns), last.select(columns))
    assert written.columns == revisions.columns
    assert f"Wrote {last.height:,} records" in result.output
    assert [path.name for path in tmp_path.iterdir()] == [f"out{suffix}"]


def test_no_reading_is_late_however_the_hours_are_batched(network, revisions, tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "STEP_ROWS", 1)
    run_fill(network, "-o", tmp_path / "hourly.parquet", "--revisions")
    hourly = pl.read_parquet(tmp_path / "hourly.parquet")
    assert_frame_equal(*(frame.sort("station", "time", "revision").drop("revision") for frame in (hourly, revisions)))
    assert revisions.filter(pl.col("status") == "observed", pl.len().over("station", "time") > 1).is_empty()


def test_old_days_are_written_before_the_input_ends(network, monkeypatch):
    monkeypatch.setattr(replay, "FRAME_ROWS", 50)
    engine, dataset = Engine(load_profile("paper")), read(network)
    next(replay.record_frames(dataset, engine, ""))
    assert engine.closed * 3600 - dataset.first_time < 12 * 24 * 3600


def test_daily_means(network, revisions, tmp_path, monkeypatch):
    monkeypatch.setattr(daily_means, "FRAME_ROWS", 5)
    run_fill(network, "-o", tmp_path / "out.csv", "--daily-means", tmp_path / "days.csv")
    last = revisions.unique(["station", "time"], keep="last")
    expected = last.group_by("station", date=pl.col("time").dt.date().cast(pl.String)).agg(pl.col("pm25").mean())
    days = pl.read_csv(tmp_path / "days.csv").select("station", "date", "pm25")
    assert_frame_equal(days, expected.sort("date", "station"), abs_tol=0.051)


def test_an_id_stays_text_in_a_spreadsheet_and_comes_back_as_it_was(tmp_path):
    source, output = tmp_path / "in.parquet", tmp_path / "out.csv"
    ids = [*FORMULAS, "001001", 'a,"b"']
    pl.DataFrame({"station": ids, "time": at(0), "pm25": -1.5}).write_parquet(source)
    run_fill(source, "-o", output)
    rows = list(csv.DictReader(output.read_text().splitlines()))
    assert {row["station"] for row in rows} == {*(f"'{name}" for name in ids[:4]), *ids[4:]}
    assert {row["pm25"] for row in rows} == {"-1.5"}
    assert {row[0] for row in rows_of(read(output))} == set(ids)
    assert {record["station"] for record in filled(source)[0]} == set(ids)


def test_its_own_fills_never_come_back_as_measurements(tmp_path):
    run_fill(table(tmp_path, [("A", at(0), 20), ("A", at(2), 22)]), "-o", tmp_path / "first.csv")
    records, _ = filled(tmp_path / "first.csv")
    assert [record["status"] for record in records] == ["observed", "filled", "observed"]


@pytest.mark.parametrize("target", ["in.csv", "link.csv", "hard.csv", "places.csv", "sub/../in.csv"])
@pytest.mark.parametrize("option", ["-o", "--daily-means"])
def test_no_input_is_overwritten(tmp_path, target, option):
    source = table(tmp_path, [("A", at(0), 1)])
    places = table(tmp_path, [("A", 1, 2)], "station,latitude,longitude", "places.csv")
    (tmp_path / "link.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    (tmp_path / "sub").mkdir()
    before = source.read_text(), places.read_text()
    for given in (source, tmp_path):
        result = run_fill(given, "--stations", places, "-o", tmp_path / "new.csv", option, tmp_path / target)
        assert result.exit_code == 1 and "is one of the inputs" in result.output
    assert (source.read_text(), places.read_text()) == before


@pytest.mark.parametrize(("target", "cause"), [("out.xlsx", "must end in"), ("nowhere/out.csv", "no folder")])
def test_a_bad_target_is_refused_before_any_work(tmp_path, target, cause):
    result = run_fill(table(tmp_path, []), "-o", tmp_path / target)
    assert result.exit_code == 1 and cause in result.output


@pytest.mark.parametrize("suffix", READERS)
def test_a_failure_halfway_leaves_the_old_output(network, tmp_path, monkeypatch, suffix):
    def disk_full(self, now=0.0):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(replay, "FRAME_ROWS", 100)
    monkeypatch.setattr(Engine, "finish", disk_full)
    output = tmp_path / f"out{suffix}"
    output.write_text("earlier")
    result = run_fill(network, "-o", output, "--revisions")
    assert result.exit_code == 1 and "No space left" in result.output
    assert output.name not in result.output  # it was not this file's write that failed
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "earlier")


@pytest.mark.parametrize("suffix", READERS)
def test_a_failed_write_names_the_file_that_failed(network, revisions, tmp_path, suffix):
    """The records outgrow the limit on a file's size, and the daily means beside them do not."""
    output, limits = tmp_path / f"out{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        result = run_fill(network, "-o", output, "--daily-means", tmp_path / "days.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 1 and result.output.lstrip().startswith(f"Error: cannot write {output}: ")
    assert "File too large" in result.output and ".airmend-" not in result.output
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_killed_fill_leaves_no_output(tmp_path, how):
    network_frame(2, 24 * 400).write_parquet(tmp_path / "in.parquet")
    program = "from signal import *; signal(SIGHUP, SIG_DFL); from airmend.cli import main; main()"  # even under nohup
    command = [sys.executable, "-c", program, "fill", "in.parquet", "-o", "out.csv", "--profile", "paper"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not any(tmp_path.glob(".airmend-*")):
            time.sleep(0.01)
        time.sleep(0.05)
        process.send_signal(how)
    assert not (tmp_path / "out.csv").exists()
    if how != signal.SIGKILL:
        assert process.returncode == 128 + how
        assert not any(tmp_path.glob(".airmend-*"))


@pytest.mark.parametrize("alone", [False, True], ids=["one station", "the whole network"])
def test_an_absence_is_written_in_its_place_and_counted(tmp_path, monkeypatch, alone):
    monkeypatch.setattr(replay, "FRAME_ROWS", 100)
    hours, away = range(24 * 40), range(10, 24 * 38)
    rows = [("A", at(hour), 10 + hour % 5) for hour in hours if hour not in away]
    rows += [("B", at(hour), 20 + hour % 7) for hour in hours if not alone]
    result = run_fill(table(tmp_path, rows), "-o", tmp_path / "out.csv", "--retire-after", "2", "--profile", "paper")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.select("time", "station").rows() == [
        (at(hour), name) for hour in hours for name in "AB"[: 2 - alone]
    ]
    assert f"{len(away) - 48 * (not alone)} unfilled" in result.output


def test_dated_events_in_the_station_list_select_their_hours(tmp_path):
    source = table(tmp_path, [(name, at(hour), 10 + hour) for hour in range(8) for name in "AB"])
    events = [("A", "muted", at(2), at(6), "calibration"), ("A", "active", at(4), at(5), "")]
    places = table(tmp_path, events, "station,state,from,until,reason", "places.csv")
    run_fill(source, "--stations", places, "-o", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").filter(status="filled")["raw"].to_list() == [12, 13, 15]


def test_a_backtest_takes_no_reading_of_a_dated_mute_for_truth(tmp_path):
    source = table(tmp_path, [("A", at(hour), 10 + hour) for hour in range(6)])
    places = table(tmp_path, [("A", "muted", at(2), at(4))], "station,state,from,until", "places.csv")
    history = read_history(read(source, stations=places), 6)
    assert np.flatnonzero(np.isnan(history.network.values[0])).tolist() == [2, 3]


def test_the_days_before_a_long_silence_keep_their_means(tmp_path):
    week, later = network_frame(3, 7 * 24), network_frame(3, 24).with_columns(pl.col("time").dt.offset_by("47d"))
    pl.concat([week, later]).write_csv(source := tmp_path / "in.csv")
    filled(source, "--retire-after", 30, "--daily-means", tmp_path / "days.csv")
    days = pl.read_csv(tmp_path / "days.csv").filter(pl.col("date") <= "2024-03-20").drop_nulls("pm25")
    assert days.select("station", "date").n_unique() == 3 * 7
