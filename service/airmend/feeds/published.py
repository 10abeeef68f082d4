"""What a feed has published: so that it sends nothing twice, and can retract what its source withdraws."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend_models.pollutants import POLLUTANTS, Pollutant

LATE_S = 72 * HOUR_S  # both services go on revising an hour for about three days
MEMORY_S = 2 * LATE_S  # which leaves three more for a feed to be down
DESCRIBE_EVERY_S = 6 * HOUR_S  # so that the topic's retention never drops a station's only description

Row = tuple[str, int, float, bool]  # station, time, value, valid


def as_readings(rows: Iterable[Row]) -> Readings:
    """In time order."""
    table = np.array(list(rows), [("station", object), ("time", np.int64), ("value", float), ("valid", bool)])
    table = table[table["time"].argsort(kind="stable")]
    nowhere = np.full(len(table), np.nan)
    return Readings(table["station"], table["time"], table["value"], table["valid"], nowhere, nowhere)


def retraction(station: str, time: int) -> Row:
    return station, time, math.nan, False


def is_outage(lost: int, kept: int) -> bool:
    """An answer that lacks most of what it had is the service's trouble, and withdraws nothing."""
    return lost > kept


class Values:
    """One pollutant's."""

    def __init__(self, pollutant: Pollutant) -> None:
        self._pollutant = pollutant
        self._hours: dict[int, dict[str, tuple[float, bool]]] = {}  # each value, and whether it is a measurement

    def at(self, time: int) -> set[str]:
        """The stations that have a measurement for this hour."""
        return {station for station, (_, measured) in self._hours.get(time, {}).items() if measured}

    def of(self, station: str) -> dict[int, float]:
        """A station's measurements, by time."""
        cells = ((time, known.get(station)) for time, known in self._hours.items())
        return {time: cell[0] for time, cell in cells if cell and cell[1]}

    def note(self, readings: Readings) -> Readings:
        """Returns those that are news. A null or a sentinel in the place of a measurement becomes a retraction."""
        measured = readings.valid & self._pollutant.plausible(readings.value)
        new, withdrawn = np.zeros((2, len(measured)), bool)
        rows = zip(*(column.tolist() for column in (*readings[:3], measured)), strict=True)
        for row, (station, time, value, is_measured) in enumerate(rows):
            known = self._hours.setdefault(time, {})
            before = known.get(station, (math.nan, False))
            withdrawn[row] = before[1] and not is_measured
            if withdrawn[row] or (not math.isnan(value) and before != (value, is_measured)):
                new[row], known[station] = True, (value, is_measured)
        return readings._replace(valid=readings.valid & ~withdrawn).select(new)

    def forget(self, before: float) -> None:
        self._hours = {time: known for time, known in self._hours.items() if time >= before}


class Published:
    def __init__(self) -> None:
        self._values = {pollutant: Values(pollutant) for pollutant in POLLUTANTS.values()}
        self._described: dict[str, tuple[Station, float]] = {}

    def __getitem__(self, pollutant: Pollutant) -> Values:
        return self._values[pollutant]

    def note_stations(self, stations: Sequence[Station], now: float) -> list[Station]:
        """Returns the descriptions that are new, changed or due again."""
        news = []
        for station in stations:
            before, sent_at = self._described.get(station.id, (None, 0.0))
            if station != before or now - sent_at >= DESCRIBE_EVERY_S:
                news.append(station)
                self._described[station.id] = station, now
        return news

    def forget_old_hours(self, now: float) -> None:
        for values in self._values.values():
            values.forget(now - MEMORY_S)
