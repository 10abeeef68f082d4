"""Where the stations are, and who their neighbours are."""

import numpy as np

from airmend.engine.batches import NEVER, Readings
from airmend.engine.state import State
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array, Network
from airmend_models.spatial import nearest, on_globe

# A smaller change in a reported position is GPS noise or rounding.
MOVE_KM = 1.0


class Geography:
    def __init__(self, state: State, max_neighbours: int) -> None:
        self._state, self._max_neighbours = state, max_neighbours
        self._indexed = b"nothing yet"
        self._neighbours, self._km = nearest(np.empty(0), np.empty(0), max_neighbours)
        self._fingerprints: Array | None = None
        state.notes["moves"] = np.empty((0, 4))  # slot, hour, latitude, longitude

    def network(self) -> Network:
        """What the estimators see. A station joins when its first hour closes, and leaves with its last cell."""
        stations, window = self._state.stations, self._state.window
        member = stations.until > max(window.closed - WINDOW_HOURS, NEVER)
        latitude = np.where(member, stations.latitude, np.nan)
        layout = b"".join(column.tobytes() for column in (latitude, stations.longitude, stations.key))
        if layout != self._indexed:
            self._indexed = layout
            self._index(latitude)
        return Network(
            window.history, self._neighbours, self._km, stations.latitude, stations.longitude, stations.midnight
        )

    def _index(self, latitude: Array) -> None:
        stations = self._state.stations
        order = stations.key.argsort()
        neighbours, km = nearest(latitude[order], stations.longitude[order], self._max_neighbours)
        back = order.argsort()
        self._neighbours, self._km = np.append(order, -1).astype(np.int32)[neighbours[back]], km[back]
        self._fingerprints = np.zeros(len(order), np.int64)
        for slot, distance in zip(self._neighbours.T, self._km.T, strict=True):
            self._fingerprints += np.where(slot >= 0, stations.key[slot] ^ distance.view(np.int32), 0)

    def note_new_neighbours(self) -> None:
        """Has the last week redone wherever the neighbours have changed, however soon that became known."""
        if self._fingerprints is not None:
            stations = self._state.stations
            stations.stale_from[stations.surroundings != self._fingerprints] = NEVER
            stations.surroundings[:], self._fingerprints = self._fingerprints, None

    def place(self, slot: Array, latitude: Array, longitude: Array, hour: int) -> None:
        """Puts distinct stations somewhere from `hour` on. One that has moved starts to learn afresh."""
        stations = self._state.stations
        moved = slot[self._km_from(slot, latitude, longitude) > MOVE_KM]
        stations.moved_at[moved] = hour
        self._state.window.forget(moved, stations.moved_at[moved])
        stations.latitude[slot], stations.longitude[slot] = latitude, longitude
        for each in slot.tolist():
            stations.set_midnight(each, hour)

    def note_positions(self, slot: Array, hour: Array, readings: Readings) -> None:
        """Keeps the positions that readings bring for when their hour closes. Call before `latest` is updated."""
        stations, notes = self._state.stations, self._state.notes
        given = np.isfinite(readings.latitude) & ((readings.latitude != 0) | (readings.longitude != 0))
        if not given.any():
            return
        given &= (hour > self._state.window.closed) | (hour >= stations.latest[slot])
        slot, hour, latitude, longitude = slot[given], hour[given], readings.latitude[given], readings.longitude[given]
        first = np.flatnonzero((stations.latest[slot] == NEVER) & np.isnan(stations.latitude[slot]))
        if len(first):
            first = first[np.unique(slot[first], return_index=True)[1]]
            self.place(slot[first], latitude[first], longitude[first], int(hour[first].max()))
        other = np.flatnonzero((latitude != stations.latitude[slot]) | (longitude != stations.longitude[slot]))
        other = other[~(self._km_from(slot[other], latitude[other], longitude[other]) <= MOVE_KM)]
        if len(other) or len(notes["moves"]):
            moving = np.isin(slot, np.concatenate([slot[other], notes["moves"][:, 0]]))  # also for the way back
            notes["moves"] = np.vstack([notes["moves"], np.column_stack([slot, hour, latitude, longitude])[moving]])

    def expects_moves(self) -> bool:
        return bool(len(self._state.notes["moves"]))

    def make_moves(self, hour: int) -> None:
        notes = self._state.notes
        if len(moves := notes["moves"]):
            notes["moves"], due = moves[moves[:, 1] > hour], moves[moves[:, 1] <= hour][::-1]
            slot, last = np.unique(due[:, 0].astype(np.int64), return_index=True)
            latitude, longitude = due[last, 2], due[last, 3]
            far = ~(self._km_from(slot, latitude, longitude) <= MOVE_KM)
            self.place(slot[far], latitude[far], longitude[far], hour)

    def _km_from(self, slot: Array, latitude: Array, longitude: Array) -> Array:
        """NaN for a station that has no position yet."""
        stations = self._state.stations
        between = on_globe(latitude, longitude) - on_globe(stations.latitude[slot], stations.longitude[slot])
        km: Array = np.linalg.norm(between, axis=-1)
        return km
