import json
import random

import numpy as np
import pytest
from sources import NOW, START, as_rows, at, decoded, read, rows_of, write

from airmend.engine.batches import Readings, Station
from airmend.inputs.faults import REASONS
from airmend.inputs.messages import codec, decode, encode
from airmend.inputs.messages.shapes import Shape
from airmend_models.pollutants import PM25

READING = {"station": "001001", "time": at(9), "pm25": 12.4}
FETCH = {
    "date": {"utc": "2024-03-14T10:00:00.000Z", "local": "2024-03-14T11:00:00+01:00"},
    "parameter": "pm25",
    "value": 12,
    "unit": "µg/m³",
    "averagingPeriod": {"unit": "hours", "value": 1},
    "location": "Park",
    "city": "Ghent",
    "country": "BE",
    "coordinates": {"latitude": 51.05, "longitude": 3.72},
    "attribution": [{"name": "An agency"}],
}
REJECTS = [
    (None, "unreadable"),
    (b"", "unreadable"),
    (b"\xff\xfe{", "unreadable"),
    (b'{"station": "\xe9", "time": "2024-03-14T09:00:00Z", "pm25": 1}', "unreadable"),
    (json.dumps(READING).encode() * 2, "unreadable"),
    (b"[1, 2]", "unreadable"),
    (b'{"station": "A", "time": "2024-03-14T09:00:00Z", "pm25": ' + b"9" * 5000 + b"}", "unreadable"),
    (b"[" * 60_000, "too_large"),
    (json.dumps(READING)[:-1].encode() + b', "x": ' + b"[" * 32 + b"]" * 32 + b"}", "too_large"),
    (json.dumps(READING).encode() + b" " * 70_000, "too_large"),
    ({}, "columns"),
    ({"station": "A", "time": at(9), "pm1": 3}, "columns"),
    ({"station": "A", "pm25": 3, "latitude": 1, "longitude": 2}, "columns"),
    (READING | {"station": ""}, "station"),
    (READING | {"station": "x" * 257}, "station"),
    (READING | {"station": "a\0b"}, "station"),
    (READING | {"station": "\ud800"}, "station"),
    (READING | {"station": ["A"]}, "station"),
    (READING | {"time": None}, "time"),
    (READING | {"time": "0001-01-01T00:00:00+14:00"}, "time"),
    (READING | {"time": "2024-02-30T09:00:00Z"}, "time"),
    (READING | {"time": "2024-03-14T09:00:00"}, "timezone"),
    (READING | {"time": "01/02/2024 09:00Z"}, "ambiguous_time"),
    (READING | {"time": "9999-12-31T23:00:00Z"}, "future"),
    (READING | {"time": "2024-03-14"}, "daily"),
    (READING | {"pm25": "high"}, "value"),
    (READING | {"pm25": True}, "value"),
    (READING | {"unit": "ppm"}, "unit"),
    (READING | {"valid": "perhaps"}, "validity"),
    (READING | {"latitude": 116.4, "longitude": 39.9}, "position"),
    (READING | {"latitude": 51.5}, "position"),
    (READING | {"status": "filled"}, "estimate"),
    (READING | {"period": "P1D"}, "daily"),
    (READING | {"status": "filled", "stage": "live", "revision": 1}, "estimate"),
    (FETCH | {"parameter": "pm1"}, "other_pollutant"),
    (FETCH | {"averagingPeriod": {"unit": "hours", "value": 24}}, "daily"),
    ({"station": "A", "timezone": "../../etc/passwd"}, "timezone"),
    ({"station": "A", "state": "asleep"}, "state"),
]


@pytest.mark.parametrize(("message", "reason"), REJECTS, ids=range(len(REJECTS)))
def test_a_bad_message_is_rejected_with_its_cause_and_spoils_no_other(message, reason):
    result = decoded(READING, message, READING)
    assert [(reject.position, reject.reason) for reject in result.rejects] == [(1, reason)]
    assert as_rows(result.readings) == [("001001", at(9), 12.4)] * 2
    assert result.positions.tolist() == [0, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"time": "2024-03-14T14:30:00+05:30"},
        {"time": int(START.timestamp()) + 9 * 3600},
        {"time": (int(START.timestamp()) + 9 * 3600) * 1000},
        {"time": at(10), "stamps": "end"},
        {"time": "2024-03-14 10:00", "timezone": "Europe/Paris"},
        {"pm25": "12,4"},
        {"pm25": 0.0124, "unit": "mg/m3"},
        {"station": " 001001 "},
        {"latitude": None, "longitude": None},
        {"timestamp": 1710500001, "date": "2024-03-15T01:02:03Z", "end_date": "2030-01-01T00:00Z", "state": "CA"},
        {"firmware": {"version": [1, 2]}, "humidity": 40},
    ],
)
def test_other_spellings_give_the_same_reading(change):
    assert as_rows(decoded(READING | change).readings) == [("001001", at(9), 12.4)]


