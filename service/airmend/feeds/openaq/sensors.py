"""Sensors' recent hours, and the stations that they are published as."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from airmend.engine.batches import HOUR_S
from airmend.feeds.openaq.api import Hours, Listing
from airmend.feeds.openaq.schedule import Schedule
from airmend.feeds.published import LATE_S, Row, Values, is_outage, retraction
from airmend.inputs.dataset.running_means import is_running_mean
from airmend_models.pollutants import Pollutant

# Held of each sensor, however short the history. Running means in whole numbers take weeks to show.
SERIES_S = 28 * 24 * HOUR_S
VERDICT_S = 7 * 24 * HOUR_S  # a sensor stays out for so long after it last showed running means
REPLACED_AFTER_S = 6 * HOUR_S  # a sensor that is so far behind a new one has been replaced by it


@dataclass(eq=False)
class Sensor:
    id: int
    pollutant: Pollutant
    since: float  # the next request starts here
    schedule: Schedule = field(default_factory=Schedule)
    hours: dict[int, tuple[float, bool]] = field(default_factory=dict)
    averaged_at: float = -math.inf  # when it last showed running means
    # Its hours after the first of these times, up to the second, have the location's id. Later ones have its own.
    turn: tuple[float, float] | None = None

    @property
    def gives_running_means(self) -> bool:
        return self.schedule.asked_at - self.averaged_at < VERDICT_S

    def times(self) -> list[int]:
        """Of the hours that have a value, in order."""
        return sorted(time for time, (value, _) in self.hours.items() if not math.isnan(value))

    def take(self, answer: Hours, now: float) -> None:
        gone = {time for time in self.hours if time >= self.since} - answer.values.keys()
        if is_outage(len(gone), len(answer.values)):
            gone = set()
        oldest = min(self.since, now - SERIES_S) - HOUR_S
        self.hours = {time: cell for time, cell in self.hours.items() if time > oldest and time not in gone}
        self.hours |= answer.values
        self.since = max(self.since, now - LATE_S)
        self.schedule.note_answer(max(answer.values, default=0) + HOUR_S, now)

        times = np.array(self.times(), np.int64)
        values = np.array([self.hours[time][0] for time in times.tolist()])
        if answer.refused["daily"] > len(answer.values) or is_running_mean(times, values, self.pollutant):
            self.averaged_at, self.turn = now, None


@dataclass
class Location:
    """One pollutant's sensors at a place. One at a time has its id, and any beside it is LOCATION-SENSOR."""

    listing: Listing
    pollutant: Pollutant
    sensors: dict[int, Sensor] = field(default_factory=dict)  # by id, lowest first

    def _own_id(self, sensor: Sensor) -> str:
        return f"{self.listing.station.id}-{sensor.id}"

    def _give_turn(self, sensor: Sensor, published: Values) -> None:
        """A new sensor gets none until it is clear whether it replaces the one before or joins it."""
        holder = next((one for one in self.sensors.values() if one.turn and one.turn[1] == math.inf), None)
        handover = max(holder.times(), default=-math.inf) if holder else -math.inf
        times = sensor.times()
        replaces = handover <= times[-1] - REPLACED_AFTER_S
        if published.of(self._own_id(sensor)) or (times[0] <= handover and not replaces):
            sensor.turn = -math.inf, -math.inf
        elif replaces:
            sensor.turn = handover, math.inf
            if holder and holder.turn:
                holder.turn = holder.turn[0], handover

    def _rows_of(self, sensor: Sensor, since: float, published: Values) -> Iterator[Row]:
        if not sensor.turn:
            return
        after, until = sensor.turn
        for station, low, high in (self.listing.station.id, after, until), (self._own_id(sensor), until, math.inf):
            hours = {time: cell for time, cell in sensor.hours.items() if max(low, since - HOUR_S) < time <= high}
            yield from ((station, time, *cell) for time, cell in hours.items())
            gone = {time for time in published.of(station) if max(low, since) < time <= high} - hours.keys()
            if not is_outage(len(gone), len(hours)):
                yield from (retraction(station, time) for time in gone)

    def _running_means(self, published: Values) -> Iterator[tuple[str, int]]:
        """Those that were published before the series showed what they are."""
        for sensor in self.sensors.values():
            for station in (self.listing.station.id, self._own_id(sensor)) if sensor.gives_running_means else ():
                for time, value in published.of(station).items():
                    if time in sensor.hours and sensor.hours[time][0] == value:
                        yield station, time

    def rows(self, since: float, published: Values) -> list[Row]:
        """The hours from `since` on, and retractions of those that the sensors no longer have."""
        for sensor in self.sensors.values():
            if not sensor.turn and sensor.times() and not sensor.gives_running_means:
                self._give_turn(sensor, published)
        rows = {key: retraction(*key) for key in self._running_means(published)}
        for sensor in self.sensors.values():
            rows |= {row[:2]: row for row in self._rows_of(sensor, since, published)}
        return list(rows.values())
