"""What a description does to its station, and to the hours that it covers. docs/stations.md explains the rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from airmend.engine.batches import FOREVER, HOUR_S, NEVER, NO_RECORDS, Records, Station
from airmend.engine.clock import Clock
from airmend.engine.corrections import RECENT_HOURS, Span
from airmend.engine.geography import Geography
from airmend.engine.intake import Intake
from airmend.engine.state import State
from airmend.engine.stations import MOST_EVENTS
from airmend.engine.store import Column, Stored, Value
from airmend.engine.timeline import Event, Place, Timeline, is_far
from airmend.engine.upgrade import UNKNOWN_FIRST_HOUR
from airmend.engine.window import WINDOW_HOURS, key_of, split_key

TOO_MANY_EVENTS = f"there is no room for another event: the limit is {MOST_EVENTS:,} for each station"
HAS_MONITOR = "this station has reported {}, so it cannot be virtual: give the place an id of its own"


class Events(Stored):
    _changed = Value("events/changed", np.empty(0, np.int64))  # cells that events have changed, as `key_of` gives them
    # The hours at which a station's timeline must next be looked at.
    _next_close = Column("events/next_close", NEVER)
    _next_mute = Column("events/next_mute", NEVER)

    def __init__(self, state: State, intake: Intake, geography: Geography, clock: Clock) -> None:
        super().__init__(state.store)
        self._state, self._stations, self._window = state, state.stations, state.window
        self._intake, self._geography, self._clock = intake, geography, clock

    def describe(self, descriptions: Sequence[Station]) -> dict[int, str]:
        stations, refused = self._stations, {}
        before: dict[str, Timeline] = {}
        for position, description in enumerate(descriptions):
            station = description.id
            has_past = station in stations.slots or station in stations.described or description.state == "virtual"
            if has_past and station not in before:
                before[station] = stations.timeline(station)
            if description.state == "virtual" and self._has_monitor(station):
                refused[position] = HAS_MONITOR.format(self._state.pollutant.label)
                description = replace(description, state=None)
            if refusal := self._take_in(description):
                refused[position] = refusal
        if no_room := self._enrol_virtual([station for station in before if station not in stations.slots]):
            refused |= {position: stations.no_room for position, one in enumerate(descriptions) if one.id in no_room}
        for station, timeline in before.items():
            self._follow(station, timeline)
        self.keep_mutes_current()
        return refused

    def take_changes(self, now: float) -> Records:
        """Brings the cells that events have covered into line with them."""
        if not len(self._changed):
            return NO_RECORDS
        slot, hour = split_key(np.unique(self._changed))
        self._changed = self._changed[:0]
        return self._intake.apply_events(slot, hour, now)

    def note_close(self, hour: int) -> None:
        """Makes the moves and retirements that are dated this hour, and has virtual stations owed their record."""
        stations = self._stations
        for slot in np.flatnonzero((self._next_close <= hour) & stations.has_events).tolist():
            self._catch_up(slot)
        stations.until[stations.stays_virtual(hour) & (stations.virtual_hours[:, 0] <= hour)] = hour
        self.keep_mutes_current()

    def expects_changes(self) -> bool:
        """Whether the next close may move a station, which the hours before must not learn of."""
        return bool(((self._next_close <= self._window.closed + 1) & self._stations.has_events).any())

    def keep_mutes_current(self) -> None:
        """A station counts as muted by the open hour, or by its own newest if that is later."""
        stations = self._stations
        slots = np.flatnonzero(stations.has_events)
        hours = np.maximum(self._clock.claimed[slots], self._window.closed + 1)
        due = hours >= self._next_mute[slots]
        for slot, hour in zip(slots[due].tolist(), hours[due].tolist(), strict=True):
            station = stations.ids[slot]
            undated = (event.since // HOUR_S for event in stations.events(station) if event.state and not event.dated)
            timeline, present = stations.timeline(station), max([hour, *undated])  # an undated event shows at once
            stations.muted[slot], self._next_mute[slot] = timeline.at(present).muted, timeline.next_change(present)

    def _has_monitor(self, station: str) -> bool:
        """One that was listed as virtual before its first reading may be so again, as when its list is sent twice."""
        stations, slot = self._stations, self._stations.slots.get(station)
        recorded = max(stations.life_of(station).recorded, NEVER if slot is None else int(stations.until[slot]))
        return recorded > NEVER and not stations.was_listed_virtual(station)

    def _enrol_virtual(self, ids: list[str]) -> set[str]:
        """No reading will give these stations their slots. Returns those for which there is no room."""
        stations, since = self._stations, max(self._window.oldest, NEVER)
        listed = filter(stations.is_virtual, ids)
        virtual = np.array([one for one in listed if stations.timeline(one).virtual_hours(since)[0] < FOREVER], object)
        time = np.full(len(virtual), max(self._window.closed, 0) * HOUR_S)
        return set(virtual[self._intake.enrol(virtual, time, np.ones(len(virtual), bool)) < 0])

    def _take_in(self, description: Station) -> str | None:
        """Returns the reason for a refusal."""
        stations, station = self._stations, description.id
        timeless = replace(description, latitude=None, longitude=None, state=None, since=None, until=None, reason=None)
        if not stations.remember(timeless):
            return stations.no_room
        events = stations.events(station)
        latitude, longitude = description.latitude, description.longitude
        place = None if latitude is None or longitude is None else (latitude, longitude)
        until = FOREVER if description.until is None else description.until
        if description.since is not None:
            span = Event(description.since, until, reason=description.reason, dated=True)
            given = span._replace(state=description.state), span._replace(place=place)
            events = [*events, *(event for event in given if event != span and event not in events)]
        elif not self._is_listed_again(station, place, description.state):
            span = Event(self._present_s(station, description.state), until, reason=description.reason)
            if place:
                events = self._with_place(station, events, span._replace(place=place))
            if description.state:
                events = self._with_undated(station, events, span._replace(state=description.state))
        lifts_a_mute = description.since is None and description.state == "active" and not place
        if len(events) > max(MOST_EVENTS, len(stations.events(station))) and not lifts_a_mute:
            return TOO_MANY_EVENTS
        if description.since is not None and description.state == "active" and events != stations.events(station):
            self._lift_unknown_mutes(station, span)
        stations.set_events(station, events, more_to_come=True)  # `_follow` marks the station after the last
        if description.state and station not in stations.slots:
            stations.set_awaited(station, description.state != "retired")
        return None

    def _lift_unknown_mutes(self, station: str, span: Event) -> None:
        """Of mutes from before the state kept events, only the records know."""
        first, end = span.hours(self._stations.timeline(station).lead_min)
        if self._state.first_hour[0] == UNKNOWN_FIRST_HOUR and first < self._window.oldest:
            self._restate([Span.around(station, first, end - 1)])

    def _is_listed_again(self, station: str, place: Place | None, state: str | None) -> bool:
        """Whether this repeats the station's undated position and state, which must not undo dated events."""
        latest_first = [event for event in reversed(self._stations.events(station)) if not event.dated]
        last_place = next((event.place for event in latest_first if event.place), self._stations.first_place(station))
        last_state = next((event.state for event in latest_first if event.state), "active")
        return place is not None and place == last_place and state in (None, last_state) and state != "retired"

    def _present_s(self, station: str, state: str | None) -> int:
        """When an undated event starts: with the open hour, or after the station's own newest if that is later.

        A station's messages are in one partition, so all shards agree on its newest hour whatever their clocks say.
        """
        stations, closed = self._stations, self._window.closed
        slot = stations.slots.get(station)
        newest = NEVER if slot is None else int(self._clock.claimed[slot])
        if state == "active" and not stations.timeline(station).at(newest).muted:
            # It has sent nothing while muted, and its logger may yet upload the hour that the others have just sent.
            closed = max(closed, min(self._clock.seen, closed + 1))
        return NEVER if max(newest, closed) == NEVER else (max(newest, closed) + 1) * HOUR_S

    def _with_place(self, station: str, events: list[Event], event: Event) -> list[Event]:
        """An undated position is a move, unless it is the station's first or only makes its last more exact."""
        stations = self._stations
        last = next((number for number in reversed(range(len(events))) if events[number].place), None)
        was = stations.first_place(station) if last is None else events[last].place
        is_refined = was and event.place and not is_far(was, event.place)
        if event.until == FOREVER and last is None and (is_refined or not was or event.since == NEVER):
            stations.set_first_place(station, event.place)
            return events
        if last is not None and is_refined and not events[last].dated and events[last].until == event.until:
            return [*events[:last], events[last]._replace(place=event.place), *events[last + 1 :]]
        return self._with_undated(station, events, event)

    def _with_undated(self, station: str, events: list[Event], event: Event) -> list[Event]:
        """Keeps no undated event that says nothing new, or that a later one hides entirely."""
        stations = self._stations

        def is_hidden(other: Event) -> bool:
            same_kind = set(other.layers) <= set(event.layers)
            covered = event.since <= other.since and other.until <= event.until
            return same_kind and covered and not other.dated and other.state != "retired"

        events = [other for other in events if not is_hidden(other)]
        if event.state == "retired":
            slot = stations.slots.get(station)
            is_news = slot is None or stations.latest[slot] > stations.retired_at[slot]
            is_news |= stations.timeline(station).virtual_hours(event.hours(0)[0])[0] < FOREVER
            if is_news and event.since > NEVER and (slot is not None or stations.life_of(station).recorded > NEVER):
                return [*events, event]
            event = event._replace(state="active")
        plain = event if event.state == "muted" else event._replace(reason=None)
        if not events and (event.state == "active" or event.since >= event.until):
            return events
        place = stations.first_place(station)
        changes = Timeline(events, place, 0).differences(Timeline([*events, plain], place, 0))
        return [*events, event] if any(changes) else events

    def _follow(self, station: str, before: Timeline) -> None:
        """Acts on all that differs from the station's earlier timeline."""
        stations, window = self._stations, self._window
        stations.mark(station)
        after, slot = stations.timeline(station), stations.slots.get(station)
        spans = []
        for first, last, was, now in before.differences(after):
            if marked := (was.muted, was.reason) != (now.muted, now.reason):
                self._note_changed(slot, first, last)
            if marked and first <= window.closed - RECENT_HOURS:
                spans.append(Span.around(station, first, last))
            # No day close can undo a move or a retirement, however recent.
            elsewhere = was.place != now.place and first > NEVER
            if (elsewhere or was.retired_at != now.retired_at) and first <= window.closed:
                spans.append(Span.around(station, first - WINDOW_HOURS + RECENT_HOURS, last))
            if now.virtual and not was.virtual and first <= window.closed:
                self._note_virtual_past(slot, first, last)
                spans += [Span(station, first, last, spreads=False)] * (first <= window.closed - RECENT_HOURS)
        self._restate([span._replace(spreads=False) for span in spans] if stations.is_virtual(station) else spans)
        if slot is not None:
            stations.set_midnight(slot, max(window.closed, int(stations.latest[slot])))
            self._catch_up(slot)
            stations.muted[slot], self._next_mute[slot] = False, NEVER

    def _restate(self, spans: list[Span]) -> None:
        first_hour, window = int(self._state.first_hour[0]), self._window
        clipped = (
            span._replace(first=max(span.first, first_hour), last=min(span.last, window.closed)) for span in spans
        )
        if spans := [span for span in clipped if span.first <= span.last]:
            self._state.corrections.add_spans(spans)

    def _note_changed(self, slot: int | None, first: int, last: int) -> None:
        if slot is not None:
            window = self._window
            waiting_slot, waiting_hour = split_key(window.waiting_keys)
            hours = np.append(np.arange(window.oldest, window.closed + 1), waiting_hour[waiting_slot == slot])
            self._changed = np.append(self._changed, key_of(np.array(slot), hours[(first <= hours) & (hours <= last)]))

    def _note_virtual_past(self, slot: int | None, first: int, last: int) -> None:
        """The next close fills those of these hours that are in the window."""
        stations, window = self._stations, self._window
        if slot is not None and window.closed > NEVER and last >= window.oldest:
            stations.until[slot] = max(stations.until[slot], min(last, window.closed))
            stations.note_changes(np.array([slot]), np.array([max(first, window.oldest)]))

    def _catch_up(self, slot: int) -> None:
        """Gives a station the place and the retirement that it has in the last closed hour."""
        stations, closed = self._stations, self._window.closed
        timeline = stations.timeline(stations.ids[slot])
        self._geography.follow(slot)
        # A station's midnight depends on the year, which is not known before the first close.
        self._next_close[slot] = timeline.next_change(closed) if closed > NEVER else NEVER
        stations.virtual_hours[slot] = timeline.virtual_hours(closed)
        retired_at = timeline.at(closed).retired_at
        last = next((event for event in reversed(stations.events(stations.ids[slot])) if event.state), None)
        if last and last.state == "retired" and not last.dated:  # it shows at once
            retired_at = max(retired_at, last.since // HOUR_S - 1)
        if retired_at > stations.retired_at[slot]:
            stations.retire(slot, retired_at)
