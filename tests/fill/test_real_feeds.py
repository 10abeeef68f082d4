"""What real feeds get wrong, from a file through `fill`, or from the topic through the engine."""

import math

import pytest
from sources import NOW, START, at, decoded, filled, run_fill, table

from airmend.engine.engine import Engine
from airmend.outputs.records import json_ready, records_frame
from airmend_models.profiles import load_profile

PLACED = "station,time,pm25,latitude,longitude"
PLACES = {"A": (51.5, -0.1), "B": (51.51, -0.1), "C": (51.49, -0.1)}


class Worker:
    """The worker's steps without Kafka."""

    def __init__(self):
        self.engine, self.records, self.rejects = Engine(load_profile("paper")), [], []

    def _keep(self, records):
        self.records += json_ready(records_frame(records, "", self.engine.state.pollutant)).to_dicts()

    def send(self, *messages, now=NOW, **options):
        result = decoded(*messages, now=now, **options)
        self.rejects += result.rejects
        for stations, parts in result.runs():
            self.engine.describe([station for _, station in stations])
            for samples, _ in parts.values():
                self._keep(self.engine.accept_samples(samples, now).records)
        while (records := self.engine.advance(now)) is not None:
            self._keep(records)

    def hours(self, hours, values):
        for hour in hours:
            self.send(*(reading(name, hour, value) for name, value in values.items()))

    def of(self, station, hour):
        return [record for record in self.records if (record["station"], record["time"]) == (station, at(hour))]


def reading(station, hour, pm25):
    place = dict(zip(("latitude", "longitude"), PLACES.get(station, ()), strict=False))
    return {"station": station, "time": at(hour), "pm25": pm25} | place


def by_hour(records, station="A"):
    return {record["time"]: record for record in records if record["station"] == station}


def test_a_reading_eight_hours_late_replaces_its_fill():
    worker = Worker()
    worker.hours(range(9), {"A": 10, "B": 10, "C": 10})
    worker.hours(range(9, 18), {"B": 10, "C": 10})
    worker.send(reading("A", 9, 31))
    fill, late = worker.of("A", 9)
    assert (fill["status"], fill["pm25"], late["status"], late["pm25"]) == ("filled", 10, "observed", 31)
    assert late["revision"] > fill["revision"]


def test_five_days_that_arrive_shuffled_replace_every_fill():
    worker, late = Worker(), sorted(range(1, 121), key=lambda hour: hour * 37 % 121)
    worker.hours([0], {"A": 10, "B": 10, "C": 10})
    worker.hours(range(1, 123), {"B": 10, "C": 10})
    worker.send(*(reading("A", hour, 20 + hour % 9) for hour in late))
    assert [worker.of("A", hour)[0]["status"] for hour in late] == ["filled"] * 120
    assert [worker.of("A", hour)[-1]["pm25"] for hour in late] == [20 + hour % 9 for hour in late]


def test_a_value_after_a_sentinel_is_a_revision_and_dependent_fills_are_redone():
    worker = Worker()
    worker.hours(range(9), {"A": 50, "B": 50, "C": 50})
    worker.send(reading("A", 9, -999), reading("C", 9, 50))
    worker.hours(range(10, 30), {"A": 50, "B": 50, "C": 50})
    assert (worker.of("A", 9)[-1]["raw"], worker.of("B", 9)[-1]["pm25"]) == (-999, 50)
    worker.send(reading("A", 9, 62))
    worker.hours(range(30, 54), {"A": 50, "B": 50, "C": 50})
    assert (worker.of("A", 9)[-1]["status"], worker.of("A", 9)[-1]["pm25"]) == ("observed", 62)
    assert worker.of("B", 9)[-1]["pm25"] > 52


def test_a_reading_sent_a_thousand_times_counts_once():
    once, often = Worker(), Worker()
    for worker, copies in ((once, 1), (often, 1000)):
        worker.hours([0], {"A": 10, "B": 10, "C": 10})
        worker.send(*[reading("A", 1, 40)] * copies)
        worker.hours(range(1, 5), {"B": 10, "C": 10})
    assert len(often.of("A", 1)) == 1
    assert often.records == once.records


def test_a_stamp_for_tomorrow_is_rejected_and_moves_no_clock():
    worker, now = Worker(), START.timestamp() + 3 * 3600
    for hour in range(3):
        worker.send(reading("A", hour, 10), now=now)
    worker.send(reading("A", 27, 10), now=now)
    assert [reject.reason for reject in worker.rejects] == ["future"]
    assert [record["time"] for record in worker.records] == [at(0), at(1), at(2)]


