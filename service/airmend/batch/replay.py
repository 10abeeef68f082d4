"""Runs a dataset through the engine, as if it had arrived on time."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from tempfile import TemporaryFile
from typing import BinaryIO, Protocol

import numpy as np
import polars as pl

from airmend.engine.batches import FOREVER, NO_RECORDS, Readings, Records, Station, hour_of
from airmend.engine.clock import NO_TIME
from airmend.engine.engine import Engine
from airmend.inputs.dataset import Dataset, in_steps
from airmend.outputs.records import records_frame
from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant

STEP_ROWS = 2_000  # a small network gives the engine several hours at a time, up to a day
PIECE_HOURS = 72  # daily means must see an hour before it leaves the window
FRAME_ROWS = 400_000
FINAL_AFTER_HOURS = 9 * 24  # no day close reaches further back


class Series(Protocol):
    def batches(self) -> Iterator[Readings]: ...


class Source(Series, Protocol):
    @property
    def stations(self) -> list[Station]: ...

    @property
    def companions(self) -> Mapping[Pollutant, Series]: ...


def _report(refused: dict[int, str], dataset: Source) -> None:
    if isinstance(dataset, Dataset):
        dataset.summary.turned_away.update(refused.values())
    elif refused:
        raise AirmendError(next(iter(refused.values())))


def _advance(engine: Engine, through: int) -> Iterator[Records]:
    """Only a piece's first step may take the clock far, as it does after a long silence."""
    while (records := engine.advance(NO_TIME, through)) is not None:
        piece, near = [records], min(through, engine.state.window.closed + PIECE_HOURS)
        while (records := engine.advance(NO_TIME, near)) is not None:
            piece.append(records)
        yield Records.join(piece)


def replay(dataset: Source, engine: Engine) -> Iterator[Records]:
    """Every revision in the order of its publication. No piece spans more than a few days of the engine's clock."""
    _report(engine.describe(dataset.stations), dataset)
    own = engine.state.pollutant
    batches = {pollutant: series.batches() for pollutant, series in {own: dataset, **dataset.companions}.items()}
    for step in in_steps(batches, STEP_ROWS):
        if readings := step.pop(own, None):
            accepted = engine.accept(readings, NO_TIME)
            _report(accepted.refused, dataset)
            yield accepted.records
        for pollutant, others in step.items():
            engine.accept_companions(pollutant, others, NO_TIME)
        if readings:
            yield from _advance(engine, int(hour_of(readings.time[-1])))
    yield from engine.finish()


def _chunks(pieces: Iterable[Records]) -> Iterator[Records]:
    held, rows = [], 0
    for piece in pieces:
        held.append(piece)
        rows += len(piece.time)
        if rows >= FRAME_ROWS:
            yield Records.join(held)
            held, rows = [], 0
    yield Records.join(held)


def _last_of_each(records: Records) -> Records:
    names = records.station.tolist()
    ranks = {name: rank for rank, name in enumerate(sorted(set(names)))}
    key = records.time * len(ranks) + np.fromiter(map(ranks.__getitem__, names), np.int64, len(names))
    order = np.argsort(key, kind="stable")
    return records.select(order[np.diff(key[order], append=-1) != 0])


class _Spans:
    """Records by their span of hours. Those that must wait for a station that may return wait on disk."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._held: dict[int, list[Records]] = {}
        self._offsets: dict[int, list[int]] = {}

    def add(self, number: int, records: Records) -> None:
        self._held.setdefault(number, []).append(records)

    def spill(self, before: int) -> None:
        for number in [number for number in self._held if number < before]:
            self._offsets.setdefault(number, []).append(self._file.seek(0, 2))
            pickle.dump(Records.join(self._held.pop(number)), self._file)

    def take(self, before: int) -> Iterator[Records]:
        for number in sorted(number for number in self._held | self._offsets if number < before):
            yield Records.join([*map(self._load, self._offsets.pop(number, [])), *self._held.pop(number, [])])

    def _load(self, offset: int) -> Records:
        self._file.seek(offset)
        records: Records = pickle.load(self._file)
        return records


def _final_spans(pieces: Iterable[Records], engine: Engine) -> Iterator[Iterator[Records]]:
    """Whenever spans of hours can change no more, all their revisions, the earliest span first."""
    with TemporaryFile() as file:
        spans, span_hours = _Spans(file), 0  # a day, or as much of one as makes a frame
        for chunk in _chunks(pieces):
            span_hours = span_hours or min(24, 1 + FRAME_ROWS // (len(engine.state.stations) + 1))
            span = hour_of(chunk.time) // span_hours
            for number in np.flatnonzero(np.bincount(span - span.min())) + span.min() if len(span) else ():
                spans.add(number, chunk.select(np.flatnonzero(span == number)))
            open_from = (engine.closed or 0) - FINAL_AFTER_HOURS
            yield spans.take(min(open_from, engine.absences.earliest()) // span_hours)
            spans.spill(open_from // span_hours)
        yield spans.take(FOREVER)


def _last_revisions(pieces: Iterable[Records], engine: Engine) -> Iterator[Records]:
    chunks = (chunk for spans in _final_spans(pieces, engine) for chunk in _chunks(spans) if len(chunk.time))
    yield _last_of_each(next(chunks, NO_RECORDS))
    yield from map(_last_of_each, chunks)


def frames(pieces: Iterable[Records], engine: Engine, model: str, revisions: bool) -> Iterator[pl.DataFrame]:
    """Every revision as it comes, or else each station-hour's last, by time and station. At least one frame."""
    chunks = _chunks(pieces) if revisions else _last_revisions(pieces, engine)
    return (records_frame(chunk, model, engine.state.pollutant) for chunk in chunks)


def record_frames(dataset: Source, engine: Engine, model: str, revisions: bool = False) -> Iterator[pl.DataFrame]:
    return frames(replay(dataset, engine), engine, model, revisions)
