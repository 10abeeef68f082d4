"""A table as people save it reads as a clean one does, or the message names the cause."""

import gzip
import json
import random
from datetime import date, datetime, time, timedelta
from zipfile import ZipFile

import polars as pl
import pytest
import xlsxwriter
from sources import START, at, network_frame, read, rows_of, table, write

from airmend.engine.batches import Station
from airmend.inputs.dataset import external_sort
from airmend.inputs.files import collector, read_frame
from airmend.inputs.tables import delimited, documents
from airmend.inputs.tables import table as table_module
from airmend_models.errors import AirmendError

CLEAN = [("007", at(9), 12.5), ("B", at(9), 3.0), ("007", at(10), None), ("B", at(10), 1234.0)]
UTC = {"timezone": "UTC"}
LONG = "station,time,pm25\n007,{0},12.5\nB,{0},3\n007,{1},\nB,{1},1234\n"
PLAIN = LONG.format(at(9), at(10))
SAME = {
    "tabs and CR": (PLAIN.replace(",", "\t").replace("\n", "\r"), {}),
    "BOM, CRLF, padding": ("\ufeff" + PLAIN.replace(",", " , ").replace("\n", "\r\n"), {}),
    "decimal commas": (PLAIN.replace(",", ";").replace("12.5", "12,5").replace("1234", "1.234"), {}),
    "thousands": (PLAIN.replace("1234", '"1,234"'), {}),
    "titles and footers": (f"Air quality, hourly\nDate,2024-04-01\n\n{PLAIN}\n,,\nTotal,,1249.5\nEnd\n", {}),
    "joined files": (PLAIN.replace("\nB,", "\nstation,time,pm25\nB,"), {}),
    "usual names": (PLAIN.replace("station,time,pm25", "Site ID,Date/Time,PM₂.₅ (µg/m³)"), {}),
    "named columns": (
        PLAIN.replace("station,time,pm25", "who,at,x"),
        {"station_column": "WHO", "time_column": "at", "value_column": "x"},
    ),
    "words for missing": (PLAIN.replace(",\n", ",No data\n"), {}),
    "notes with quotes": (PLAIN.replace("pm25", "pm25,note").replace("12.5", '12.5,5" pipe'), {}),
    "notes with line breaks": (PLAIN.replace("pm25", "pm25,note").replace("12.5", '12.5,"a\nb"'), {}),
    "zone in the header": (LONG.format("2024-03-14 09:00", "2024-03-14 10:00").replace("time", "Time (UTC)"), {}),
    "day first": (LONG.format("14/03/2024 9:00", "14/03/2024 10:00"), UTC),
    "month first": (LONG.format("3/14/2024 4:00 AM", "3/14/2024 5:00:00 am"), {"timezone": "-05:00"}),
    "month names": (LONG.format("14-Mar-24 09:00 GMT", '"Thursday, March 14th, 2024 10:00 UTC"'), {}),
    "abbreviation": (LONG.format("2024-03-14 05:00 EDT", "2024-03-14 06:00 EDT"), {"timezone": "America/New_York"}),
    "compact": (LONG.format("2024031409", "20240314 1000"), UTC),
    "spreadsheet days": (LONG.format("45365.375", "45365.41667"), UTC),
    "date and hour": (LONG.format("14.03.2024,9", "14.03.2024,10").replace("time", "date,hour"), UTC),
    "spreadsheet days and a clock": (LONG.format("45365,9:00", "45365,10:00").replace("time", "date,time"), UTC),
    "spans": (LONG.format("2024-03-14,09:00-10:00", "2024-03-14,10:00 - 11:00").replace("time", "date,time"), UTC),
    "whole numbers with a point": (LONG.format("2024-03-14,9.0", "2024-03-14,10.0").replace("time", "date,hour"), UTC),
    "date parts": (LONG.format("2024,3,14,9", "2024,3,14,10").replace("time", "year,month,day,hour"), UTC),
    "hour ending": (LONG.format(at(10), at(11)).replace("time", "hour_ending"), {}),
    "from and to": (LONG.format(f"{at(9)},{at(10)}", f"{at(10)},{at(11)}").replace("time", "From,To"), {}),
    "milligrams": (
        PLAIN.replace("pm25", "pm25 [mg/m3]").replace("12.5", ".0125").replace(",3", ",.003").replace("1234", "1.234"),
        {},
    ),
    "wide": (f"time,007,B\n{at(9)},12.5,3\n{at(10)},,1234\n", {}),
    "wide with remarks": (f"time,007,B,Remarks\n{at(9)},1.25E+01,3,checked\n{at(10)},,1234,\n", {}),
    "wide with reasons": (f"from,007,B,reason\n{at(9)},12.5,3,\n{at(10)},,1234,\n", {}),
    "wide with no title for its times": (f",007,B\n{at(9)},12.5,3\n{at(10)},NA,1234\n", {}),
    "wide with other quantities": (
        f"time,007_pm25,007_pm10,B PM2.5 (ug/m3)\n{at(9)},12.5,1,3\n{at(10)},,1,1234\n",
        {"wide": True},
    ),
    "wide under site names": (
        "All Data GMT hour ending\nSite Name,,007,,B,\nDate,Time,PM2.5,Status,PM2.5,Status\n"
        "2024-03-14,10:00:00,12.5,V,3,V\n2024-03-14,11:00:00,No data,,1234,V\n",
        {},
    ),
    "wide over headings": (
        f"Nr,1,2\nKod stacji,007,B\nWskaźnik,PM2.5,PM2.5\nJednostka,ug/m3,ug/m3\nCzas pomiaru,a,b\n"
        f"{at(9)},12.5,3\n{at(10)},,1234\n",
        {},
    ),
}
REFUSED = {
    "no zone": (LONG.format("2024-03-14 09:00", "2024-03-14 10:00"), {}, "line 2.*--timezone"),
    "a title that only mentions a zone": (
        "Local time not UTC\n" + LONG.format(*["2024-03-14 09:00"] * 2),
        {},
        "--timezone",
    ),
    "two zones in the header": (
        LONG.format(*["2024-03-14 09:00"] * 2).replace("time", "Time (GMT/BST)"),
        {},
        "--timezone",
    ),
    "day or month": (LONG.format("01/02/2024 09:00", "01/02/2024 10:00"), UTC, "--date-order dmy.*--date-order mdy"),
    "the wrong order": (LONG.format("01/02/2024 09:00", "13/02/2024 10:00"), UTC | {"date_order": "mdy"}, "line 4"),
    "no header": (PLAIN.partition("\n")[2], {}, "no header"),
    "both orders": (LONG.format("13/02/2024 09:00", "02/13/2024 10:00"), UTC, "differs in order"),
    "thousands or a fraction": (f'station,time,pm25\nA,{at(0)},"1,234"\n', {}, "--decimal"),
    "dates alone": (LONG.format("2024-03-14", "2024-03-15"), {}, "daily means"),
    "midnights": ("station,time,pm25\n" + "".join(f"A,{at(24 * n)},{n}\n" for n in range(3)), {}, "daily means"),
    "no station": (f"time,pm25\n{at(0)},1\n", {}, "no station id.*--station-id"),
    "no time": ("station,pm25\nA,1\n", {}, "--time-column"),
    "other pollutants": (f"time,NO2,O3\n{at(0)},1,2\n", {}, "no PM2.5"),
    "an index": (f"station,time,PM2.5 AQI\nA,{at(0)},1\n", {}, "no PM2.5"),
    "wide PM10": (f"time,A,B\ntime,PM10,PM10\n{at(0)},1,2\n", {}, "holds 'PM10', and no PM2.5"),
    "long with unknown names": (f"time,unit no,x\n{at(0)},1,2\n{at(0)},2,3\n", {}, "--value-column"),
    "two of PM2.5": (f"time,pm2.5_atm,pm2.5_cf\n{at(0)},1,2\n", {}, "several columns.*--value-column"),
    "a misspelt option": (PLAIN, {"value_column": "pm52"}, "--value-column 'pm52'"),
    "an open quote": (PLAIN.replace("B", '"B', 1), {}, "line 3.*never closed"),
    "a header alone": ("station,time,pm25\n", {}, "no hourly PM2.5"),
    "nothing": ("", {}, "is empty"),
}