def test_a_future_stamp_in_a_file_fills_nothing_up_to_it(tmp_path):
    records, output = filled(table(tmp_path, [("A", at(0), 1), ("A", "2999-01-01T00:00Z", 2)]))
    assert len(records) == 1 and "Rejected 1 stamped in the future" in output


def test_a_source_that_stamps_the_end_gives_the_same_hour(tmp_path):
    records, _ = filled(table(tmp_path, [("A", at(10), 7)]), "--stamps", "end")
    worker = Worker()
    worker.send(reading("A", 10, 7), stamps="end")
    assert records[0]["time"] == worker.records[0]["time"] == at(9)


def test_hours_in_india_and_nepal_keep_their_true_start(tmp_path):
    zones = {"Delhi": "+05:30", "Kathmandu": "+05:45"}
    rows = [(name, f"2024-03-14T{hour}:00{zone}", 50) for name, zone in zones.items() for hour in (10, 12)]
    records, _ = filled(table(tmp_path, rows))
    assert list(by_hour(records, "Delhi")) == [at(4.5), at(5.5), at(6.5)]
    assert list(by_hour(records, "Kathmandu")) == [at(4.25), at(5.25), at(6.25)]


@pytest.mark.parametrize(
    ("day", "fault", "hours"),
    [("2024-10-27", "happens twice", ["23", "00", "01", "02"]), ("2024-03-31", "does not exist", ["00", "01"])],
)
def test_the_night_the_clocks_change(tmp_path, day, fault, hours):
    source = table(tmp_path, [("A", f"{day} 0{hour}:30", 5) for hour in (1, 2, 3)])
    refusal = run_fill(source, "-o", tmp_path / "out.csv")
    assert refusal.exit_code == 1 and "--timezone" in refusal.output
    records, output = filled(source, "--timezone", "Europe/Berlin")
    assert f"line 3: '{day} 02:30' {fault} in Europe/Berlin" in output
    assert [record["time"][11:16] for record in records] == [f"{hour}:30" for hour in hours]
    assert sum(record["status"] == "observed" for record in records) == 2


@pytest.mark.parametrize("stamp", ["2024-03-13T24:00:00Z", "2024-03-13 24:00 UTC", "13/03/2024 24:00:00+00:00"])
def test_24_00_is_the_next_days_midnight(tmp_path, stamp):
    assert filled(table(tmp_path, [("A", stamp, 5)]))[0][0]["time"] == at(0)


def test_quarter_hours_become_a_mean_or_a_gap(tmp_path):
    quarters = {0: 10, 1: 20, 2: 30, 3: 40, 4: 90, 5: 90, 8: 25, 9: 25, 10: 25}
    records, _ = filled(table(tmp_path, [("A", at(n / 4), value) for n, value in quarters.items()]))
    assert [(record["status"], record["pm25"]) for record in records] == [
        ("observed", 25),
        ("filled", 25),
        ("observed", 25),
    ]


@pytest.mark.parametrize(("cell", "raw"), [(-999, -999), (-9999, -9999), (9999, 9999), ("NaN", None), ("null", None)])
def test_a_sentinel_is_a_gap_with_its_raw_value_kept(tmp_path, cell, raw):
    records, _ = filled(table(tmp_path, [("A", at(0), 20), ("A", at(1), cell), ("A", at(2), 22)]))
    assert (records[1]["status"], records[1]["pm25"], records[1]["raw"]) == ("filled", pytest.approx(21, abs=0.5), raw)


@pytest.mark.parametrize("value", [math.nan, None])
def test_nan_and_null_on_the_topic_are_gaps(value):
    worker = Worker()
    for hour, pm25 in enumerate([20, value, 22]):
        worker.send(reading("A", hour, pm25))
    assert not worker.rejects and [record["status"] for record in worker.of("A", 1)] == ["filled"]


def test_the_sources_validity_flag_is_honoured(tmp_path):
    rows = [("A", at(0), 20, 1), ("A", at(1), 0, -1), ("A", at(2), 22, 1)]
    record = filled(table(tmp_path, rows, "station,time,value,Validity"))[0][1]
    assert (record["status"], record["pm25"], record["raw"], record["flags"]) == ("filled", 21, 0, ["retracted"])


