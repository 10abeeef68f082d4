"""The same records give the same table, however they were saved."""

import gzip
import json

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import airmend
from airmend.batch.output_files import table_writer
from airmend.batch.summary import by_station, record_files
from airmend.cli import main
from airmend.outputs.records import json_ready


@pytest.fixture(scope="module")
def revisions(records_of):
    """Out of order, with a fill that a reading replaced and a reading that was taken back."""
    return pl.concat(
        [
            records_of([None] * 3 + [float("nan")], status="unfilled", revision=1772361000000412, flags=["retracted"]),
            records_of([12.5, 1234.5] * 24, revision=1772361000000411),
            records_of([80.0] * 72, status="filled"),
            records_of([7.125] * 24, station="=007", flags=["stuck", "spike"]),
            records_of([40.0] * 24, station="école, 1", status="filled", flags=["virtual"]),
        ]
    ).fill_nan(None)


@pytest.fixture(scope="module")
def expected(revisions):
    table = airmend.summarize(revisions, timezone="UTC")
    assert table["station", "observed_hours", "filled_hours", "flagged_hours", "virtual"].rows() == [
        ("=007", 24, 0, 24, False),
        ("A", 47, 24, 0, False),
        ("école, 1", 0, 24, 0, True),
    ]
    return table


def summarize(folder, *arguments):
    output = folder / "summary.parquet"
    result = CliRunner().invoke(main, ["summarize", *map(str, arguments), "-o", str(output)], catch_exceptions=False)
    return pl.read_parquet(output) if output.exists() else result.stderr


def as_fill_writes(frame, path):
    with table_writer(path) as write:
        write(frame)
    return path


def messages(frame):
    return json_ready(frame).write_ndjson().splitlines()


def as_in_the_database(frame, pollutant="pm25"):
    return frame.rename({"pm25": "value"}).with_columns(
        pollutant=pl.lit(pollutant),
        time=pl.col("time").dt.convert_time_zone("Europe/Paris").dt.strftime("%F %T+01"),
        flags="{" + pl.col("flags").list.join(",") + "}",
    )


def as_a_spreadsheet_saves(frame):
    frame = frame.with_columns(pl.col("flags").list.join("+")).rename(str.title)
    return "\ufeffRecords of 2023\r\n\r\n" + frame.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")


def two_exports_joined(frame):
    return "".join(as_in_the_database(part).write_csv() for part in (frame.head(9), frame.slice(9))) + "(169 rows)\n"


TEXTS = {
    "a dump of the topic": lambda frame: "\n".join([*messages(frame), "Processed a total of 169 messages"]),
    "a dump with keys": lambda frame: "".join(f"CreateTime:17\tA|2023\t{message}\n" for message in messages(frame)),
    "a dump by kcat -J": lambda frame: "\n".join(json.dumps({"key": "A", "payload": one}) for one in messages(frame)),
    "JSON with NaN": lambda frame: "\n".join(messages(frame)).replace("null", "NaN"),
    "a JSON array": lambda frame: json.dumps(list(map(json.loads, messages(frame))), indent=2),
    "an export": lambda frame: as_in_the_database(frame).write_csv(),
    "an export as JSON": lambda frame: as_in_the_database(frame).with_columns(frame["flags"]).write_ndjson(),
    "two exports joined": two_exports_joined,
    "a spreadsheet's CSV": as_a_spreadsheet_saves,
}


