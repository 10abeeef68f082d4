"""Six pollutants in files and messages: their names, their units, and what one's fault does to the others."""

import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from sources import NOW, as_rows, at, decoded, filled, network_frame, read, rows_of, run_fill, table, write

from airmend.engine.batches import Readings
from airmend.engine.engine import Engine
from airmend.inputs.dataset import in_steps
from airmend.inputs.files import read_files
from airmend.inputs.messages import codec, decode, encode
from airmend_models.errors import AirmendError
from airmend_models.pollutants import CO, NO2, O3, PM10, PM25, POLLUTANTS

WHEN = {"station": "A", "time": at(0)}
SIX = {"pm25": 12, "pm10": 21, "no2": 33.5, "o3": 60, "so2": 4, "co": 0.4}


def about(values):
    return pytest.approx(values, rel=1e-3)


def values_in(dataset):
    """The first value of each pollutant."""
    every = {dataset.pollutant: dataset, **dataset.companions}
    return {pollutant.name: rows_of(one)[0][2] for pollutant, one in every.items() if one.rows}


def values_of(result):
    return {pollutant.name: as_rows(part.samples)[0][2] for pollutant, part in result.parts.items()}


def hours(folder, header, *cells, name="in.csv"):
    return table(folder, [("A", at(n), row) for n in range(4) for row in cells], f"station,time,{header}", name)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        (",".join(SIX), ["12,21,33.5,60,4,0.4"]),
        ("PM2.5,PM₁₀,Nitrogen dioxide,Ozone,Sulphur Dioxide,CO (ug/m3)", ["12,21,33.5,60,4,400"]),
        ("pm25,pm10,NO2 (ppb),o3_ppm,SO2 [pphm],co_ppm", ["12,21,17.81,0.03058,0.1528,0.3494"]),
        ("parameter,value", [f"{name},{value}" for name, value in SIX.items()]),
        ("type,value", [f"{name.upper()},{value}" for name, value in SIX.items()]),
        ("what,value", [f"{name},{value}" for name, value in SIX.items()]),
        ("parameter,value", ["88101,12", "81102,21", "42602,33.5", "44201,60", "42401,4", "42101,0.4"]),
    ],
)
def test_a_table_gives_all_six_whichever_is_asked_for(tmp_path, header, cells):
    path = hours(tmp_path, header, *cells)
    assert values_in(read(path)) == values_in(read(path, pollutant=CO)) == about(SIX)
    assert values_in(read(path, pollutant=O3, companions=False)) == about({"o3": 60})


@pytest.mark.parametrize(
    "title",
    ["NOx as NO2", "O3_8h", "NO2_AQI", "PM10-2.5", "Lead in PM10", "CO2", "no2_we", "pm10_standard", "Denver CO"],
)
def test_a_lookalike_is_no_pollutant(tmp_path, title):
    assert values_in(read(hours(tmp_path, f"pm25,{title}", "12,30"))) == {"pm25": 12}


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("value,no2", "12,30", {}),
        ("conc,no2", "12,30", {"value_column": "conc"}),
        ("pm25,no2", "0.012,30", {"unit": "mg/m3"}),
        ("pm25,pm25_flag,no2", "12,false,30", {"valid_column": "pm25_flag"}),
    ],
)
def test_what_is_said_of_the_filled_pollutant_is_not_said_of_another(tmp_path, header, cells, options):
    dataset = read(hours(tmp_path, header, cells), **options)
    assert values_in(dataset) == {"pm25": 12, "no2": 30} and next(dataset.companions[NO2].batches()).valid.all()


def test_a_value_with_no_name_is_never_a_companion(tmp_path):
    files = hours(tmp_path, "value", "12"), hours(tmp_path, "no2", "30", name="no2.csv")
    assert values_in(read(*files)) == {"pm25": 12, "no2": 30}
    assert len(rows_of(read(*files).companions[NO2])) == 4 and read(*files).companions[NO2].summary.repeated == 0
    assert (
        values_in(read(hours(tmp_path, "parameter,value", "9,12", "no2,30"), where=("parameter=9,no2",)))["no2"] == 30
    )


@pytest.mark.parametrize(
    ("pollutant", "header", "cells", "cause"),
    [
        (NO2, "NO2 (mol/m2)", "3", "the unit 'mol/m2' is none of"),
        (NO2, "no2,no2_unit", "3,furlongs", "the unit 'furlongs'"),
        (PM10, "pm10,pm10_unit", "3,ppb", "the unit 'ppb' is neither"),
        (CO, "co", "400", "wrong for CO in mg/m³"),
        (CO, "co,unit", "0.4,ug/m3", "wrong for CO in the unit that it states"),
        (O3, "o3", "0.031", "look like ppm"),
        (NO2, "no2", "high", "'high' is not a number"),
        (NO2, "no2", '"1,234"', "ambiguous"),
        (PM10, "pm10_a,pm10_b", "1,2", "several columns hold PM10"),
    ],
)
def test_a_doubtful_companion_is_left_out_and_named_but_stops_its_own_fill(tmp_path, pollutant, header, cells, cause):
    dataset = read(path := hours(tmp_path, f"pm25,so2,{header}", f"12,4,{cells}"))
    assert values_in(dataset) == {"pm25": 12, "so2": 4}
    [line] = [line for line in str(dataset.summary).splitlines() if line.startswith(f"Left out {pollutant.label}")]
    assert cause in line
    with pytest.raises(AirmendError, match=cause):
        read(path, pollutant=pollutant)


