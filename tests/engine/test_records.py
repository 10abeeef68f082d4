import json
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator
from replays import Replay, event, patchy, readings

from airmend.engine.batches import Records, Station
from airmend.kafka.encoding import record_messages
from airmend.outputs.records import json_ready
from airmend_models.pollutants import POLLUTANTS
from airmend_models.profiles import load_profile

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/schemas/record.json").read_text())


def test_records_follow_their_schema(profile):
    stations, batch = patchy(0, stations=3)
    stations += [Station("school", 51.5, 0.1, state="virtual"), Station("island", 60, -30, state="virtual")]
    replay = Replay(profile, stations).send(batch).send(readings(("s0", 80, -999.0), ("s1", 170, 5.0))).finish()
    records = [json.loads(line) for line in json_ready(replay.records().drop("hour")).write_ndjson().splitlines()]
    assert {record["status"] for record in records} == {"observed", "filled", "unfilled"}
    for record in records:
        Draft202012Validator(SCHEMA).validate(record)
        assert record.keys() == {"pm25", *SCHEMA["properties"]}


@pytest.mark.parametrize("name", ["pm25", "co"])
def test_a_message_is_the_same_bytes_as_a_line_of_a_file(paper, name):
    stations, batch = patchy(0, stations=3)
    stations += [Station('"école"\n', 51.5, 0.1, state="virtual"), event("s1", 5, 8, state="muted", reason="\\ zero")]
    replay = Replay(paper, stations, pollutant=POLLUTANTS[name]).send(batch).send(readings(("s0", 80, -999.0))).finish()
    frame = json_ready(replay.records().drop("hour"))
    messages = record_messages("", Records.join(replay.published), "test", POLLUTANTS[name])
    assert messages.values == frame.write_ndjson().encode().splitlines()
    assert messages.keys == [f"{station}|{time}".encode() for station, time in frame["station", "time"].rows()]


@pytest.mark.parametrize("name", POLLUTANTS)
def test_the_schema_takes_a_record_of_any_one_pollutant(paper, name):
    replay = Replay(paper, pollutant=POLLUTANTS[name]).send(readings(("a", 0, 5.0)))
    record, is_valid = (
        json_ready(replay.records().drop("hour")).row(0, named=True),
        Draft202012Validator(SCHEMA).is_valid,
    )
    assert is_valid(record) and record[name] == 5
    for fault in ({name: None}, {"pm25": 5, "no2": 5}, {"flags": ["virtual"]}):
        assert not is_valid(record | fault)


@pytest.mark.parametrize(
    ("placed", "hour", "live", "daily"),
    [
        (True, 30, "ses-idw+kriging+lstm", "ses-idw+dcceof+kriging+lstm"),
        (False, 30, "ses-idw+lstm", "ses-idw+lstm"),
        (False, 34, "lstm", "lstm"),
    ],
)
def test_method_names_only_what_had_something_to_say(placed, hour, live, daily):
    stations, _ = patchy(0, stations=7)
    rows = [
        (station.id, at, 20 + 9 * np.sin(at / 4) + place) for at in range(60) for place, station in enumerate(stations)
    ]
    batch = readings(*(row for row in rows if row[0] != "s0" or not 30 <= row[1] < 39))
    replay = Replay(load_profile(), stations if placed else ()).send(batch).finish()
    assert [record["method"] for record in replay.history("s0", hour)] == [live, daily]
