"""Finds what a step failed on. A message is then rejected, and not met again after every recovery."""

import math
from collections.abc import Iterator

from airmend.kafka.reader import Fetched


class Quarantine:
    def __init__(self) -> None:
        self.shunned: set[tuple[int, int]] = set()  # partitions and offsets
        self.computing: list[Fetched] = []  # what the step in hand was given
        self.wary = False  # since a failure, no step both takes messages and closes hours
        self._suspects: dict[int, int] = {}  # by partition, the offset up to which messages go in small steps
        self._at_a_time = 1

    def blame(self) -> bool:
        """Notes a failure. False if no message of the step in hand can be the cause."""
        answers, self.computing = self.computing, []
        origins = {(one.partition, message.offset) for one in answers for message in one.messages} - self.shunned
        if not origins:
            return False
        if self.wary and len(origins) == 1:
            self.shunned |= origins
        self.wary, self._at_a_time = True, math.isqrt(len(origins)) if len(origins) > 16 else 1
        self._suspects = {one.partition: one.position for one in answers}
        return True

    def split(self, answers: list[Fetched]) -> Iterator[list[Fetched]]:
        """The answers for each step: suspect messages a few at a time, and at last none, so that hours can close."""
        if not self.wary:
            yield answers
            return
        for one in answers:
            while len(one.messages) > self._at_a_time and one.messages[0].offset < self._suspects.get(one.partition, 0):
                few, others = one.messages[: self._at_a_time], one.messages[self._at_a_time :]
                yield [one._replace(messages=few, position=others[0].offset)]
                one = one._replace(messages=others)
            yield [one]
        yield []
