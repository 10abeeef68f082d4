"""The tables' columns, and how messages become rows that PostgreSQL is sure to accept."""

import re
from collections.abc import Callable, Iterable
from datetime import date, datetime
from typing import Annotated, Any, NamedTuple

import msgspec
from aiokafka import ConsumerRecord

from airmend.inputs.cells.rules import MAX_ID_LENGTH
from airmend_models.pollutants import Pollutant


class Kind(NamedTuple):
    """What a column holds."""

    sql: str
    decoded: Any
    absent: Any = None  # what a message means by leaving the field out


# Keys are compared as bytes, which is quicker than by the rules of a language.
KEY_TEXT = 'text COLLATE "C"'
STATION = Kind(KEY_TEXT, Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)])
TIME, DATE = Kind("timestamptz", Annotated[datetime, msgspec.Meta(tz=True)]), Kind("date", date)
TEXT, TEXTS, NUMBER = Kind("text", str), Kind("text[]", tuple[str, ...]), Kind("double precision", float)
COUNT = Kind("integer", Annotated[int, msgspec.Meta(ge=0, lt=2**31)])
REVISION = Kind("bigint", Annotated[int, msgspec.Meta(ge=0, lt=2**53)])
FLAG = Kind("boolean", bool, msgspec.field(default_factory=bool))  # a plain default would be left out again, as null


class Table(NamedTuple):
    """A column has the name of a message's field, with `value` where that has the pollutant's name."""

    name: str
    role: str  # of its topics
    period: str  # the column that makes a key with the station and the pollutant
    columns: dict[str, Kind]
    required: tuple[str, ...]  # the columns that are never null


RECORDS = Table(
    "records",
    "records",
    "time",
    {"station": STATION, "time": TIME, "value": NUMBER, "lower": NUMBER, "upper": NUMBER}
    | {"status": TEXT, "stage": TEXT, "method": TEXT, "revision": REVISION, "flags": TEXTS, "raw": NUMBER}
    | {"gap_hours": COUNT, "neighbours": COUNT, "model": TEXT, "reason": TEXT},
    ("station", "time", "status", "revision"),
)
DAILY_MEANS = Table(
    "daily_means",
    "daily",
    "date",
    {"station": STATION, "date": DATE, "value": NUMBER, "observed_value": NUMBER, "reported_value": NUMBER}
    | dict.fromkeys(("hours", "observed_hours", "filled_hours", "reported_hours"), COUNT)
    | {"observed_share": NUMBER, "revision": REVISION, "virtual": FLAG},
    ("station", "date", "revision"),
)
TABLES = RECORDS, DAILY_MEANS


class Topic(NamedTuple):
    name: str
    table: Table
    pollutant: Pollutant

    def field(self, column: str) -> str:
        return column.replace("value", self.pollutant.name)


class Rows(NamedTuple):
    json: str  # an array of objects with the messages' own field names, and one for each key
    unreadable: dict[int, str]  # what is wrong with each message that was left out, by its offset


class Decoder:
    def __init__(self, topic: Topic) -> None:
        table = topic.table
        fields: list[Any] = [
            (name, kind.decoded) if name in table.required else (name, kind.decoded | None, kind.absent)
            for name, kind in table.columns.items()
            if name != "value"
        ]
        fields.append(("value", float | None))  # it may be null, but a message without it is about something else
        row = msgspec.defstruct("Row", fields, kw_only=True, rename=topic.field, omit_defaults=True, gc=False)
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(row).decode
        self._period = table.period

    def rows(self, messages: Iterable[ConsumerRecord]) -> Rows:
        """Each key's highest revision. A message with no value, which deletes a key from the topic, is passed over."""
        newest: dict[tuple[str, date], Any] = {}
        unreadable = {}
        for message in messages:
            if (text := message.value) is None:
                continue
            try:
                row = self._decode(_without_nul(text) if b"\\u0000" in text else text)
                if isinstance(period := getattr(row, self._period), datetime) and period.utcoffset():
                    raise ValueError("the time is not in UTC")
            except (ValueError, RecursionError) as error:
                unreadable[message.offset] = str(error)
                continue
            key = row.station, period
            if newest.setdefault(key, row).revision < row.revision:
                newest[key] = row
        return Rows(msgspec.json.encode(list(newest.values())).decode(), unreadable)


def _without_nul(json: bytes) -> bytes:
    """PostgreSQL's text can hold any character but NUL, which becomes the replacement character."""
    return re.sub(rb"\\\\|\\u0000", lambda escape: escape[0].replace(b"u0000", b"ufffd"), json)
