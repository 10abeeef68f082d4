"""OpenAQ v3. The latest values only tell which sensors have news; readings come from each sensor's hours."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from airmend.engine.batches import HOUR_S, Readings
from airmend.errors import AirmendError
from airmend.feeds.client import Client, Unavailable
from airmend.feeds.polling import LATE_S, Items
from airmend.feeds.region import Box
from airmend.inputs.messages import decode

LIMITS = {60: 60, 3600: 2000}
PM25 = 2  # OpenAQ's number for it
PAGE = 1000
MAX_PAGES = 200
SENSORS_PER_POLL = 300  # after the history: the rest wait for the next poll, so that nothing is held back for long
FAILURES_IN_A_ROW = 5  # so many sensors fail only when the service does
LOCATIONS_EVERY_S = 6 * HOUR_S
QUIET_EVERY_S = 6 * HOUR_S  # a sensor with no news may still have filled in earlier hours
BEHIND_EVERY_S = 20 * 60  # hourly means are made some time after the latest value shows

log = logging.getLogger(__name__)


class TooWide(Unavailable):
    """OpenAQ gave up on a query."""


@dataclass
class Progress:
    """How far a location has been read."""

    since: float  # the next request starts here
    through: float = 0.0  # the end of the last hour that came
    asked_at: float = 0.0


def _stamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds // HOUR_S * HOUR_S, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _seconds(moment: dict[str, str]) -> float:
    return datetime.fromisoformat(moment["utc"]).timestamp()


class OpenAQ:
    def __init__(self, client: Client, box: Box | None, country: str | None, history_s: float) -> None:
        self._client, self._box, self._country = client, box, country
        self._start = client.clock.now() - max(history_s, 3 * HOUR_S)
        self._locations: dict[int, int] = {}  # by sensor
        self._listed_at = 0.0
        self._progress: dict[int, Progress] = {}  # by location

    async def _pages(self, path: str, **query: str | int) -> list[dict[str, Any]]:
        """`meta.found` is no count to rely on, so a short page is the last."""
        results = []
        for page in range(1, MAX_PAGES + 1):
            reply = await self._client.get(path, query | {"limit": PAGE, "page": page})
            if reply.status in (401, 403):
                raise AirmendError(f"OpenAQ refused the API key (HTTP {reply.status})")
            if reply.status != 200:
                raise (TooWide if reply.status == 408 else Unavailable)(f"{path} gave HTTP {reply.status}")
            found = msgspec.json.decode(reply.body)["results"]
            results += found
            if len(found) < PAGE:
                return results
        raise Unavailable(f"{path} has more than {MAX_PAGES} pages")

    async def _describe(self, now: float) -> Items:
        query: dict[str, str | int] = {"parameters_id": PM25, "mobile": "false"}
        if self._box and self._box.west <= self._box.east:
            query["bbox"] = ",".join(f"{edge:.4f}" for edge in self._box)
        if self._country:
            query["iso"] = self._country.upper()
        found = [one for one in await self._pages("/locations", **query) if not one.get("isMobile")]
        parts = ({key: one.get(key) for key in ("id", "coordinates", "timezone")} for one in found)
        stations = {
            position: station
            for position, station in decode(list(map(msgspec.json.encode, parts)), now).stations
            if not self._box or (station.latitude is not None and self._box.holds(station.latitude, station.longitude))
        }
        if not stations:
            raise Unavailable("OpenAQ has no fixed PM2.5 location in this region")
        self._listed_at = now
        self._locations = {
            sensor["id"]: found[position]["id"]
            for position in stations
            for sensor in found[position]["sensors"]
            if sensor["parameter"]["id"] == PM25
        }
        return list(stations.values())

    async def _due(self, now: float) -> list[tuple[int, int]]:
        """The locations to ask about, longest unasked first, each with its one sensor."""
        since = min((progress.since for progress in self._progress.values()), default=self._start)
        found = await self._pages(f"/parameters/{PM25}/latest", datetime_min=_stamp(since))
        latest = {one["sensorsId"]: _seconds(one["datetime"]) for one in found if one["sensorsId"] in self._locations}
        # Two sensors at a location would revise each other: the oldest that still reports stands for it.
        ranked = sorted(latest, key=lambda sensor: (max(now - latest[sensor], QUIET_EVERY_S), sensor), reverse=True)
        due = []
        for location, sensor in {self._locations[sensor]: sensor for sensor in ranked}.items():
            progress = self._progress.get(location) or Progress(since)
            every_s = BEHIND_EVERY_S if latest[sensor] >= progress.through + HOUR_S else QUIET_EVERY_S
            if now - progress.asked_at >= every_s:
                due.append((progress.asked_at, location, sensor))
        if len(latest) > LIMITS[3600]:
            log.warning("the rate limit allows no hourly look at so many sensors", extra={"sensors": len(latest)})
        reporting = {self._locations[sensor] for sensor in latest}
        self._progress = {location: self._progress[location] for location in reporting & self._progress.keys()}
        self._start = since
        return [(location, sensor) for _, location, sensor in sorted(due)]

    async def _hours(self, sensor: int, start: float, stop: float) -> list[dict[str, Any]]:
        try:
            return await self._pages(f"/sensors/{sensor}/hours", datetime_from=_stamp(start), datetime_to=_stamp(stop))
        except TooWide:
            if stop - start <= 6 * HOUR_S:
                raise
            middle = (start + stop) / 2
            return await self._hours(sensor, start, middle + HOUR_S) + await self._hours(sensor, middle, stop)

    async def _read(self, location: int, sensor: int, refused: Counter[str]) -> tuple[Readings, Progress]:
        now, since = self._client.clock.now(), (self._progress.get(location) or Progress(self._start)).since
        hours = await self._hours(sensor, since, now + HOUR_S)
        ended = [hour for hour in hours if _seconds(hour["period"]["datetimeTo"]) <= now]
        decoded = decode([msgspec.json.encode(hour | {"locationsId": location}) for hour in ended], now)
        refused.update(reject.reason for reject in decoded.rejects)
        through = float(decoded.readings.time.max(initial=0)) + HOUR_S
        return Readings(*decoded.readings[: len(Readings._fields)]), Progress(max(since, now - LATE_S), through, now)

    async def _poll(self) -> AsyncIterator[Items]:
        now, is_history = self._client.clock.now(), not self._progress
        if now - self._listed_at >= LOCATIONS_EVERY_S:
            yield await self._describe(now)
        due = await self._due(now)
        if is_history:
            log.info("reading the history", extra={"locations": len(due)})
        read, failures = {}, 0
        refused: Counter[str] = Counter()
        for location, sensor in due if is_history else due[:SENSORS_PER_POLL]:
            try:
                read[location], failures = await self._read(location, sensor, refused), 0
            except Unavailable as error:
                log.warning("a sensor is left for the next poll", extra={"sensor": sensor, "cause": str(error)})
                failures += 1
                if failures == min(len(due), FAILURES_IN_A_ROW):
                    if read:
                        break
                    raise
        if refused:
            log.info("hours were left out", extra={"reasons": dict(refused)})
        if read:
            readings = Readings(*map(np.concatenate, zip(*(part for part, _ in read.values()), strict=True)))
            yield readings.select(readings.time.argsort(kind="stable"))
            self._progress |= {location: progress for location, (_, progress) in read.items()}

    async def poll(self) -> AsyncIterator[Items]:
        try:
            async for items in self._poll():
                yield items
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise Unavailable(f"OpenAQ's answer is not in the form of its v3 API ({error!r})") from error
