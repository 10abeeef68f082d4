"""OpenAQ's v3 objects, in a file and as messages."""

import json

import pytest
from sources import as_rows, at, decoded, read, write


def hour(number, flagged=False, **coverage):
    whole = {"observedCount": 1, "observedInterval": "01:00:00", "percentComplete": 100, "percentCoverage": 100}
    return {
        "locationsId": 7,
        "value": 12.4,
        "flagInfo": {"hasFlags": flagged},
        "parameter": {"id": 2, "name": "pm25", "units": "µg/m³"},
        "period": {"label": "1hour", "datetimeFrom": {"utc": at(number)}, "datetimeTo": {"utc": at(number + 1)}},
        "coverage": whole | coverage,
    }


def both_ways(folder, *hours):
    """The readings and the reasons for leaving any out, which a file and the topic agree on."""
    topic, dataset = decoded(*hours), read(write(folder, json.dumps({"results": hours}), "in.json"))
    (batch,) = dataset.batches()
    assert (as_rows(batch), batch.valid.tolist()) == (as_rows(topic.readings), topic.readings.valid.tolist())
    assert set(dataset.summary.refused) == {reject.reason for reject in topic.rejects}
    return batch, set(dataset.summary.refused)


@pytest.mark.parametrize(
    ("coverage", "reasons"),
    [
        ({"observedInterval": "24:00:00", "percentCoverage": 2400.0}, {"daily"}),
        ({"observedInterval": "24:00:00"}, {"daily"}),
        ({"percentCoverage": 2400}, {"daily"}),
        ({"observedInterval": "08:00:00", "percentCoverage": 800, "percentComplete": 50}, {"daily"}),
        ({"observedInterval": "00:30:00", "percentCoverage": 50, "percentComplete": 50}, {"coverage"}),
        ({"observedCount": 4}, set()),
        ({"observedCount": 4, "observedInterval": "04:00:00", "percentCoverage": 400, "percentComplete": 400}, set()),
    ],
)
def test_the_coverage_shows_what_an_hour_is_a_mean_of(tmp_path, coverage, reasons):
    readings, found = both_ways(tmp_path, hour(0), hour(1, **coverage))
    assert (found, len(readings.time)) == (reasons, 1 if reasons else 2)


def test_a_flagged_hour_is_retracted_and_keeps_its_value(tmp_path):
    readings, _ = both_ways(tmp_path, hour(0), hour(1, flagged=True))
    assert (readings.valid.tolist(), readings.value.tolist()) == ([True, False], [12.4, 12.4])
