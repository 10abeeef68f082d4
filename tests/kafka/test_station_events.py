"""Dated station events, a virtual station and a long absence through Kafka."""

import json
import subprocess
from datetime import UTC, datetime

from brokers import AIRMEND, QUICK, last_records, wait_for

FIRST_HOUR, HOURS = 400_008, 24 * 4 + 5  # the last hours close the fourth day
OPTIONS = ("--retire-after", "1", "--profile", "paper")


def at(hour):
    return datetime.fromtimestamp((FIRST_HOUR + hour) * 3600, UTC).isoformat()


def readings(hours):
    """A is calibrated in hours 30 to 32 and 60 to 62, and D is away for 70 hours."""
    return [
        {"station": station, "time": at(hour), "pm25": 400 + hour if calibrated else 8 + number + hour % 4}
        for hour in hours
        for number, station in enumerate("ABCD")
        for calibrated in [station == "A" and hour in (30, 31, 32, 60, 61, 62)]
        if station != "D" or not 10 <= hour < 80
    ]


def test_early_and_late_events_end_as_in_a_station_list_with_two_shards_and_a_kill(broker, name, tmp_path):
    topic = f"{name}.readings"
    places = [
        {"station": station, "latitude": 50 + number / 50, "longitude": 1} for number, station in enumerate("ABCD")
    ]
    places.append({"station": "school", "latitude": 50.03, "longitude": 1, "state": "virtual", "name": "The school"})
    early, late = (
        {"station": "A", "state": "muted", "from": at(hour), "until": at(hour + 3), "reason": f"calibration {hour}"}
        for hour in (60, 30)
    )
    broker.create(topic, 2)

    def wait_closed(worker, hour):
        worker.wait_until(lambda: worker.closed() == [FIRST_HOUR + hour] * 2)

    with broker.worker(name, *QUICK, *OPTIONS, "--shards", 2) as first:
        broker.produce(topic, [*places, early, *readings(range(50))])
        wait_closed(first, 48)
        broker.produce(topic, [late])
        wait_for(lambda: sum("muted" in record["flags"] for record in broker.read(f"{name}.records")) >= 3)
        first.kill()
    broker.produce(topic, [late, *readings(range(50, HOURS)), early])
    with broker.worker(name, *QUICK, *OPTIONS, "--shards", 2) as second:
        wait_closed(second, HOURS - 2)
        assert second.stop() == 0

    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("\n".join(map(json.dumps, [*places, early, late, *readings(range(HOURS))])))
    subprocess.run([AIRMEND, "fill", source, "-o", output, *OPTIONS], check=True)
    expected = last_records(map(json.loads, output.read_text().splitlines()))
    assert len(expected) == 5 * HOURS
    assert sum(record["flags"] == ["virtual"] for record in expected.values()) == HOURS
    assert sum(record["status"] == "unfilled" for record in expected.values()) == 70 - 24
    assert sorted(record["raw"] for record in expected.values() if record["reason"]) == [430, 431, 432, 460, 461, 462]
    published = last_records(broker.read(f"{name}.records"))
    for hour in range(24 * 4, HOURS):  # only `fill` closes the last day, in which only the school has fills
        key = "school", at(hour).replace("+00:00", "Z")
        del expected[key]
        published.pop(key, None)
    assert published == expected
    assert not broker.read(f"{name}.rejects")
