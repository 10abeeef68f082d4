"""Dated descriptions of stations, in lists and on the topic."""

import json

import polars as pl
import pytest
from sources import NOW, START, as_rows, at, decoded, read, rows_of, table, write

from airmend.engine.batches import Station
from airmend.inputs.files import read_frame
from airmend.inputs.messages import decode, encode
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError

MUTE = {"station": "A", "state": "muted"}


def hour(number):
    return int(START.timestamp() + 3600 * number)


def each_way(folder, message, **options):
    """The description as the topic, a list of stations, a list among the files and a data frame give it."""
    readings, frame = table(folder, [("A", at(0), 1)]), pl.DataFrame([message])
    frame.write_csv(listed := folder / "list.csv")
    in_memory = read_frame(pl.read_csv(readings), frame, ReadOptions(**options))
    datasets = read(readings, stations=listed, **options), read(readings, listed, **options), in_memory
    return [[station for _, station in decoded(message, **options).stations], *(one.stations for one in datasets)]


@pytest.mark.parametrize(
    ("fields", "options", "since", "until"),
    [
        ({"from": at(5), "until": at(8)}, {"stamps": "end"}, 5, 8),
        ({"until": at(8), "technician": "K"}, {}, None, 8),
        ({"from": hour(5), "until": None}, {}, 5, None),
        ({"From (UTC)": "2024-03-14 05:00", "until_utc": "14 Mar 2024 8:00"}, {}, 5, 8),
        ({"from": "01/04/2024 02:00"}, {"timezone": "+02:00", "date_order": "dmy"}, 18 * 24, None),
        ({"from": "2024-03-14", "until": "2024-03-15"}, {}, 0, 24),
        ({"from": "2024-03-14"}, {"timezone": "Asia/Tokyo"}, -9, None),
        ({"from": "2024-03-14", "until": "2024-03-14 12:00", "timezone": "Asia/Tokyo"}, {}, -9, 3),
        ({"opened": "2020-01-01", "closed": "2021-01-01"}, {}, None, None),
    ],
)
def test_a_span_is_read_as_a_readings_time_is(tmp_path, fields, options, since, until):
    span = {name: None if number is None else hour(number) for name, number in (("since", since), ("until", until))}
    expected = Station("A", timezone=fields.get("timezone"), state="muted", reason="calibration", **span)
    assert each_way(tmp_path, MUTE | fields | {"reason": "calibration"}, **options) == [[expected]] * 4


def test_a_dated_move(tmp_path):
    move = {"station": "A", "latitude": 51.6, "longitude": -0.1, "from": at(2)}
    assert each_way(tmp_path, move) == [[Station("A", 51.6, -0.1, since=hour(2))]] * 4


@pytest.mark.parametrize(
    ("fields", "reason", "cause"),
    [
        ({"from": at(5), "until": at(5)}, "time", "is not after from"),
        ({"from": "soon"}, "time", "'soon' is not a time"),
        ({"from": "2024-03-14 05:00"}, "timezone", "--timezone"),
        ({"from": "01/02/2024"}, "ambiguous_time", "--date-order"),
        ({"from": at(5), "to": at(8)}, "time", "call it until"),
        ({"reason": "x" * 201}, "too_large", "longer than 200"),
    ],
)
def test_a_bad_span_is_a_clear_error(tmp_path, fields, reason, cause):
    (reject,) = decoded(MUTE | fields).rejects
    assert reject.reason == reason and cause in reject.detail
    pl.DataFrame([MUTE | fields]).write_csv(tmp_path / "list.csv")
    with pytest.raises(AirmendError, match=f"list.csv, line 2: .*{cause}"):
        read(table(tmp_path, [("A", at(0), 1)]), stations=tmp_path / "list.csv")


@pytest.mark.parametrize("value", ["pm25", "value"])
def test_beside_a_value_from_is_a_readings_time(tmp_path, value):
    message = {"station": "A", "from": at(5), "until": at(6), value: 3, "state": "CA", "reason": "routine"}
    assert as_rows(decoded(message).readings) == [("A", at(5), 3)]
    assert rows_of(read(write(tmp_path, json.dumps(message)))) == [("A", at(5), 3)]


