"""Replays a network through workers that are killed, paused and refused, and compares it with a quiet replay."""

import itertools
import json
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack

import numpy as np
import rigged
from brokers import QUICK, histories, last_records, wait_for

from airmend.engine.batches import HOUR_S, Readings
from airmend.inputs.messages import encode

SHARDS = 2
TRAPS = ("in-transaction", "after-commit", "in-snapshot", "in-recovery")
# Each kind of fault, as often as it comes in a round.
ROUND = (*TRAPS * 2, *["kill"] * 3, *["pause", "refuse", "join", "leave"] * 2, "broker")
# Late readings have all come this long before the end, so that the days they belong to are closed again.
QUIET_HOURS = 30


def untidy(readings, seed):
    """The readings in an order of arrival in which 3% are up to two days late, and 1% come first with a wrong value."""
    rng, hour = np.random.default_rng(seed), readings.time / HOUR_S
    movable = (hour > hour.min() + 24) & (hour < hour.max() - QUIET_HOURS - 48)
    draw = np.where(movable, rng.random(len(hour)), 1)
    wrong = readings.select(draw < 0.01)
    wrong = wrong._replace(value=wrong.value + 7)
    arrival = np.append(hour + (draw < 0.04) * rng.integers(1, 48, len(hour)), wrong.time / HOUR_S)
    return Readings(*map(np.append, readings, wrong)).select(arrival.argsort(kind="stable"))


