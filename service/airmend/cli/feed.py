"""airmend feed"""

import asyncio
import re
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from airmend.cli.cluster import cluster_settings
from airmend.cli.settings import Command, setting, several_pollutants, together
from airmend.cli.watching import log_settings
from airmend.feeds.region import Box
from airmend.kafka.cluster import Cluster
from airmend_models.pollutants import POLLUTANTS, Pollutant

if TYPE_CHECKING:
    from airmend.feeds.client import Client
    from airmend.feeds.polling import Feed

DAY_S = 86400


def _box(_context: click.Context, _option: click.Parameter, text: str | None) -> Box | None:
    if text is None:
        return None
    with suppress(TypeError, ValueError):
        box = Box(*map(float, text.strip("[]").split(",")))
        if -90 <= box.south < box.north <= 90 and abs(box.west) <= 180 and abs(box.east) <= 180:
            return box
    raise click.BadParameter("it takes WEST,SOUTH,EAST,NORTH in degrees, such as -0.6,51.2,0.4,51.8")


def _url(_context: click.Context, _option: click.Parameter, text: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text
    raise click.BadParameter("it takes an http:// or https:// address")


feed_settings = together(
    cluster_settings,
    setting("--bbox", callback=_box, metavar="W,S,E,N", help="Only stations in this box of degrees."),
    several_pollutants(POLLUTANTS, "What to send. Repeat it for several."),
    setting("--history-days", type=click.FloatRange(0, 90), default=7, help="Sent first, for a warm start."),
    setting("--every", type=click.FloatRange(1), default=600, metavar="SECONDS", help="The time between polls."),
    setting("--once", is_flag=True, help="Poll once and stop."),
    log_settings,
)


def _follow(
    source: str,
    open_feed: Callable[["Client"], "Feed"],
    limits: Mapping[int, int],
    headers: dict[str, str],
    *,
    url: str,
    cluster: Cluster,
    every: float,
    once: bool,
    **logging: str,
) -> None:
    import aiohttp

    from airmend.feeds.client import Client, WallClock
    from airmend.feeds.polling import follow
    from airmend.feeds.topic import recall
    from airmend.kafka.publisher import publisher
    from airmend.outputs.monitoring.logs import start_logging

    async def run() -> None:
        agent, clock = {"User-Agent": f"airmend/{version('airmend')}"}, WallClock()
        session = aiohttp.ClientSession(headers=agent | headers, trust_env=url.startswith("https"))
        async with session, publisher(cluster, key_prefix := f"{source}/") as publish:
            polled = open_feed(Client(session, url, clock, limits))
            await follow(polled, await recall(cluster, key_prefix), publish, clock, None if once else every)

    async def until_stopped() -> None:
        task = asyncio.ensure_future(run())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    start_logging(**logging)
    asyncio.run(until_stopped())


@click.group()
def feed() -> None:
    """Poll a live network into the readings topic."""


@feed.command(cls=Command, help="OpenAQ's fixed sensors in a box or a country.")
@setting("--openaq-api-key", "key", help="Safer as AIRMEND_OPENAQ_API_KEY: other users can see a command line.")
@setting("--country", metavar="CODE", help="Only stations in this country, such as PL.")
@setting("--openaq-url", "url", default="https://api.openaq.org/v3", callback=_url)
@feed_settings
def openaq(
    key: str | None,
    country: str | None,
    bbox: Box | None,
    pollutants: tuple[Pollutant, ...],
    history_days: float,
    **others: Any,
) -> None:
    from airmend.feeds.openaq.api import LIMITS
    from airmend.feeds.openaq.feed import MOST_SENSORS, OpenAQ

    if not re.fullmatch(r"[!-~]+", key := (key or "").strip()):
        raise click.UsageError("OpenAQ needs an API key: set AIRMEND_OPENAQ_API_KEY")
    if not (bbox or country):
        raise click.UsageError(f"give --bbox or --country: OpenAQ's rate limit covers about {MOST_SENSORS:,} sensors")
    if country and not re.fullmatch("[A-Za-z]{2}", country):
        raise click.UsageError("--country takes a two-letter code, such as PL")
    headers = {"X-API-Key": key}
    _follow(
        "openaq",
        lambda client: OpenAQ(client, pollutants, bbox, country, history_days * DAY_S),
        LIMITS,
        headers,
        **others,
    )


@feed.command(cls=Command, help="AirNow's monitors, from its hourly files. It needs no key.")
@setting("--airnow-url", "url", default="https://files.airnowtech.org/airnow", callback=_url)
@feed_settings
def airnow(bbox: Box | None, pollutants: tuple[Pollutant, ...], history_days: float, **others: Any) -> None:
    from airmend.feeds.airnow import LIMITS, AirNow

    _follow("airnow", lambda client: AirNow(client, pollutants, bbox, history_days * DAY_S), LIMITS, {}, **others)
