"""State of version 2 that holds a dated event, half an hour's samples, and a pending reading, span and request.

Later versions must go on reading it. `PYTHONPATH=tests python tests/restatement/test_stored.py` adds a new version's.
"""

import gzip
import json
from pathlib import Path

import msgspec
import stored_state
from replays import LATER, readings, town
from restatements import Service, assert_same, at, joined, retracted

from airmend.batch.restatement.requests import Request
from airmend.engine.batches import Station
from airmend.inputs.messages import decode
from airmend.kafka.changelog import VERSION, Changelog, Checkpoint
from airmend.outputs.records import time_text
from airmend_models.pollutants import PM25
from airmend_models.profiles import load_profile

HOURS = 24 * 11


def fixture(version):
    return Path(__file__).with_name(f"pending-version-{version}.msgpack")


def live_service():
    history = readings(*((station, hour, 20.0 + hour % 7) for hour in range(HOURS) for station in "AB"))
    return Service(load_profile("paper"), town(*"ABC")).send(history)


def send_samples(shard, minutes):
    messages = [{"station": "C", "time": time_text(at(HOURS) + 60 * minute), "pm25": minute} for minute in minutes]
    samples = decode([json.dumps(one | {"period": "15min"}).encode() for one in messages], LATER).of(PM25).samples
    shard.commit(shard.engine.accept_samples(samples, shard.service.now).records)


def test_pending_work_is_carried_on_from_version_2():
    service, stored = live_service(), dict(msgspec.msgpack.decode(fixture(2).read_bytes()))
    [shard] = service.shards
    shard.changelog = list(Changelog("", 0).replay(stored))
    shard.restart()
    shard.engine.resume(service.now)
    send_samples(shard, (30, 45))
    table = service.restate().send(readings(("B", HOURS + 1, 99.0))).table()
    assert table["A", time_text(at(5))]["pm25"] == 23.5
    assert table["C", time_text(at(HOURS))]["pm25"] == 22.5
    assert ("B", time_text(at(HOURS + 1))) not in table
    assert shard.engine.state.stations.life("B")[-1].reason == "calibration"
    assert table["B", time_text(at(8))]["flags"] == ["muted"]
    assert [(one.request, one.hours, one.hours_left) for one in shard.restater.progress()] == [("id", 24, 0)]


def test_hours_that_version_1_published_are_restated():
    """It had no restatements, nor long memory."""
    network, service = stored_state.network(), Service(load_profile("paper"))
    output, [shard] = msgspec.msgpack.decode(stored_state.OUTPUT.read_bytes()), service.shards
    service.records, service.days = (gzip.decompress(output[role]).split(b"\n") for role in ("records", "daily"))
    shard.changelog = list(Changelog("", 0).replay(dict(msgspec.msgpack.decode(stored_state.FILE.read_bytes()))))
    service.profile, service.now = load_profile(), max(json.loads(one)["revision"] for one in service.records) / 1e6
    shard.restart()
    first, later = network.take(stored_state.HOURS).readings(), network.take(24 * 16).readings()
    correction = retracted(first.select(slice(80, 90)))
    service.send(later).send(correction).restate()
    assert_same(service, Service(service.profile, network.stations()).send(joined(first, later, correction)))


if __name__ == "__main__":
    service = live_service().describe(Station("B", state="muted", since=at(8), until=at(9)))
    service.describe(Station("B", state="muted", since=at(HOURS + 1), reason="calibration"))
    send_samples(shard := service.shards[0], (0, 15))
    shard.restater.take(Request("id", "", at(24), at(48), ["A"]))
    service.send(readings(("A", 5, 23.5)))
    parts = Changelog("", 0).snapshot(shard.engine.state.snapshot(), Checkpoint("", {}, 1))
    messages = [message for part in parts for message in zip(part.keys, part.values, strict=True)]
    with fixture(VERSION).open("xb") as file:
        file.write(msgspec.msgpack.encode(messages))
