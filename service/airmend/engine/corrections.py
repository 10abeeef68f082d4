"""What is waiting to be restated: readings that came too late for the day close, and spans of hours."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

import msgspec
import numpy as np

from airmend.engine.batches import Entry, Readings
from airmend.engine.past import REFIT_HOURS
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import LOOKBACK_HOURS, Array
from airmend_models.memory import MEMORY_HOURS
from airmend_models.pollutants import Pollutant

# Day closes take care of what changes in the last hours. Anything older is restated.
RECENT_HOURS = 6 * 24
# A reading bears on the fills of so many hours before it, and of so many after it.
REACH_BACK_HOURS, REACH_ON_HOURS = RECENT_HOURS, LOOKBACK_HOURS
# Through long memory it reaches further: it leaves the window, is fitted to for months, and the last such fit is used.
REMEMBERED_HOURS = WINDOW_HOURS + MEMORY_HOURS + REFIT_HOURS
MOST_READINGS = 20_000_000
READING = np.dtype([("station", "<i4"), ("time", "<i8"), ("value", "<f8"), ("valid", "?")])


class Span(NamedTuple):
    """A station's hours that are to be estimated again."""

    station: str
    first: int
    last: int
    spreads: bool = True  # to the stations that it bears on
    request: str | None = None  # of `airmend restate`
    remembered: bool = False  # the change is in long memory, which holds nothing of other instruments

    @staticmethod
    def around(station: str, first: int, last: int, *, remembered: bool = True) -> "Span":
        """All that a change in these hours bears on."""
        reach = REMEMBERED_HOURS if remembered else REACH_ON_HOURS
        return Span(station, first - REACH_BACK_HOURS, last + reach, remembered=remembered)


class OldReadings(NamedTuple):
    """Readings that came together, in little room."""

    ids: list[str]
    rows: Array  # READING, with positions in `ids`
    applied: bool  # they were in time to be stored and published, but not for the fills around them
    companion: str | None = None  # their pollutant's name, if it is not the one that is filled

    @staticmethod
    def of(readings: Readings, applied: bool, companion: str | None = None) -> "OldReadings":
        places = {station: place for place, station in enumerate(dict.fromkeys(readings.station))}
        rows = np.empty(len(readings.time), READING)
        rows["station"] = np.fromiter(map(places.__getitem__, readings.station), np.int32, len(rows))
        rows["time"], rows["value"], rows["valid"] = readings.time, readings.value, readings.valid
        return OldReadings(list(places), rows, applied, companion)


class Progress(msgspec.Struct, frozen=True):
    """How far one shard is with one pollutant of a request of `airmend restate`."""

    request: str
    shard: int
    shards: int
    hours: int  # station-hours to estimate again
    unknown: list[str]  # stations that were asked for and have never been heard of
    hours_left: int = 0
    records: int = 0  # published so far
    daily_means: int = 0
    not_done: int = 0
    waiting_for: str | None = None
    pollutant: str = ""
    pollutants: int = 1  # how many the shard fills, each of which answers


class Queue(msgspec.Struct):
    """Batches of readings are numbered as they come."""

    first: int = 0  # the earlier ones are done with
    compared: int = 0  # the earlier ones have been compared with the records, and have their spans
    next: int = 0
    sent_from: float | None = None  # when the first that is not yet compared was sent
    requests: tuple[Progress, ...] = ()


