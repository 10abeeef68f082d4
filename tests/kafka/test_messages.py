"""Whatever is in the readings topic, each message is accounted for and the worker lives."""

import base64
import json
import random

import rigged
from brokers import QUICK
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from airmend.cli.demo.network import SimulatedNetwork
from airmend.inputs.messages import encode

ODD_TIMES = ["0001-01-01T00:00Z", "9999-12-31T23:00:00-23:59", "2025-01-01T10:00+05:45", "2025-02-30T00:00Z"]
ODD_TIMES += ["1969-12-31T23:00:00Z"]
ODD_VALUES = [None, True, [], {}, "", "x" * 300, "\ud800", "\n=1+1", 1e308, -1e308, 10**40, -999, 0, *ODD_TIMES, "NaN"]
FIELDS = ["station", "time", "pm25", "latitude", "longitude", "valid", "unit", "value", "date", "parameter", "stamps"]


def reading(station, hour=0, pm25=5):
    return {"station": station, "time": f"2025-01-01T{hour:02}:00:00Z", "pm25": pm25}


def mutate(message, rng):
    at = rng.randrange(len(message))
    match rng.randrange(7):
        case 0:
            return message[:at]
        case 1:
            return message[:at] + rng.randbytes(1) + message[at + 1 :]
        case 2:
            return message[:at] + message[at + 1 :]
        case 3:
            return message[:at] + rng.choice([b"0", b"9", b"-", b'"', b"\\", b"e9", b"["]) + message[at:]
        case 4:
            return rng.randbytes(rng.randrange(40))
    odd = {rng.choice(FIELDS): rng.choice(ODD_VALUES) for _ in range(rng.randint(1, 2))}
    return json.dumps(json.loads(message) | odd).encode()


def test_100_000_mangled_messages_are_each_a_record_a_repeat_or_a_reject(broker, name):
    rng, sound = random.Random(0), encode(SimulatedNetwork(40).take(30).readings())
    extreme = [None, b"[" * 60_000, b'{"a":' * 9_000, b"\xff" * 900_000, b'{"pm25":' + b"9" * 60_000 + b"}"]
    messages = extreme + [mutate(sound[at * len(sound) // 100_000], rng) for at in range(100_000 - len(extreme))]
    broker.create(f"{name}.readings")
    broker.produce(f"{name}.readings", [*messages, reading("last")])
    with broker.worker(name, *QUICK, "--profile", "paper") as worker:
        worker.wait_read(len(messages) + 1)
        accepted, repeats = (
            worker.metric(f'airmend_readings_total{{outcome="{one}"') for one in ("accepted", "repeat")
        )
        assert worker.metric("airmend_failures_total") == 0, worker.log
        assert worker.stop() == 0
    rejects, records = broker.read(f"{name}.rejects"), broker.read(f"{name}.records")
    assert accepted + repeats + len(rejects) == len(messages) + 1
    assert min(accepted, repeats, len(rejects)) > 1000
    assert len({reject["offset"] for reject in rejects}) == len(rejects)
    for reject in rejects:
        sent = messages[reject["offset"]] or b""
        assert (base64.b64decode(reject["value_base64"]), reject["size"]) == (sent[: 64 * 1024], len(sent))
        assert (reject["topic"], reject["partition"]) == (f"{name}.readings", 0)
        assert reject["reason"] != "crash"
    assert "last" in {record["station"] for record in records}


def test_codecs_transactions_limits_and_a_message_that_meets_a_bug(broker, name, tmp_path):
    topic, codecs = f"{name}.readings", ["gzip", "snappy", "lz4", "zstd"]
    broker.create(topic)
    for codec in codecs:
        broker.produce(topic, [reading(codec)] * 50, settings={"compression.type": codec, "linger.ms": 50})
    large, bomb = b" " * 30_000_000, b" " * 140_000_000
    for value in (large, bomb):
        broker.produce(topic, [value], settings={"compression.type": "zstd", "message.max.bytes": 150_000_000})
    producer = Producer(broker.client | {"transactional.id": name})
    producer.init_transactions()
    for station, end in (("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(topic, json.dumps(reading(station)))
        producer.flush()
        end()
    broker.produce(topic, [reading("gzip", 1, rigged.POISON), reading("lz4", 1), reading("one too many")])

    with broker.worker(name, *QUICK, "--max-stations", 5, program=rigged.program(tmp_path)) as worker:
        worker.wait_until(lambda: worker.metric("airmend_rejects_total") == 4)
        assert worker.stop() == 0
    assert [record["station"] for record in broker.read(f"{name}.records")] == [*codecs, "committed", "lz4"]
    too_large, lost, crash, crowded = sorted(broker.read(f"{name}.rejects"), key=lambda reject: reject["offset"])
    assert (too_large["reason"], too_large["size"]) == ("too_large", len(large))
    assert (lost["reason"], "over 128 MiB" in lost["detail"]) == ("lost", True)
    assert (crash["reason"], json.loads(crash["value"])["pm25"]) == ("crash", rigged.POISON)
    assert "the limit is 5" in crowded["detail"]


def test_input_that_expired_unread_is_reported_and_a_new_partition_is_read(broker, name):
    topic = f"{name}.readings"
    with broker.worker(name, *QUICK, "--at-least-once") as worker:
        worker.wait_ready()
        broker.produce(topic, [reading("a")])
        worker.wait_read(1)
        assert worker.stop() == 0
        broker.produce(topic, [reading("a"), reading("b"), reading("c"), reading("d")])
        deleted = broker.admin.delete_records([TopicPartition(topic, 0, 4)])
        [done.result() for done in deleted.values()]
        worker.start()
        worker.wait_read(2)
        assert worker.metric("airmend_expired_messages_total") == 3
        assert "the offsets 1 to 3 expired before they were read" in worker.log

        grown = broker.admin.create_partitions([NewPartitions(topic, 2)])
        grown[topic].result()
        broker.produce(topic, [reading("a"), reading("e")], partition=1)
        worker.wait_read(4)
        worker.wait_until(lambda: broker.committed(f"{name}.state", topic) == [5, 2])
    assert [record["station"] for record in broker.read(f"{name}.records")] == ["a", "d", "e"]
    [lost] = broker.read(f"{name}.rejects")
    assert (lost["reason"], lost["offset"]) == ("lost", 1)
