"""What operators are told about restatements."""

from dataclasses import dataclass
from typing import NamedTuple

from airmend.engine.corrections import Corrections


class Pending(NamedTuple):
    """What a shard has yet to restate."""

    readings: int = 0  # old ones, not yet compared with their records
    spans: int = 0  # of hours, to be estimated again

    @staticmethod
    def of(corrections: Corrections) -> "Pending":
        return Pending(sum(len(batch.rows) for batch in corrections.uncompared()), len(corrections.spans))


@dataclass
class Restated:
    """What a shard has restated since it was recovered."""

    passes: int = 0
    records: int = 0
    daily_means: int = 0
    not_done: int = 0  # hours that could not be restated, as their history has expired
    failures: int = 0
    finished_at: float | None = None  # of the last pass, in seconds since 1970
    waiting_for: str | None = None  # why pending work cannot start, in a few words