@pytest.mark.parametrize("text_of", TEXTS.values(), ids=list(TEXTS))
def test_dumps_and_exports(revisions, expected, tmp_path, text_of):
    (tmp_path / "records").write_bytes(text_of(revisions).encode())
    assert_frame_equal(summarize(tmp_path, tmp_path / "records"), expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_each_format_of_fill(revisions, expected, tmp_path, suffix):
    assert_frame_equal(summarize(tmp_path, as_fill_writes(revisions, tmp_path / f"records.{suffix}")), expected)


def test_overlapping_files_of_several_kinds_in_small_pieces(revisions, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(by_station, "PIECE_ROWS", 20)
    monkeypatch.setattr(record_files, "CHUNK_LINES", 7)
    (folder := tmp_path / "in").mkdir()
    as_fill_writes(revisions.head(60), folder / "a.csv")
    revisions.slice(50).with_columns(pl.col("flags").list.join("+")).pipe(json_ready).write_excel(folder / "b.xlsx")
    (folder / "c.jsonl.gz").write_bytes(gzip.compress("\n".join(messages(revisions.reverse().tail(40))).encode()))
    assert_frame_equal(summarize(tmp_path, folder), expected)


def test_pandas_gives_pandas(revisions, expected):
    pd.testing.assert_frame_equal(airmend.summarize(revisions.to_pandas(), timezone="UTC"), expected.to_pandas())


def test_of_equal_revisions_or_none_the_later_wins(records_of):
    both = pl.concat([records_of([1.0] * 24), records_of([2.0] * 24)])
    for records in (both, both.drop("revision", "flags")):
        assert airmend.summarize(records, timezone="UTC")["mean"].to_list() == [2]


def test_one_of_several_pollutants_is_taken(revisions, expected, tmp_path):
    no2 = revisions.head(49).with_columns(pl.col("pm25") / 10)
    export = pl.concat([as_in_the_database(no2, "no2"), as_in_the_database(revisions)]).write_csv()
    for text in (export, "\n".join(messages(no2.rename({"pm25": "no2"})) + messages(revisions))):
        (path := tmp_path / "records").write_bytes(text.encode())
        with pytest.warns(UserWarning, match="The 49 that are not of pm25 are left out"):
            assert_frame_equal(airmend.summarize(path, timezone="UTC"), expected)
        assert summarize(tmp_path, path, "--pollutant", "no2")["pollutant", "observed_hours"].rows() == [("no2", 47)]
    with pytest.raises(airmend.AirmendError, match="of pm25, no2, and none is of o3"):
        airmend.summarize(path, pollutant="o3")


def test_fills_records_agree_with_its_daily_means(records_of):
    readings = pl.concat(records_of([30.0 + n + hour % 7 for hour in range(96)], station=f"S{n}") for n in range(3))
    readings = readings.select("station", "time", "pm25").filter(pl.int_range(pl.len()) % 50 > 8)
    stations = pl.DataFrame({"station": ["S0", "S1", "S2"], "latitude": 40, "longitude": [-74.0, -74.1, -74.2]})
    revisions, days = airmend.fill(readings, stations, profile="paper", revisions=True, daily_means=True)
    table = airmend.summarize(revisions, stations).filter(year=2023)
    valid = days.filter(pl.col("hours") >= 18).group_by("station").agg(pl.mean("pm25"), pl.len()).sort("station")
    assert table["days"].to_list() == valid["len"].to_list()
    assert table["mean"].to_list() == pytest.approx((valid["pm25"] - 0.05).to_list(), abs=0.051)  # those are rounded


HEADER, HOUR = "station,time,pm25,status\n", "A,2023-01-01T00:00Z"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no records"),
        (HEADER, "holds no records"),
        (f"station,time,pm25\n{HOUR},1\n", "no column 'status'"),
        (f"station,time,status\n{HOUR},observed\n", "one of the columns value, pm25"),
        (f"station,time,value,status\n{HOUR},1,observed\n", "give --pollutant"),
        (f"{HEADER}{HOUR},1,observed\n{HOUR},1", "line 3: the status '' is none of"),
        (f"{HEADER}{HOUR},,observed\n", "line 2: the record is observed, but '' is no PM2.5 value"),
        (f"{HEADER}{HOUR},-999,observed\n", "'-999' is no PM2.5 value"),
        (f"{HEADER}{HOUR},high,filled\n", "line 2: 'high' is not a number"),
        (f'{HEADER}{HOUR},"1,234",filled\n', "give --decimal"),
        (f"{HEADER}A,2023-01-01 00:00,1,observed\n", "give --timezone"),
        (f"{HEADER}A,01/02/2023 00:00Z,1,observed\n", "give --date-order"),
        ('{"station": "A", "date": "2023-01-01", "pm25": 1}\n', "does not hold hourly records"),
        ('{"station": "A", "time": "2023-01-01T00:00Z", "pm25": 1, "status": "filled"}\n{"station": "A', "line 2"),
    ],
)
def test_bad_input_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "records.txt").write_text(text)
    assert cause in summarize(tmp_path, tmp_path / "records.txt")


def test_an_input_is_never_overwritten(revisions, tmp_path):
    path = str(as_fill_writes(revisions, tmp_path / "records.csv"))
    assert "is one of the inputs" in CliRunner().invoke(main, ["summarize", path, "-o", path]).stderr
