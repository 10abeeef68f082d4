"""A poll of OpenAQ. The latest values only hint at which sensors have news; readings come from each sensor's hours."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace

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

log = logging.getLogger(__name__)


class OpenAQ:
    def __init__(
        self, client: Client, pollutant: Pollutant, box: Box | None, country: str | None, history_s: float
    ) -> None:
        self._client, self._pollutant, self._box, self._country = client, pollutant, box, country
        self._start = client.clock.now() - max(history_s, 3 * HOUR_S)
        self._locations: dict[str, Location] = {}
        self._listed_at = self._polled_at = 0.0

    def _sensors(self) -> list[Sensor]:
        return [sensor for location in self._locations.values() for sensor in location.sensors.values()]

    async def _list(self, now: float) -> None:
        if not (listings := await api.locations(self._client, self._pollutant, self._box, self._country)):
            raise Unavailable(f"OpenAQ has no fixed {self._pollutant.label} location in this region")
        since = max(self._start, self._listed_at - LATE_S) if self._listed_at else min(self._start, now - SERIES_S)
        for listing in listings:
            location = self._locations.setdefault(listing.station.id, Location(listing))
            location.listing = listing
            location.sensors = {
                id: location.sensors.get(id) or Sensor(id, self._pollutant, since) for id in sorted(listing.sensors)
            }
        self._listed_at = now

    async def _look_for_news(self, now: float) -> None:
        try:
            latest = await api.latest(self._client, self._pollutant, now - QUIET_S - LATE_S)
        except Unavailable as error:
            log.warning("no latest values, so sensors are asked by the clock", extra={"cause": str(error)})
            latest = {}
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
        answers = [await api.hours(self._client, self._pollutant, sensor.id, sensor.since) for sensor in due]
        for sensor, answer in zip(due, answers, strict=True):
            was_known = sensor.gives_running_means
            sensor.take(answer, now)
            if sensor.gives_running_means and not was_known:
                details = {"location": location.listing.station.id, "sensor": sensor.id}
                log.warning("a sensor is left out: it gives running means, not hourly readings", extra=details)
        return location.rows(since, published), sum((answer.refused for answer in answers), Counter())

    async def _read_all(
        self, due: list[tuple[Location, list[Sensor]]], published: Published
    ) -> tuple[list[Station], list[Row]]:
        stations: list[Station] = []
        rows: list[Row] = []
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
                    if rows:
                        break
                    raise
                continue
            stations += [replace(described, id=id) for id in sorted({row[0] for row in found})]
            rows += found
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
        if is_history:
            log.info("reading the history", extra={"locations": len(due)})
        stations, rows = await self._read_all(due if is_history else due[:LOCATIONS_PER_POLL], published)
        if (reporting := sum(now - sensor.schedule.through < QUIET_S for sensor in self._sensors())) > MOST_SENSORS:
            log.warning("the rate limit allows no hourly look at so many sensors", extra={"sensors": reporting})
        yield stations
        yield as_readings(rows)