class Corrections:
    def __init__(self) -> None:
        self.spans: Sequence[Span] = ()
        self.additions = 0  # how often spans have been added since this engine started
        self._queue = Queue()
        self._batches: dict[int, OldReadings] = {}
        self.track_changes()

    @property
    def requests(self) -> tuple[Progress, ...]:
        return self._queue.requests

    @requests.setter
    def requests(self, requests: Iterable[Progress]) -> None:
        self._queue.requests = tuple(requests)

    @property
    def first_batch(self) -> int:
        return self._queue.first

    @property
    def next_batch(self) -> int:
        return self._queue.next

    @property
    def compared_until(self) -> int:
        return self._queue.compared

    def count_waiting(self) -> tuple[int, int]:
        """Batches of readings, and spans."""
        return self._queue.next - self._queue.compared, len(self.spans)

    def compared(self) -> list[OldReadings]:
        return [self._batches[number] for number in range(self._queue.first, self._queue.compared)]

    def uncompared(self) -> list[OldReadings]:
        return [self._batches[number] for number in range(self._queue.compared, self._queue.next)]

    def has_room(self) -> bool:
        return sum(len(batch.rows) for batch in self._batches.values()) < MOST_READINGS

    def add_readings(self, readings: Readings, *, applied: bool) -> None:
        self._add(OldReadings.of(readings, applied))

    def add_companions(self, pollutant: Pollutant, readings: Readings, *, applied: bool = False) -> None:
        self._add(OldReadings.of(readings, applied, pollutant.name))

    def add_spans(self, spans: Iterable[Span]) -> None:
        if spans := list(spans):
            self.spans = [*self.spans, *spans]
            self.additions += 1

    def replace_spans(self, done: Iterable[Span], left: Iterable[Span]) -> None:
        """Equal spans that have come since stay."""
        gone = set(map(id, done))
        self.spans = [*left, *(span for span in self.spans if id(span) not in gone)]

    @property
    def sent_from(self) -> float | None:
        return self._queue.sent_from

    def note_sent(self, at: float) -> None:
        """Call with the time of the messages that have just been accepted."""
        if self._queue.compared < self._queue.next:
            self._queue.sent_from = min(at, self._queue.sent_from or at)

    def note_compared(self, batches: int) -> None:
        self._queue.compared += batches
        if self._queue.compared == self._queue.next:
            self._queue.sent_from = None

    def forget(self, until: int) -> None:
        """The oldest go first, or a reading would outlive the one that replaced it."""
        self._queue.first = until
        self._drop_forgotten()

    def track_changes(self) -> None:
        self._saved_queue, self._saved_spans = copy(self._queue), self.spans

    def changes(self) -> Entry:
        entry = {} if self.spans is self._saved_spans else {"corrections/spans": _as_array(self.spans)}
        if self._queue != self._saved_queue:
            entry["corrections/queue"] = _as_array(self._queue)
            for number in range(max(self._saved_queue.next, self._queue.first), self._queue.next):
                entry |= self._batch_entry(number)
        self.track_changes()
        return entry

    def snapshot(self) -> Iterator[Entry]:
        yield {"corrections/queue": _as_array(self._queue), "corrections/spans": _as_array(self.spans)}
        yield from (self._batch_entry(number) for number in list(self._batches) if number in self._batches)

    def apply(self, entry: Entry) -> None:
        for name, array in entry.items():
            match name.split("/"):
                case ["corrections", "spans"]:
                    self.spans = msgspec.json.decode(array.tobytes(), type=list[Span])
                case ["corrections", "queue"]:
                    self._queue = msgspec.json.decode(array.tobytes(), type=Queue)
                    self._drop_forgotten()
                case ["corrections", number, "rows"]:
                    ids, *about = msgspec.json.decode(entry[f"corrections/{number}/about"].tobytes())
                    self._batches[int(number)] = OldReadings(ids, array, *about)

    def _add(self, batch: OldReadings) -> None:
        if len(batch.rows):
            self._batches[self._queue.next] = batch
            self._queue.next += 1

    def _drop_forgotten(self) -> None:
        self._batches = {number: batch for number, batch in self._batches.items() if number >= self._queue.first}

    def _batch_entry(self, number: int) -> Entry:
        ids, rows, *about = self._batches[number]
        return {f"corrections/{number}/about": _as_array((ids, *about)), f"corrections/{number}/rows": rows}


def _as_array(content: object) -> Array:
    return np.frombuffer(msgspec.json.encode(content), np.uint8)