def test_a_retraction_that_names_no_pollutant_leaves_companions_alone_in_a_file_too(tmp_path):
    dataset = read(write(tmp_path, "\n".join(map(json.dumps, [WHEN | SIX, WHEN | {"valid": False}])), "in.jsonl"))
    assert [next(one.batches()).valid.tolist() for one in (dataset, dataset.companions[CO])] == [[True, False], [True]]


def test_the_unit_of_one_gas_is_not_assumed_of_another(tmp_path):
    dataset = read(hours(tmp_path, "no2,o3,pm10", "10,20,30"), pollutant=NO2, unit="ppb")
    assert values_in(dataset) == about({"no2": 18.8, "pm10": 30}) and "may or may not be in ppb" in str(dataset.summary)


def test_another_pollutants_column_is_never_published_as_pm25(tmp_path):
    with pytest.raises(AirmendError, match="give --pollutant no2"):
        read(hours(tmp_path, "pm25,no2", "12,30"), value_column="no2")


def test_rows_of_other_pollutants_alone_are_met_with_their_names(tmp_path):
    with pytest.raises(AirmendError, match=r"give --pollutant pm10 or o3$"):
        read(hours(tmp_path, "parameter,value", "o3,60", "pm10,21"))


def test_an_empty_column_is_no_trouble(tmp_path):
    dataset = read(hours(tmp_path, "pm25,pm10", "12,"))
    assert not dataset.companions and not dataset.summary.left_out


def test_europes_formats_convert_at_20_degrees_and_name_their_pollutants_by_code(tmp_path):
    rows = [
        f"SP,{code},2024-03-14 01:00,2024-03-14 02:00,10,{unit},hour" for code, unit in ((6001, "ug.m-3"), (8, "ppb"))
    ]
    path = write(tmp_path, "\n".join(["Samplingpoint,Pollutant,Start,End,Value,Unit,AggType", *rows]))
    assert values_in(read(path)) == about({"pm25": 10, "no2": 19.125})


def test_an_aqs_sites_instruments_are_one_stations(tmp_path):
    header = (
        "State Code,County Code,Site Num,Parameter Code,POC,Latitude,Longitude,Date GMT,Time GMT,Sample Measurement"
    )
    rows = ["1,88101,3,36.1,-79,12,Micrograms/cubic meter (LC)", "1,44201,1,36.1,-79,0.05,Parts per million"]
    rows += ["2,44201,1,36.2,-79,0.04,Parts per million"]
    rows = ["37,63,{},{},{},{},{},2024-03-14,00:00,{},{}".format(*row.split(",")) for row in rows]
    ozone = read(write(tmp_path, "\n".join([f"{header},Units of Measure", *rows]))).companions[O3]
    assert rows_of(ozone) == [("37-063-0001-3", at(0), about(98.1)), ("37-063-0002-1", at(0), about(78.5))]


def test_fill_names_the_field_and_gives_the_engine_the_others(tmp_path, monkeypatch):
    given, accept = [], Engine.accept_companions
    monkeypatch.setattr(Engine, "accept_companions", lambda *args: given.append(args[1:3]) or accept(*args))
    network_frame(3, 30).with_columns(co=pl.col("pm25") / 37).write_csv(path := tmp_path / "in.csv")
    records, printed = filled(path, "--pollutant", "co")
    assert "pm25" not in records[0] and "Also read PM2.5: 77 values from 3 stations" in printed
    assert {round(one["co"], 2) == one["co"] for one in records if one["status"] == "filled"} == {True}
    assert {pollutant for pollutant, _ in given} == {PM25} and sum(len(part.time) for _, part in given) == 77
    assert "no hourly" not in (failed := run_fill(path, "-o", tmp_path / "o.csv", "--pollutant", "o3")).output
    assert failed.exit_code == 1 and "and no O3" in failed.output


def test_rows_of_companions_alone_change_no_hours(tmp_path):
    own = network_frame(3, 30).select("station", "time", parameter=pl.lit("pm25"), value="pm25")
    others = network_frame(4, 90).select("station", pl.col("time").dt.offset_by("-30h"), pl.lit("no2"), value="pm25")
    own.write_csv(alone := tmp_path / "alone.csv")
    pl.concat([others.rename({"literal": "parameter"}), own]).write_csv(mixed := tmp_path / "mixed.csv")
    assert filled(mixed)[0] == filled(alone)[0]


