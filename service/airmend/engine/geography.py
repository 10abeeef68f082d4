"""Where the stations are, and who their neighbours are."""

import numpy as np

from airmend.engine.batches import HOUR_S, NEVER, Readings
from airmend.engine.neighbours import Neighbours
from airmend.engine.state import State
from airmend.engine.stations import MOST_EVENTS
from airmend.engine.store import Column, Stored, Value
from airmend.engine.timeline import MOVE_KM, Event
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array, Network
from airmend_models.spatial import on_globe

# A position on a reading may be a glitch, so a move takes this many hours' readings that agree, within a week.
MOVE_READINGS = 3
MOVE_WITHIN_HOURS = 7 * 24
SLOT, HOUR, LATITUDE, LONGITUDE = range(4)


class Geography(Stored):
    _neighbourhood = Column("surroundings", 0)  # a fingerprint of its neighbours
    _positions = Value("moves", np.empty((0, 4)))  # SLOT, HOUR, LATITUDE, LONGITUDE, of stations that may have moved

    def __init__(self, state: State, max_neighbours: int) -> None:
        super().__init__(state.store)
        self._state, self._neighbours = state, Neighbours(max_neighbours)
        self._indexed: list[bytes] = []

    def network(self) -> Network:
        """What the estimators see. A station joins when its first hour closes, and leaves with its last cell.

        A virtual station has neighbours, and is nobody's.
        """
        stations, window, neighbours = self._state.stations, self._state.window, self._neighbours
        member = stations.until > max(window.closed - WINDOW_HOURS, NEVER)
        sites = np.where(member, stations.latitude, np.nan), stations.longitude, stations.key, ~stations.virtual
        if (layout := [column.tobytes() for column in sites]) != self._indexed:
            self._indexed = layout
            neighbours.update(*sites)
        places = stations.latitude, stations.longitude, stations.midnight
        return Network(window.history, neighbours.slots, neighbours.km, *places, self._state.pollutant)

    def take_new_neighbourhoods(self) -> Array:
        """The slots whose neighbours have changed since this was last asked, however soon that became known."""
        self._align_virtual()
        changed = np.flatnonzero(self._neighbourhood != self._neighbours.fingerprints)
        self._neighbourhood[changed] = self._neighbours.fingerprints[changed]
        return changed

    def _align_virtual(self) -> None:
        """A virtual station's hours start when its nearest monitor's do, or else so that the clock does not notice."""
        stations = self._state.stations
        if len(slots := np.flatnonzero(stations.virtual & (stations.latest == NEVER))):
            usual = stations.lead_min[stations.latest > NEVER].min(initial=59)
            stations.lead_min[slots] = np.append(stations.lead_min, usual)[self._neighbours.slots[slots, 0]]

    def follow(self, slot: int) -> None:
        """Puts a station where its events have it in the last closed hour. One that has moved learns afresh."""
        stations, window = self._state.stations, self._state.window
        period = stations.timeline(stations.ids[slot]).at(window.closed)
        if period.place:
            stations.latitude[slot], stations.longitude[slot] = period.place
            stations.set_midnight(slot, max(window.closed, int(stations.latest[slot])))
        if period.moved_at > stations.moved_at[slot]:
            window.forget(np.array([slot]), np.array([period.moved_at]))
        if any(event.place for event in stations.events(stations.ids[slot])):
            stations.moved_at[slot] = period.moved_at

    def _place(self, slot: Array, latitude: Array, longitude: Array, hour: Array) -> None:
        """Puts distinct stations where their readings say that they are from `hour` on."""
        stations = self._state.stations
        for each, since, *position in zip(*(one.tolist() for one in (slot, hour, latitude, longitude)), strict=True):
            station, place = stations.ids[each], (position[0], position[1])
            if np.isnan(stations.latitude[each]):
                stations.latitude[each], stations.longitude[each] = place
                if stations.has_events[each]:
                    stations.set_first_place(station, place)
                stations.set_midnight(each, since)
                continue
            events = [*stations.events(station), Event(since * HOUR_S, place=place)]
            if len(events) > MOST_EVENTS:  # a sensor that travels loses its oldest move
                events.remove(next((event for event in events[:-1] if event.place), events[0]))
            stations.set_events(station, events)
            self.follow(each)

    def note_positions(self, slot: Array, hour: Array, readings: Readings) -> None:
        """Keeps the positions that readings bring for when their hour closes. Call before `latest` is updated."""
        stations = self._state.stations
        given = _has_position(readings)
        if not given.any():
            return
        given &= (hour > self._state.window.closed) | (hour >= stations.latest[slot])
        slot, hour, latitude, longitude = slot[given], hour[given], readings.latitude[given], readings.longitude[given]
        first = np.flatnonzero((stations.latest[slot] == NEVER) & np.isnan(stations.latitude[slot]))
        if len(first):
            first = first[np.unique(slot[first], return_index=True)[1]]
            self._place(slot[first], latitude[first], longitude[first], hour[first])
        other = np.flatnonzero((latitude != stations.latitude[slot]) | (longitude != stations.longitude[slot]))
        other = other[~(self._km_from(slot[other], latitude[other], longitude[other]) <= MOVE_KM)]
        if len(other) or len(self._positions):
            moving = np.isin(slot, np.concatenate([slot[other], self._positions[:, SLOT]]))  # also for the way back
            self._positions = np.vstack([self._positions, np.column_stack([slot, hour, latitude, longitude])[moving]])

    def note_first_positions(self, readings: Readings) -> None:
        """Of readings that are older than the window. They place a station that has no position, and move none."""
        stations, given = self._state.stations, readings.select(_has_position(readings)).select(slice(None, None, -1))
        places = zip(given.latitude.tolist(), given.longitude.tolist(), strict=True)
        for station, place in dict(zip(given.station, places, strict=True)).items():
            if not stations.first_place(station):
                stations.set_first_place(station, place)
                if (slot := stations.slots.get(station)) is not None:
                    self.follow(slot)

    def expects_moves(self) -> bool:
        return bool(len(self._positions))

    def make_moves(self, hour: int) -> None:
        """Moves the stations whose last few readings, up to this hour, agree on another place."""
        if not len(positions := self._positions):
            return
        closed = positions[:, HOUR] <= hour
        recent = _last_few(positions[closed & (positions[:, HOUR] > hour - MOVE_WITHIN_HOURS)])
        slot, latitude, longitude = recent[:, -1, SLOT].astype(np.int64), *recent[:, -1, LATITUDE:].T
        km = self._km_from(slot, latitude, longitude)
        points = on_globe(recent[..., LATITUDE], recent[..., LONGITUDE])
        agree = (np.linalg.norm(points - points[:, -1:], axis=-1) <= MOVE_KM).all(axis=1)
        moves = np.isnan(km) | ((km > MOVE_KM) & agree)
        since = np.nanmin(recent[moves, :, HOUR], axis=1).astype(np.int64)
        self._place(slot[moves], latitude[moves], longitude[moves], since)
        undecided = recent[(km > MOVE_KM) & ~agree].reshape(-1, 4)
        self._positions = np.vstack([undecided[~np.isnan(undecided[:, SLOT])], positions[~closed]])

    def _km_from(self, slot: Array, latitude: Array, longitude: Array) -> Array:
        """NaN for a station that has no position yet."""
        stations = self._state.stations
        between = on_globe(latitude, longitude) - on_globe(stations.latitude[slot], stations.longitude[slot])
        km: Array = np.linalg.norm(between, axis=-1)
        return km


def _has_position(readings: Readings) -> Array:
    given: Array = np.isfinite(readings.latitude) & ((readings.latitude != 0) | (readings.longitude != 0))
    return given


def _last_few(positions: Array) -> Array:
    """Each station's positions in its last MOVE_READINGS hours, as (stations, readings, 4), with NaN before them."""
    _, latest_first = np.unique(positions[::-1, :LATITUDE], axis=0, return_index=True)
    positions = positions[::-1][latest_first]
    slots, station, counts = np.unique(positions[:, SLOT], return_inverse=True, return_counts=True)
    place = np.arange(len(positions)) - counts.cumsum()[station] + MOVE_READINGS
    recent = np.full((len(slots), MOVE_READINGS, 4), np.nan)
    recent[station[place >= 0], place[place >= 0]] = positions[place >= 0]
    return recent
