"""The spatial index: who is near whom on a round Earth."""

import numpy as np
from scipy.spatial import KDTree

from airmend_models.arrays import Array

EARTH_RADIUS_KM = 6371.0
RADIUS_KM = 100.0


def on_globe(latitude: Array, longitude: Array) -> Array:
    """Positions as (n, 3) points in km, where the date line and the poles are nothing special."""
    north, east = np.radians(latitude), np.radians(longitude)
    across = np.cos(north)
    return EARTH_RADIUS_KM * np.stack([across * np.cos(east), across * np.sin(east), np.sin(north)], axis=-1)


def nearest(
    latitude: Array, longitude: Array, limit: int, monitors: Array | None = None, asked: Array | None = None
) -> tuple[Array, Array]:
    """Each station's neighbours within `RADIUS_KM`, at most `limit`, and their great-circle distances.

    Both are (stations, k), nearest first, padded with -1 and infinity. A station with no position has no
    neighbours. Ties depend on the order of the input and on nothing else. If the mask `monitors` is given, the other
    stations have neighbours but are nobody's. If the positions `asked` are given, only those stations get a row.
    """
    points, is_placed = on_globe(latitude, longitude), np.isfinite(latitude)
    eligible = np.flatnonzero(is_placed if monitors is None else is_placed & monitors)
    asked = np.arange(len(latitude)) if asked is None else asked
    rows = is_placed[asked]
    tree, placed = KDTree(points[eligible]), asked[rows]
    reach = 2 * EARTH_RADIUS_KM * np.sin(RADIUS_KM / (2 * EARTH_RADIUS_KM))
    width = limit
    if limit > 64:  # a generous limit should cost memory only where stations are that dense
        width = min(limit, int(tree.query_ball_point(points[placed], reach, return_length=True).max(initial=1)))
    chord, found = tree.query(points[placed], k=width + 1, distance_upper_bound=reach)
    found = np.append(eligible, -1)[found]
    # A station need not be first among those that share its position.
    others = np.argsort(found == placed[:, None], axis=1, kind="stable")[:, :width]
    chord, found = np.take_along_axis(chord, others, 1), np.take_along_axis(found, others, 1)
    neighbours = np.full((len(asked), width), -1, np.int32)
    km = np.full((len(asked), width), np.inf, np.float32)
    neighbours[rows] = found
    arc = 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord, reach) / (2 * EARTH_RADIUS_KM))
    km[rows] = np.where(np.isfinite(chord), arc, np.inf)
    return neighbours, km