def test_steps_keep_the_pollutants_abreast_and_lose_nothing(tmp_path):
    frame = network_frame(3, 100).with_columns(no2="pm25")
    frame.drop("no2")[60:].write_csv(tmp_path / "a.csv")
    frame.drop("pm25")[:200].write_csv(tmp_path / "b.csv")
    own = read(tmp_path)
    steps = list(in_steps({PM25: own.batches(), NO2: own.companions[NO2].batches()}, rows=10))
    for pollutant, dataset in {PM25: own, **own.companions}.items():
        assert [row for step in steps if pollutant in step for row in as_rows(step[pollutant])] == rows_of(dataset)
    times = [np.concatenate([readings.time for readings in step.values()]) for step in steps]
    assert all(early.max() < late.min() for early, late in pairwise(times)) and len(steps) > 20


def test_send_needs_no_pm25(tmp_path):
    assert values_in(read_files([hours(tmp_path, "no2", "30")], need_readings=False)) == {"no2": 30}


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize(
    ("fields", "values"),
    [
        (SIX, SIX),
        ({"no2": 33.5}, {"no2": 33.5}),
        ({"pm25": None, "co": 0.4}, {"pm25": None, "co": 0.4}),
        ({"no2": 10, "o3": 10, "unit": "ppb"}, {"no2": 18.8, "o3": 19.62}),
        ({"pm25": 12, "co": 1, "co_unit": "ppm"}, {"pm25": 12, "co": 1.145}),
        ({"parameter": "so2", "value": 0.01, "unit": "ppm"}, {"so2": 26.19}),
        ({"type": "NO2", "value": 3, "battery": 80}, {"no2": 3}),
        ({"metric": "o3", "value": 3}, {"o3": 3}),
        ({"what": "co", "value": 3}, {"co": 3}),
        ({"value": 12, "battery": 80, "maker": "example.co"}, {"pm25": 12}),
        ({"data": {"pm2_5": 12, "pm10": 21, "co": 0.4}}, {"pm25": 12, "pm10": 21, "co": 0.4}),
        ({"pm25": 12, "pm10_a": 20, "pm10_b": 22}, {"pm25": 12}),
    ],
)
def test_a_message_gives_what_it_names_and_nothing_else(fields, values, copies):
    result = decoded(*[WHEN | fields] * copies)
    assert values_of(result) == {name: value and about(value) for name, value in values.items()} and not result.rejects
    assert all(part.positions.tolist() == list(range(copies)) for part in result.parts.values())


@pytest.mark.parametrize(
    ("fields", "retracted"), [({}, ["pm25"]), ({"no2": None}, ["no2"]), ({"pm25": 1, "co": 1}, ["pm25", "co"])]
)
def test_a_retraction_is_of_the_pollutants_that_it_names(fields, retracted):
    parts = decoded(WHEN | fields | {"valid": False}).parts
    assert {one.name: part.samples.valid.tolist() for one, part in parts.items()} == {one: [False] for one in retracted}


@pytest.mark.parametrize("bad", ["pm25", "no2"])
def test_one_bad_value_is_rejected_and_the_rest_are_used(bad):
    result = decoded(WHEN | SIX | {bad: "high"})
    assert values_of(result) == {name: value for name, value in SIX.items() if name != bad}
    assert result.rejects == [(0, "value", f"{POLLUTANTS[bad].label}: 'high' is not a number (the rest is used)")]


def test_a_bad_time_rejects_a_message_once():
    result = decoded(WHEN | SIX | {"time": "soon"})
    assert (result.parts, [reject.reason for reject in result.rejects]) == ({}, ["time"])


def test_any_mixture_in_our_own_shape_is_parsed_in_one_go(monkeypatch):
    monkeypatch.setattr(codec, "_read_any", None)
    monkeypatch.setattr(codec, "_shape_like", None)
    messages = [WHEN | dict(list(SIX.items())[n % 6 :][: 1 + n % 4]) for n in range(48)]
    for name, pollutant in POLLUTANTS.items():
        samples, positions = decode([json.dumps(one).encode() for one in messages], NOW).of(pollutant)
        assert positions.tolist() == [n for n, one in enumerate(messages) if name in one]
        assert set(samples.value) == {SIX[name]}


def test_a_station_hours_values_share_a_message_and_revisions_keep_their_order():
    later = WHEN | {"time": at(1)}
    messages = [later | {"pm25": 1}, WHEN | SIX, WHEN | {"co": None, "valid": False}, WHEN | {"co": 2}]
    parts = {pollutant: Readings(*samples[:6]) for pollutant, (samples, _) in decoded(*messages).parts.items()}
    sent = [json.loads(message) for message in encode(parts)]
    assert sent == [one | {"stamps": "start", "period": "1h"} for one in [*messages[1:], messages[0]]]
