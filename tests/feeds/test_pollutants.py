"""A feed needs only its source's code to follow another pollutant."""

import pytest
from polls import RETRACTED, T0, readings
from services import HOUR
from sources import at
from watches import DUST

from airmend.feeds.airnow import COLUMNS
from airmend.feeds.openaq.api import PARAMETERS
from airmend.inputs.cells.quantities import SPELLINGS, Spelling


@pytest.fixture(autouse=True)
def dust(monkeypatch):
    monkeypatch.setitem(SPELLINGS, "dust", Spelling("dust", "99999", {}))
    monkeypatch.setitem(COLUMNS, "dust", "DUST")
    monkeypatch.setitem(PARAMETERS, "dust", 77)


def test_airnow(files):
    files.HEADER = [title.replace("PM25", "DUST") for title in files.HEADER]
    files.hours = {T0 - HOUR: {("a", 51.5, 0.1): 120, ("b", 51.5, 0.2): 130}}
    polls = readings(files, lambda: files.hours[T0 - HOUR].update({("a", 51.5, 0.1): ""}), pollutant=DUST)
    assert polls == [[("a", at(-1), 0.12), ("b", at(-1), 0.13)], [("a", at(-1), RETRACTED)]]


def test_openaq(api):
    parameter, plain_hours = {"id": 77, "name": "dust", "units": "mg/m³"}, api._hours
    api.locations[1]["sensors"].append({"id": 11, "parameter": parameter})
    api.hours[11] = {T0 - HOUR: 0.12}
    api._hours = lambda *span: [hour | {"parameter": parameter} for hour in plain_hours(*span)]
    assert readings(api, pollutant=DUST) == [[("1", at(-1), 0.12)]]
