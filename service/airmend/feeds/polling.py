"""Polls a feed and publishes what is new."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from airmend.engine.batches import Readings, Station
from airmend.feeds.client import Unavailable, WallClock
from airmend.feeds.published import Published
from airmend_models.pollutants import Pollutant

Items = Mapping[Pollutant, Readings] | Sequence[Station]
log = logging.getLogger(__name__)


class Feed(Protocol):
    def poll(self, published: Published) -> AsyncIterator[Items]:
        """The first poll gives the history, in time order. A poll that fails loses nothing."""


async def follow(
    feed: Feed,
    published: Published,
    publish: Callable[[Items], Awaitable[None]],
    clock: WallClock,
    every_s: float | None,
) -> None:
    """For ever, or once if `every_s` is None. Trouble ends it only until one poll has succeeded."""
    has_succeeded = False
    while True:
        began, readings, invalid = clock.now(), 0, 0
        try:
            async for items in feed.poll(published):
                if isinstance(items, Mapping):
                    news = {pollutant: published[pollutant].note(given) for pollutant, given in items.items()}
                    await publish(news)
                    published.forget_old_hours(began)
                    readings += sum(int(one.valid.sum()) for one in news.values())
                    invalid += sum(int((~one.valid).sum()) for one in news.values())
                else:
                    await publish(published.note_stations(items, began))
            has_succeeded = True
            log.info("polled", extra={"new_readings": readings, "retractions": invalid})
        except Unavailable as error:
            if not has_succeeded:
                raise
            log.error("a poll failed, and the next will catch up", extra={"cause": str(error)})
        if every_s is None:
            return
        await clock.sleep(max(0.0, began + every_s - clock.now()))