@pytest.mark.parametrize("name", SAME)
def test_reads_as_a_clean_file(tmp_path, name):
    text, options = SAME[name]
    assert rows_of(read(write(tmp_path, text), **options)) == CLEAN


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_with_the_cause(tmp_path, name):
    text, options, cause = REFUSED[name]
    with pytest.raises(AirmendError, match=cause):
        read(write(tmp_path, text), **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_not_guessed(tmp_path, encoding):
    path = write(tmp_path, PLAIN.replace("B", "Bé"), encoding=encoding)
    with pytest.raises(AirmendError, match="--encoding"):
        read(path)
    assert rows_of(read(path, encoding=encoding))[1][0] == "Bé"


@pytest.mark.parametrize("name", ["in.parquet", "in.xlsx", "in.csv.gz", "in.zip", "in.csv"])
def test_a_damaged_file_is_one_line(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(PLAIN.encode())[:-12])
    with pytest.raises(AirmendError, match=f"^[^\n]*{name}[^\n]*$"):
        read(tmp_path / name)


def test_a_date_far_down_settles_the_order_for_all(tmp_path):
    rows = [("A", f"{datetime(2024, 3, 1) + timedelta(hours=h):%d/%m/%Y %H:%M}", h) for h in range(13 * 24)]
    assert rows_of(read(table(tmp_path, rows), **UTC))[0] == ("A", "2024-03-01T00:00:00Z", 0)


def test_midnight_written_as_a_date_is_an_hour_among_others(tmp_path):
    path = table(tmp_path, [("A", "2024-03-14", 1), ("A", "2024-03-14 01:00", 2)])
    assert rows_of(read(path, **UTC)) == [("A", at(0), 1), ("A", at(1), 2)]


def test_an_unquoted_decimal_comma_is_not_cut_off(tmp_path):
    dataset = read(table(tmp_path, [("A", at(0), 7), ("A", at(1), "12,5")]))
    assert rows_of(dataset) == [("A", at(0), 7)]
    assert "line 3: it has more cells than the header" in str(dataset.summary)


def test_a_workbook_with_typed_cells_and_a_sheet_of_notes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Provisional data")
        sheet, places = book.add_worksheet("Data"), book.add_worksheet("Sites")
        sheet.write_row(2, 1, ["Station", "Date", "Time", "PM2.5"])
        sheet.write_row(3, 1, [1001, date(2024, 3, 14), None, 1.234])
        sheet.write(3, 3, time(9), book.add_format({"num_format": "hh:mm"}))
        sheet.write_row(4, 1, [1001, date(2024, 3, 14), "10:00", "12,5"])
        sheet.write_row(5, 1, [1001, date(2024, 3, 14), "noon", 1])
        places.write_row(0, 0, ["station", "lat", "lon"])
        places.write_row(1, 0, [1001, 51.5, -0.1])
    dataset = read(tmp_path / "in.xlsx", **UTC)
    assert rows_of(dataset) == [("1001", at(9), 1.234), ("1001", at(10), 12.5)]
    assert dataset.stations == [Station("1001", 51.5, -0.1)]
    assert "[Notes]" in str(dataset.summary) and "[Data], line 6" in str(dataset.summary)


def test_a_zipped_table(tmp_path):
    with ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("hourly.csv", PLAIN)
    assert rows_of(read(tmp_path / "in.zip")) == CLEAN


@pytest.mark.parametrize(
    "column",
    [
        pl.col("station").cast(pl.Categorical),
        pl.col("station").cast(pl.Binary),
        pl.col("station").cast(pl.Int32),
        pl.col("station").cast(pl.Float64),
        pl.col("time").dt.convert_time_zone("Asia/Kathmandu").dt.cast_time_unit("ns"),
        pl.col("time").dt.epoch("ms"),
        pl.col("pm25").cast(pl.Decimal(9, 2)),
        pl.col("pm25").cast(pl.String).cast(pl.Categorical),
        pl.lit(None).alias("latitude"),
        pl.lit(1, pl.Int8).alias("valid"),
        pl.duration(hours=1),
        pl.lit(b"\xff").alias("picture"),
        pl.concat_list("pm25").alias("history"),
    ],
    ids=str,
)
@pytest.mark.parametrize("value", ["pm25", "value"])
def test_typed_columns(column, value):
    frame = pl.DataFrame({"station": ["7", "8"], "time": [START, START], "pm25": [12.5, None]})
    assert rows_of(read_frame(frame.with_columns(column).rename({"pm25": value}))) == [("7", at(0), 12.5)]


def test_json_lines_with_a_bad_first_line(tmp_path):
    lines = ['{"station": "A", "ti', json.dumps({"station": "Vieux\xa0Marche\u0301", "time": at(0), "pm25": 1})]
    dataset = read(write(tmp_path, "\n".join(lines), "in.jsonl"))
    assert rows_of(dataset) == [("Vieux March\xe9", at(0), 1)]
    assert dataset.summary.refused["unreadable"].count == 1


def test_float32_keeps_its_spelling():
    frame = pl.DataFrame({"station": ["A"], "time": [START], "pm25": pl.Series([12.4], dtype=pl.Float32)})
    assert rows_of(read_frame(frame)) == [("A", at(0), 12.4)]


def test_a_frame_with_naive_times_needs_a_zone_too():
    with pytest.raises(AirmendError, match="--timezone"):
        read_frame(pl.DataFrame({"station": ["A"], "time": [datetime(2024, 3, 14, 9)], "pm25": [1]}))


def test_each_file_may_name_its_station(tmp_path):
    for name in ("north", "south"):
        table(tmp_path, [(at(0), len(name))], "time,pm25", f"{name}.csv")
    assert [row[0] for row in rows_of(read(tmp_path, station_id="{file}"))] == ["north", "south"]


def test_any_order_and_container_gives_the_same_readings_in_bounded_pieces(tmp_path, monkeypatch):
    frame = network_frame(5, 24 * 9).with_columns(
        pl.col("time") + pl.duration(minutes=pl.when(pl.col("station") == "s1").then(30).otherwise(0))
    )
    expected = sorted(rows_of(read_frame(frame)))
    assert len(expected) == frame.height
    for module, name, value in [
        (external_sort, "RUN_ROWS", 200),
        (external_sort, "WINDOW_ROWS", 150),
        (collector, "BATCH_ROWS", 100),
        (delimited, "BLOCK", 3000),
        (table_module, "CHUNK_CELLS", 500),
        (documents, "CHUNK_OBJECTS", 60),
    ]:
        monkeypatch.setattr(module, name, value)
    parts = frame.sample(fraction=1, shuffle=True, seed=0).with_columns(part=pl.int_range(pl.len()) % 5)
    parts = parts.partition_by("part", include_key=False)
    (tmp_path / "deep").mkdir()
    parts[0].write_parquet(tmp_path / "deep" / "a[1].parquet")
    parts[1].write_ndjson(tmp_path / "b.jsonl")
    (tmp_path / "c.tsv.gz").write_bytes(gzip.compress(parts[2].write_csv(separator="\t").encode()))
    write(tmp_path, json.dumps(json.loads(parts[3].write_json()), indent=2), "d.json")
    parts[4].write_csv(tmp_path / "e.csv")
    write(tmp_path, "About these files", "README.md")
    batches = list(read(tmp_path).batches())
    hours = [-(-batch.time // 3600) for batch in batches]
    assert len(batches) > 3 and all((part[1:] >= part[:-1]).all() for part in hours)
    assert all(hours[n][-1] < hours[n + 1][0] for n in range(len(hours) - 1))
    assert sorted(rows_of(read(tmp_path))) == expected


def test_revisions_keep_the_order_of_the_input(tmp_path):
    values = random.Random(0).sample(range(100), 20)
    first, second = (table(tmp_path, [("A", at(0), v) for v in values[n::2]], name=f"{n}.csv") for n in (0, 1))
    assert [row[2] for row in rows_of(read(second, first))] == values[1::2] + values[0::2]


def test_a_station_list_as_people_keep_it(tmp_path):
    places = write(
        tmp_path,
        "Our sites\n\nName;ID;Lat.;Long.;Time zone;State;Start date\n"
        "Park;007;51,5 N;0,1° W;europe/london;muted;2020-01-01\nDock;B;0;0;;;2020-01-01\nFar;C;116,4;39,9;;;\n\nEnd\n",
        "places.csv",
    )
    dataset = read(write(tmp_path, PLAIN), stations=places)
    assert dataset.stations == [
        Station("007", 51.5, -0.1, "Europe/London", "muted", name="Park"),
        Station("B", name="Dock"),
    ]
    assert "line 6: the latitude '116,4' is not between -90 and 90" in str(dataset.summary)


def test_a_state_that_is_a_place_is_no_fault(tmp_path):
    places = table(tmp_path, [("B", 34, -118, "CA")], "station,latitude,longitude,state", "places.csv")
    assert read(write(tmp_path, PLAIN), stations=places).stations == [Station("B", 34, -118)]


def test_the_summary_accounts_for_every_row(tmp_path):
    rows = [
        ("A", at(0), "pm25", 1, 51, 0.1),
        ("A", at(0), "pm25", 2, 51, 0.1),
        ("B", at(0), "pm25", 3, "", ""),
        ("B", at(1), "pm25", "", "", ""),
        ("A", at(0), "no2", 4, 51, 0.1),
        ("A", at(1), "pm25", "lots", 51, 0.1),
        ("A", at(2), "pm25", "more", 51, 0.1),
    ]
    path = table(tmp_path, rows, "station,time,parameter,value,lat,lon")
    assert str(read(path).summary).replace(str(path), "in.csv").splitlines() == [
        "in.csv: table, PM2.5 from value, stations from station, times from time, in their own zone, "
        "taken as the start of the hour (else give --stamps end)",
        "Used 4 rows from 2 stations, 1 of them with no value",
        "Repeated a station and time in 1 row: the values differ in 1, and the later wins",
        "Rejected 2 with a value that is not a number, such as in.csv, line 7: 'lots' is not a number",
        "Skipped 1 not PM2.5, such as in.csv, line 6: 'no2' is not hourly PM2.5",
        "Also read NO2: 1 value from 1 station",
        "No position, so filled from time alone: 1 station (B)",
        "No neighbour within 100 km, so filled from time alone: 1 station (A)",
    ]
