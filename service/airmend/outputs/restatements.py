"""What operators are told about restatements."""

from dataclasses import dataclass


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
