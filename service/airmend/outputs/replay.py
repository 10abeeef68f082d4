"""Runs a dataset through the engine, as if it had arrived on time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np
import polars as pl

from airmend.engine.batches import Readings, Records, Station, hour_of
from airmend.engine.engine import Engine
from airmend.errors import AirmendError
from airmend.inputs.dataset import Dataset
from airmend.outputs.table import records_frame

STEP_ROWS = 2_000  # a small network gives the engine several hours at a time, up to a day
FRAME_ROWS = 400_000
FINAL_AFTER_HOURS = 9 * 24  # no day close reaches further back


class Source(Protocol):
    @property
    def stations(self) -> list[Station]: ...

    def batches(self) -> Iterator[Readings]: ...


def _steps(readings: Readings) -> Iterator[Readings]:
    """Runs of whole hours."""
    hours, cuts = hour_of(readings.time), [0]
    while (start := cuts[-1]) < len(hours):
        last = min(hours[min(start + STEP_ROWS, len(hours) - 1)] - 1, hours[start] + 23)
        cuts.append(int(hours.searchsorted(max(last, hours[start]), "right")))
    return (readings.select(slice(*span)) for span in pairwise(cuts))


def _report(refused: dict[int, str], dataset: Source) -> None:
    if isinstance(dataset, Dataset):
        dataset.summary.turned_away.update(refused.values())
    elif refused:
        raise AirmendError(next(iter(refused.values())))


def replay(dataset: Source, engine: Engine) -> Iterator[Records]:
    """Every revision in the order of its publication. No piece spans more than a day of the engine's clock."""
    _report(engine.describe(dataset.stations), dataset)
    for batch in dataset.batches():
        for readings in _steps(batch):
            accepted = engine.accept(readings, 0.0)
            _report(accepted.refused, dataset)
            pieces, complete = [accepted.records], int(hour_of(readings.time[-1]))
            while (records := engine.advance(0.0, complete)) is not None:
                pieces.append(records)
                if len(pieces) > 24:
                    yield Records.join(pieces)
                    pieces = []
            yield Records.join(pieces)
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


def _last_of_each(records: Records, model: str) -> pl.DataFrame:
    names = records.station.tolist()
    ranks = {name: rank for rank, name in enumerate(sorted(set(names)))}
    key = records.time * len(ranks) + np.fromiter(map(ranks.__getitem__, names), np.int64, len(names))
    order = np.argsort(key, kind="stable")
    return records_frame(records.select(order[np.diff(key[order], append=-1) != 0]), model)


def frames(pieces: Iterable[Records], engine: Engine, model: str, revisions: bool) -> Iterator[pl.DataFrame]:
    """Every revision as it comes, or else each station-hour's last, by time and station. At least one frame."""
    if revisions:
        yield from (records_frame(chunk, model) for chunk in _chunks(pieces))
        return
    days: dict[int, list[Records]] = {}
    for chunk in _chunks(pieces):
        day = hour_of(chunk.time) // 24
        for number in np.flatnonzero(np.bincount(day - day.min())) + day.min() if len(day) else ():
            days.setdefault(number, []).append(chunk.select(np.flatnonzero(day == number)))
        final = sorted(number for number in days if 24 * (number + 1) <= (engine.closed or 0) - FINAL_AFTER_HOURS)
        if final:
            yield _last_of_each(Records.join([part for number in final for part in days.pop(number)]), model)
    rest = (Records.join(days.pop(number)) for number in sorted(days))
    yield from (_last_of_each(chunk, model) for chunk in _chunks(rest))


def record_frames(dataset: Source, engine: Engine, model: str, revisions: bool = False) -> Iterator[pl.DataFrame]:
    return frames(replay(dataset, engine), engine, model, revisions)
