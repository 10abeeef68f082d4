"""Shards with their restaters around a records topic in memory, and the table that they should end with."""

import json
from collections import Counter, deque

import numpy as np
from replays import LATER, START

from airmend.batch.restatement.companion_log import log_messages
from airmend.batch.restatement.restater import Restater
from airmend.engine.batches import HOUR_S, NEVER, Readings, Records, hour_of
from airmend.engine.engine import Engine, EngineSettings
from airmend.kafka.encoding import frame_messages, record_messages
from airmend.outputs.pipeline import Pipeline
from airmend_models.pollutants import POLLUTANTS

# Intervals are scaled by trials that each engine runs for itself.
UNCOMPARED = {"revision": None, "lower": None, "upper": None}


def at(hour):
    return (START + hour) * HOUR_S


def retracted(batch):
    return batch._replace(valid=~batch.valid)


def joined(*batches):
    batch = Readings(*map(np.concatenate, zip(*batches, strict=True)))
    return batch.select(batch.time.argsort(kind="stable"))


def assert_same(service, expected):
    """But for the open day's live fills, which its close corrects."""
    ours, theirs = service.table(), expected.table()
    last_day = max(time for _, time in theirs)[:10]
    wrong = [(ours.get(key), one) for key, one in theirs.items() if ours.get(key) != one and key[1] < last_day]
    assert not wrong, f"{len(wrong)} differ, from {wrong[0]} to {wrong[-1]}"
    assert ours.keys() == theirs.keys()
    assert not service.repeats()


class Shard:
    def __init__(self, service, number):
        self.service, self.number, self.changelog = service, number, []
        self.restart()

    def restart(self):
        settings = EngineSettings(shard=self.number, shards=self.service.shard_count, **self.service.settings)
        self.engine = Engine(self.service.profile, settings)
        self.pipeline = Pipeline(self.engine)
        for entry in self.changelog:
            self.engine.state.apply(entry)
        self.changelog = list(self.engine.state.snapshot())
        self.engine.state.track_changes()
        self.restater = Restater(self.pipeline)

    def commit(self, records, days=None):
        service, state = self.service, self.engine.state
        derived = self.pipeline.follow(records, service.now)
        service.records += record_messages("", records, self.engine.profile.version, state.pollutant).values
        for frame in (days, derived.days):
            service.days += [] if frame is None else frame_messages("", frame).values
        self.changelog.append(changes := state.changes())
        service.companions += log_messages(state, changes, service.now).values()

    def close_hours(self):
        while (records := self.engine.advance(self.service.now)) is not None:
            self.commit(records)

    def take_turn(self):
        """Whether it published anything."""
        if (wanted := self.restater.wanted) and not wanted.complete:
            topics = {
                "records": self.service.records,
                "daily": self.service.days,
                "companions": self.service.companions,
            }
            for role in filter(topics.get, wanted.roles):
                wanted.take(role, topics[role])
            wanted.expired_until, wanted.complete = self.service.expired_until, True
        if piece := self.restater.advance(self.service.now, may_begin=True):
            self.commit(piece.records, piece.days)
            self.close_hours()
        return bool(piece and len(piece.records.time))

    def is_done(self):
        return not self.restater.busy and not any(self.engine.state.corrections.count_waiting())


class Service:
    def __init__(self, profile, stations=(), shards=1, **settings):
        self.profile, self.shard_count, self.settings = profile, shards, settings
        self.records, self.days, self.expired_until, self.now = [], [], NEVER, LATER
        self.companions = []
        self.shards = [Shard(self, number) for number in range(shards)]
        self.describe(*stations)

    def describe(self, *stations):
        for shard in self.shards:
            assert not shard.engine.describe(stations)
            shard.commit(Records.join([]))
            shard.close_hours()
        return self

    def send(self, batch, shards=None, **companions):
        self.now += 10
        for shard in shards or self.shards:
            for name, others in companions.items():
                assert not shard.engine.accept_companions(POLLUTANTS[name], others, self.now)
            accepted = shard.engine.accept(batch, self.now)
            assert not accepted.refused
            shard.engine.state.corrections.note_sent(self.now)
            shard.commit(accepted.records)
            shard.close_hours()
        return self

    def restate(self, kill_after=()):
        """Lets each shard work until it is done or must wait. It is restarted after the given pieces of its output."""
        pieces, waiting = Counter(), deque(self.shards)
        for _ in range(10_000):
            if not (waiting := deque(shard for shard in waiting if not shard.is_done())):
                return self
            shard = waiting[0]
            self.now += 0.01 if shard.restater.busy else 1
            if shard.take_turn():
                pieces[shard] += 1
                if pieces[shard] in kill_after:
                    shard.restart()
            assert not shard.pipeline.restated.failures
            if shard.pipeline.restated.waiting_for and not shard.restater.busy:
                waiting.rotate()
        raise AssertionError(waiting[0].pipeline.restated)

    def expire(self, until_hour):
        def hour(record):
            return hour_of(np.datetime64(json.loads(record)["time"][:-1], "s").astype(int))

        self.records, self.expired_until = [one for one in self.records if hour(one) > until_hour], until_hour
        return self

    def table(self):
        """The highest revision of each record and daily mean."""
        messages = sorted(map(json.loads, self.records + self.days), key=lambda message: message["revision"])
        return {(one["station"], one.get("time") or one["date"]): one | UNCOMPARED for one in messages}

    def repeats(self):
        """The messages that say just what the one before them for their key did."""
        last, found = {}, []
        for message in map(json.loads, self.records + self.days):
            key, said = (message["station"], message.get("time") or message["date"]), message | {"revision": None}
            found += [message] * (last.get(key) == said)
            last[key] = said
        return found
