"""Tells corrections from repeats, by comparing old readings with the records."""

import logging
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate

import numpy as np

from airmend.batch.restatement import sent
from airmend.batch.restatement.plan import HOURS_BEFORE
from airmend.batch.restatement.published import Published
from airmend.engine.batches import Status, hour_of, is_away
from airmend.engine.corrections import OldReadings, Span
from airmend.engine.state import State
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array

log = logging.getLogger(__name__)

MOST_COMPARED = 1_000_000
CLOCK_SKEW_S = 2  # between the broker and the workers


def compare(state: State) -> Generator[Published | None, None, int]:
    """Turns the first waiting readings into spans. Returns how many are retractions whose records have expired."""
    corrections, waiting = state.corrections, state.corrections.uncompared()
    sizes = accumulate((len(batch.rows) for batch in waiting), initial=0)
    batches = [batch for batch, before in zip(waiting, sizes, strict=False) if before < MOST_COMPARED]
    published = _records_of(batches, state)
    yield published

    before = sent.as_sent(published.cells)
    yield from sent.correct(before, published, corrections.compared(), state.pollutant)
    after = before.copy()
    yield from sent.correct(after, published, batches, state.pollutant)
    row, hour = split_key(published.keys)
    unrecorded, news = published.cells["status"] == Status.EMPTY.value, sent.differs(before, after)
    # Another shard may already have published its own station's correction, which ours have yet to hear of.
    theirs = ~state.owns_ids(published.ids)[row]
    news |= theirs & (published.revision >= ((corrections.sent_from or 0) - CLOCK_SKEW_S) * 1e6)
    retracted, misaligned = np.zeros(len(row), bool), 0
    for batch in (batch for batch in batches if not batch.companion):
        at, rows = sent.locate(published, batch)
        news[at] |= batch.applied
        retracted[at] = ~rows["valid"]
        misaligned += len(batch.rows) - len(rows)
    if misaligned:
        why = "their stations have measured those hours, starting at another minute"
        log.warning("left out %d old readings: %s", misaligned, why, extra={"shard": state.shard})

    # A reading from before a station's records begin, or while it was away, makes it active until it would be retired.
    bears_until = hour + (unrecorded | is_away(published.cells)) * state.stations.retire_hours
    corrections.add_spans(_spans(published.ids, row[news], hour[news], bears_until[news]))
    corrections.note_compared(len(batches))
    counts = {"readings": len(news), "changed": int(news.sum())}
    log.info("compared old readings with their records", extra=counts | {"shard": state.shard})
    return int((retracted & unrecorded & ~theirs & (hour <= published.expired_until)).sum())


def _records_of(batches: Sequence[OldReadings], state: State) -> Published:
    ids = list(dict.fromkeys(station for batch in batches for station in batch.ids))
    rows = {station: row for row, station in enumerate(ids)}
    keys = [
        key_of(np.array([rows[station] for station in batch.ids])[batch.rows["station"]], hour_of(batch.rows["time"]))
        for batch in batches
    ]
    return Published(ids, np.unique(np.concatenate(keys)), state.pollutant)


def _spans(ids: Array, row: Array, hour: Array, until: Array) -> Iterator[Span]:
    """One for each run of a station's changed hours."""
    order = row.argsort(kind="stable")
    row, hour, until = row[order], hour[order], until[order]
    firsts = np.flatnonzero((np.diff(row, prepend=-1) != 0) | (np.diff(hour, prepend=0) > HOURS_BEFORE))
    lasts = np.maximum.reduceat(until, firsts) if len(firsts) else firsts
    return map(Span.around, ids[row[firsts]], hour[firsts].tolist(), lasts.tolist())
