"""Each station's nearest monitors, kept up to date as stations join, move and leave."""

import numpy as np
from scipy.spatial import KDTree

from airmend_models.arrays import Array
from airmend_models.spatial import RADIUS_KM, nearest, on_globe

SITE = np.dtype([("latitude", "f8"), ("longitude", "f8"), ("key", "i8"), ("is_monitor", "i8")])
NOWHERE = np.array((np.nan, np.nan, 0, False), SITE)
# So many more are looked up than are kept, so that a tie for the last place can go by key.
SPARE = 4
ROUNDING_KM = 0.001


class Neighbours:
    """A list goes by distance and then by key, so only a change within its reach can alter it.

    The lists are therefore the same whether they were made at once or change by change.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._sites = limit, np.empty(0, SITE)
        self.slots, self.km = np.empty((0, 1), np.int32), np.empty((0, 1), np.float32)  # as `Network` has them
        self.fingerprints = np.empty(0, np.int64)  # of each list
        self._reach_km = np.empty(0)
        self._crowded = np.empty(0, bool)  # the tie goes on past SPARE, so the whole network decides it

    def update(self, latitude: Array, longitude: Array, key: Array, is_monitor: Array) -> None:
        """A station whose latitude is NaN is left out. After a change, `slots` and `km` are new arrays."""
        sites, placed = np.empty(len(key), SITE), np.isfinite(latitude)
        for field, column in zip(SITE.names or (), (latitude, longitude, key, is_monitor), strict=True):
            sites[field] = np.where(placed, column, NOWHERE[field])
        before = _padded(self._sites, sites.shape, NOWHERE)
        changed = sites.view(f"V{SITE.itemsize}") != before.view(f"V{SITE.itemsize}")
        if len(sites) == len(self._sites) and not changed.any():
            return
        self._sites = sites
        self._reach_km = _padded(self._reach_km, sites.shape, RADIUS_KM)
        self._crowded = _padded(self._crowded, sites.shape, False)
        self.fingerprints = _padded(self.fingerprints, sites.shape, 0)
        stale = changed | self._crowded
        stale[placed & ~stale] = self._reaches(
            np.flatnonzero(placed & ~stale), np.append(before[changed], sites[changed])
        )
        self._make_lists(np.flatnonzero(stale))

    def _reaches(self, slots: Array, sites: Array) -> Array:
        """Whether a monitor at any of these sites is, or would be, in each station's list."""
        ours, theirs = self._sites[slots], sites[sites["is_monitor"] > 0]
        tree = KDTree(on_globe(theirs["latitude"], theirs["longitude"]))
        km, _ = tree.query(on_globe(ours["latitude"], ours["longitude"]), distance_upper_bound=RADIUS_KM)
        reaches: Array = km <= self._reach_km[slots] + ROUNDING_KM
        return reaches

    def _make_lists(self, stale: Array) -> None:
        key, limit = self._sites["key"], self._limit
        slots, km = self._look_up(stale)
        tied = np.flatnonzero(((km[:, 1:] == km[:, :-1]) & (slots[:, 1:] >= 0)).any(axis=1))
        slots[tied] = np.take_along_axis(slots[tied], np.lexsort([key[slots[tied]], km[tied]]), axis=1)
        last_km = km[:, limit - 1] if km.shape[1] >= limit else np.full(len(stale), np.inf)
        self._reach_km[stale] = np.minimum(last_km, RADIUS_KM)
        self._crowded[stale] = np.isfinite(last_km) & (km[:, -1] == last_km)

        shape = len(key), max(self.slots.shape[1], min(limit, slots.shape[1]))
        self.slots, self.km = _padded(self.slots, shape, -1), _padded(self.km, shape, np.inf)
        self.slots[stale] = slots = _padded(slots[:, :limit], (len(stale), shape[1]), -1)
        self.km[stale] = km = _padded(km[:, :limit], (len(stale), shape[1]), np.inf)
        self.fingerprints[stale] = np.where(slots >= 0, key[slots] ^ km.view(np.int32), 0).sum(axis=1)

    def _look_up(self, slots: Array) -> tuple[Array, Array]:
        """Among the stations in order of their keys, since slots depend on the order of arrival."""
        order = self._sites["key"].argsort()
        sites, place = self._sites[order], np.empty_like(order)
        place[order] = np.arange(len(order))
        found, km = nearest(
            sites["latitude"], sites["longitude"], self._limit + SPARE, sites["is_monitor"] > 0, place[slots]
        )
        return np.append(order, -1).astype(np.int32)[found], km


def _padded(array: Array, shape: tuple[int, ...], blank: Array | float) -> Array:
    """A copy that is as large as `shape`."""
    padded = np.full(shape, blank, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
