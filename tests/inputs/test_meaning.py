"""A table never gives another quantity, an invalid value, a longer mean or the wrong hour as a PM2.5 reading."""

import json
import random

import polars as pl
import pytest
from sources import as_rows, at, decoded, filled, read, rows_of, table, write

import airmend
from airmend_models.errors import AirmendError

UTC = {"timezone": "UTC"}


def observed(dataset):
    """Each station-hour's last value, unless it is retracted."""
    found = {}
    for batch in dataset.batches():
        for (station, time, value), valid in zip(as_rows(batch), batch.valid, strict=True):
            if value is not None or not valid:
                found[station, time] = value if valid else None
    return {key: value for key, value in found.items() if value is not None}


def hours(*values, first=0):
    return {("A", at(hour)): value for hour, value in enumerate(values, first) if value is not None}


def series(folder, header, *cells, name="in.csv"):
    """A row of station A for each hour."""
    return table(folder, [("A", at(hour), cell) for hour, cell in enumerate(cells)], f"station,time,{header}", name)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (
            f"time,A town - a street with a very long name: Nitrogen Dioxide (ug/m3)\n{at(0)},1",
            {},
            r"Dioxide \(ug/m3\)', and no PM2.5: for NO2, give --pollutant no2$",
        ),
        (f"time,Benzene,CO\n{at(0)},1,2", {"wide": True}, "and no PM2.5: for CO, give --pollutant co$"),
        (f"time,Benzene,fine\n{at(0)},1,2", {}, "one of 'fine', give --value-column$"),
        (f"station,time,PM10\nA,{at(0)},1", {"value_column": "PM10"}, "holds 'PM10'"),
        (f"Hourly ozone\ntime,A,B\n{at(0)},1,2", {}, "holds 'Hourly ozone', and no PM2.5: for O3"),
        (f"time,Toluol (ug/m3)\n{at(0)},1", {}, "give --value-column, or --wide"),
        (f"time,pm25\n{at(0)},1\n\nDate,RH\n{at(1)},70", {"station_id": "A"}, "line 4: 'RH' heads another quantity"),
        (f"station,time,pm25,lat,lon\nA,{at(0)},1,50,1\nA,{at(0)},2,40,2", {}, "two places share"),
        (
            f"station,time,value\nA,{at(0)},1\nPM10\nA,{at(1)},2".replace("\nPM10", "\n,PM10"),
            {},
            "heads another quantity",
        ),
        (f"station,time,pm25\nA,{at(0)},1", {"where": ("POC=1",)}, "--where applies to none"),
        (f"station,time,pm25\nA,{at(0)},1", {"latitude_column": "y"}, "--latitude-column applies to none"),
        (f"station,time,pm25\nA,{at(0)},1", {"valid_codes": "0"}, "--valid-codes applies to none"),
        (f"time,A,B\n{at(0)},1,2", {"station_id": "X"}, "--station-id applies to none"),
        (f"time,A,A\n{at(0)},1,2", {}, "two columns give one station different values"),
    ],
)
def test_stops_with_the_cause(tmp_path, text, options, cause):
    with pytest.raises(AirmendError, match=cause):
        read(write(tmp_path, text), **options)


def test_a_wide_table_leaves_out_other_quantities(tmp_path):
    path = write(tmp_path, f"time,A,A_no2,B: Temperature\n{at(0)},1,2,3\n")
    assert observed(read(path, wide=True)) == hours(1)


def test_a_row_counter_is_no_station(tmp_path):
    path = table(tmp_path, [(at(hour), 500 + hour, 7) for hour in range(8)], "time,id,pm25")
    with pytest.raises(AirmendError, match="--station-id"):
        read(path)
    assert observed(read(path, station_id="A")) == hours(*[7] * 8)


