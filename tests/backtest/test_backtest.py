import json

import numpy as np
import polars as pl
import pytest
from browser import browser  # noqa: F401
from click.testing import CliRunner

import airmend
from airmend.batch.backtest.scores import moment, report
from airmend.batch.backtest.trial import run_trial
from airmend.cli import main
from airmend.engine.engine import Engine
from airmend.inputs.files import read_frame
from airmend_models.profiles import load_profile


def trial_of(readings, stations, profile="learned", days=365):
    return run_trial(read_frame(readings, stations), Engine(load_profile(profile)), days, 0.1, 0, lambda done: None)


def backtest(folder, readings, stations, *options):
    readings.write_csv(folder / "readings.csv")
    stations.write_csv(folder / "stations.csv")
    files = [folder / "readings.csv", "--stations", folder / "stations.csv"]
    outputs = ["--json", folder / "report.json", "--html", folder / "report.html"]
    return CliRunner().invoke(main, ["backtest", *map(str, [*files, *outputs, *options])], catch_exceptions=False)


def cells(trial, rows, columns):
    times = pl.Series([moment(trial, column) for column in columns]).dt.cast_time_unit("ms")
    return pl.DataFrame({"station": trial.history.stations.ids[rows].tolist(), "time": times})


@pytest.fixture(scope="module")
def trial(tables):
    return trial_of(*tables)


