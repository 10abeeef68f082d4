"""Each message has one outcome, whichever shard meets it and when, and no message is blamed for another's fault."""

import json
import time
from datetime import UTC, datetime

import rigged
from brokers import QUICK
from confluent_kafka import Producer

from airmend.engine.stations import stable_key
from airmend.inputs.cells.rules import CLOCK_SKEW_S

STATIONS = [f"s{number}" for number in range(8)]
TWO_SHARDS = (*QUICK, "--profile", "paper", "--shards", 2)
DAY_S = 86_400


def reading(station, at, pm25=5):
    return {"station": station, "time": f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}", "pm25": pm25}


def outcomes(broker, name):
    """Each station with `observed` or the reason of a reject, as often as that was published."""
    records = [(one["station"], "observed") for one in broker.read(f"{name}.records") if one["status"] == "observed"]
    rejects = [(json.loads(one["value"])["station"], one["reason"]) for one in broker.read(f"{name}.rejects")]
    return sorted(records + rejects)


def test_shards_whose_clocks_differ_agree_on_what_is_future_whatever_the_producers_timestamps(broker, name, tmp_path):
    """The second worker's clock is two days ahead, as if it read that much later."""
    assert {stable_key(station) % 2 for station in STATIONS} == {0, 1}
    broker.create(f"{name}.readings")
    (tmp_path / "shift").write_text(str(2 * DAY_S))
    with (
        broker.worker(name, *TWO_SHARDS) as punctual,
        broker.worker(name, *TWO_SHARDS, program=rigged.program(tmp_path)) as late,
    ):
        late.wait_until(lambda: punctual.role == late.role == "active")
        now, producer = time.time(), Producer(broker.client)
        hour = now // 3600 * 3600
        cases = {  # the reading's time, its Kafka timestamp and its outcome
            "near": (now + CLOCK_SKEW_S + 300, now, "future"),
            "event time": (hour + DAY_S, hour + DAY_S, "future"),
            "slow clock": (hour - 3600, now - 400 * DAY_S, "observed"),
        }
        sent = [(f"{station} {case}", *cases[case]) for case in cases for station in STATIONS]
        for station, at, timestamp, _ in sent:
            producer.produce(f"{name}.readings", json.dumps(reading(station, at)), timestamp=int(timestamp * 1000))
        assert not producer.flush(60)
        late.wait_until(lambda: len(outcomes(broker, name)) >= len(sent))
        assert [punctual.stop(), late.stop()] == [0, 0]
    assert outcomes(broker, name) == sorted((station, outcome) for station, *_, outcome in sent)


def test_a_message_that_meets_a_bug_is_rejected_once_whichever_shards_fail_on_it(broker, name, tmp_path):
    values = {rigged.OWNERS_POISON: "crash", rigged.POISON: "crash", 5: "observed"}
    owned = {stable_key(station) % 2: station for station in STATIONS}.values()
    broker.create(f"{name}.readings")
    sent = [(station, value, 3600 * (400_000 + hour)) for hour, value in enumerate(values) for station in owned]
    broker.produce(f"{name}.readings", [reading(station, at, value) for station, value, at in sent])
    with broker.worker(name, *TWO_SHARDS, program=rigged.program(tmp_path)) as worker:
        worker.wait_until(lambda: len(outcomes(broker, name)) >= len(sent))
        assert worker.stop() == 0
    assert outcomes(broker, name) == sorted((station, values[value]) for station, value, _ in sent)


def test_an_hour_close_that_fails_on_a_steady_stream_ends_the_worker(broker, name, tmp_path):
    (tmp_path / "fail-close").touch()
    broker.create(f"{name}.readings")
    producer, count = Producer(broker.client | {"linger.ms": 0}), 0
    with broker.worker(name, *QUICK, "--profile", "paper", program=rigged.program(tmp_path)) as worker:
        deadline = worker.wait_ready() and time.monotonic() + 60
        while worker.alive and time.monotonic() < deadline:
            hour, station = divmod(count := count + 1, len(STATIONS))
            producer.produce(f"{name}.readings", json.dumps(reading(STATIONS[station], 3600 * (400_000 + hour))))
            time.sleep(0.005)
        assert worker.process.poll() == 1
        assert "ArithmeticError: a planted bug" in worker.log
    assert not broker.read(f"{name}.rejects")
