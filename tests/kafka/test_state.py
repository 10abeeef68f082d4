"""The stored state: its format, its size, and what happens when it is wrong."""

import gzip
import itertools
import json
import pickle

import msgspec
import numpy as np
import pytest
import rigged
import stored_state
from brokers import QUICK, histories, last_records

from airmend.cli.demo.network import FIRST_HOUR, SimulatedNetwork
from airmend.engine.batches import HOUR_S
from airmend.kafka import changelog
from airmend.kafka.changelog import Changelog, Checkpoint
from airmend.kafka.group import share_out
from airmend_models.errors import AirmendError

COMPACT = {"cleanup.policy": "compact"}
# Random bytes do not compress, so this takes several messages.
LARGE = {"noise": np.random.default_rng(0).integers(256, size=1_200_000, dtype=np.uint8)}
SMALL = {"cells": np.array([[(1.5, 2)]], [("a", "<f8"), ("b", "u1")]), "none": np.empty((0, 3))}


def at(offset):
    return Checkpoint("readings", {0: offset}, 1)


def written():
    """Two generations, each with a step after its snapshot, as (key, value) in the order of the topic."""
    writer = Changelog("state", 0)
    parts = [*writer.snapshot([SMALL], at(1)), writer.append(SMALL, at(2))]
    parts += [*writer.snapshot([LARGE, SMALL], at(2)), writer.append(LARGE, at(3))]
    return [message for part in parts for message in zip(part.keys, part.values, strict=True)]


def loaded(messages):
    """A changelog that has replayed them, and its entries."""
    reader = Changelog("state", 0)
    return reader, list(reader.replay(dict(messages)))


def test_entries_come_back_exactly_from_messages_under_the_size_limit():
    reader, entries = loaded(written())
    assert reader.checkpoint == at(3)
    for entry, original in zip(filter(None, entries), [LARGE, SMALL, LARGE], strict=True):
        assert entry.keys() == original.keys()
        for name, array in entry.items():
            np.testing.assert_array_equal(array, original[name], strict=True)
    assert max(len(value or b"") for _, value in written()) < 512 * 1024


def test_a_write_cut_short_anywhere_leaves_a_whole_state_and_no_litter():
    messages, offsets = written(), []
    for count in range(len(messages) + 1):
        reader, _ = loaded(messages[:count])
        offsets.append(reader.checkpoint.positions[0] if reader.checkpoint else 0)
        topic = dict(messages[:count])
        for part in reader.snapshot([], at(9)):
            topic.update(zip(part.keys, part.values, strict=True))
        reader, entries = loaded(topic.items())
        assert (entries, reader.checkpoint) == ([{}], at(9))
        assert sum(value is not None for value in topic.values()) == 1
    assert offsets == sorted(offsets)
    assert set(offsets) == {0, 1, 2, 3}


def test_a_step_in_the_midst_of_a_snapshot_survives_whether_or_not_that_is_finished():
    writer, step = Changelog("state", 0), {"step": np.ones(1)}
    parts = [*writer.snapshot([SMALL], at(1))]
    snapshot = writer.snapshot([{"first": np.ones(1)}, {"second": np.ones(1)}], at(1))
    parts += [next(snapshot), writer.append(step, at(2)), *snapshot]

    def recovered(count):
        reader, entries = loaded(one for part in parts[:count] for one in zip(part.keys, part.values, strict=True))
        return [name for entry in entries for name in entry], reader.checkpoint

    assert recovered(-3) == recovered(-2) == ([*SMALL, "step"], at(2))
    assert recovered(-1) == recovered(None) == (["first", "step", "second"], at(2))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda topic: {b"1/1": None}, "1/1 is missing"),
        (lambda topic: {b"1/1": topic[b"1/1"][:-1]}, "fails its checksum"),
        (lambda topic: {b"1/1": topic[b"1/0"]}, "fails its checksum"),
        (lambda topic: {b"1/4": None, b"1/7": None}, "no snapshot is complete"),
        (lambda topic: {b"1/1": pickle.dumps(SMALL)}, "is not airmend's"),
        (lambda topic: {b"": b"junk"}, "is not airmend's"),
        (lambda topic: {b"1/1": changelog.MAGIC + b"\x00\x09" + topic[b"1/1"][6:]}, "version 9, newer than"),
    ],
)
def test_damage_is_reported(change, words):
    messages = written()
    with pytest.raises(AirmendError, match=words):
        loaded([*messages, *change(dict(messages)).items()])


def test_a_worker_refuses_damaged_state_and_leaves_it_alone(broker, name):
    broker.create(f"{name}.state", settings=COMPACT)
    broker.produce(f"{name}.state", [b"junk"], keys=[b"0/0"])
    with broker.worker(name) as worker:
        assert f"the state in {name}.state, partition 0, is damaged" in worker.refusal()
    assert broker.ends(f"{name}.state") == [1]


