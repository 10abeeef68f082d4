"""A station's events, and what they say of each of its hours."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from airmend.engine.batches import FOREVER, HOUR_S, NEVER, Station, StationState
from airmend_models.spatial import on_globe

# A smaller change in a reported position is GPS noise or rounding.
MOVE_KM = 1.0
Place = tuple[float, float]  # latitude and longitude
STATE, PLACE, VIRTUAL = LAYERS = range(3)


def is_far(place: Place, other: Place) -> bool:
    here, there = on_globe(*np.array([place, other]).T)
    return bool(np.linalg.norm(here - there) > MOVE_KM)


class Event(NamedTuple):
    """A state or else a place, for a span of seconds since 1970. The order of the fields is the stored format."""

    since: int
    until: int = FOREVER
    state: StationState | None = None
    place: Place | None = None
    reason: str | None = None
    dated: bool = False  # whether its message said when it starts

    @property
    def layers(self) -> list[int]:
        """What it speaks of. A mute, and the end of one, leave a virtual station virtual."""
        return {None: [PLACE], "virtual": [VIRTUAL], "retired": [STATE, VIRTUAL]}.get(self.state, [STATE])

    def hours(self, lead_min: int) -> tuple[int, int]:
        """The first hour that has any part in the span, and the first after it that has none."""
        first = NEVER if self.since == NEVER else (self.since + 60 * lead_min) // HOUR_S
        return first, FOREVER if self.until == FOREVER else -(-(self.until + 60 * lead_min) // HOUR_S)

    def describe(self, station: str) -> Station:
        latitude, longitude = self.place or (None, None)
        since, until = None if self.since == NEVER else self.since, None if self.until == FOREVER else self.until
        return Station(station, latitude, longitude, state=self.state, since=since, until=until, reason=self.reason)


class Period(NamedTuple):
    """What holds for a run of hours."""

    muted: bool
    reason: str | None
    place: Place | None
    moved_at: int  # the hour of the last move
    retired_at: int  # the last hour before the last retirement
    virtual: bool


class Timeline:
    """Events laid over one another, the later on top. `periods[n]` starts at the hour `starts[n]`."""

    def __init__(
        self, events: Sequence[Event], place: Place | None, lead_min: int, monitored_from: int = FOREVER
    ) -> None:
        self.lead_min = lead_min
        spans = [event.hours(lead_min) for event in events]
        ends = (hour for first, end in spans for hour in (first, first + 1, end))
        edges = sorted({NEVER, FOREVER, monitored_from, *ends})
        on_top = np.full((len(edges), len(LAYERS)), -1)  # the event that holds in each layer
        for number, (event, (first, end)) in enumerate(zip(events, spans, strict=True)):
            for layer in event.layers:
                on_top[bisect_right(edges, first) - 1 : bisect_right(edges, end) - 1, layer] = number

        def reason_of(number: int, hour: int) -> str | None:
            event = events[number]
            lasts = event.state == "muted" or event.until < FOREVER
            return event.reason if lasts or hour == spans[number][0] else None

        # An undated retirement took effect when it came, so no later event undoes it.
        final = {event.hours(lead_min)[0] for event in events if event.state == "retired" and not event.dated}
        self.starts: list[int] = []
        self.periods: list[Period] = []
        first_place, moved_at, retired_at = place, NEVER, NEVER
        for hour, (stating, placing, listing) in zip(edges[:-1], on_top.tolist(), strict=False):
            state = events[stating].state if stating >= 0 else None
            was, place = place, (events[placing].place if placing >= 0 else first_place) or place
            if was and place and place != was and is_far(place, was):
                moved_at = hour
            if hour in final or (state == "retired" and hour == spans[stating][0] > NEVER):
                retired_at = hour - 1
            virtual = listing >= 0 and events[listing].state == "virtual" and hour < monitored_from
            reasons = (reason_of(one, hour) for one in (stating, placing, listing if virtual else -1) if one >= 0)
            period = Period(state == "muted", next(filter(None, reasons), None), place, moved_at, retired_at, virtual)
            if [period] != self.periods[-1:]:
                self.starts.append(hour)
                self.periods.append(period)

    def at(self, hour: int) -> Period:
        return self.periods[bisect_right(self.starts, hour) - 1]

    def next_change(self, hour: int) -> int:
        following = bisect_right(self.starts, hour)
        return self.starts[following] if following < len(self.starts) else FOREVER

    def virtual_hours(self, since: int) -> tuple[int, int]:
        """The first hour of the next virtual period that has not ended by `since`, and the first hour after it."""
        at = bisect_right(self.starts, since) - 1
        starts = (hour for hour, each in zip(self.starts[at:], self.periods[at:], strict=True) if each.virtual)
        first = next(starts, None)
        return (FOREVER, NEVER) if first is None else (first, self.next_change(first))

    def marked(self) -> tuple[int, int]:
        """Every hour that is muted or has a reason is from the first of these hours on, and before the second."""
        hours = [hour for hour, each in zip(self.starts, self.periods, strict=True) if each.muted or each.reason]
        return (hours[0], self.next_change(hours[-1])) if hours else (FOREVER, NEVER)

    def differences(self, other: "Timeline") -> Iterator[tuple[int, int, Period, Period]]:
        """The first and last hour of each run in which the two differ, and what each says of it."""
        starts = sorted({*self.starts, *other.starts})
        for first, end in zip(starts, [*starts[1:], FOREVER], strict=True):
            if (ours := self.at(first)) != (theirs := other.at(first)):
                yield first, end - 1, ours, theirs
