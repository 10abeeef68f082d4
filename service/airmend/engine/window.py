"""The rolling windows of all stations."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from airmend.engine.batches import (
    BLANK,
    CELL,
    NEVER,
    OPAQUE_CELL,
    Entry,
    Status,
    as_bytes,
    blank_cells,
    join_cells,
    pick,
)
from airmend.engine.store import Rows
from airmend_models.arrays import LOOKBACK_HOURS, Array

# A day can be redone for a week after it closes.
WINDOW_HOURS = 9 * 24
HISTORY_HOURS = WINDOW_HOURS + LOOKBACK_HOURS + 24
# History slides in steps of whole days: seldom, and so that a column keeps its hour of the day.
SLIDE_HOURS = 48
SLOT_BITS = 24
BLOCK_SLOTS = 256
OBSERVED = np.uint8(Status.OBSERVED)


class Edit(IntEnum):
    WRITE = 0
    ROLL = 1
    FORGET = 2
    CLEAR = 3
    AMEND = 4


def key_of(slot: Array, hour: Array | int) -> Array:
    """One integer per station-hour, which sorts by hour."""
    key: Array = hour << SLOT_BITS | slot
    return key


def split_key(key: Array) -> tuple[Array, Array]:
    return key & (2**SLOT_BITS - 1), key >> SLOT_BITS


def usable(cells: Array) -> Array:
    """The values that may feed a fill: observations that nobody doubts."""
    return np.where((cells["status"] == OBSERVED) & (cells["flags"] == 0), cells["value"], np.nan)


def slide(history: Array, hours: int) -> None:
    """Drops the first hours of each row, and empties as many at its end."""
    kept = max(0, history.shape[1] - hours)
    for first in range(0, len(history), BLOCK_SLOTS):  # numpy copies whatever overlaps, so go by blocks
        rows = history[first : first + BLOCK_SLOTS]
        rows[:, :kept] = rows[:, rows.shape[1] - kept :]
        rows[:, kept:] = np.nan


class Window:
    """Cells by slot and hour.

    `cells[slot, hour % WINDOW_HOURS]` holds the last closed hours as they were published, and
    `history[slot, hour - origin]` their usable values, for longer. Cells of open hours wait apart from both,
    so an estimator cannot see them.
    """

    def __init__(self) -> None:
        self.closed = NEVER
        self._cell_rows = Rows(as_bytes(blank_cells(WINDOW_HOURS)))
        self._history_rows = Rows(np.full(HISTORY_HOURS + SLIDE_HOURS, np.nan, np.float32))
        self.grow(0)
        self.waiting_keys = np.empty(0, np.int64)
        self._waiting = np.empty(0, OPAQUE_CELL)
        self._edits: list[tuple[Edit, Array, Array]] | None = None

    @property
    def origin(self) -> int:
        return (self.closed - HISTORY_HOURS) // SLIDE_HOURS * SLIDE_HOURS

    @property
    def oldest(self) -> int:
        return self.closed - WINDOW_HOURS + 1

    def column(self, hour: int) -> Array:
        """A view of every slot's cell in one closed hour."""
        return self.cells[:, hour % WINDOW_HOURS]

    def block(self, slots: Array, hours: Array, field: str) -> Array:
        """One field of closed hours, as (slots, hours)."""
        values: Array = self.cells[field][slots[:, None], hours % WINDOW_HOURS]
        return values

    def read(self, slot: Array, hour: Array) -> Array:
        """A copy of cells, open or closed, none older than `oldest`."""
        closed = hour <= self.closed
        if closed.all():
            return as_bytes(self.cells)[slot, hour % WINDOW_HOURS].view(CELL)
        cells = as_bytes(blank_cells(len(slot)))
        cells[closed] = as_bytes(self.cells)[slot[closed], hour[closed] % WINDOW_HOURS]
        at, found = self._find(key_of(slot, hour))
        cells[found] = self._waiting[at[found]]
        return cells.view(CELL)

    def observations(self, slots: Array) -> tuple[Array, Array, Array]:
        """Every observation of these sorted slots, open or closed: its position in `slots`, its hour and its cell."""
        closed = np.arange(self.oldest, self.closed + 1)
        row, column = np.nonzero(self.block(slots, closed, "status") == OBSERVED)
        slot, hour = split_key(self.waiting_keys[self._waiting.view(CELL)["status"] == OBSERVED])
        theirs = np.isin(slot, slots)
        row, hour = np.append(row, slots.searchsorted(slot[theirs])), np.append(closed[column], hour[theirs])
        return row, hour, self.read(slots[row], hour)

    def write(self, slot: Array, hour: Array, cells: Array) -> None:
        """Stores cells of distinct station-hours, none older than `oldest`."""
        self._note(Edit.WRITE, slot, hour, cells)
        early = hour > self.closed
        if early.any():
            self._hold(key_of(slot[early], hour[early]), as_bytes(cells)[early])
            slot, hour, cells = slot[~early], hour[~early], pick(cells, ~early)
        self._store(slot, hour, cells)

    def amend(self, slot: Array, hour: Array, cells: Array) -> None:
        """Corrects the history of hours that are older than `oldest`, as far as it reaches."""
        rows = np.flatnonzero((hour >= self.origin) & (hour < self.oldest))
        values, held = usable(pick(cells, rows)).astype(np.float32), self.history[slot[rows], hour[rows] - self.origin]
        rows = rows[(values != held) & ~(np.isnan(values) & np.isnan(held))]
        self._note(Edit.AMEND, slot[rows], hour[rows], pick(cells, rows))
        self.history[slot[rows], hour[rows] - self.origin] = usable(pick(cells, rows))

    def roll(self, hour: int) -> tuple[Array, Array]:
        """Closes `hour`, before which nothing may be waiting. Returns the slots and cells that waited for it."""
        self._note(Edit.ROLL, np.zeros(1, int), np.array([hour]))
        origin = self.origin
        for passed in range(max(self.closed, hour - WINDOW_HOURS) + 1, hour + 1):
            as_bytes(self.cells)[:, passed % WINDOW_HOURS] = as_bytes(BLANK)
        self.closed = hour
        if self.origin != origin:
            slide(self.history, self.origin - origin)
        count = self.waiting_keys.searchsorted(hour + 1 << SLOT_BITS)
        slot, cells = self.waiting_keys[:count] - (hour << SLOT_BITS), self._waiting[:count].view(CELL)
        self.waiting_keys, self._waiting = self.waiting_keys[count:], self._waiting[count:]
        self._store(slot, hour, cells)
        return slot, cells

    def forget(self, slot: Array, before: Array) -> None:
        """Keeps what these stations reported before an hour from feeding any fill."""
        self._note(Edit.FORGET, slot, before)
        earlier = np.arange(self.history.shape[1]) < (before - self.origin)[:, None]
        self.history[slot] = np.where(earlier, np.nan, self.history[slot])

    def clear(self, slot: Array) -> None:
        """Empties the closed hours of these slots."""
        self._note(Edit.CLEAR, slot, np.zeros_like(slot))
        as_bytes(self.cells)[slot] = as_bytes(BLANK)
        self.history[slot] = np.nan

    def grow(self, size: int) -> None:
        self._cell_rows.grow(size)
        self._history_rows.grow(size)
        self.cells, self.history = self._cell_rows.array.view(CELL), self._history_rows.array

    def track_changes(self) -> None:
        self._edits = []

    def changes(self) -> Entry:
        edits, self._edits = self._edits, []
        if not edits:
            return {}
        kinds, keys, cells = zip(*edits, strict=True)
        return {
            "edits": np.array([kinds, [len(key) for key in keys]]).T,
            "edits/keys": np.concatenate(keys),
            "edits/cells": join_cells(cells),
        }

    def open_hours(self) -> Entry:
        return {
            "closed": np.array([self.closed]),
            "waiting/keys": self.waiting_keys.copy(),
            "waiting/cells": self._waiting.copy().view(CELL),
        }

    def closed_hours(self) -> Iterator[Entry]:
        for first in range(0, len(self.cells), BLOCK_SLOTS):
            rows = slice(first, first + BLOCK_SLOTS)
            cells = as_bytes(self.cells)[rows].copy().view(CELL)
            yield {"rows": np.array([first]), "rows/cells": cells, "rows/history": self.history[rows].copy()}

    def apply(self, entry: Entry) -> None:
        if "closed" in entry:
            self.closed = int(entry["closed"][0])
            self.waiting_keys, self._waiting = entry["waiting/keys"].copy(), as_bytes(entry["waiting/cells"]).copy()
        if "rows" in entry:
            rows = slice(entry["rows"][0], entry["rows"][0] + len(entry["rows/cells"]))
            as_bytes(self.cells)[rows], self.history[rows] = as_bytes(entry["rows/cells"]), entry["rows/history"]
        keys_at = cells_at = 0
        for kind, count in entry.get("edits", ()):
            slot, hour = split_key(entry["edits/keys"][keys_at : keys_at + count])
            keys_at += count
            match kind:
                case Edit.WRITE | Edit.AMEND:
                    cells, cells_at = entry["edits/cells"][cells_at : cells_at + count].view(CELL), cells_at + count
                    (self.write if kind == Edit.WRITE else self.amend)(slot, hour, cells)
                case Edit.ROLL:
                    self.roll(int(hour[0]))
                case Edit.FORGET:
                    self.forget(slot, hour)
                case Edit.CLEAR:
                    self.clear(slot)

    def _note(self, kind: Edit, slot: Array, hour: Array, cells: Array = BLANK[:0]) -> None:
        if self._edits is not None and len(slot):
            self._edits.append((kind, key_of(slot, hour), cells))

    def _store(self, slot: Array, hour: Array | int, cells: Array) -> None:
        as_bytes(self.cells)[slot, hour % WINDOW_HOURS] = as_bytes(cells)
        self.history[slot, hour - self.origin] = usable(cells)

    def _find(self, keys: Array) -> tuple[Array, Array]:
        at = self.waiting_keys.searchsorted(keys)
        if not len(self.waiting_keys):
            return at, np.zeros(len(keys), bool)
        return at, self.waiting_keys.take(at, mode="clip") == keys

    def _hold(self, keys: Array, cells: Array) -> None:
        order = keys.argsort(kind="stable")
        keys, cells = keys[order], cells[order]
        at, found = self._find(keys)
        self._waiting[at[found]] = cells[found]
        new = ~found
        self.waiting_keys = np.insert(self.waiting_keys, at[new], keys[new])
        self._waiting = np.insert(self._waiting, at[new], cells[new])
