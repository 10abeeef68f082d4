import json
import re

import numpy as np
import polars as pl
import pytest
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
    assert_published_by_fill(trial, *tables)


def assert_published_by_fill(trial, readings, stations):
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


def test_a_stray_old_stamp_is_left_out(tables):
    readings, stations = tables
    stray = readings.head(1).with_columns(pl.col("time").dt.offset_by("-20y"))
    assert trial_of(pl.concat([stray, readings]), stations).hidden.shape == (8, 12 * 24)


def test_the_engine_has_the_days_before_those_that_are_scored(tables):
    readings, stations = tables
    trial = trial_of(readings, stations, days=5)
    assert np.flatnonzero(trial.hidden.any(axis=0)).min() in range(7 * 24, 7 * 24 + 48)
    assert_published_by_fill(trial, readings, stations)
    network = report(trial, 35.4, {})["network"]
    assert (network["earlier_days"], network["first_hour"]) == (7, f"{moment(trial, 7 * 24):%Y-%m-%dT%H:%M:%SZ}")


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


def test_another_seed_hides_other_readings(tables, written, tmp_path):
    backtest(tmp_path, *tables, "--seed", 1, "--no-virtual")
    first, second = (json.loads((folder / "report.json").read_text()) for folder in (written[0], tmp_path))
    assert first["live"] != second["live"]


def test_python_gives_the_commands_figures_and_page(tables, written, tmp_path):
    figures = airmend.backtest(tables[0].to_pandas(), tables[1], html=tmp_path / "page.html")
    assert figures == json.loads((written[0] / "report.json").read_text())
    assert (tmp_path / "page.html").read_bytes() == (written[0] / "report.html").read_bytes()


def test_another_pollutant_is_scored_in_its_own_unit_and_groups(tables, tmp_path):
    readings = tables[0].select("station", "time", co=(pl.col("pm25") / 40).round(2))
    result = backtest(tmp_path, readings, tables[1], "--pollutant", "co", "--no-virtual")
    figures = json.loads((tmp_path / "report.json").read_text())
    assert (figures["settings"]["pollutant"], figures["settings"]["exceedance"], figures["virtual"]) == ("co", 10, None)
    assert "up to 0.5" in figures["live"]["airmend"]["by_concentration"]
    for text in (result.stdout, (tmp_path / "report.html").read_text()):
        assert f"{figures['live']['airmend']['all']['mae']:.3f}" in text
        assert "mg/m³" in text and "µg" not in text and "PM2.5" not in text


def test_companions_help_only_where_real_outages_spared_them(tables):
    readings, stations = tables
    together = readings.with_columns(pm10=2 * pl.col("pm25"))
    whole = readings.sort("time").upsample("time", every="1h", group_by="station", maintain_order=True)
    whole = whole.with_columns(pl.col("station").forward_fill())
    spared = whole.with_columns(pm10=2 * pl.col("pm25").interpolate().over("station"))
    lost, kept = (airmend.backtest(frame, stations, virtual=False) for frame in (together, spared))
    assert lost["companions"] == {"hidden": {"pm10": 1.0}, "helped": 0.0}
    assert kept["companions"]["hidden"]["pm10"] < 0.2 and kept["companions"]["helped"] > 0.7


def test_virtual_stations_are_scored_on_what_fill_publishes_for_them(tables):
    """With up to five stations, each is hidden alone."""
    stations = tables[1].head(3)
    readings = tables[0].join(stations, "station", "semi").filter(pl.col("time") < pl.min("time") + pl.duration(days=4))
    readings = readings.filter(pl.len().over("time") == 3).with_columns(pl.col("time").dt.cast_time_unit("us"))
    listed = pl.concat([stations, stations.head(1).with_columns(station=pl.lit("school"))])
    figures = airmend.backtest(readings, listed.with_columns(state=pl.when(station="school").then(pl.lit("virtual"))))
    fills = pl.concat(
        airmend.fill(
            readings.remove(station=name), stations.with_columns(state=pl.when(station=name).then(pl.lit("virtual")))
        ).filter(station=name)
        for name in stations["station"]
    ).join(readings, ["station", "time"], suffix="_hidden")
    virtual = figures["virtual"]
    assert (figures["network"]["stations"], virtual["stations"], virtual["readings"]) == (3, 3, len(readings))
    mae, covered = (pl.col("pm25") - pl.col("pm25_hidden")).abs(), pl.col("pm25_hidden").is_between("lower", "upper")
    settled = virtual["settled"]["airmend"]
    assert settled["mae"] == pytest.approx(fills.select(mae.mean()).item(), abs=1e-3)
    assert settled["coverage"] == pytest.approx(fills.select(covered.mean()).item(), abs=0.02)
    assert virtual["live"]["IDW"]["mae"] > 0


@pytest.mark.parametrize("pm25", [0.0, 12.0])
def test_a_single_steady_station_with_no_gaps_and_no_position_still_gets_a_report(tables, tmp_path, pm25):
    readings, stations = tables
    steady = readings.select("time").unique().sort("time").upsample("time", every="1h")
    result = backtest(tmp_path, steady.with_columns(station=pl.lit("A"), pm25=pm25), stations, "--profile", "paper")
    assert result.exit_code == 0
    assert "typical" in result.stdout
    assert "having estimated nothing here: IDW" in " ".join(result.stdout.split())
    assert not re.search(r"(?<!-)IDW", " ".join(json.loads((tmp_path / "report.json").read_text())["verdict"]))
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
