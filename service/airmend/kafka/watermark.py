"""Says which hours the input partitions allow to close, and which partitions to read next.

The engine's clock says that an hour is due. It may close once each partition is past it, or has nothing more for it.
Each pollutant has a watermark of its own, which counts only that pollutant's readings.
Times here are seconds on a steady clock.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from airmend.engine.batches import FOREVER, NEVER
from airmend.kafka.reader import Fetched
from airmend_models.arrays import Array

WITNESSES = 8  # a partition has reached the hour that all but one of its last readings have, so no one stamp decides
# A partition that keeps bringing readings for due hours, but gets no further, holds them this many settle times.
PATIENCE = 4
# How far reading runs ahead of closing in a backlog: as many hours as hold about this many readings.
LEAD_READINGS = 75_000
MIN_LEAD_HOURS = 4


class Partition:
    def __init__(self) -> None:
        self.reached = self._furthest = NEVER
        self.backlog = 1
        self._hours = np.full(WITNESSES, NEVER)
        self._goal, self._goal_seen_at = -1, -math.inf  # an end offset that the reader has yet to pass
        self._drained_at = self._needed_at = self._progress_at = -math.inf

    def note(self, fetched: Fetched, hours: Array, due: int, now: float) -> float:
        """Takes in a fetch and its open hours. Returns the time since when it is known to have been in the topic."""
        known_at = self._goal_seen_at if fetched.position <= self._goal else now
        self.backlog = max(0, fetched.readable - fetched.position)
        if fetched.position >= fetched.end:
            self._drained_at = fetched.asked_at
        elif not self.backlog and fetched.position >= self._goal:  # there is always some transaction open
            self._drained_at = self._goal_seen_at
        if fetched.position >= self._goal:
            self._goal, self._goal_seen_at = fetched.end, now
        if len(hours):
            self._hours = np.append(self._hours, hours[-WITNESSES:])[-WITNESSES:]
            self.reached = int(np.sort(self._hours)[1])
            if self.reached > self._furthest:
                self._furthest, self._progress_at = self.reached, now
            if hours.min() <= due:
                self._needed_at = now
        return known_at

    def finished_with(self, settle_s: float) -> float:
        """The partition has nothing more for hours that were due by this time."""
        if self._drained_at - self._needed_at >= settle_s:
            return self._drained_at - settle_s
        if self._drained_at - self._progress_at >= PATIENCE * settle_s:
            return self._drained_at - PATIENCE * settle_s
        return -math.inf


class Watermark:
    def __init__(self, settle_s: float, now: float) -> None:
        self._settle_s, self._newest_at, self._lead = settle_s, now, MIN_LEAD_HOURS
        self._partitions: defaultdict[int, Partition] = defaultdict(Partition)
        self._due_since: dict[float, int] = {}  # by time, the last hour that was due by then
        self._due = self._closed = self._through = NEVER

    @property
    def backlog(self) -> int:
        return sum(partition.backlog for partition in self._partitions.values())

    @property
    def has_readings(self) -> bool:
        return any(partition.reached > NEVER for partition in self._partitions.values())

    def note(self, fetched: Fetched, hours: Array, due: int, closed: int, now: float) -> None:
        """`hours` are those of the fetch's readings, which the engine has already accepted."""
        hours = hours[hours > closed]
        known_at = self._partitions[fetched.partition].note(fetched, hours, due, now)
        if len(hours):
            self._newest_at = max(self._newest_at, known_at)

    def through(self, partitions: Iterable[int], due: int, closed: int, stations: int) -> int:
        """The last hour that may close."""
        self._due, self._closed = due, closed
        self._lead = max(MIN_LEAD_HOURS, LEAD_READINGS // max(stations, 1))
        # An hour's wait counts from when the readings that made it due were in the topic, not from when we got to
        # them, so an idle partition holds up a long backlog only once.
        self._due_since = {since: hour for since, hour in self._due_since.items() if hour > closed}
        if due > max(self._due_since.values(), default=closed):
            self._due_since[self._newest_at] = due
        self._through = min((self._allowed_by(self._partitions[number]) for number in partitions), default=NEVER)
        return self._through

    def _allowed_by(self, partition: Partition) -> int:
        if partition.backlog:  # a slow provider's readings lie behind the others', so look ahead for them
            return partition.reached - 1 - self._lead
        finished = partition.finished_with(self._settle_s)
        return max([partition.reached - 1, *(due for since, due in self._due_since.items() if since <= finished)])

    def to_read(self, partitions: Iterable[int], busy: bool) -> list[int]:
        """Leaves out partitions that are far ahead of what holds the clock, whose readings would only pile up."""
        known = {number: self._partitions[number] for number in partitions}
        holds = [partition.reached - self._lead for partition in known.values() if partition.backlog]
        holds += [self._through] if self._due > self._through else []
        holds += [self._closed] if busy else []
        limit = max(min(holds, default=FOREVER), self._closed) + 2 * self._lead
        return [number for number, partition in known.items() if partition.reached <= limit]


def wanted_by(watermarks: Mapping[Watermark, bool], partitions: list[int]) -> list[int]:
    """The partitions to read for several pollutants, given whether each is busy.

    Whatever one of them waits for is read, or two could wait for each other. Only work in hand holds reading back.
    """
    wishes = [one.to_read(partitions, busy=False) for one in watermarks if one.has_readings]
    limits = [one.to_read(partitions, busy=True) for one, busy in watermarks.items() if busy]
    return sorted(set().union(*wishes or [partitions]).intersection(*limits))