@pytest.mark.parametrize("key", ["nox", "fine"])
def test_a_reading_of_something_else_moves_no_station(key):
    result = decoded({"station": "A", "from": at(5), "latitude": 1, "longitude": 2, key: 3})
    assert (result.stations, [reject.reason for reject in result.rejects]) == ([], ["columns"])


def test_a_list_keeps_its_order_and_settles_its_own_dates_and_zones(tmp_path):
    rows = ["B,muted,01/04/2024", "A,muted,14/03/2024", "A,active,15/03/2024", "B,active,14/03/2024"]
    events = write(tmp_path, "\n".join(["station,state,from", *rows]), "events.csv")
    zones = write(tmp_path, "station,timezone\nA,Asia/Tokyo", "zones.csv")
    stations = read(table(tmp_path, [("A", at(0), 1)]), events, stations=zones).stations
    assert [(one.id, one.since) for one in stations[:4]] == [
        (name, hour(number)) for name, number in zip("BAAB", (18 * 24, -9, 15, 0), strict=True)
    ]


def test_the_summary_says_who_is_muted_and_for_how_long(tmp_path):
    rows = [("A", "muted", "", ""), ("B", "muted", at(1), at(2)), ("C", "muted", "", ""), ("C", "active", at(1), "")]
    rows += [("D", "muted", at(1), at(2)), ("D", "active", at(0), at(2))]
    events = table(tmp_path, rows, "station,state,from,until", "events.csv")
    summary = read(table(tmp_path, [("A", at(0), 1)]), stations=events).summary
    assert (summary.muted, summary.muted_at_times) == (["A"], ["B", "C"])
    assert "Muted for a time, so fills replace the readings of those hours: 2 stations (B, C)" in str(summary)


def test_encode_writes_the_documented_keys():
    station = Station("A", state="muted", since=hour(5), until=hour(8), reason="calibration")
    (message,) = encode([station])
    assert json.loads(message) == MUTE | {"from": at(5), "until": at(8), "reason": "calibration"}
    assert decode([message], NOW).stations == [(0, station)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"name": "Mill Lane roof", "alerts": False}, {"name": "Mill Lane roof", "alerts": False}),
        ({"name": " Mill\nLane\t"}, {"name": "Mill Lane"}),
        ({"Site name": "x" * 300, "Alerts": "Yes"}, {"name": "x" * 199 + "…", "alerts": True}),
        ({"lat": 51.5, "lon": 2, "state": "Virtual"}, {"latitude": 51.5, "longitude": 2, "state": "virtual"}),
    ],
)
def test_names_alert_switches_and_virtual_stations(tmp_path, fields, expected):
    station = Station("B", **expected)
    assert each_way(tmp_path, {"station": "B"} | fields) == [[station]] * 4
    assert decode(encode([station]), NOW).stations == [(0, station)]


def test_an_alerts_switch_that_is_neither_true_nor_false_is_a_clear_error(tmp_path):
    (reject,) = decoded({"station": "B", "alerts": "maybe"}).rejects
    assert "give true or false" in reject.detail
    listed = write(tmp_path, "station,lat,lon,alerts\nA,1,2,no\nB,1,2,maybe", "list.csv")
    with pytest.raises(AirmendError, match=r"line 3: .*give true or false"):
        read(table(tmp_path, [("A", at(0), 1)]), stations=listed)


def test_a_list_may_use_name_state_and_alerts_for_other_things(tmp_path):
    listed = write(tmp_path, "name,lat,lon,state,alerts\nA,37.5,-77.4,Virginia,duty@example.org", "list.csv")
    dataset = read(table(tmp_path, [("A", at(0), 1)]), stations=listed)
    assert dataset.stations == [Station("A", 37.5, -77.4)]
    assert "its alerts column is left out" in str(dataset.summary)
