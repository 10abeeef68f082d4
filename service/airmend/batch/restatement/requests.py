"""What `airmend restate` asks of the workers on the readings topic."""

from contextlib import suppress

import msgspec

from airmend.engine.batches import HOUR_S, hour_of
from airmend.engine.corrections import Span


class Request(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    restate: str  # an id for the answers
    name: str  # of the workers that are meant, as several networks may share a readings topic
    since: int  # seconds since 1970
    until: int
    stations: list[str] = []  # none stands for all
    pollutants: list[str] = []  # none stands for all that are filled

    @staticmethod
    def read(message: bytes | None) -> "Request | None":
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode(message or b"", type=Request)
        return None

    def spans(self, known: list[str], first_hour: int, last_hour: int) -> list[Span]:
        first, last = max(hour_of(self.since), first_hour), min(hour_of(self.until - HOUR_S), last_hour)
        stations = sorted(set(self.stations).intersection(known)) if self.stations else known
        return [Span(station, first, last, False, self.restate) for station in stations if first <= last]
