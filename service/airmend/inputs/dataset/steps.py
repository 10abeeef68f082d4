"""Several pollutants' readings, kept abreast of each other in time."""

from collections.abc import Iterator, Mapping

import numpy as np

from airmend.engine.batches import HOUR_S, Readings, hour_of
from airmend_models.pollutants import Pollutant


class _Queue:
    def __init__(self, batches: Iterator[Readings]) -> None:
        self._batches = (batch for batch in batches if len(batch.time))
        self.head = next(self._batches, None)

    def take(self, through: int) -> Readings | None:
        """What is left of the hours up to this one."""
        parts = []
        while self.head and (cut := int(self.head.time.searchsorted(through * HOUR_S, "right"))):
            parts.append(self.head.select(slice(cut)))
            self.head = self.head.select(slice(cut, None)) if cut < len(self.head.time) else next(self._batches, None)
        return Readings(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else next(iter(parts), None)


def in_steps(batches: Mapping[Pollutant, Iterator[Readings]], rows: int) -> Iterator[dict[Pollutant, Readings]]:
    """Runs of whole hours, each with the pollutants that have readings in it. The batches are whole hours, in order.

    A step has about so many rows of the first pollutant that is due, and at most a day. So the steps of the first of
    all are the same with the others as without.
    """
    queues = {pollutant: _Queue(own) for pollutant, own in batches.items()}
    while times := [queue.head.time for queue in queues.values() if queue.head]:
        firsts = [int(hour_of(time[0])) for time in times]
        lead = firsts.index(first := min(firsts))
        cut = int(hour_of(times[lead][: rows + 1][-1]))
        through = max(first, min(first + 24, cut, *firsts[:lead]) - 1)
        yield {pollutant: readings for pollutant, queue in queues.items() if (readings := queue.take(through))}
