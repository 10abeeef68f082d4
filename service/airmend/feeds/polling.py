"""Polls a feed and publishes what is new."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Protocol

import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend.feeds.client import Unavailable, WallClock

LATE_S = 72 * HOUR_S  # both services go on revising an hour for about three days

Items = Readings | Sequence[Station]
log = logging.getLogger(__name__)


class Feed(Protocol):
    def poll(self) -> AsyncIterator[Items]:
        """The first poll gives the history, in time order. A poll that fails loses nothing."""


class News:
    """Remembers what was published, for as long as a poll may bring it again."""

    def __init__(self) -> None:
        self._hours: dict[int, dict[str, tuple[float, bool]]] = {}

    def among(self, readings: Readings) -> Readings:
        new = []
        for name, time, pm25, valid in zip(*(column.tolist() for column in readings[:4]), strict=True):
            known = self._hours.setdefault(time, {})
            new.append(pm25 == pm25 and known.get(name) != (pm25, valid))
            if new[-1]:
                known[name] = pm25, valid
        return readings.select(np.array(new, bool))

    def forget(self, before: float) -> None:
        self._hours = {time: known for time, known in self._hours.items() if time >= before}


async def follow(
    feed: Feed, publish: Callable[[Items], Awaitable[None]], clock: WallClock, every_s: float | None
) -> None:
    """For ever, or once if `every_s` is None. Trouble ends it only until one poll has succeeded."""
    news, has_succeeded = News(), False
    while True:
        began, count = clock.now(), 0
        try:
            async for items in feed.poll():
                if isinstance(items, Readings):
                    items = news.among(items)
                    news.forget(began - 2 * LATE_S)
                    count += len(items.time)
                await publish(items)
            has_succeeded = True
            log.info("polled", extra={"new_readings": count})
        except Unavailable as error:
            if not has_succeeded:
                raise
            log.error("a poll failed, and the next will catch up", extra={"cause": str(error)})
        if every_s is None:
            return
        await clock.sleep(max(0.0, began + every_s - clock.now()))