@pytest.fixture(scope="module")
def written(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    return folder, backtest(folder, *tables)


def test_airmend_is_scored_on_what_fill_publishes_without_the_hidden_readings(tables, trial):
    readings, stations = tables
    given = readings.join(cells(trial, *np.nonzero(trial.hidden)), on=["station", "time"], how="anti")
    records = airmend.fill(given, stations, revisions=True).with_columns(pl.col("time").dt.cast_time_unit("ms"))
    scored = cells(trial, trial.station, trial.hour)
    for stage, keep in (("live", "first"), ("settled", "last")):
        revision = records.unique(["station", "time"], keep=keep)
        published = scored.join(revision, on=["station", "time"], maintain_order="left")
        np.testing.assert_array_equal(trial.estimates[stage]["airmend"], published["pm25"])
        np.testing.assert_allclose(trial.intervals[stage].T, published["lower", "upper"], atol=1e-3)
    np.testing.assert_array_equal(
        trial.truth, scored.join(readings, on=["station", "time"], maintain_order="left")["pm25"]
    )


def test_last_value_and_linear_interpolation_are_those_of_pandas(trial):
    given = pl.DataFrame(np.where(trial.hidden, np.nan, trial.history.network.values).T).to_pandas()
    for method, filled in (("last value", given.ffill()), ("linear interpolation", given.interpolate())):
        expected = filled.to_numpy()[trial.hour, trial.station]
        np.testing.assert_allclose(trial.estimates["settled"][method], expected, atol=1e-3)


def test_the_paper_profile_scores_as_ses_idw_when_live_and_has_no_intervals(tables):
    trial = trial_of(*tables, "paper")
    live = trial.estimates["live"]
    covered = np.isfinite(live["SES-IDW"])
    np.testing.assert_allclose(live["airmend"][covered], live["SES-IDW"][covered], atol=0.051)
    assert report(trial, 35.4, {})["live"]["airmend"]["all"]["coverage"] is None


def test_exceedances_are_counted_and_the_groups_add_up(trial):
    limit = np.median(trial.truth)
    scores = report(trial, limit, {})["live"]["last value"]
    over, said = trial.truth > limit, trial.estimates["live"]["last value"] > limit
    assert (scores["all"]["missed"], scores["all"]["false"]) == ((over & ~said).sum(), (said & ~over).sum())
    assert scores["all"]["missed"] > 0
    for split in ("by_gap_length", "by_concentration"):
        for count in ("readings", "exceedances", "missed", "false"):
            assert sum(group[count] for group in scores[split].values()) == scores["all"][count]
    assert scores["by_gap_length"]["1 h"]["readings"] == (trial.gap_hours == 1).sum()


def test_sentinels_stuck_runs_and_muted_stations_are_no_truth(tables):
    readings, stations = tables
    hour = pl.int_range(pl.len()).over("station")
    faults = pl.when(hour % 5 == 0).then(-999).when(hour > 60).then(999.9).otherwise("pm25")
    readings = readings.with_columns(pm25=pl.when(station="001001").then(faults).otherwise("pm25"))
    trial = trial_of(readings, stations.with_columns(state=pl.when(station="<script>").then(pl.lit("muted"))))
    assert 0 <= trial.truth.min() < trial.truth.max() < 900
    assert "<script>" not in trial.history.stations.ids[trial.station]


def test_a_stray_old_stamp_and_older_days_are_left_out(tables):
    readings, stations = tables
    stray = readings.head(1).with_columns(pl.col("time").dt.offset_by("-20y"))
    assert trial_of(pl.concat([stray, readings]), stations).hidden.shape == (8, 12 * 24)
    assert trial_of(readings, stations, days=5).hidden.shape == (8, 5 * 24)


def test_the_command_gives_every_method_in_the_terminal_and_as_json(written):
    folder, result = written
    figures = json.loads((folder / "report.json").read_text())
    assert list(figures["live"]) == ["airmend", "last value", "IDW", "SES-IDW", "LSTM"]
    assert figures["settled"].keys() == figures["live"].keys() | {"linear interpolation", "DCCEOF"}
    assert figures["network"]["outage_shapes"] == "own"
    assert figures["live"]["airmend"]["all"]["mae"] < figures["live"]["last value"]["all"]["mae"]
    for stage in ("live", "settled"):
        for scores in figures[stage].values():
            assert f"{scores['all']['mae']:.2f}" in result.stdout


def test_the_seed_alone_decides_the_report(tables, written, tmp_path):
    for seed, same in ((0, True), (1, False)):
        backtest(tmp_path, *tables, "--seed", seed)
        assert ((tmp_path / "report.json").read_text() == (written[0] / "report.json").read_text()) == same


def test_the_page_shows_the_figures_loads_nothing_and_keeps_names_as_text(written, browser):  # noqa: F811
    folder, _ = written
    figures = json.loads((folder / "report.json").read_text())
    browser.get((folder / "report.html").as_uri())
    names = browser.until("[...document.querySelectorAll('td.station')].map(cell => cell.textContent)")
    assert "<script>" in names
    assert sorted(names) == sorted(station["station"] for station in figures["stations"])
    assert browser.execute_script("return document.querySelectorAll('script, img').length") == 0
    for stage in ("live", "settled"):
        mae = browser.until(f"document.querySelector('#{stage} tr.airmend').cells[2].textContent")
        assert mae == f"{figures[stage]['airmend']['all']['mae']:.2f}"
    widths = browser.until("[...document.querySelectorAll('svg path.airmend')].map(path => path.getBBox().width)")
    assert min(widths) > 0
    assert (browser.errors(), browser.loaded()) == ([], [])


@pytest.mark.parametrize("pm25", [0.0, 12.0])
def test_a_single_steady_station_with_no_gaps_and_no_position_still_gets_a_report(tables, tmp_path, pm25):
    readings, stations = tables
    steady = readings.select("time").unique().sort("time").upsample("time", every="1h")
    result = backtest(tmp_path, steady.with_columns(station=pl.lit("A"), pm25=pm25), stations, "--profile", "paper")
    assert result.exit_code == 0
    assert "typical" in result.stdout
    assert json.loads((tmp_path / "report.json").read_text())["live"]["airmend"]["all"]["r2"] is None


def test_too_few_readings_are_refused_with_the_cause(tables, tmp_path):
    result = backtest(tmp_path, tables[0].head(10), tables[1])
    assert result.exit_code == 1
    assert "too few readings" in result.stderr
    assert not (tmp_path / "report.json").exists()


def test_an_input_is_never_overwritten(tables, tmp_path):
    tables[0].write_json(source := tmp_path / "readings.json")
    result = CliRunner().invoke(main, ["backtest", str(source), "--json", str(source)])
    assert "is one of the inputs" in result.stderr
