import json
import re
from types import SimpleNamespace

import pytest
from watches import SCHEMAS

from airmend.sinks.dsn import Dsn
from airmend.sinks.postgres import check_schema
from airmend.sinks.rows import DAILY_MEANS, RECORDS, Decoder, Topic
from airmend_models.errors import AirmendError
from airmend_models.pollutants import PM25

RECORD = {"station": "A", "time": "2026-03-01T09:00:00Z", "pm25": 12.4, "status": "observed", "revision": 5}


def rows(*values):
    texts = (json.dumps(RECORD | value).encode() if isinstance(value, dict) else value for value in values)
    messages = [SimpleNamespace(offset=offset, value=text) for offset, text in enumerate(texts)]
    found = Decoder(Topic("records", RECORDS, PM25)).rows(messages)
    return json.loads(found.json), found.unreadable


@pytest.mark.parametrize(("table", "schema"), [(RECORDS, "record.json"), (DAILY_MEANS, "daily-mean.json")])
def test_every_published_field_has_a_column(table, schema):
    described = json.loads((SCHEMAS / schema).read_text("utf-8"))
    values = {re.sub(r"\(.*", "value", pattern).strip("^") for pattern in described["patternProperties"]}
    assert table.columns.keys() == described["properties"].keys() | values


def test_a_batch_keeps_each_keys_highest_revision_in_any_order():
    found, _ = rows({}, {"revision": 9, "pm25": 1}, {"revision": 7}, {"station": "B"}, None)
    assert [(row["station"], row["pm25"], row["revision"]) for row in found] == [("A", 1, 9), ("B", 12.4, 5)]


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b"\xff\xfe",
        b"[1]",
        b'{"extra": ' + b"[" * 100_000,
        json.dumps(RECORD).replace("pm25", "no2").encode(),
        json.dumps(RECORD).replace("12.4", "1e999").encode(),
        {"station": ""},
        {"station": "x" * 3000},
        {"reason": "\ud800"},
        {"time": "2026-02-30T09:00:00Z"},
        {"time": "2026-03-01T09:00:00"},
        {"time": "2026-03-01T09:00:00+23:00"},
        {"revision": None},
        {"revision": 2**63},
        {"gap_hours": 2**31},
        {"pm25": "12.4"},
    ],
    ids=lambda message: ascii(message)[:40],
)
def test_a_message_that_the_table_could_not_take_is_left_out_alone(message):
    found, unreadable = rows({"station": "before"}, message, {"station": "after"})
    assert ([row["station"] for row in found], list(unreadable)) == (["before", "after"], [1])


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ada:hunter@two@db/air",
        "postgresql://ada:hunter/two@db/air",
        "postgresql://ada:12/hunter@db/air",
        "postgresql://ada:hunter%zz@db/air",
        "postgresql://ada:hunter/air",
        "postgresql+psycopg://ada:hunter@db/air",
        "host=db password=two hunter",
        "host=db;password=hunter",
        "user= password=hunter",
        "hunter",
        " ",
    ],
)
def test_a_dsn_that_would_be_misread_is_refused_without_being_quoted(text):
    with pytest.raises(AirmendError, match="--dsn takes") as refusal:
        Dsn(text)
    assert "hunter" not in str(refusal.value) and refusal.value.__context__ is None


def test_a_dsn_keeps_its_own_settings():
    conninfo = Dsn("postgresql://ada%40db:a%40b%3Dc@one:1,two:2/air?connect_timeout=3").conninfo
    assert {"user=ada@db", "password=a@b=c", "host=one,two", "port=1,2", "connect_timeout=3"} <= set(conninfo.split())


@pytest.mark.parametrize("name", ["pg_city", "x" * 64, "é" * 32])
def test_a_name_that_cannot_be_a_schemas_asks_for_another(name):
    with pytest.raises(AirmendError, match="--schema"):
        check_schema(name)
