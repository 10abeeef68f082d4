"""What is waiting to be restated: readings that came too late for the day close, and spans of hours."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from airmend.engine.batches import Entry, Readings
from airmend_models.arrays import LOOKBACK_HOURS, Array

# Day closes take care of what changes in the last hours. Anything older is restated.
RECENT_HOURS = 6 * 24
# A reading bears on the fills of so many hours before it, and of so many after it.
REACH_BACK_HOURS, REACH_ON_HOURS = RECENT_HOURS, LOOKBACK_HOURS
MOST_READINGS = 20_000_000
READING = np.dtype([("station", "<i4"), ("time", "<i8"), ("value", "<f8"), ("valid", "?")])


class Span(NamedTuple):
    """Hours to estimate again, at a station or, if that is None, at all."""

    station: str | None
    first: int
    last: int
    spreads: bool = True  # to the stations that it bears on
    request: str | None = None  # of `airmend restate`

    @staticmethod
    def around(station: str, first: int, last: int) -> "Span":
        """All that a change in these hours bears on."""
        return Span(station, first - REACH_BACK_HOURS, last + REACH_ON_HOURS)


class OldReadings(NamedTuple):
    """Readings that came together, in little room."""

    ids: list[str]
    rows: Array  # READING, with positions in `ids`
    applied: bool  # they were in time to be stored and published, but not for the fills around them

    @staticmethod
    def of(readings: Readings, applied: bool) -> "OldReadings":
        places = {station: place for place, station in enumerate(dict.fromkeys(readings.station))}
        rows = np.empty(len(readings.time), READING)
        rows["station"] = np.fromiter(map(places.__getitem__, readings.station), np.int32, len(rows))
        rows["time"], rows["value"], rows["valid"] = readings.time, readings.value, readings.valid
        return OldReadings(list(places), rows, applied)


class Queue(msgspec.Struct):
    spans: list[Span] = []
    # Batches of readings are numbered as they come.
    first: int = 0  # the earlier ones are done with
    compared: int = 0  # the earlier ones have been compared with the records, and have their spans
    next: int = 0
    sent_from: float | None = None  # when the first that is not yet compared was sent


class Corrections:
    def __init__(self) -> None:
        self._queue = Queue()
        self._batches: dict[int, OldReadings] = {}
        self._saved, self._saved_until = self._progress(), 0

    @property
    def spans(self) -> list[Span]:
        return self._queue.spans

    def compared(self) -> list[OldReadings]:
        return [self._batches[number] for number in range(self._queue.first, self._queue.compared)]

    def uncompared(self) -> list[OldReadings]:
        return [self._batches[number] for number in range(self._queue.compared, self._queue.next)]

    def has_room(self) -> bool:
        return sum(len(batch.rows) for batch in self._batches.values()) < MOST_READINGS

    def add_readings(self, readings: Readings, *, applied: bool) -> None:
        if len(readings.time):
            self._batches[self._queue.next] = OldReadings.of(readings, applied)
            self._queue.next += 1

    def add_spans(self, spans: Iterable[Span]) -> None:
        self._queue.spans = [*self._queue.spans, *spans]

    def replace_spans(self, done: Iterable[Span], left: Iterable[Span]) -> None:
        """Equal spans that have come since stay."""
        gone = set(map(id, done))
        self._queue.spans = [*left, *(span for span in self._queue.spans if id(span) not in gone)]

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

    def forget(self, batches: int) -> None:
        """The oldest go first, or a reading would outlive the one that replaced it."""
        self._queue.first += batches
        self._drop_forgotten()

    def track_changes(self) -> None:
        self._saved, self._saved_until = self._progress(), self._queue.next

    def changes(self) -> Entry:
        if self._progress() == self._saved:
            return {}
        entry = self._queue_entry()
        for number in range(max(self._saved_until, self._queue.first), self._queue.next):
            entry |= self._batch_entry(number)
        self.track_changes()
        return entry

    def snapshot(self) -> Iterator[Entry]:
        yield self._queue_entry()
        yield from (self._batch_entry(number) for number in list(self._batches) if number in self._batches)

    def apply(self, entry: Entry) -> None:
        for name, array in entry.items():
            match name.split("/"):
                case ["corrections", "queue"]:
                    self._queue = msgspec.json.decode(array.tobytes(), type=Queue)
                    self._drop_forgotten()
                case ["corrections", number, "rows"]:
                    ids, applied = msgspec.json.decode(entry[f"corrections/{number}/about"].tobytes())
                    self._batches[int(number)] = OldReadings(ids, array, applied)

    def _progress(self) -> tuple[object, ...]:
        return msgspec.structs.astuple(self._queue)

    def _drop_forgotten(self) -> None:
        self._batches = {number: batch for number, batch in self._batches.items() if number >= self._queue.first}

    def _queue_entry(self) -> Entry:
        return {"corrections/queue": _as_array(self._queue)}

    def _batch_entry(self, number: int) -> Entry:
        ids, rows, applied = self._batches[number]
        return {f"corrections/{number}/about": _as_array((ids, applied)), f"corrections/{number}/rows": rows}


def _as_array(content: object) -> Array:
    return np.frombuffer(msgspec.json.encode(content), np.uint8)
