"""When to ask for a sensor's hours: soon after a new one is ready, and about once for each."""

import math
from dataclasses import dataclass

from airmend.engine.batches import HOUR_S

QUIET_S = 6 * HOUR_S  # a sensor with no news may still have changed earlier hours
ROLLUP_EVERY_S = 10 * 60  # OpenAQ makes hourly means on this beat, from the values that have come by then
SHORTEST_DELAY_S = 1.5 * ROLLUP_EVERY_S
LONGEST_DELAY_S = HOUR_S + SHORTEST_DELAY_S  # OpenAQ makes one hour's means again only an hour after it last did
HASTEN_S = 30  # each hour that is ready when asked for shortens the delay so much


@dataclass
class Schedule:
    asked_at: float = 0.0
    through: float = 0.0  # the end of the last hour that came
    delay_s: float = SHORTEST_DELAY_S  # from a latest value to its hourly mean, as learned for this sensor
    news_at: float = math.inf  # the earliest that the next hour's latest value can have shown

    def note_latest(self, latest: float | None, last_poll: float, now: float) -> None:
        """`latest` is None if the latest values left the sensor out. If it was reporting, it is taken to go on."""
        if latest is None:
            latest = now if now - self.through < QUIET_S else 0.0
        if latest < self.through + HOUR_S:
            self.news_at = math.inf
        else:
            self.news_at = min(self.news_at, max(last_poll, self.through + HOUR_S))

    def has_news(self, now: float) -> bool:
        """Whether a new hour should be ready. Asking in vain is repeated ever more slowly, down to once an hour."""
        pause_s = min((self.asked_at - self.news_at) / 4, HOUR_S)
        return now >= self.news_at + self.delay_s and now >= self.asked_at + pause_s

    def is_stale(self, now: float) -> bool:
        return now - self.asked_at >= QUIET_S

    def note_answer(self, through: float, now: float) -> None:
        if through > self.through:
            was_asked_in_vain = self.asked_at >= self.news_at + self.delay_s
            self.delay_s += ROLLUP_EVERY_S if was_asked_in_vain else -HASTEN_S
            self.delay_s = min(max(self.delay_s, SHORTEST_DELAY_S), LONGEST_DELAY_S)
            self.through, self.news_at = through, math.inf
        self.asked_at = now
