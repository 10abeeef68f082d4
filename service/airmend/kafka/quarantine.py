"""Finds a message that the program fails on, so that it is rejected and not met again after every recovery."""

import math

from airmend.kafka.reader import Fetched
from airmend.kafka.step import Origin


class Quarantine:
    def __init__(self) -> None:
        self.shunned: set[Origin] = set()
        self._suspects: dict[int, int] = {}  # by partition, the offset up to which messages go in small steps
        self._at_a_time = 1

    def blame(self, answers: list[Fetched], rationed: bool) -> bool:
        """Notes that a step on these answers failed. False if no message of theirs can be the cause."""
        origins = {(one.partition, message.offset) for one in answers for message in one.messages} - self.shunned
        if rationed and len(origins) == 1:
            self.shunned |= origins
            self._suspects = {}
        else:
            self._suspects = {one.partition: one.position for one in answers if one.messages}
            self._at_a_time = math.isqrt(len(origins)) if len(origins) > 16 else 1
        return bool(origins)

    def ration(self, answers: list[Fetched]) -> list[Fetched]:
        """A few of the suspect messages, if there are any, for a step that does nothing else."""
        for one in answers:
            if one.messages and one.messages[0].offset < self._suspects.get(one.partition, 0):
                few = one.messages[: self._at_a_time]
                return [one._replace(messages=few, position=few[-1].offset + 1, lost=None)]
        return []
