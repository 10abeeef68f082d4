"""The samples of the last nine days, kept so that a late or repeated one can revise its hour's mean."""

import struct
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from airmend.engine.averaging import CONTEXT, QUARTER_S, SAMPLE, order_of, standing
from airmend.engine.batches import HOUR_S, Entry, Samples, source_hour
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

ENTRY_SAMPLES = 100_000
TIME = struct.Struct("<q")  # a sample's first field


def as_rows(samples: Samples) -> Array:
    rows = np.empty(len(samples.time), SAMPLE)
    for field in SAMPLE.names or ():
        rows[field] = getattr(samples, field)
    return rows


class SampleWindow:
    """For each station that samples, by slot, its distinct samples in order of time. Hourly stations take no room."""

    def __init__(self, pollutant: Pollutant, name: str = "samples") -> None:
        self._pollutant = pollutant
        self._name, self._slots_name, self._dropped_name = name, f"{name}/slots", f"{name}/dropped"  # in entries
        self._series: dict[int, bytearray] = {}  # which grows without being copied
        self._added: list[tuple[Array, Array]] | None = None
        self._dropped: set[int] = set()

    def __len__(self) -> int:
        return len(self._series)

    def slots(self) -> Array:
        return np.fromiter(self._series, np.int64, len(self._series))

    def holds(self, slot: Array) -> Array:
        if not self._series:
            return np.zeros(len(slot), bool)
        return np.fromiter(map(self._series.__contains__, slot.tolist()), bool, len(slot))

    def heard_since(self, slots: Array, time: int) -> Array:
        return np.array([slot in self._series and _last_time(self._series[slot]) >= time for slot in slots], bool)

    def add(self, slot: Array, samples: Array) -> None:
        """Takes samples in the order of their arrival."""
        if not len(slot):
            return
        if self._added is not None:
            self._added.append((slot, samples))
        order = np.lexsort([order_of(samples), slot])
        slot, samples = slot[order], samples[order]
        kept = np.unique(standing(slot, samples, self._pollutant))
        slot, samples = slot[kept], samples[kept]
        firsts, data = np.flatnonzero(np.diff(slot, prepend=-1)), samples.tobytes()
        spans = pairwise((np.append(firsts, len(slot)) * SAMPLE.itemsize).tolist())
        for station, earliest, (begin, end) in zip(
            slot[firsts].tolist(), samples["time"][firsts].tolist(), spans, strict=True
        ):
            series = self._series.setdefault(station, bytearray())
            in_order = not series or _last_time(series) < earliest
            series += data[begin:end]
            if not in_order:
                self._series[station] = _sorted(series, self._pollutant)

    def all_of(self, slots: Array) -> tuple[Array, Array]:
        """Each sample's slot, and the samples."""
        pieces = [self._series.get(slot, b"") for slot in slots.tolist()]
        sizes = [len(piece) // SAMPLE.itemsize for piece in pieces]
        return slots.repeat(sizes), np.frombuffer(bytearray().join(pieces), SAMPLE)

    def around(self, slots: Array, changed_from: Array, oldest: Array | int) -> tuple[Array, Array, Array]:
        """The samples that it takes to judge all the hours that a change bears on, each station's from its time on.

        Gives each sample's slot, the samples, and the start of the first hour that has its whole context among them.
        Samples before the time `oldest` are forgotten.
        """
        pieces, starts = [], []
        for slot, time, kept_from in np.column_stack(np.broadcast_arrays(slots, changed_from, oldest)).tolist():
            series = self._series[slot]
            expired, begin, start = _reach_back(np.frombuffer(series, SAMPLE), time, kept_from)
            pieces.append(series[begin * SAMPLE.itemsize :])
            starts.append(start)
            del series[: expired * SAMPLE.itemsize]
        sizes = [len(piece) // SAMPLE.itemsize for piece in pieces]
        return slots.repeat(sizes), np.frombuffer(bytearray().join(pieces), SAMPLE), np.repeat(starts, sizes)

    def drop_steady(self, slots: Array) -> None:
        """Forgets the stations that have sent nothing but hourly readings, which the window of cells has too."""
        self.drop(slots[[_is_steady(np.frombuffer(self._series[slot], SAMPLE)) for slot in slots.tolist()]])

    def drop(self, slots: Array) -> None:
        for slot in slots.tolist():
            self._series.pop(slot, None)
        if self._added is not None and len(slots):
            self._dropped.update(slots.tolist())
            self._added = [(slot[kept := ~np.isin(slot, slots)], samples[kept]) for slot, samples in self._added]

    def track_changes(self) -> None:
        self._added = []

    def changes(self) -> Entry:
        entry = {self._dropped_name: np.array(sorted(self._dropped))} if self._dropped else {}
        if self._added:
            entry[self._slots_name], entry[self._name] = map(np.concatenate, zip(*self._added, strict=True))
        self._added, self._dropped = [], set()
        return entry

    def snapshot(self) -> Iterator[Entry]:
        """Each entry replaces its stations' samples with what they are when it is made."""
        waiting = list(self._series)
        while waiting:
            taken, count = [], 0
            while waiting and count < ENTRY_SAMPLES:
                taken.append(waiting.pop())
                count += len(self._series.get(taken[-1], b"")) // SAMPLE.itemsize
            slot, samples = self.all_of(slots := np.array(taken))
            yield {self._dropped_name: slots, self._slots_name: slot, self._name: samples}

    def apply(self, entry: Entry) -> None:
        if self._dropped_name in entry:
            self.drop(entry[self._dropped_name])
        if self._name in entry:
            self.add(entry[self._slots_name], entry[self._name])


def _reach_back(samples: Array, time: int, oldest: int) -> tuple[int, int, int]:
    """How many samples have expired, the first that is needed, and the start of the first hour that `time` bears on."""
    times = samples["time"]
    expired = min(int(times.searchsorted(oldest)), len(times) - 1)
    earliest, _, _, offset_s, ends, _ = samples[max(int(times.searchsorted(time)) - CONTEXT, expired)].item()
    start = source_hour(earliest, ends, offset_s)
    # An hour that a stamp ends starts before the hour that holds the stamp.
    return expired, max(int(times.searchsorted(start)) - CONTEXT, expired), min(start, earliest - HOUR_S * ends)


def _is_steady(samples: Array) -> bool:
    minute = samples["time"] % HOUR_S
    return bool(((minute == minute[0]) & (minute % QUARTER_S == 0) & (samples["period_s"] % HOUR_S == 0)).all())


def _last_time(series: bytearray) -> int:
    time: int = TIME.unpack_from(series, -SAMPLE.itemsize)[0]
    return time


def _sorted(series: bytearray, pollutant: Pollutant) -> bytearray:
    samples = np.frombuffer(series, SAMPLE)
    samples = samples[order_of(samples).argsort(kind="stable")]
    return bytearray(samples[np.unique(standing(np.zeros(len(samples), int), samples, pollutant))].tobytes())
