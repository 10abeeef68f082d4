"""What the stations sent, as far as their records tell, and what old readings change in it.

It is held as cells in which nothing has been filled, flagged or muted yet.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from airmend.batch.restatement.published import Published
from airmend.engine.batches import HOUR_S, Flag, Readings, Status, as_bytes, blank_cells, lead_min_of, pick
from airmend.engine.corrections import OldReadings
from airmend.engine.intake import is_heard, revise, rounds
from airmend.engine.window import split_key
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

SET_ASIDE = (Flag.IMPLAUSIBLE | Flag.RETRACTED).value


def as_sent(cells: Array) -> Array:
    sent, heard = blank_cells(len(cells)), is_heard(cells)
    value = np.where(cells["status"] == Status.OBSERVED.value, cells["value"], cells["raw"])
    sent["value"], sent["raw"] = np.where(heard, value, np.nan), np.where(heard, np.nan, value)
    sent["status"], sent["flags"] = heard * Status.OBSERVED.value, cells["flags"] & SET_ASIDE
    sent["lead_min"] = cells["lead_min"]
    return sent


def unequal(one: Array | float, other: Array) -> Array:
    """NaN equals NaN here."""
    different: Array = (one != other) & ~(np.isnan(one) & np.isnan(other))
    return different


def differs(sent: Array, other: Array, fields: Sequence[str] = ("value", "raw", "flags")) -> Array:
    different: Array = np.any([unequal(sent[field], other[field]) for field in fields], axis=0)
    return different


def locate(published: Published, batch: OldReadings) -> tuple[Array, Array]:
    """Where a batch's readings are among the keys, and the rows of those that are.

    As in the engine, a reading cannot replace one whose hour starts at another minute.
    """
    at, found = published.locate(batch)
    cells = pick(published.cells, at)
    found &= ~is_heard(cells) | (cells["lead_min"] == lead_min_of(batch.rows["time"]))
    return at[found], batch.rows[found]


def correct(sent: Array, published: Published, batches: Sequence[OldReadings], pollutant: Pollutant) -> Iterator[None]:
    """Applies old readings to `sent` by the engine's own rule, and yields after each batch."""
    for batch in (batch for batch in batches if not batch.companion):
        at, rows = locate(published, batch)
        # An hour that has a record keeps the minute at which it starts.
        known = published.cells["status"][at] != Status.EMPTY.value
        lead_min = np.where(known, published.cells["lead_min"][at], lead_min_of(rows["time"]))
        readings = Readings(at, rows["time"], rows["value"].copy(), rows["valid"], at, at)
        for turn in rounds(at, readings) if len(at) else ():
            before, unmuted = pick(sent, at[turn]), np.zeros(len(at[turn]), bool)
            after = revise(before, readings.select(turn), unmuted, lead_min[turn], pollutant)
            after["lead_min"] = lead_min[turn]
            # A batch may be applied again after it is published, which must not put its value in place of the reading.
            again = before["flags"] & after["flags"] & Flag.RETRACTED.value > 0
            after["raw"][again] = before["raw"][again]
            as_bytes(sent)[at[turn]] = as_bytes(after)
        yield


def readings_of(sent: Array, published: Published, part: slice) -> Readings:
    cells = pick(sent, part)
    value = np.fmax(cells["value"], cells["raw"])
    at = np.flatnonzero(~np.isnan(value))
    row, hour = split_key(published.keys[part][at])
    time, nowhere = hour * HOUR_S - 60 * cells["lead_min"][at].astype(np.int64), np.full(len(at), np.nan)
    valid = cells["flags"][at] & Flag.RETRACTED.value == 0
    return Readings(published.ids[row], time, value[at], valid, nowhere, nowhere)
