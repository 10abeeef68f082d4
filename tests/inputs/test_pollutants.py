"""The reader knows what it reads only from its `Pollutant` and that one's spellings."""

from dataclasses import replace

import pytest
from sources import NOW, as_rows, at, decoded, read, rows_of, table

from airmend.engine.batches import Readings
from airmend.inputs.cells import quantities
from airmend.inputs.messages import decode, encode
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError
from airmend_models.pollutants import PM25

CO = replace(PM25, name="co", label="CO", unit="mg/m³")


@pytest.fixture(autouse=True)
def carbon_monoxide(monkeypatch):
    monkeypatch.setitem(quantities.SPELLINGS, "co", quantities.Spelling(r"^co\b", "42101", {"EEA download": "10"}))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("pm25,CO", ["12,0.4"]),
        ("pm25,CO (ug/m3)", ["12,400"]),
        ("parameter,value", ["co,0.4", "PM2.5,12"]),
        ("parameter,value", ["42101,0.4", "88101,12"]),
        ("what,value", ["CO,0.4", "PM2.5,12"]),
    ],
)
def test_a_table_gives_the_pollutant_that_is_asked_for_in_its_unit(tmp_path, header, cells):
    path = table(tmp_path, [("A", at(0), row) for row in cells], f"station,time,{header}")
    assert rows_of(read(path, pollutant=CO)) == [("A", at(0), 0.4)]
    assert rows_of(read(path)) == [("A", at(0), 12)]


def test_an_error_names_the_pollutant(tmp_path):
    with pytest.raises(AirmendError, match="it holds 'pm25', and no CO"):
        read(table(tmp_path, [("A", at(0), 12)]), pollutant=CO)


def test_messages_carry_the_value_under_the_pollutants_name():
    readings = decoded({"station": "A", "time": at(0), "pm25": 12, "co": 0.4}, pollutant=CO).readings
    sent = encode(Readings(*readings[:6]), CO)
    assert as_rows(decode(sent, NOW, ReadOptions(CO)).readings) == [("A", at(0), 0.4)]
    assert [reject.reason for reject in decode(sent, NOW).rejects] == ["columns"]