def test_a_station_id_renames_one_file_and_among_several_names_those_with_none(tmp_path):
    theirs, logger = table(tmp_path, [("B", at(0), 2)]), table(tmp_path, [(at(0), 1)], "time,pm25", "logger.csv")
    assert observed(read(theirs, station_id="A")) == hours(2)
    assert observed(read(theirs, logger, station_id="A")) == hours(1) | {("B", at(0)): 2}


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.parquet"])
def test_rows_that_a_column_tells_apart_are_a_question(tmp_path, name):
    rows = [{"station": "A", "time": at(h), "POC": poc, "pm25": h + poc} for poc in (1, 3) for h in range(3)]
    getattr(pl.DataFrame(rows), {"in.jsonl": "write_ndjson"}.get(name, f"write_{name[3:]}"))(path := tmp_path / name)
    with pytest.raises(AirmendError, match=r"'POC' tells them apart \('1', '3'\): give --where 'POC=VALUE'"):
        read(path)
    assert observed(read(path, where=("POC=1",))) == hours(1, 2, 3)
    assert observed(read(path, revision_column="POC")) == hours(3, 4, 5)
    assert {station for station, _ in observed(read(path, station_column="station,POC"))} == {"A/1", "A/3"}


def test_where_names_a_sources_code_for_pm25(tmp_path):
    path = table(tmp_path, [("A", at(0), 7, 1), ("A", at(0), 8, 2)], "station,time,pollutant,value")
    with pytest.raises(AirmendError, match="--where"):
        read(path)
    assert observed(read(path, where=("pollutant=7",))) == hours(1)


