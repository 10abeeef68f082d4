"""Cuts the waiting spans into passes that fit in memory: some neighbouring stations, for some months."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airmend.engine.batches import FOREVER, NEVER, Station
from airmend.engine.corrections import Span
from airmend.engine.quality import NEIGHBOURS as CHECKED_NEIGHBOURS
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import LOOKBACK_HOURS, Array
from airmend_models.spatial import nearest, on_globe

# A fill reads this far before and after its hour, if the checks on what it reads are counted in.
HOURS_BEFORE, HOURS_AFTER = LOOKBACK_HOURS + WINDOW_HOURS, WINDOW_HOURS
MOST_CELLS = 3_000_000
MOST_STATIONS = 2_500
FEWEST_HOURS = 7 * 24
# Stations that were not reporting at the time take up places among a station's nearest.
SPARE = 1.5


class Pass(NamedTuple):
    ids: list[str]  # the stations that are read
    first: Array  # for each, the hours that are estimated again; none if `first` is after `last`
    last: Array
    done: list[Span]
    left: list[Span]  # what this pass leaves of them

    @property
    def hours(self) -> range:
        return range(int(self.first.min()), int(self.last.max()) + 1)

    @property
    def changes_memory(self) -> bool:
        return any(span.remembered for span in self.done)


class Neighbourhoods:
    """Who is near whom, at any of the places where they have stood."""

    def __init__(self, lives: dict[str, list[Station]], virtual: Array, fill_neighbours: int) -> None:
        self.ids, self.virtual = list(lives), virtual
        self.rows = {station: row for row, station in enumerate(self.ids)}
        places = [
            (row, *place)
            for row, life in enumerate(lives.values())
            for place in {(one.latitude, one.longitude) for one in life if one.latitude is not None} or [(None, None)]
        ]
        row, latitude, longitude = np.array(places, float).reshape(-1, 3).T
        self._owner, self.points = row.astype(int), np.empty((len(self.ids), 3))
        self.points[self._owner] = on_globe(latitude, longitude)
        self._fills, self._checks = (round(SPARE * count) for count in (fill_neighbours, CHECKED_NEIGHBOURS))
        self._nearest = nearest(latitude, longitude, self._fills, ~virtual[self._owner])[0]

    def spread(self, first: Array, last: Array) -> tuple[Array, Array]:
        """A reading bears on its neighbours' flags, and each of those readings on its own neighbours' fills."""
        for count in (self._checks, self._fills):
            reader, read = self._pairs(count)
            first, last, own_first, own_last = first.copy(), last.copy(), first, last
            np.minimum.at(first, reader, own_first[read])
            np.maximum.at(last, reader, own_last[read])
        return first, last

    def read_by(self, estimated: Array) -> Array:
        """A fill reads its station's neighbours, and their checks read theirs."""
        for count in (self._fills, self._checks):
            reader, read = self._pairs(count)
            estimated = estimated | (np.bincount(read[estimated[reader]], minlength=len(estimated)) > 0)
        return estimated

    def _pairs(self, count: int) -> tuple[Array, Array]:
        place, rank = np.nonzero(self._nearest[:, :count] >= 0)
        return self._owner[place], self._owner[self._nearest[place, rank]]


def next_pass(spans: Sequence[Span], nearby: Neighbourhoods, last_hour: int) -> Pass:
    """The earliest hours that wait, up to `last_hour`. There must be some, of stations that `nearby` knows."""
    done = _nearest_that_fit(_overlapping(sorted(spans, key=lambda span: span.first), last_hour), nearby)
    (first, last), left = hours_by_station(done, nearby), []
    if nearby.read_by(first <= last).sum() > MOST_STATIONS:
        # Any number of virtual stations may lean on one monitor.
        for row in np.flatnonzero(_reached_virtual(done, nearby) & (first <= last)).tolist():
            left.append(Span(nearby.ids[row], int(first[row]), int(last[row]), spreads=False))
            first[row], last[row] = FOREVER, NEVER
    read = np.flatnonzero(nearby.read_by(first <= last))
    first, last = first[read], last[read]

    hours = max(MOST_CELLS // len(read) - HOURS_BEFORE - HOURS_AFTER, FEWEST_HOURS)
    end = min(int(first.min()) + hours - 1, last_hour)
    left += [span._replace(first=max(span.first, end + 1)) for span in done if span.last > end]
    last = np.minimum(last, end)
    first, last = np.where(first <= last, first, FOREVER), np.where(first <= last, last, NEVER)
    return Pass([nearby.ids[row] for row in read], first, last, done, left)


def _nearest_that_fit(spans: list[Span], nearby: Neighbourhoods) -> list[Span]:
    """Halves the spans, keeping those nearest to the first, until all that they need fits."""
    rows = np.array([nearby.rows[span.station] for span in spans])
    km = np.nan_to_num(np.linalg.norm(nearby.points[rows] - nearby.points[rows[0]], axis=1), nan=np.inf)
    spans = [spans[at] for at in km.argsort(kind="stable")]
    while len(spans) > 1:
        first, last = hours_by_station(spans, nearby)
        if nearby.read_by((first <= last) & ~_reached_virtual(spans, nearby)).sum() <= MOST_STATIONS:
            break
        spans = spans[: len(spans) // 2]
    return spans


def _reached_virtual(spans: list[Span], nearby: Neighbourhoods) -> Array:
    """The virtual stations that have no span of their own among these."""
    reached = nearby.virtual.copy()
    reached[[nearby.rows[span.station] for span in spans]] = False
    return reached


def _overlapping(spans: list[Span], last_hour: int) -> list[Span]:
    """The first spans, as far as it is cheaper to run on than to start afresh."""
    reach = spans[0].last
    for count, span in enumerate(spans):
        if span.first > min(reach + HOURS_BEFORE, last_hour):
            return spans[:count]
        reach = max(reach, span.last)
    return spans


def hours_by_station(spans: list[Span], nearby: Neighbourhoods) -> tuple[Array, Array]:
    first, last = np.full((2, len(nearby.ids)), FOREVER), np.full((2, len(nearby.ids)), NEVER)
    at = [int(span.spreads) for span in spans], [nearby.rows[span.station] for span in spans]
    np.minimum.at(first, at, [span.first for span in spans])
    np.maximum.at(last, at, [span.last for span in spans])
    spread_first, spread_last = nearby.spread(first[1], last[1])
    return np.minimum(first[0], spread_first), np.maximum(last[0], spread_last)
