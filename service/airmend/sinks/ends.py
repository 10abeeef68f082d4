"""When a run that stops at the topics' end is done with one of them."""

import logging
import time

from airmend.kafka.connection import BROKER_TIMEOUT_S
from airmend.kafka.reader import Fetched, Reader

log = logging.getLogger(__name__)

TRANSACTION_S = 5  # how long an open transaction is waited for. One whose writer has died may last a minute


class Ends:
    """Whether a topic has been read as far as it reached when it first answered."""

    def __init__(self, topic: str, reader: Reader) -> None:
        self._topic, self._reader = topic, reader
        self._ends: dict[int, int] = {}
        self._last: dict[int, Fetched] = {}
        self._moved_at = time.monotonic()

    def note(self, fetched: Fetched) -> None:
        self._ends.setdefault(fetched.partition, fetched.end)
        if fetched.position != fetched.start:
            self._moved_at = time.monotonic()
        self._last[fetched.partition] = fetched._replace(messages=[])

    def are_reached(self) -> bool:
        if time.monotonic() - self._reader.heard_at > BROKER_TIMEOUT_S:
            raise TimeoutError
        if not self._last or len(self._last) < len(self._reader.partitions):
            return False
        short = [last for number, last in self._last.items() if last.position < self._ends[number]]
        is_held_up = all(last.position >= last.readable for last in short)
        if short and is_held_up and time.monotonic() - self._moved_at > TRANSACTION_S:
            log.warning("stopped at a transaction that is still open", extra={"topic": self._topic})
            return True
        return not short
