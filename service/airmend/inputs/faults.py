"""Why a row or a message is not used."""

from collections.abc import Iterable

REASONS = {
    "unreadable": "not a readable row or JSON object",
    "too_large": "too large or too deeply nested",
    "columns": "without the fields of a reading or a station",
    "not_data": "not data (a heading, a footer or an empty description)",
    "other_pollutant": "not {pollutant}",
    "estimate": "not a measurement",
    "unwanted": "not chosen by --where",
    "coverage": "with under 75% coverage",
    "station": "with no usable station id",
    "time": "with no usable time",
    "timezone": "with a missing or unknown zone",
    "ambiguous_time": "with an ambiguous time",
    "future": "stamped in the future",
    "sub_hourly": "not on the station's hour",
    "daily": "daily or longer means",
    "value": "with a value that is not a number",
    "unit": "with an unknown unit",
    "validity": "with an unknown validity flag",
    "position": "with an impossible position",
    "state": "with an unknown state",
}
# Nothing is wrong with these; they are just not readings.
SKIPS = {"not_data", "other_pollutant", "estimate", "unwanted", "coverage"}


class Fault(Exception):
    """`reason` is a key of REASONS, and `detail` a sentence about this case."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class Unsettled(Fault):
    """The source leaves open what an option settles. A file is not read on until it is given."""


class Absent(Fault):
    """A table or a message does not hold the pollutant."""

    def __init__(self, detail: str) -> None:
        super().__init__("columns", detail)


def listed(texts: Iterable[str], most: int = 40) -> str:
    """Users' texts, each of them whole unless it is very long."""
    names = list(dict.fromkeys(filter(None, texts)))
    return ", ".join(map(quoted, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def quoted(text: str) -> str:
    """Users' text, short and printable, for a sentence."""
    return repr(text if len(text) <= 80 else f"{text[:37]}...{text[-40:]}")