@pytest.mark.parametrize("version", range(1, changelog.VERSION + 1))
def test_a_worker_takes_over_from_each_version_under_another_profile_and_publishes_nothing_twice(broker, version):
    """The state and the output were written with `paper`, and their readings are gone."""
    stored, earlier = (msgspec.msgpack.decode(file.read_bytes()) for file in stored_state.files(version))
    assert {changelog.HEADER.unpack_from(value)[1] for _, value in stored} == {version}
    name, network = stored_state.name_of(version), stored_state.network()
    before = network.take(stored_state.HOURS).readings()
    broker.create(f"{name}.state", settings=COMPACT)
    broker.produce(f"{name}.state", [value for _, value in stored], keys=[key for key, _ in stored])
    broker.create(f"{name}.readings")
    broker.produce(f"{name}.readings", [b"already read"] * (len(network.ids) + len(before.time)))
    after, silent = network.take(20).readings(), before.station[-1]
    after = after.select(after.station != silent)
    broker.send(f"{name}.readings", before.select(slice(-100, None)))
    first_half = after.time < (network.next_hour - 10) * HOUR_S
    broker.send(f"{name}.readings", after.select(first_half))
    with broker.worker(name, *QUICK, "--grace", 600, "--alert-max-age", "inf") as worker:
        worker.wait_closed(network.next_hour - 12)
        assert worker.metric('airmend_readings_total{outcome="repeat"') == 100
        worker.kill()  # the next start reads this version's entries after the older one's
        broker.send(f"{name}.readings", after.select(~first_half))
        worker.start()
        worker.wait_closed(network.next_hour - 2)
        assert worker.stop() == 0
    assert not broker.read(f"{name}.rejects")
    earlier = {role: list(map(json.loads, gzip.decompress(lines).splitlines())) for role, lines in earlier.items()}
    records, alerts, daily = (broker.read(f"{name}.{role}") for role in ("records", "alerts", "daily"))

    for history in histories(earlier["records"] + records).values():
        assert all(a != b for a, b in itertools.pairwise(history))
    observed = [(one["station"], one["time"]) for one in earlier["records"] + records if one["status"] == "observed"]
    assert len(observed) == len(set(observed)) == len(before.time) + len(after.time)
    live = [(one["station"], one["time"]) for one in earlier["records"] + records if is_live_fill(one)]
    assert len(live) == len(set(live))
    assert daily
    assert not last_records(daily).keys() & last_records(earlier["daily"]).keys()
    said = sorted(earlier["alerts"] + alerts, key=lambda alert: alert["id"])
    said = [(alert["id"], alert["state"], alert["time"], alert["band"]) for alert in said]
    assert all(a != b for a, b in itertools.pairwise(said))
    firing = {}  # an alert that was open at the handover goes on under its id
    for alert in earlier["alerts"] + alerts:
        about = alert["kind"], alert["station"]
        assert firing.setdefault(about, alert["id"]) == alert["id"]
        if alert["state"] == "resolved":
            del firing[about]
    assert {alert["id"] for alert in alerts} & {alert["id"] for alert in earlier["alerts"]}

    fills = [record for record in records if record["station"] == silent and is_live_fill(record)]
    assert [(fill["gap_hours"], fill["model"][:7]) for fill in fills[:2]] == [(1, "learned"), (2, "learned")]
    assert all(fill["neighbours"] for fill in fills)


def is_live_fill(record):
    return (record["status"], record["stage"]) == ("filled", "live")


def generations(broker, name, deleted):
    last = {message.key(): message.value() for message in broker.messages(f"{name}.state")}
    return {key.split(b"/")[0] for key, value in last.items() if (value is None) == deleted}


def test_the_topic_stays_small_and_restarts_change_no_record(broker, name, tmp_path):
    network, topic = SimulatedNetwork(10, seed=3), f"{name}.readings"
    broker.create(topic)
    broker.send(topic, network.stations())
    with (
        broker.worker(name, *QUICK, program=rigged.program(tmp_path)) as worker,
        broker.worker(f"{name}-steady", *QUICK, "--readings-topic", topic) as steady,
    ):
        for day in range(1, 21):
            broker.send(topic, network.take(24).readings())
            worker.wait_closed(FIRST_HOUR + 24 * day - 2)
            if day == 12:
                assert worker.stop() == 0
                worker.start()
        steady.wait_closed(FIRST_HOUR + 24 * 20 - 2)
        worker.wait_until(lambda: len(generations(broker, name, deleted=False)) == 1)  # no snapshot is under way
        assert [worker.stop(), steady.stop()] == [0, 0]
    assert histories(broker.read(f"{name}.records")) == histories(broker.read(f"{name}-steady.records"))
    assert last_records(broker.read(f"{name}.daily")) == last_records(broker.read(f"{name}-steady.daily"))
    assert len(generations(broker, name, deleted=True)) >= 3


@pytest.mark.parametrize(
    ("held", "shares"),
    [
        ({"a": [], "b": [0]}, {"a": [], "b": [0]}),
        ({"a": [], "b": [0, 1, 2]}, {"a": [2], "b": [0, 1]}),
        ({"a": [1], "b": [1], "c": [0]}, {"a": [1], "b": [], "c": [0]}),
        ({"a": [2], "b": []}, {"a": [2, 0], "b": [1]}),
    ],
)
def test_shards_move_only_to_even_out(held, shares):
    assert share_out(sum(map(len, shares.values())), held) == shares
