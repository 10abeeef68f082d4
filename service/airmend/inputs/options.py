"""How to read a source."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """What a source does not say about itself. A stamp's own offset and a known format's conventions come first."""

    station_column: str | None = None
    time_column: str | None = None  # or several, joined by commas: "date,hour"
    value_column: str | None = None
    latitude_column: str | None = None
    longitude_column: str | None = None
    valid_column: str | None = None
    timezone: str | None = None  # an IANA name or a fixed offset
    stamps: Literal["start", "end"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma", "either"] | None = None  # with "either", no number has a thousands separator

    # For files alone.
    station_id: str | None = None  # {file} and {sheet} stand for those names
    wide: bool = False
    period_minutes: int | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def named_columns(self) -> dict[str, tuple[str, ...]]:
        """The columns that the user named, by role."""
        roles = ("station", "time", "value", "latitude", "longitude", "valid")
        return {
            role: tuple(name.split(",")) if role == "time" else (name,)
            for role in roles
            if (name := getattr(self, f"{role}_column"))
        }


NO_OPTIONS = ReadOptions()