def test_plain_revisions_win_and_those_that_differ_are_counted(tmp_path):
    values = [(hour, 10 + hour) for hour in range(6)] + [(0, 10), (1, 21), (2, 22)]
    rows = [("A", at(h), v, n, f"m{n}", at(40 + n // 6), 40.5 + n, "late" * (n > 5)) for n, (h, v) in enumerate(values)]
    dataset = read(table(tmp_path, rows, "station,time,pm25,row,message,sent,battery,remark"))
    assert observed(dataset) == hours(10, 21, 22, 13, 14, 15)
    assert "in 3 rows: the values differ in 2, and the later wins" in str(dataset.summary)


def test_stacked_blocks_each_have_their_own_titles_and_columns(tmp_path):
    blocks = [
        "Site Name,A\ntime,pm25,no2\n{0},1,40",
        "time,no2,pm25\n{1},41,2",
        "Site Name,B\ntime,x,y,pm25\n{0},0,0,3",
    ]
    path = write(tmp_path, "\n\n".join([*blocks, "time,RH\n{0},77"]).format(at(0), at(1)))
    assert observed(read(path)) == hours(1, 2) | {("B", at(0)): 3}


def test_blocks_that_conflict_are_a_question(tmp_path):
    path = write(tmp_path, f"Inside\ntime,pm25\n{at(0)},1\nOutside\ntime,pm25\n{at(0)},2\n")
    with pytest.raises(AirmendError, match=r"line 3: line 6 has another value .* under another heading"):
        read(path, station_id="A")


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("pm25,status", ["1,observed", "9,filled", "9,Unfilled", "2,online"], {}),
        ("pm25,Status", ["1,", "9,calibration", "9,interpolated", "2,200"], {}),
        ("pm25,valid", ["1,true", "9,maintenance", "9,offline", "2,ratified"], {}),
        ("pm25,valid", ["1,NA", "9,perhaps", "9,unknown", "2,1"], {}),
        ("pm25,QC Code", ["1,0", "9,9", "9,1", "2,0.0"], {"valid_codes": "0"}),
        ("pm25,x", ["1,1", "9,2.6", "9,-1", "2,2.5"], {"valid_column": "x", "valid_codes": "1..2.5"}),
        ("pm10,pm10_flag,pm25,pm25_flag", ["5,X,1,K", "5,K,9,X", "5,K,9,Y", "5,X,2,k"], {"valid_codes": "K"}),
        ("pm25_status,pm25", ["observed,1", "filled,9", "invalid,9", ",2"], {}),
        ("pm25", [1, 985, "E5", 2], {"missing": "985,E5"}),
        ("pm25", [0.001, "", "", 0.002], {"unit": "mg/m3"}),
    ],
)
def test_an_estimate_or_an_invalid_value_is_no_measurement(tmp_path, header, cells, options):
    assert observed(read(series(tmp_path, header, *cells), **options)) == hours(1, None, None, 2)


@pytest.mark.parametrize("options", [{}, {"valid_column": "QC Code"}])
def test_quality_codes_must_be_explained(tmp_path, options):
    with pytest.raises(AirmendError, match=r"'9'.*--valid-codes"):
        read(series(tmp_path, "pm25,QC Code", "1,0", "9,9"), **options)


def test_retractions_are_counted(tmp_path):
    assert "Retracted 2 rows" in str(read(series(tmp_path, "pm25,valid", "1,1", "2,0", "3,no")).summary)


def test_values_that_look_like_milligrams_need_a_unit(tmp_path):
    series(tmp_path, "pm25", *range(10, 99), name="usual.csv")
    assert read(series(tmp_path, "pm25", 0.2, 0.4, 0.3, 0.1, name="clean air.csv")).rows == 4
    path = series(tmp_path, "pm25", 0.012, 0.013, 0.31)
    with pytest.raises(AirmendError, match=r"in.csv: it states no unit.*--unit"):
        read(tmp_path)
    assert observed(read(path, unit="ug/m3")) == hours(0.012, 0.013, 0.31)


def test_codes_and_conditions_in_python_and_on_the_command_line(tmp_path):
    path = series(tmp_path, "pm25,qc,poc", "1,0,1", "9,7,1", "985,0,1", "9,0,2", "2,0,1")
    records, _ = filled(path, "--valid-codes", "0", "--missing", "985", "--where", "poc=1", "--unit", "ug/m3")
    with pytest.warns(UserWarning, match="not chosen by --where"):
        frame = airmend.fill(pl.read_csv(path), profile="paper", valid_codes=[0], missing=985, where={"poc": 1})
    statuses = ["observed", "filled", "filled", "filled", "observed"]
    assert [record["status"] for record in records] == frame["status"].to_list() == statuses


def test_codes_on_the_topic():
    messages = [{"station": "A", "time": at(0), "pm25": pm25, "qc": qc} for pm25, qc in [(1.5, 0), (985, 0), (2.5, 9)]]
    readings = decoded(*messages * 9, valid_codes="0", missing="985", decimal="comma").readings
    assert [row[2] for row in as_rows(readings)] == [1.5, None, 2.5] * 9
    assert readings.valid.tolist() == [True, True, False] * 9


@pytest.mark.parametrize("name", ["a.csv", "z.csv"])
def test_an_earlier_output_in_the_folder_overrides_nothing(tmp_path, name):
    filled(series(tmp_path, "pm25", 1, 2, "", 4, 5, name=name))
    series(tmp_path, "pm25,valid", "11,", "2,false", "13,", ",", name=name)
    assert observed(read(tmp_path)) == hours(11, None, 13, None, 5)


@pytest.mark.parametrize(
    ("header", "hour", "longer"),
    [
        ("date,date_end", f"{at(0)},{at(1)}", f"{at(0)},{at(24)}"),
        ("time,end", f"{at(0)},{at(1)}", f"{at(0)},{at(24 * 365)}"),
        ("From,To", "2024-03-14 00:00,2024-03-14 00:59", "2024-03-14,2024-03-14"),
        ("time,Duration", f"{at(0)},1 HOUR", f"{at(0)},24-HR BLK AVG"),
        ("timestamp,timestamp_end", f"{at(0)},{at(1)}", f"{at(0)},{at(24)}"),
        ("time,statistic", f"{at(0)},hourly mean", f"{at(0)},daily mean"),
        ("time,duration", f"{at(0)},3600", f"{at(0)},86400"),
        ("time,period", f"{at(0)},hourly", f"{at(0)},annual"),
        ("time,duration_minutes", f"{at(0)},60", f"{at(0)},1440"),
        ("time", "2024-03-14 00:00", "2024-03-14"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_longer_mean_is_no_hour(tmp_path, header, hour, longer, order):
    dataset = read(table(tmp_path, [("A", hour, 12), ("A", longer, 33)][::order], f"station,{header},pm25"), **UTC)
    assert (rows_of(dataset), dataset.summary.refused["daily"].count) == ([("A", at(0), 12)], 1)


@pytest.mark.parametrize(("header", "clock"), [("date,hour", ",{}"), ("date,time", ",{:02}:00"), ("time", " {:02}:00")])
def test_hours_numbered_1_to_24_are_ends_even_in_an_unfinished_day(tmp_path, header, clock):
    for day, count in ((14, 24), (15, 3)):
        rows = [(name, f"2024-03-{day}{clock.format(h + 1)}", h) for h in range(count) for name in "ABCDEFG"]
        table(tmp_path, rows, f"station,{header},pm25", f"{day}.csv")
    assert hours(*range(24), 0, 1, 2).items() <= observed(read(tmp_path, **UTC)).items()
    assert observed(read(tmp_path, stamps="start", **UTC))["A", at(1)] == 0


@pytest.mark.parametrize("numbers", [range(24), range(1, 25)])
def test_a_column_for_each_hour(tmp_path, numbers):
    rows = [("A", "2024/03/14", item, *range(first, first + 24)) for item, first in (("PM2.5", 0), ("NO2", 40))]
    path = table(tmp_path, rows, "station,date,item," + ",".join(map(str, numbers)))
    assert observed(read(path, **UTC)) == hours(*range(24))


@pytest.mark.parametrize(
    "header", ["Site,Date (LST),pm25", "Site,time_est,pm25", "Local standard time\nSite,time,pm25"]
)
def test_standard_time_has_no_daylight_saving(tmp_path, header):
    path = table(tmp_path, [("A", "2024-03-14 00:00", 1), ("A", "2024-03-10 02:00", 2)], header)
    options = {"timezone": "America/New_York"}
    assert observed(read(path, **options)) == {("A", at(5)): 1, ("A", "2024-03-10T07:00:00Z"): 2}


def random_case(rng):
    """A readable table's rows, and the rows of another pollutant or of daily means that could be added to it."""
    key = rng.choice(["parameter", "Param", "type", "metric", "what", "Messgröße"])
    value, pm25 = rng.choice(["value", "Concentration"]), rng.choice(["pm25", "PM2.5", "PM 2.5", "fine particles"])
    period, hour, day = rng.choice([("duration", "1 Hr", "24 Hr"), ("AggType", "hour", "day"), ("end", 1, 24)])

    def row(station, start, quantity, length):
        span = at(start + length) if period == "end" else length
        return {"station": station, "time": at(start), period: span, key: quantity, value: rng.randrange(2, 200)}

    stations = "ABC"[: rng.randint(1, 3)]
    own = [row(name, h, pm25, hour) for name in stations for h in range(rng.choice([5, 60])) if rng.random() < 0.9]
    other = rng.choice(["NO2", "pm10", "O3", "co", "Temperature", "Sulphur dioxide", "PM2.5_24h", "toluol", "42602"])
    if rng.random() < 0.3:
        return own, [row(name, 24 * n, pm25, day) for name in "AD" for n in range(9)], period
    return own, [row(name, h, other, hour) for name in stations for h in range(70)], key


@pytest.mark.parametrize("seed", range(60))
def test_other_pollutants_and_daily_means_change_nothing_or_stop_with_the_cause(tmp_path, seed):
    rng = random.Random(seed)
    own, added, cause = random_case(rng)
    rows = rng.choice([own + added, added + own, rng.sample(own + added, len(own + added))])
    as_json = rng.random() < 0.3

    def result(rows):
        text = "\n".join(map(json.dumps, rows)) if as_json else pl.DataFrame(rows).write_csv()
        return observed(read(write(tmp_path, text)))

    expected = result(own)
    assert len(expected) == len(own)
    try:
        assert result(rows) == expected
    except AirmendError as error:
        assert f"{cause!r} tells them apart" in str(error)
