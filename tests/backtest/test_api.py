import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import airmend
from airmend.cli import main


@pytest.fixture(scope="module")
def days(tables):
    return tables[0].head(400), tables[1]


@pytest.fixture(scope="module")
def records(days):
    return airmend.fill(*days)


def test_a_frame_is_filled_as_the_command_fills_a_file(days, records, tmp_path):
    source, stations, target = (str(tmp_path / f"{name}.parquet") for name in ("in", "stations", "out"))
    days[0].write_parquet(source)
    days[1].write_parquet(stations)
    CliRunner().invoke(main, ["fill", source, "--stations", stations, "-o", target], catch_exceptions=False)
    assert set(records["status"]) == {"observed", "filled"}
    assert_frame_equal(records, pl.read_parquet(target))
    assert_frame_equal(records, airmend.fill(days[0].lazy(), stations))


def test_daily_means_of_another_pollutant_and_a_virtual_station_are_the_commands(days, tmp_path):
    readings = days[0].with_columns(no2=pl.col("pm25") * 2)
    school = days[1].head(1).with_columns(station=pl.lit("school"), state=pl.lit("virtual"))
    stations = pl.concat([days[1], school], how="diagonal")
    files = {name: str(tmp_path / f"{name}.parquet") for name in ("in", "stations", "out", "days")}
    readings.write_parquet(files["in"])
    stations.write_parquet(files["stations"])
    options = ["--stations", files["stations"], "-o", files["out"], "--daily-means", files["days"]]
    CliRunner().invoke(main, ["fill", files["in"], *options, "--pollutant", "no2"], catch_exceptions=False)
    records, means = airmend.fill(readings.to_pandas(), stations, pollutant="no2", daily_means=True)
    pd.testing.assert_frame_equal(records, pl.read_parquet(files["out"]).to_pandas())
    pd.testing.assert_frame_equal(means, pl.read_parquet(files["days"]).to_pandas())
    assert set(means[means.virtual & means.no2.notna()].station) == {"school"}
    from_files = airmend.fill(files["in"], files["stations"], pollutant="no2", daily_means=True)[0]
    assert_frame_equal(from_files, pl.read_parquet(files["out"]))


SHAPES = {
    "long": lambda frame: frame,
    "indexed by time": lambda frame: frame.set_index("time"),
    "indexed by both": lambda frame: frame.set_index(["station", "time"]),
    "with an index that repeats a column": lambda frame: frame.set_index("time", drop=False),
    "categorical": lambda frame: frame.astype({"station": "category"}),
    "in a local zone": lambda frame: frame.assign(time=frame.time.dt.tz_convert("Asia/Tokyo")),
    "wide": lambda frame: frame.pivot(index="time", columns="station", values="pm25").rename_axis(index=None),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=list(SHAPES))
def test_pandas_in_any_usual_shape_gives_pandas(days, records, shape):
    filled = airmend.fill(shape(days[0].to_pandas()), days[1].to_pandas().set_index("station"))
    pd.testing.assert_frame_equal(filled.drop(columns="revision"), records.to_pandas().drop(columns="revision"))


def one_station(values, **columns):
    times = pd.date_range("2024-03-01", periods=len(values), freq="h")
    return pd.DataFrame({"station": 7, "time": times, "pm25": values, "latitude": 51.5, "longitude": 0.1} | columns)


def test_words_for_missing_are_gaps_and_a_zone_is_never_guessed():
    frame = one_station([20, "n/a", np.nan, 22.5])
    with pytest.raises(airmend.AirmendError, match="timezone"):
        airmend.fill(frame)
    filled = airmend.fill(frame, timezone="Europe/Paris", profile="paper")
    assert filled.status.tolist() == ["observed", "filled", "filled", "observed"]
    assert (filled.station[0], filled.time[0]) == ("7", pd.Timestamp("2024-02-29T23:00Z"))


def test_rows_that_are_left_out_bring_a_warning():
    with pytest.warns(UserWarning, match="Rejected 1"):
        airmend.fill(one_station([20, 21, 22], latitude=[51.5, 116.4, 51.5]), timezone="UTC")


def test_a_listed_station_with_no_reading_brings_a_warning_and_no_record(days):
    readings, stations = days
    listed = pl.concat([stations, stations.head(1).with_columns(station=pl.lit("school"))])
    with pytest.warns(UserWarning, match=r"Listed with no reading.*school"):
        assert "school" not in airmend.fill(readings, listed)["station"]


@pytest.mark.parametrize(
    "setting",
    [{"profile": "best"}, {"stamps": "END"}, {"timezone": "Mars"}, {"model": "nowhere"}, {"pollutant": "radon"}],
)
def test_a_wrong_setting_is_named(days, setting):
    with pytest.raises(airmend.AirmendError, match=next(iter(setting.values()))):
        airmend.fill(*days, **setting)


def test_importing_the_package_loads_no_engine():
    subprocess.run([sys.executable, "-c", "import sys, airmend; assert 'numpy' not in sys.modules"], check=True)
