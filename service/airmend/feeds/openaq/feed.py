"""A poll of OpenAQ. The latest values only hint at which sensors have news; readings come from each sensor's hours."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from itertools import accumulate

from airmend.engine.batches import HOUR_S, Station
from airmend.feeds.client import Client, Unavailable
from airmend.feeds.openaq import api
from airmend.feeds.openaq.schedule import QUIET_S
from airmend.feeds.openaq.sensors import SERIES_S, Location, Sensor
from airmend.feeds.polling import Items
from airmend.feeds.published import LATE_S, Published, Row, as_readings
from airmend.feeds.region import Box
from airmend_models.pollutants import Pollutant

LOCATIONS_PER_POLL = 300  # after the history: the rest wait for the next poll, so that nothing is held back for long
FAILURES_IN_A_ROW = 5  # so many locations fail only when the service does
LOCATIONS_EVERY_S = 6 * HOUR_S
MOST_SENSORS = 1600  # that the rate limit lets the feed follow hour by hour
COMPANION_COST = 2  # in such sensors. With no latest values for a hint, it may be asked for twice an hour

log = logging.getLogger(__name__)


class OpenAQ:
    def __init__(
        self, client: Client, pollutants: Sequence[Pollutant], box: Box | None, country: str | None, history_s: float
    ) -> None:
        """The first pollutant is followed everywhere, and the others as far as the rate limit leaves room."""
        self._client, self._pollutants, self._box, self._country = client, pollutants, box, country
        self._start = client.clock.now() - max(history_s, 3 * HOUR_S)
        self._locations: dict[tuple[str, Pollutant], Location] = {}
        self._parameters: set[int] = set()  # those of the first pollutant
        self._listed_at = self._polled_at = 0.0

    def _sensors(self) -> list[Sensor]:
        return [sensor for location in self._locations.values() for sensor in location.sensors.values()]

    def _affordable(self, listings: list[api.Listing]) -> list[tuple[api.Listing, Pollutant]]:
        """The others come first at the first pollutant's locations, where they help its fills, and in their order."""
        first, *others = self._pollutants
        chosen = [(listing, first) for listing in listings if listing.of(first)]
        room = MOST_SENSORS - sum(len(listing.of(first)) for listing, _ in chosen if listing.heard_at > self._start)
        wanted = [(one, other) for other in others for one in listings if one.of(other) and one.heard_at > self._start]
        wanted.sort(key=lambda pair: not pair[0].of(first))
        costs = accumulate(COMPANION_COST * len(listing.of(other)) for listing, other in wanted)
        fitting = sum(cost <= room for cost in costs)
        if fitting < len(wanted):
            details = {"followed": fitting, "left_out": len(wanted) - fitting}
            log.warning("the rate limit leaves no room for all the other pollutants' series", extra=details)
        return chosen + wanted[:fitting]

    async def _list(self, now: float) -> None:
        first, listings = self._pollutants[0], await api.locations(self._client, self._box, self._country)
        if not (chosen := self._affordable(listings)):
            labels = " or ".join(pollutant.label for pollutant in self._pollutants)
            raise Unavailable(f"OpenAQ has no fixed location with {labels} in this region")
        since = max(self._start, self._listed_at - LATE_S) if self._listed_at else min(self._start, now - SERIES_S)
        known, self._locations = self._locations, {key: one for key, one in self._locations.items() if key[1] == first}
        for listing, pollutant in chosen:
            key = listing.station.id, pollutant
            location = self._locations[key] = known.get(key) or Location(listing, pollutant)
            location.listing = listing
            location.sensors = {
                id: location.sensors.get(id) or Sensor(id, pollutant, since) for id, _, _ in listing.of(pollutant)
            }
        self._parameters = {sensor.parameter for listing in listings for sensor in listing.of(first)}
        self._listed_at = now

    async def _look_for_news(self, now: float) -> None:
        latest: dict[int, float] = {}
        try:
            for parameter in sorted(self._parameters):
                latest |= await api.latest(self._client, parameter, now - QUIET_S - LATE_S)
        except Unavailable as error:
            log.warning("no latest values, so sensors are asked by the clock", extra={"cause": str(error)})
        for sensor in self._sensors():
            sensor.schedule.note_latest(latest.get(sensor.id), self._polled_at, now)

    def _due(self, location: Location, now: float) -> list[Sensor]:
        """A location's first reading is of all its sensors, since their ids depend on each other."""
        sensors = location.sensors.values()
        is_alive = any(location.listing.heard_at > max(sensor.since, self._start) for sensor in sensors)
        news = [sensor for sensor in sensors if sensor.schedule.has_news(now) and not sensor.gives_running_means]
        return [
            sensor for sensor in sensors if sensor in news or (sensor.schedule.is_stale(now) and (is_alive or news))
        ]

    async def _read(
        self, location: Location, due: list[Sensor], published: Published
    ) -> tuple[list[Row], Counter[str]]:
        """Changes nothing unless every request succeeds."""
        now, since = self._client.clock.now(), max(self._start, min(sensor.since for sensor in due))
        answers = [await api.hours(self._client, sensor.pollutant, sensor.id, sensor.since) for sensor in due]
        for sensor, answer in zip(due, answers, strict=True):
            was_known = sensor.gives_running_means
            sensor.take(answer, now)
            if sensor.gives_running_means and not was_known:
                details = {"location": location.listing.station.id, "sensor": sensor.id}
                log.warning("a sensor is left out: it gives running means, not hourly readings", extra=details)
        refused: Counter[str] = sum((answer.refused for answer in answers), Counter())
        return location.rows(since, published[location.pollutant]), refused

    async def _read_all(
        self, due: list[tuple[Location, list[Sensor]]], published: Published
    ) -> tuple[list[Station], dict[Pollutant, list[Row]]]:
        stations: list[Station] = []
        rows: dict[Pollutant, list[Row]] = {pollutant: [] for pollutant in self._pollutants}
        failures = 0
        refused: Counter[str] = Counter()
        for location, sensors in due:
            described = location.listing.station
            try:
                (found, reasons), failures = await self._read(location, sensors, published), 0
            except Unavailable as error:
                log.warning(
                    "a location is left for the next poll", extra={"location": described.id, "cause": str(error)}
                )
                failures += 1
                if failures == min(len(due), FAILURES_IN_A_ROW):
                    if any(rows.values()):
                        break
                    raise
                continue
            stations += [replace(described, id=id) for id in sorted({row[0] for row in found})]
            rows[location.pollutant] += found
            refused += reasons
        if refused:
            log.info("hours were left out", extra={"reasons": dict(refused)})
        return stations, rows

    async def poll(self, published: Published) -> AsyncIterator[Items]:
        now, is_history = self._client.clock.now(), not self._polled_at
        if now - self._listed_at >= LOCATIONS_EVERY_S:
            await self._list(now)
        if not is_history:
            await self._look_for_news(now)
        self._polled_at = now
        due = [(location, sensors) for location in self._locations.values() if (sensors := self._due(location, now))]
        due.sort(key=lambda pair: min(sensor.schedule.asked_at for sensor in pair[1]))
        due.sort(key=lambda pair: pair[0].pollutant != self._pollutants[0])
        if is_history:
            log.info("reading the history", extra={"locations": len(due)})
        stations, rows = await self._read_all(due if is_history else due[:LOCATIONS_PER_POLL], published)
        if (reporting := sum(now - sensor.schedule.through < QUIET_S for sensor in self._sensors())) > MOST_SENSORS:
            log.warning("the rate limit allows no hourly look at so many sensors", extra={"sensors": reporting})
        yield stations
        yield {pollutant: as_readings(own) for pollutant, own in rows.items()}