class FaultRun:
    def __init__(self, broker, folder, stations, readings, seed, *options):
        self.broker, self.folder, self.stations, self.random = broker, folder, stations, random.Random(seed)
        self.options = (*QUICK, "--alert-max-age", "inf", "--retire-after", 30, *options)
        # Which live fills are made depends on what is late. A jump in time closes the last days, which settles them.
        self.last_closed = readings.time.max() // HOUR_S + 40 * 24
        first = readings.select(np.unique(readings.station, return_index=True)[1])
        # The hours that it jumps over are all published before the second hour after it closes.
        jump = [
            first._replace(time=np.full_like(first.time, (self.last_closed + hours) * HOUR_S)) for hours in (-1, 0, 1)
        ]
        arrived = Readings(*map(np.concatenate, zip(untidy(readings, seed), *jump, strict=True)))
        self.messages = list(zip(arrived.station, encode(arrived), strict=True))
        for at in range(len(self.messages) - 50, 0, -500):
            self.messages.insert(at, ("junk", b"junk %d" % at))
        self.workers, self.stack, self.done = [], ExitStack(), Counter()

    def run(self, faults, shuffled=True):
        """Causes these faults, with readings flowing. Raises AssertionError on any difference."""
        faults = self.random.sample(faults, len(faults)) if shuffled else faults
        for name in ("quiet", "faults"):
            self.broker.create(f"{name}.readings", 4)
            self.broker.send(f"{name}.readings", self.stations)
        self._produce("quiet", self.messages)
        # Traps spring only on work, so they get as many helpings as they need, and the rest goes in at the end.
        self._unsent, self._helping = iter(self.messages), int(len(self.messages) / (1.3 * len(faults) + 10))
        with self.stack:
            with self.broker.worker("quiet", *self.options) as quiet:
                quiet.wait_closed(self.last_closed)
                assert quiet.stop() == 0
            self._join()
            self._feed()
            for fault in faults:
                self._settle()
                self._spring(fault) if fault in TRAPS else getattr(self, f"_{fault}")()
                self.done[fault] += 1
            self._produce("faults", list(self._unsent))
            self._settle()
            wait_for(lambda: [hour for one in self.workers for hour in one.closed()] == [self.last_closed] * SHARDS)
            assert [worker.stop() for worker in self.workers] == [0] * len(self.workers)
        return self._compare()

    def _produce(self, name, messages):
        self.broker.produce(f"{name}.readings", [value for _, value in messages], keys=[key for key, _ in messages])

    def _feed(self, share=1.0):
        self._produce("faults", list(itertools.islice(self._unsent, int(self._helping * share))))

    def _settle(self):
        """Replaces the dead, so that there is an owner and another, and waits until some shard is at work."""
        for worker in [worker for worker in self.workers if not worker.alive]:
            assert worker.process.returncode == -signal.SIGKILL, worker.log
            self.workers.remove(worker)
        while len(self.workers) < 2:
            self._start()
        wait_for(self._active)

    def _active(self):
        return [worker for worker in self.workers if worker.alive and worker.role == "active"]

    def _start(self):
        worker = self.broker.worker("faults", "--shards", SHARDS, *self.options, program=rigged.program(self.folder))
        self.workers.append(self.stack.enter_context(worker))
        return worker

    def _victim(self):
        """An owner, at some moment of its work on fresh readings."""
        victim = self.random.choice(wait_for(self._active))
        self._feed()
        time.sleep(self.random.uniform(0, 0.1))
        return victim

    def _spring(self, where):
        trap = self.folder / f"die-{where}"
        if where == "in-recovery":
            victim = self._victim()
            trap.touch()
            victim.kill()
            self._start()
            wait_for(lambda: not trap.exists())
        else:
            trap.touch()
            wait_for(lambda: self._feed(0.1) or not trap.exists())
        wait_for(lambda: sum(not worker.alive for worker in self.workers) > (where == "in-recovery"))

    def _kill(self):
        self._victim().kill()

    def _pause(self):
        """Until its shards have gone to the others."""
        victim = self._victim()
        victim.process.send_signal(signal.SIGSTOP)
        others = [worker for worker in self.workers if worker is not victim]
        wait_for(lambda: sum(len(worker.closed()) for worker in others) == SHARDS)
        self._feed(0.5)
        victim.process.send_signal(signal.SIGCONT)

    def _refuse(self):
        """One topic refuses every batch, while the others take theirs."""
        topic = self.random.choice(["faults.records", "faults.state"])

        def refusals():
            return sum(worker.log.count("MessageSizeTooLarge") for worker in self.workers)

        for worker in self.workers:  # one that started now would see the setting, and say so instead of trying
            worker.wait_ready()
        before = refusals()
        self.broker.configure(topic, "max.message.bytes", 80)
        wait_for(lambda: self._feed(0.2) or refusals() > before, every_s=0.3)
        self.broker.configure(topic, "max.message.bytes", 1024**2)

    def _join(self):
        worker = self._start()
        worker.wait_ready()
        self._feed()

    def _leave(self):
        victim = self._victim()
        assert victim.stop() == 0, victim.log
        self.workers.remove(victim)

    def _broker(self):
        for worker in self.workers:  # one that has not yet got in would stop with an error
            worker.wait_ready()
        self._victim()
        self.broker.kill()
        self.broker.start()

    def _compare(self):
        records, quiet = self.broker.read("faults.records"), self.broker.read("quiet.records")
        sent, junk = {}, []
        for _, value in self.messages:
            if value.startswith(b"junk"):
                junk.append(value.decode())
            else:
                reading = json.loads(value)
                sent.setdefault((reading["station"], reading["time"]), []).append(reading["pm25"])
        observed = {}
        for key, history in histories(records).items():
            assert all(a != b for a, b in itertools.pairwise(history)), f"a record of {key} is doubled: {history}"
            # A reading comes again only when its flags change.
            if values := [record["pm25"] for record in history if record["status"] == "observed"]:
                observed[key] = [value for value, _ in itertools.groupby(values)]
        assert observed == sent
        assert sorted(reject["value"] for reject in self.broker.read("faults.rejects")) == sorted(junk)
        alerts = sorted(self.broker.read("faults.alerts"), key=lambda alert: alert["id"])
        assert alerts
        assert all(a != b for a, b in itertools.pairwise(alerts)), "an alert is doubled"
        ours, theirs = last_records(records), last_records(quiet)
        different = [(ours.get(key), theirs.get(key)) for key in ours | theirs if ours.get(key) != theirs.get(key)]
        assert not different, f"{len(different)} of {len(theirs)} last records differ, such as {different[:3]}"
        aborted = len(self.broker.messages("faults.records", "read_uncommitted")) - len(records)
        counts = {"messages": len(self.messages), "records": len(records), "station-hours": len(ours)}
        return counts | {"alerts": len(alerts), "rejects": len(junk), "records in aborted transactions": aborted}
