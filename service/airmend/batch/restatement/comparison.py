"""Tells corrections from repeats, by comparing old readings with the records or the companions topic."""

import logging
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from airmend.batch.restatement import sent
from airmend.batch.restatement.companion_log import LoggedCompanions
from airmend.batch.restatement.plan import HOURS_BEFORE
from airmend.batch.restatement.published import Published
from airmend.batch.restatement.wanted import Wanted
from airmend.engine.batches import Status, hour_of, is_away
from airmend.engine.corrections import Corrections, OldReadings, Span
from airmend.engine.state import State
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array
from airmend_models.pollutants import POLLUTANTS

log = logging.getLogger(__name__)

MOST_COMPARED = 1_000_000
CLOCK_SKEW_S = 2  # between the broker and the workers


def whose(state: State) -> dict[str, object]:
    """For the log."""
    return {"shard": state.shard, "pollutant": state.pollutant.name}


def next_batches(corrections: Corrections) -> list[OldReadings]:
    """As many of the first waiting ones as are compared at once."""
    sizes = accumulate((len(batch.rows) for batch in corrections.uncompared()), initial=0)
    return [batch for batch, before in zip(corrections.uncompared(), sizes, strict=False) if before < MOST_COMPARED]


def compare(state: State, batches: Sequence[OldReadings]) -> Generator[Published | None, None, int]:
    """Turns the readings that are news into spans. Returns how many are retractions whose records have expired."""
    if not (batches := [batch for batch in batches if not batch.companion]):
        return 0
    corrections, published = state.corrections, Published(*_keys_of(batches), state.pollutant)
    yield published

    before = sent.as_sent(published.cells)
    yield from sent.correct(before, published, corrections.compared(), state.pollutant)
    after = before.copy()
    yield from sent.correct(after, published, batches, state.pollutant)
    row, hour = split_key(published.keys)
    unrecorded, news = published.cells["status"] == Status.EMPTY.value, sent.differs(before, after)
    # Another shard may already have published its own station's correction, which ours have yet to hear of.
    theirs = ~state.owns_ids(published.ids)[row]
    news |= theirs & _is_published_since(published.revision, corrections)
    retracted, misaligned = np.zeros(len(row), bool), 0
    for batch in batches:
        at, rows = sent.locate(published, batch)
        news[at] |= batch.applied
        retracted[at] = ~rows["valid"]
        misaligned += len(batch.rows) - len(rows)
    if misaligned:
        why = "their stations have measured those hours, starting at another minute"
        log.warning("left out %d old readings: %s", misaligned, why, extra=whose(state))

    # A reading from before a station's records begin, or while it was away, makes it active until it would be retired.
    bears_until = hour + (unrecorded | is_away(published.cells)) * state.stations.retire_hours
    corrections.add_spans(_spans_of(published.ids, row[news], hour[news], bears_until[news], remembered=True))
    counts = {"readings": len(news), "changed": int(news.sum())}
    log.info("compared old readings with their records", extra=counts | whose(state))
    return int((retracted & unrecorded & ~theirs & (hour <= published.expired_until)).sum())


def compare_companions(state: State, batches: Sequence[OldReadings]) -> Iterator[Wanted | None]:
    """Turns the companions that are news into spans, and has the engine store them, which also logs them."""
    if not (batches := [batch for batch in batches if batch.companion]):
        return
    logged = LoggedCompanions(*_keys_of(batches))
    yield from logged.read(state)
    before = {name: values.copy() for name, values in logged.values.items()}
    yield from logged.correct(batches)
    row, hour = split_key(logged.keys)
    news = ~state.owns_ids(logged.ids)[row] & _is_published_since(logged.revision, state.corrections)
    for batch in (batch for batch in batches if batch.applied):
        news[logged.locate(batch)[0]] = True
    for name, values in logged.values.items():
        if (changed := sent.unequal(before.get(name, np.nan), values)).any():
            state.companions.write(POLLUTANTS[name], logged.keyed(name, changed))
        news |= changed
    state.corrections.add_spans(_spans_of(logged.ids, row[news], hour[news], hour[news], remembered=False))


def _is_published_since(revision: Array, corrections: Corrections) -> Array:
    """Whether these revisions may be later than the readings that wait to be compared."""
    return revision >= ((corrections.sent_from or 0) - CLOCK_SKEW_S) * 1e6


def _keys_of(batches: Sequence[OldReadings]) -> tuple[Array, Array]:
    """Their stations, and the keys of their hours."""
    ids = list(dict.fromkeys(station for batch in batches for station in batch.ids))
    rows = {station: row for row, station in enumerate(ids)}
    row = np.concatenate([np.array([rows[station] for station in one.ids])[one.rows["station"]] for one in batches])
    hour = hour_of(np.concatenate([batch.rows["time"] for batch in batches]))
    return np.array(ids, object), np.unique(key_of(row, hour))


def _spans_of(ids: Array, row: Array, hour: Array, until: Array, *, remembered: bool) -> Iterator[Span]:
    """One for each run of a station's changed hours."""
    order = np.lexsort((hour, row))
    row, hour, until = row[order], hour[order], until[order]
    firsts = np.flatnonzero((np.diff(row, prepend=-1) != 0) | (np.diff(hour, prepend=0) > HOURS_BEFORE))
    lasts = np.maximum.reduceat(until, firsts) if len(firsts) else firsts
    return map(partial(Span.around, remembered=remembered), ids[row[firsts]], hour[firsts].tolist(), lasts.tolist())