def test_a_little_below_zero_is_observed(tmp_path):
    record = filled(table(tmp_path, [("A", at(0), -1.5)]))[0][0]
    assert (record["status"], record["pm25"]) == ("observed", -1.5)


def test_every_spelling_of_the_unit_is_one_unit(tmp_path):
    cells = [(12.4, "\u03bcg/m³"), (12.4, "\u00b5g/m³"), (12.4, "UG/M3"), (0.0124, "mg/m3"), (99, "grains")]
    rows = [("A", at(hour), *cell) for hour, cell in enumerate(cells)]
    records, output = filled(table(tmp_path, rows, "station,time,value,unit"))
    assert [record["pm25"] for record in records] == [12.4] * 4
    assert "Rejected 1 with an unknown unit" in output and "'grains'" in output


@pytest.mark.parametrize(("place", "are_neighbours"), [((0, 0), False), ((51.5, 0), True), ((0, 32.6), True)])
def test_two_zeros_are_no_position_and_one_zero_is(tmp_path, place, are_neighbours):
    rows = [("A", at(hour), 10, *place) for hour in (0, 2)] + [("B", at(hour), 90, *place) for hour in range(3)]
    fill = by_hour(filled(table(tmp_path, rows, PLACED))[0])[at(1)]
    assert fill["pm25"] == (50 if are_neighbours else 10)


def test_swapped_coordinates_are_rejected_with_the_cause(tmp_path):
    records, output = filled(table(tmp_path, [("A", at(0), 5, 116.4, 39.9), ("B", at(0), 5, 39.9, 116.4)], PLACED))
    assert [record["station"] for record in records] == ["B"]
    assert "the latitude '116.4' is not between -90 and 90; are latitude and longitude swapped?" in output


def test_a_renamed_station_can_be_retired_at_once():
    worker = Worker()
    worker.hours(range(3), {"Park": 10, "B": 10})
    worker.send({"station": "Park", "state": "retired"})
    worker.hours(range(3, 8), {"Park-2": 10, "B": 10})
    assert list(by_hour(worker.records, "Park")) == [at(0), at(1), at(2)]
    assert list(by_hour(worker.records, "Park-2")) == [at(hour) for hour in range(3, 8)]


def test_a_renamed_station_is_retired_after_60_days_anyway(tmp_path):
    rows = [("Park", at(0), 10), *(("Park-2", at(hour), 10 + hour % 5) for hour in range(1, 62 * 24))]
    assert max(by_hour(filled(table(tmp_path, rows))[0], "Park")) == at(60 * 24)


def test_a_muted_stations_readings_give_way_to_fills():
    worker = Worker()
    worker.hours(range(2), {"A": 10, "B": 10, "C": 10})
    worker.send({"station": "A", "state": "muted"}, reading("A", 2, 400), {"station": "A", "state": "active"})
    worker.hours([2], {"B": 10, "C": 10})
    worker.hours([3], {"A": 11, "B": 10, "C": 10})
    (record,) = worker.of("A", 2)
    assert (record["status"], record["pm25"], record["raw"], record["flags"]) == ("filled", 10, 400, ["muted"])
    assert worker.of("A", 3)[0]["status"] == "observed"


def test_two_ids_at_one_place_give_finite_fills(tmp_path):
    rows = [(name, at(hour), 10 + hour, 51.5, -0.1) for name in "AB" for hour in range(5) if (name, hour) != ("A", 2)]
    assert by_hour(filled(table(tmp_path, rows, PLACED))[0])[at(2)]["pm25"] == 12


def test_a_station_that_moves_is_filled_from_its_new_neighbours(tmp_path):
    rows = [(name, at(h), v, lat, 0.1) for h in range(60) for name, v, lat in (("Old", 80, 51.5), ("New", 10, 51.68))]
    rows += [("A", at(h), 80, 51.501, 0.1) for h in range(40)] + [("A", at(h), 10, 51.681, 0.1) for h in range(40, 50)]
    fills = by_hour(filled(table(tmp_path, rows, PLACED), "--no-checks")[0])
    assert [fills[at(hour)]["pm25"] for hour in range(50, 60)] == pytest.approx([10] * 10, abs=0.5)


def test_hours_still_close_when_98_percent_fall_silent():
    worker = Worker()
    worker.hours(range(3), {f"s{n}": 10 for n in range(100)})
    worker.hours(range(3, 20), {"s0": 10, "s1": 10})
    assert {record["station"] for record in worker.records if record["time"] == at(18)} == {f"s{n}" for n in range(100)}
