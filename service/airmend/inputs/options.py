"""How to read a source."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal

from airmend.inputs.cells.quantities import Names, names_for
from airmend_models.pollutants import PM25, Pollutant

ROLES = ("station", "time", "value", "latitude", "longitude", "valid", "revision")


@dataclass(frozen=True)
class ReadOptions:
    """What a source does not say about itself. A stamp's own offset and a known format's conventions come first."""

    pollutant: Pollutant = PM25  # the one to read, and what a value with no name is
    station_column: str | None = None
    time_column: str | None = None  # each of these may be several, joined by commas: "date,hour"
    value_column: str | None = None
    latitude_column: str | None = None
    longitude_column: str | None = None
    valid_column: str | None = None
    valid_codes: str | None = None  # words, numbers and ranges, joined by commas: "ok,1..2.5"
    missing: str | None = None  # likewise
    timezone: str | None = None  # an IANA name or a fixed offset
    stamps: Literal["start", "end"] | None = None
    period_minutes: int | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma", "either"] | None = None  # with "either", no number has a thousands separator

    # For files alone.
    station_id: str | None = None  # {file} and {sheet} stand for those names
    revision_column: str | None = None
    where: tuple[str, ...] = ()  # each as COLUMN=VALUE
    unit: str | None = None
    wide: bool = False
    encoding: str = "utf-8"
    sheet: str | None = None
    companions: bool = True  # the other pollutants are read too

    # What the reader finds out.
    only_file: bool = False  # so `station_id` can be meant for no other
    standard_time: bool = False
    bare_midnights: bool = False  # midnight is written as a date alone
    code: str | None = None  # the pollutant's, in the column of pollutants
    celsius: int = 25  # of the air that ppb and ppm are converted for, at 1 atmosphere
    is_companion: bool = False  # only values that bear the pollutant's name are read

    @property
    def names(self) -> Names:
        return names_for(self.pollutant)

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(getattr(self, field.name) for field in fields(self)))

    def __hash__(self) -> int:
        """Layouts and rules are looked up by their options, for each message."""
        return self._hash

    def for_companion(self, pollutant: Pollutant) -> "ReadOptions":
        return replace(self, pollutant=pollutant, is_companion=True, companions=False)

    def named_columns(self) -> dict[str, str]:
        """The columns that the user named, by role."""
        named = {role: getattr(self, f"{role}_column") for role in ROLES}
        named["where"] = ",".join(condition.partition("=")[0] for condition in self.where)
        return {role: names for role, names in named.items() if names}


def column_option(role: str) -> str:
    return "--where" if role == "where" else f"--{role}-column"


NO_OPTIONS = ReadOptions()
