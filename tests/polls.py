"""A feed run against one of `services`, with what it publishes as plain values."""

import asyncio
from contextlib import suppress

import aiohttp
from services import HOUR, KEY, OpenAQService
from sources import START, as_rows

from airmend.engine.batches import Station
from airmend.feeds import airnow
from airmend.feeds.client import Client
from airmend.feeds.openaq import api
from airmend.feeds.openaq.feed import OpenAQ
from airmend.feeds.polling import follow
from airmend.feeds.published import Published
from airmend.feeds.region import Box
from airmend_models.pollutants import PM25

T0 = int(START.timestamp())
LONDON = Box(-1, 51, 1, 52)
RETRACTED = "retracted"  # in the place of a value


class Done(Exception):
    pass


def run(service, *changes, box=LONDON, country=None, days=1, key=KEY, every_s=600, published=None, pollutants=(PM25,)):
    """What each poll published. Each of the changes is made before one more poll.

    A run that is given the `published` of an earlier one is a restart. Any pollutant but PM2.5 adds its name to a row.
    """
    polls, pending = [[]], list(changes)

    async def publish(items):
        if isinstance(items, dict):
            items = [
                (*(row if valid else (*row[:2], RETRACTED)), *[pollutant.name] * (pollutant != PM25))
                for pollutant, own in items.items()
                for row, valid in zip(as_rows(own), own.valid, strict=True)
            ]
        polls[-1] += items

    class BetweenPolls:
        now = service.clock.now

        async def sleep(self, seconds):
            if not pending:
                raise Done
            await service.clock.sleep(seconds)
            pending.pop(0)()
            polls.append([])

    async def main():
        async with aiohttp.ClientSession(headers={"X-API-Key": key}) as session:
            if isinstance(service, OpenAQService):
                client = Client(session, service.url, service.clock, api.LIMITS)
                feed = OpenAQ(client, pollutants, box, country, days * 24 * HOUR)
            else:
                client = Client(session, service.url, service.clock, airnow.LIMITS)
                feed = airnow.AirNow(client, pollutants, box, days * 24 * HOUR)
            await follow(feed, published or Published(), publish, BetweenPolls(), every_s)

    with suppress(Done):
        asyncio.run(main())
    return polls


def readings_in(poll):
    return [item for item in poll if not isinstance(item, Station)]


def readings(service, *changes, **options):
    """As `run`, without the stations' descriptions."""
    return [readings_in(poll) for poll in run(service, *changes, **options)]


def hours(*numbers, value=5.0):
    return {T0 + number * HOUR: value for number in numbers}


def nothing():
    pass
