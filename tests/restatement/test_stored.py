"""State of version 2 that holds a dated event, half an hour's samples, and a pending reading, span and request.

Later versions must go on reading it. `PYTHONPATH=tests python tests/restatement/test_stored.py` adds a new version's.
"""

import gzip
import json
from pathlib import Path

import msgspec
import stored_state
from replays import LATER, readings, town
from restatements import Service, at, joined, retracted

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
    """It had neither restatements nor long memory."""
    stored, output = (msgspec.msgpack.decode(file.read_bytes()) for file in stored_state.files(1))
    network, service = stored_state.network(), Service(load_profile())
    service.records, service.days = (gzip.decompress(output[role]).splitlines() for role in ("records", "daily"))
    [shard] = service.shards
    shard.changelog = list(Changelog("", 0).replay(dict(stored)))
    shard.restart()
    first, later = network.take(stored_state.HOURS).readings(), network.take(24 * 16).readings()
    correction = retracted(first.select(slice(80, 90)))
    ours = service.send(later).send(correction).restate().table()
    punctual = Service(service.profile, network.stations()).send(joined(first, later, correction)).table()
    old = [key for key in punctual if key[1] < "2025-01-12"]
    assert [ours[key]["pm25"] for key in old] == [punctual[key]["pm25"] for key in old]
    assert sum("retracted" in ours[key].get("flags", ()) for key in old) == 10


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