def test_a_fetch_record_stamps_the_end_of_its_hour():
    readings = decoded(FETCH).readings
    assert as_rows(readings) == [("BE/Ghent/Park", at(9), 12.0)]
    assert (readings.latitude[0], readings.longitude[0]) == (51.05, 3.72)


def test_the_mapping_works_on_the_topic_and_leaves_our_own_messages_alone():
    mapping = {"station_column": "dev", "time_column": "day,hh", "value_column": "data.fine"}
    options = mapping | {"timezone": "+02:00", "stamps": "end", "date_order": "dmy"}
    theirs = {"dev": 7, "day": "14/03/2024", "hh": 12, "data": {"fine": 3.5, "coarse": 9}}
    ours = encode(Readings(*decoded(READING).readings[:6]))[0]
    assert as_rows(decoded(theirs, ours, **options).readings) == [("7", at(9), 3.5), ("001001", at(9), 12.4)]


def test_the_mapping_can_put_swapped_coordinates_right():
    swapped = READING | {"latitude": 3.7, "longitude": 51.0}
    readings = decoded(swapped, latitude_column="longitude", longitude_column="latitude").readings
    assert (readings.latitude[0], readings.longitude[0]) == (51.0, 3.7)


def test_a_retraction_needs_no_value():
    readings = decoded({"station": "A", "time": at(9), "valid": False}).readings
    assert (as_rows(readings), readings.valid.tolist()) == ([("A", at(9), None)], [False])


def test_a_producers_clock_may_run_a_little_fast():
    start = START.timestamp() + 9 * 3600
    assert not decoded(READING, now=start - 14 * 60).rejects
    assert decoded(READING, now=start - 16 * 60).rejects[0].reason == "future"


def test_descriptions_keep_their_place_among_their_stations_readings():
    mute, wake = {"station": "A", "state": "muted"}, {"station": "A", "state": "Active", "timezone": "asia/tokyo"}
    own = READING | {"station": "A"}
    runs = list(decoded(own, mute, b"?", own, READING, wake, READING, mute | {"station": "B"}).runs())
    assert [(stations, parts[PM25].positions.tolist()) for stations, parts in runs] == [
        ([], [0]),
        ([(1, Station("A", state="muted"))], [3, 4]),
        ([(5, Station("A", timezone="Asia/Tokyo", state="active")), (7, Station("B", state="muted"))], [6]),
    ]


def test_decode_undoes_encode():
    placed = READING | {"station": 'é"\\', "latitude": 0, "longitude": -0.1, "valid": False}
    readings = decoded(READING, placed, READING | {"pm25": None, "time": at(9.5)}).readings
    np.testing.assert_equal(tuple(decoded(*encode(Readings(*readings[:6]))).readings[:6]), readings[:6])
    stations = [Station("A", 51.5, 0.0, "Europe/London"), Station("B", state="retired")]
    assert [station for _, station in decode(encode(stations), NOW).stations] == stations


@pytest.fixture
def quick_only(monkeypatch):
    """Lets the rules see one message of a batch, from which its shape is learned."""
    seen, read_any = [], codec._read_any
    monkeypatch.setattr(codec, "_read_any", lambda *args: seen.append(args) or read_any(*args))
    yield
    assert len(seen) <= 1


@pytest.mark.parametrize("options", [{}, {"stamps": "end", "timezone": "Asia/Kolkata", "valid_codes": "0"}])
def test_what_we_send_is_a_whole_hour_whatever_the_workers_options(options, quick_only):
    sent = encode(Readings(*decoded(*[READING, READING | {"valid": False}] * 10).readings[:6]))
    readings = decoded(*sent, **options).readings
    assert as_rows(readings) == [("001001", at(9), 12.4)] * 20 and readings.valid.tolist() == [True, False] * 10
    assert (readings.period_s == 3600).all() and not readings.ends.any()


@pytest.mark.parametrize(
    "period", [{"period": "10 min"}, {"period": "PT10M"}, {"duration_s": 600}, {"end": at(9 + 1 / 6)}], ids=str
)
def test_a_message_may_state_its_period(period, quick_only):
    assert decoded(*[READING | period] * 20).readings.period_s.tolist() == [600] * 20


def framed(message):
    return b"\0\0\0\1{" + json.dumps(message).encode()  # the schema's id may hold any byte


@pytest.mark.parametrize("message", [READING, READING | {"humidity": 40}])
def test_schema_registrys_frame_is_passed_over(message, quick_only):
    assert as_rows(decoded(*[framed(message)] * 20).readings) == [("001001", at(9), 12.4)] * 20


def test_framed_messages_mix_with_others():
    avro = b"\0\0\0\0\7\x02A\x80"
    result = decoded(framed(FETCH), framed({"station": "A", "state": "muted"}), READING, avro, framed(READING))
    assert (result.positions.tolist(), len(result.stations)) == ([0, 2, 4], 1)
    assert [(reject.position, reject.reason) for reject in result.rejects] == [(3, "unreadable")]


