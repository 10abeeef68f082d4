"""Polls a feed and publishes what is new."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Protocol

from airmend.engine.batches import Readings, Station
from airmend.feeds.client import Unavailable, WallClock
from airmend.feeds.published import Published

Items = Readings | Sequence[Station]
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
                if isinstance(items, Readings):
                    await publish(news := published.note(items))
                    published.forget_old_hours(began)
                    readings, invalid = readings + int(news.valid.sum()), invalid + int((~news.valid).sum())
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
