"""Several pollutants' readings, kept abreast of each other in time."""

from collections.abc import Iterator, Mapping

from airmend.engine.batches import HOUR_S, Readings, hour_of
from airmend_models.pollutants import Pollutant


def _last_hour(readings: Readings, rows: int) -> int:
    """Of a step that starts with these readings: whole hours, of about so many rows and at most a day."""
    first, cut = hour_of(readings.time[[0, min(rows, len(readings.time) - 1)]]).tolist()
    return int(max(first, min(first + 23, cut - 1)))


def in_steps(batches: Mapping[Pollutant, Iterator[Readings]], rows: int) -> Iterator[dict[Pollutant, Readings]]:
    """Runs of whole hours, each with the pollutants that have readings in it. The batches are whole hours, in order."""
    heads: dict[Pollutant, Readings] = {}
    while True:
        for pollutant in batches.keys() - heads.keys():
            if head := next((batch for batch in batches[pollutant] if len(batch.time)), None):
                heads[pollutant] = head
        if not heads:
            return
        until, step = HOUR_S * min(_last_hour(head, rows) for head in heads.values()), {}
        for pollutant in filter(heads.__contains__, batches):
            head = heads.pop(pollutant)
            if cut := int(head.time.searchsorted(until, "right")):
                step[pollutant] = head.select(slice(cut))
            if cut < len(head.time):
                heads[pollutant] = head.select(slice(cut, None))
        yield step
