"""One step of a shard, with no I/O: fetched messages go in, and what to commit comes out."""

import math
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
from aiokafka import ConsumerRecord

from airmend.batch.restatement.requests import Request
from airmend.engine.stations import stable_key
from airmend.inputs.messages import Decoded, Part, decode
from airmend.kafka.encoding import Reject, reject
from airmend.kafka.filler import Filler, Output
from airmend.kafka.quarantine import Quarantine
from airmend.kafka.reader import Fetched
from airmend.kafka.settings import WorkerSettings
from airmend.outputs.monitoring.metrics import Metrics
from airmend_models.arrays import Array
from airmend_models.pollutants import DEFAULT_POLLUTANT

LOG_APPEND_TIME = 1  # the type of a timestamp that the broker gave
CRASH = "crash", "airmend fails on this message; the worker's log says how"
# One pollutant's engine may refuse, or fail on, a message that another's has taken.
OF_AN_ENGINE = "refused", "crash"
Faults = dict[int, tuple[str, str]]  # a reason and a detail, by the position of their message


class Step(NamedTuple):
    outputs: dict[Filler, Output]  # of those that had something to do
    rejects: list[Reject]


class Stepper:
    """Decodes each message once for all pollutants, and rejects it at most once."""

    def __init__(
        self,
        shard: int,
        settings: WorkerSettings,
        quarantine: Quarantine,
        metrics: Metrics,
        answered: dict[int, int],
    ) -> None:
        """The messages before the offsets `answered` have been read for some pollutant, and so have their rejects."""
        self._shard, self._settings, self._source = shard, settings, settings.cluster.topic("readings")
        self._quarantine, self._metrics, self._answered = quarantine, metrics, answered

    def step(self, fillers: list[Filler], partitions: list[int], answers: list[Fetched]) -> Step | None:
        """None if there was nothing to do."""
        now, may_close = time.time(), not (self._quarantine.wary and answers)
        rejects = [
            reject("lost", _about(fillers, str(one.lost)), (self._source, one.partition, one.lost.first))
            for one in answers
            if one.lost
        ]
        hours = dict.fromkeys(fillers, [np.empty(0, int)] * len(answers))
        with ExitStack() as locks:
            for filler in fillers:
                locks.enter_context(filler.pipeline.lock)
                filler.begin_step(now)
            if messages := [message for fetched in answers for message in fetched.messages]:
                with self._metrics.step_seconds.labels("readings").time():
                    decoded, faults = self._decode(messages, now)
                    faults = _take_in(fillers, decoded, now) | faults
                    rejects += self._answer(fillers, messages, faults)
                for filler in fillers:
                    filler.note_sent(answers)
                    hours[filler] = _hours_by_answer(decoded.of(filler.pollutant), answers)
            outputs = {
                filler: output
                for filler in fillers
                if (output := filler.end_step(partitions, answers, hours[filler], now, may_close=may_close))
            }
        for one in answers:  # a topic that was cut is read from its start again
            furthest = 0 if one.position < one.start else self._answered.get(one.partition, 0)
            self._answered[one.partition] = max(furthest, one.position)
        return Step(outputs, rejects) if outputs else None

    def _decode(self, messages: list[ConsumerRecord], now: float) -> tuple[Decoded, Faults]:
        shunned = self._quarantine.shunned
        crashes = {at: CRASH for at, one in enumerate(messages) if shunned and (one.partition, one.offset) in shunned}
        values = [None if at in crashes else message.value for at, message in enumerate(messages)]
        # The broker's time of arrival is the same for every shard, whenever it reads. A producer's may be anything.
        arrived = [one.timestamp / 1000 if one.timestamp_type == LOG_APPEND_TIME else now for one in messages]
        decoded = decode(values, np.array(arrived), self._settings.reading)
        return decoded, {fault.position: (fault.reason, fault.detail) for fault in decoded.rejects} | crashes

    def _answer(self, fillers: list[Filler], messages: list[ConsumerRecord], faults: Faults) -> list[Reject]:
        """This shard's rejects. A message that is no reading may also be a request of `airmend restate`."""
        rejects = []
        for at, (reason, detail) in sorted(faults.items()):
            one = messages[at]
            is_news = one.offset >= self._answered.get(one.partition, 0) or reason in OF_AN_ENGINE
            if reason != "crash" and (request := Request.read(one.value)):
                for filler in fillers if request.name == self._settings.cluster.name else ():
                    filler.restater.take(request)
            elif is_news and self._answering_shard(reason, one.value) == self._shard:
                rejects.append(reject(reason, detail, (self._source, one.partition, one.offset), one.key, one.value))
        return rejects

    def _answering_shard(self, reason: str, value: bytes | None) -> int:
        """Where shards can differ, the one that would have published the record publishes the reject."""
        if reason in ("crash", "future") and self._settings.shards > 1:
            with suppress(Exception):  # it names no station, or every shard fails on decoding it
                decoded = decode([value], math.inf, self._settings.reading)
                named = [part.samples.station[0] for part in decoded.parts.values()]
                named += [station.id for _, station in decoded.stations]
                return stable_key(named[0]) % self._settings.shards
        return 0


def _take_in(fillers: list[Filler], decoded: Decoded, now: float) -> Faults:
    """Readings and descriptions reach every engine. Returns what any of them refuses."""
    refusers: dict[int, dict[str, list[Filler]]] = {}  # by the message's position, and the engine's words
    for described, parts in decoded.runs():
        for filler in fillers:
            for at, why in filler.take(described, parts, now).items():
                refusers.setdefault(at, {}).setdefault(why, []).append(filler)
    return {at: ("refused", "; ".join(_about(who, why) for why, who in said.items())) for at, said in refusers.items()}


def _about(fillers: list[Filler], detail: str) -> str:
    """Other pollutants may have taken the same message."""
    pollutants = [filler.pollutant for filler in fillers]
    return detail if pollutants == [DEFAULT_POLLUTANT] else f"{', '.join(one.label for one in pollutants)}: {detail}"


def _hours_by_answer(part: Part, answers: list[Fetched]) -> list[Array]:
    ends = np.cumsum([len(fetched.messages) for fetched in answers])
    return np.split(part.samples.hours(), part.positions.searchsorted(ends[:-1]))
