"""The three requests that the feed makes of OpenAQ. Each raises Unavailable if it gets no usable answer."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from airmend.engine.batches import HOUR_S, Station
from airmend.feeds.client import Client, Unavailable
from airmend.feeds.region import Box
from airmend.inputs.messages import decode
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant

LIMITS = {60: 60, 3600: 2000}
PAGE = 1000
MAX_PAGES = 200
NARROWEST_S = 6 * HOUR_S  # a shorter query that times out is not split again


class TooWide(Unavailable):
    """OpenAQ gave up on a query."""


class Listed(NamedTuple):
    id: int
    pollutant: str  # OpenAQ's names for the six are airmend's
    parameter: int  # OpenAQ's number for the pollutant in this sensor's unit


class Listing(NamedTuple):
    station: Station
    sensors: list[Listed]  # lowest id first
    heard_at: float  # when it last reported any pollutant

    def of(self, pollutant: Pollutant) -> list[Listed]:
        return [sensor for sensor in self.sensors if sensor.pollutant == pollutant.name]


class Hours(NamedTuple):
    values: dict[int, tuple[float, bool]]  # by the hour's start: the value, which may be NaN, and its validity
    refused: Counter[str]  # the others, by reason


def _stamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds // HOUR_S * HOUR_S, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _seconds(moment: dict[str, str]) -> float:
    return datetime.fromisoformat(moment["utc"]).timestamp()


def _listed(sensor: dict[str, Any]) -> Listed:
    return Listed(sensor["id"], sensor["parameter"]["name"], sensor["parameter"]["id"])


@contextmanager
def _expecting_v3() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise Unavailable(f"OpenAQ's answer is not in the form of its v3 API ({error!r})") from error


async def _pages(client: Client, path: str, **query: str | int) -> list[dict[str, Any]]:
    """`meta.found` is no count to rely on, so a short page is the last."""
    results = []
    for page in range(1, MAX_PAGES + 1):
        reply = await client.get(path, query | {"limit": PAGE, "page": page})
        if reply.status in (401, 403):
            raise AirmendError(f"OpenAQ refused the API key (HTTP {reply.status})")
        if reply.status != 200:
            raise (TooWide if reply.status == 408 else Unavailable)(f"{path} gave HTTP {reply.status}")
        found = msgspec.json.decode(reply.body)["results"]
        results += found
        if len(found) < PAGE:
            return results
    raise Unavailable(f"{path} has more than {MAX_PAGES} pages")


async def locations(client: Client, box: Box | None, country: str | None) -> list[Listing]:
    """The fixed ones in the region."""
    query: dict[str, str | int] = {"mobile": "false"}
    if box and box.west <= box.east:
        query["bbox"] = ",".join(f"{edge:.4f}" for edge in box)
    if country:
        query["iso"] = country.upper()
    with _expecting_v3():
        found = [one for one in await _pages(client, "/locations", **query) if not one.get("isMobile")]
        parts = ({key: one.get(key) for key in ("id", "coordinates", "timezone")} for one in found)
        now = client.clock.now()
        return [
            Listing(
                station,
                sorted(map(_listed, found[at]["sensors"])),
                _seconds(last) if (last := found[at].get("datetimeLast")) else now,
            )
            for at, station in decode(list(map(msgspec.json.encode, parts)), now).stations
            if not box or (station.latitude is not None and box.holds(station.latitude, station.longitude))
        ]


async def latest(client: Client, parameter: int, since: float) -> dict[int, float]:
    """The end of each sensor's latest value, worldwide. The pages have no order, so any sensor may be missing."""
    with _expecting_v3():
        found = await _pages(client, f"/parameters/{parameter}/latest", datetime_min=_stamp(since))
        return {one["sensorsId"]: _seconds(one["datetime"]) for one in found}


async def _span(client: Client, sensor: int, start: float, stop: float) -> list[dict[str, Any]]:
    try:
        return await _pages(client, f"/sensors/{sensor}/hours", datetime_from=_stamp(start), datetime_to=_stamp(stop))
    except TooWide:
        if stop - start <= NARROWEST_S:
            raise
        middle = (start + stop) / 2
        return await _span(client, sensor, start, middle + HOUR_S) + await _span(client, sensor, middle, stop)


async def hours(client: Client, pollutant: Pollutant, sensor: int, since: float) -> Hours:
    """A sensor's hours that have ended."""
    now = client.clock.now()
    with _expecting_v3():
        found = await _span(client, sensor, since, now + HOUR_S)
        ended = [hour for hour in found if _seconds(hour["period"]["datetimeTo"]) <= now]
    # An hour names no station, and a message must.
    decoded = decode(
        [msgspec.json.encode(hour | {"locationsId": sensor}) for hour in ended], now, ReadOptions(pollutant)
    )
    samples = decoded.of(pollutant).samples
    whole = samples.select(samples.period_s == HOUR_S)
    values = zip(whole.value.tolist(), whole.valid.tolist(), strict=True)
    return Hours(dict(zip(whole.time.tolist(), values, strict=True)), Counter(one.reason for one in decoded.rejects))
