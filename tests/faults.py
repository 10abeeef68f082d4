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
from brokers import QUICK, assert_same, filling, histories, last_records, topic_of, wait_for

from airmend.engine.batches import HOUR_S, Readings
from airmend.inputs.messages import encode

SHARDS = 2
TRAPS = ("in-transaction", "after-commit", "in-snapshot", "in-recovery")
# Each kind of fault, as often as it comes in a round.
ROUND = (*TRAPS * 2, *["kill"] * 3, *["pause", "refuse", "join", "leave"] * 2, "broker")
# Late readings have all come this long before the end, so that the days they belong to are closed again.
QUIET_HOURS = 30
LAG_HOURS = 2
RETIRE_DAYS = 30


def untidy(readings, seed):
    """The readings, and the hour at which each arrives: 3% are up to two days late, and 1% first have a wrong value."""
    rng, hour = np.random.default_rng(seed), readings.time / HOUR_S
    movable = (hour > hour.min() + 24) & (hour < hour.max() - QUIET_HOURS - 48)
    draw = np.where(movable, rng.random(len(hour)), 1)
    wrong = readings.select(draw < 0.01)
    wrong = wrong._replace(value=wrong.value + 7)
    arrival = np.append(hour + (draw < 0.04) * rng.integers(1, 48, len(hour)), wrong.time / HOUR_S)
    return Readings(*map(np.append, readings, wrong)), arrival


class FaultRun:
    def __init__(self, broker, folder, stations, readings, seed, *options):
        """`readings` are by pollutant. Each is sent in messages of its own, and LAG_HOURS after the one before."""
        self.broker, self.folder, self.stations, self.random = broker, folder, stations, random.Random(seed)
        self.pollutants, self.engines = list(readings), SHARDS * len(readings)
        self.options = (*QUICK, "--alert-max-age", "inf", "--retire-after", RETIRE_DAYS, *filling(readings), *options)
        # Which live fills are made depends on what is late. A jump in time closes the last days, which settles them.
        self.last_closed = max(some.time.max() for some in readings.values()) // HOUR_S + 40 * 24
        timed = []
        for number, (pollutant, some) in enumerate(readings.items()):
            first = some.select(np.unique(some.station, return_index=True)[1])
            # The hours that it jumps over are all published before the second hour after it closes.
            hours = self.last_closed + np.array([-1, 0, 1])
            jump = [
                (first._replace(time=np.full_like(first.time, hour * HOUR_S)), np.full(len(first.time), hour))
                for hour in hours
            ]
            for sent, arrival in (untidy(some, seed + number), *jump):
                timed += zip(arrival + number * LAG_HOURS, sent.station, encode(sent, pollutant), strict=True)
        self.messages = [(station, message) for _, station, message in sorted(timed, key=lambda one: one[0])]
        for at in range(len(self.messages) - 50, 0, -500):
            self.messages.insert(at, ("junk", b"junk %d" % at))
        self.workers, self.stack, self.done = [], ExitStack(), Counter()

    def run(self, faults, shuffled=True):
        """Causes these faults, with readings flowing. Raises AssertionError on any difference."""
        faults = self.random.sample(faults, len(faults)) if shuffled else faults
        self._run_undisturbed()
        self._begin("faults")
        # Traps spring only on work, so they get as many helpings as they need, and the rest goes in at the end.
        self._unsent, self._helping = iter(self.messages), int(len(self.messages) / (1.3 * len(faults) + 10))
        with self.stack:
            self._join()
            self._feed()
            for fault in faults:
                self._settle()
                self._spring(fault) if fault in TRAPS else getattr(self, f"_{fault}")()
                self.done[fault] += 1
            self._produce("faults", list(self._unsent))
            self._settle()
            wait_for(
                lambda: [hour for one in self.workers for hour in one.closed()] == [self.last_closed] * self.engines
            )
            assert [worker.stop() for worker in self.workers] == [0] * len(self.workers)
        return self._compare()

    def _run_undisturbed(self):
        self._begin("quiet")
        self._produce("quiet", self.messages)
        with self.broker.worker("quiet", *self.options) as quiet:
            quiet.wait_until(lambda: quiet.closed() == [self.last_closed] * len(self.pollutants))
            assert quiet.stop() == 0

    def _begin(self, name):
        self.broker.create(f"{name}.readings", 4)
        self.broker.send(f"{name}.readings", self.stations)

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
        wait_for(lambda: sum(len(worker.closed()) for worker in others) == self.engines)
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
        junk = [value.decode() for _, value in self.messages if value.startswith(b"junk")]
        assert sorted(reject["value"] for reject in self.broker.read("faults.rejects")) == sorted(junk)
        alerts = sorted(self.broker.read("faults.alerts"), key=lambda alert: alert["id"])
        assert alerts
        assert all(a != b for a, b in itertools.pairwise(alerts)), "an alert is doubled"
        counts = Counter({"messages": len(self.messages), "alerts": len(alerts), "rejects": len(junk)})
        readings = [json.loads(value) for _, value in self.messages if not value.startswith(b"junk")]
        for pollutant in self.pollutants:
            counts.update(self._compare_records(pollutant, [one for one in readings if pollutant.name in one]))
        return counts

    def _compare_records(self, pollutant, readings):
        records, sent = self.broker.read(topic := topic_of("faults", pollutant)), {}
        for reading in readings:
            sent.setdefault((reading["station"], reading["time"]), []).append(reading[pollutant.name])
        observed = {}
        for key, history in histories(records).items():
            assert all(a != b for a, b in itertools.pairwise(history)), f"a record of {key} is doubled: {history}"
            # A reading comes again only when its flags change.
            if values := [record[pollutant.name] for record in history if record["status"] == "observed"]:
                observed[key] = [value for value, _ in itertools.groupby(values)]
        assert observed == sent
        self._check_last(pollutant, ours := last_records(records))
        aborted = len(self.broker.messages(topic, "read_uncommitted")) - len(records)
        return {"records": len(records), "station-hours": len(ours), "records in aborted transactions": aborted}

    def _check_last(self, pollutant, ours):
        assert_same(ours, last_records(self.broker.read(topic_of("quiet", pollutant))))
