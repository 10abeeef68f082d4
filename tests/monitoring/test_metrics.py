import json
import logging
import re
import sys

from pages import series
from replays import START, readings
from watches import Watch

from airmend.engine.batches import HOUR_S, Station
from airmend.outputs.monitoring.logs import JsonLines, TextLines
from airmend.outputs.monitoring.metrics import Metrics
from airmend_models.pollutants import CO, NO2, PM25


def test_stations_are_counted_by_state_and_band():
    watch = Watch("abcdef")
    watch.hours(5, 5)
    watch.engine.describe([Station("c", state="muted"), Station("d", state="retired")])
    watch.hours(4, 5, a=None, d=None)
    watch.hours(1, 5, a=None, b=None, d=None, e=20)
    metrics = Metrics(lambda: [watch.pipeline])
    states = {"reporting": 2, "silent": 1, "filled": 1, "muted": 1, "retired": 1, "doubted": 0, "unfilled": 0}
    assert series(metrics, "stations", "state") == states | {"virtual": 0, "awaited": 0}
    assert {band: n for band, n in series(metrics, "stations_in_band", "band").items() if n} == {
        "good": 4,
        "moderate": 1,
    }
    assert series(metrics, "last_closed_hour_timestamp_seconds", "shard") == {"0": (START + 9) * HOUR_S}


def test_series_for_each_station_are_opt_in():
    watch = Watch(["a", 'b"\n'])
    watch.hours(3, 5)
    watch.hours(1, 7, a=None)
    assert series(Metrics(lambda: [watch.pipeline]), "station_pm25_ugm3", "station") == {}
    metrics = Metrics(lambda: [watch.pipeline], per_station=True)
    assert series(metrics, "station_pm25_ugm3", "station") == {"a": 7.2, 'b"\n': 7.2}
    assert series(metrics, "station_estimated", "station") == {"a": 1, 'b"\n': 0}


def test_a_repeat_is_counted_as_one_and_not_as_late():
    watch, metrics, batch = Watch(), Metrics(), readings(("a", 0, 5), ("a", 0, 5), ("a", 2, 6))
    now = (START + 3) * HOUR_S + 200
    metrics.counters.count_readings(PM25, batch, watch.engine.accept(batch, now), now)
    assert series(metrics, "readings_total", "outcome") == {"accepted": 2, "repeat": 1, "refused": 0}
    late = series(metrics, "reading_lateness_seconds_bucket", "le")
    assert (late["60.0"], late["300.0"], late["7200.0"], late["10800.0"]) == (0, 1, 1, 2)


def test_other_pollutants_leave_the_series_of_pm25_as_they_are():
    watches = {pollutant: Watch(engine={"pollutant": pollutant}) for pollutant in (NO2, PM25, CO)}
    for hours, watch in enumerate(watches.values(), 3):
        watch.hours(hours, 5)

    def scrape(*pollutants):
        metrics = Metrics(lambda: [watches[each].pipeline for each in pollutants], True, pollutants)
        for each in pollutants:
            batch = readings(("a", 0, 5))
            metrics.counters.count_readings(each, batch, watches[each].engine.accept(batch, 2e9), 2e9)
        return metrics, [line for line in metrics.text().decode().splitlines() if "process_" not in line]

    (_, alone), (metrics, together) = scrape(PM25), scrape(NO2, PM25, CO)
    added = set(together) - set(alone)
    assert set(alone) < set(together) and len(together) == len(set(together))
    assert all(re.search("airmend_(pollutant|station_no2|station_co)_", line) for line in added)
    assert series(metrics, "pollutant_info", "pollutant") == {"no2": 1, "pm25": 1, "co": 1}
    assert series(metrics, "pollutant_reading_lateness_seconds_count", "pollutant") == {"no2": 0, "co": 0}
    assert 'airmend_pollutant_readings_total{outcome="repeat",pollutant="co"} 1.0' in added
    newest = series(metrics, "pollutant_newest_reading_timestamp_seconds", "pollutant")
    assert newest == {"no2": (START + 2) * HOUR_S, "co": (START + 4) * HOUR_S}


def test_a_scrape_is_answered_while_a_step_is_stuck():
    watch = Watch()
    metrics = Metrics(lambda: [watch.pipeline])
    watch.hours(2, 5)
    before = series(metrics, "stations", "state")
    watch.hours(1, 5, a=None)
    with watch.pipeline.lock:
        assert series(metrics, "stations", "state") == before
    assert series(metrics, "stations", "state")["filled"] == 1


def test_an_event_is_one_line_with_its_fields():
    record = logging.makeLogRecord({"msg": "%s failed", "args": ("a\nb\x1b",), "levelname": "ERROR", "shard": 2})
    assert TextLines().format(record).endswith("error   a\\nb\\x1b failed shard=2")
    try:
        raise ValueError("why")
    except ValueError:
        record.exc_info = sys.exc_info()
    (line,) = JsonLines().format(record).splitlines()
    event = json.loads(line)
    assert (event["message"], event["level"], event["shard"]) == ("a\nb\x1b failed", "error", 2)
    assert event["exception"].endswith("ValueError: why")