@pytest.mark.parametrize("key", ["param", "type", "metric", "sensor", "what"])
@pytest.mark.parametrize("other", ["nox", "PM1", "CO2", "relative_humidity", "pm25_aqi"])
def test_any_key_may_name_another_quantity(key, other):
    pm25 = {"station": "A", "time": at(0), key: "pm25", "value": 12.4}
    result = decoded(*[pm25] * 30, pm25 | {key: other, "value": 42.4})
    assert as_rows(result.readings) == [("A", at(0), 12.4)] * 30
    assert [reject.reason for reject in result.rejects] == ["other_pollutant"]


def test_a_place_or_a_no_names_no_quantity():
    message = {"station": "NO2", "time": at(0), "value": 1, "state": "CO", "mobile": "no", "type": "urban"}
    assert as_rows(decoded(message).readings) == [("NO2", at(0), 1)]


def mutants(count, *seeds):
    rng = random.Random(0)
    seeds = seeds or [READING, READING | {"latitude": 5.5, "longitude": 1}, FETCH, {"station": "A", "timezone": "UTC"}]
    odd = [None, True, -1, 1e308, 10**400, "", " ", "\udc00", "²", "٣", "nan", "1,234", [], {}, {"": {}}, "24:00"]
    odd += ["2024-03-14T09:00:00+23:59", "1969-12-31T23:00Z", "99999", "31 Feb 24 9pm", "9" * 13, "2024-03-14 9 EST"]
    for _ in range(count):
        message = dict(rng.choice(seeds))
        for _ in range(rng.randrange(3)):
            message[rng.choice([*message, "end", "hour", "date", "valid", "unit", "stamps", "tz"])] = rng.choice(odd)
        data = bytearray(json.dumps(message).encode())
        for _ in range(rng.randrange(3)):
            data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), rng.choice(b"0123456789-+:. ")])
        yield bytes(data)


def test_every_mutated_message_is_accounted_for():
    values = list(mutants(10_000))
    result = decoded(*values)
    used = {*result.positions.tolist(), *(position for position, _ in result.stations)}
    rejected = {reject.position for reject in result.rejects}
    assert used | rejected == set(range(len(values))) and not used & rejected
    assert min(len(used), len(rejected)) > 1000
    assert all(reject.reason in REASONS and len(reject.detail.encode()) < 1000 for reject in result.rejects)
    assert (result.readings.period_s <= 3600).all() and not np.isinf(result.readings.value).any()


@pytest.mark.parametrize(
    ("usual", "options"),
    [
        (READING | {"latitude": 5.5, "longitude": 1}, {}),
        (READING | {"humidity": 40, 'a"b': 1}, {}),
        (READING | {"humidity": 40, "valid": False}, {"stamps": "end"}),
        ({"dev": 7, "ts": 1710406800, "x": 3, "unit": "ug/m3"}, {"station_column": "dev", "value_column": "x"}),
        ({"site": "A", "time_utc": "2024-03-14 09:00", "parameter": "pm25", "value": 1.5, "lat": 0, "lon": 3}, {}),
        (READING | {"pm25": 0.02, "unit": "mg/m3"}, {}),
        (READING | {"pm25": 0.02, "pm25_unit": "mg/m3"}, {}),
        (READING | {"pm25_flag": "invalid"}, {}),
        (FETCH, {}),
        ({"dev": {"id": 7}, "time": at(9), "data": {"x": 3}}, {"station_column": "dev.id", "value_column": "data.x"}),
        (READING | {"end": at(10), "qc": 0, "status": "ok"}, {"valid_codes": "0", "missing": "-1,12.5"}),
        ({"sensor": "A", "date": "2024-03-14", "hour": 9, "type": "pm25", "x": "y", "value": 1}, {"timezone": "UTC"}),
    ],
)
def test_the_quick_way_agrees_with_the_rules(usual, options, monkeypatch):
    odd = list(mutants(600, usual))
    values = [*odd[:300], *[json.dumps(usual).encode()] * 700, *odd[300:]]
    quick = decoded(*values, **options)
    monkeypatch.setattr(Shape, "read", lambda *args: ({}, np.zeros(len(args[1]), bool)))
    np.testing.assert_equal(*[(one.parts, one.stations, one.rejects) for one in (quick, decoded(*values, **options))])
    assert len(quick.positions) > 700


def test_a_file_of_messages_reads_as_the_topic_does(tmp_path):
    good = [READING, FETCH, READING | {"pm25": 0.02, "unit": "mg/m3", "station": 5}, {"station": "5", "state": "muted"}]
    skipped = ("timezone", "ambiguous_time", "sub_hourly", "daily", "too_large")  # a file averages these, or stops
    bad = [message for message, reason in REJECTS if isinstance(message, dict) and reason not in skipped]
    topic = decoded(*good, *bad)
    dataset = read(write(tmp_path, "\n".join(map(json.dumps, good + bad)), "in.jsonl"))
    assert rows_of(dataset) == as_rows(topic.readings)
    assert dataset.stations == [station for _, station in topic.stations]
    counts = {reason: tally.count for reason, tally in dataset.summary.refused.items()}
    assert counts == {one.reason: sum(r.reason == one.reason for r in topic.rejects) for one in topic.rejects}
