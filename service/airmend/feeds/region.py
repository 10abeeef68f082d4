"""The region that a feed covers."""

from typing import Any, NamedTuple


class Box(NamedTuple):
    """In degrees. With `west` above `east`, it crosses the date line."""

    west: float
    south: float
    east: float
    north: float

    def holds(self, latitude: Any, longitude: Any) -> Any:
        """For numbers or arrays. An unknown position is outside."""
        east_of, west_of = longitude >= self.west, longitude <= self.east
        across = east_of & west_of if self.west <= self.east else east_of | west_of
        return across & (latitude >= self.south) & (latitude <= self.north)
