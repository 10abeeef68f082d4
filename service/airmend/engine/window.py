"""The rolling windows of all stations."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from airmend.engine.batches import (
    BLANK,
    CELL,
    FOREVER,
    NEVER,
    OPAQUE_CELL,
    Entry,
    Status,
    as_bytes,
    blank_cells,
    join_cells,
    pick,
)
from airmend.engine.past import Past
from airmend.engine.store import Rows
from airmend_models.arrays import LOOKBACK_HOURS, Array
from airmend_models.memory import MEMORY_HOURS
from airmend_models.pollutants import Pollutant

# A day can be redone for a week after it closes.
WINDOW_HOURS = 9 * 24
HISTORY_HOURS = WINDOW_HOURS + LOOKBACK_HOURS + 24
# History slides in steps of whole days: seldom, and so that a column keeps its hour of the day.
SLIDE_HOURS = 48
SLOT_BITS = 24
BLOCK_SLOTS = 256
OBSERVED = np.uint8(Status.OBSERVED)
NO_VALUES = np.empty(0, np.float32)


class Edit(IntEnum):
    WRITE = 0
    ROLL = 1
    FORGET = 2
    CLEAR = 3
    AMEND = 4  # with cells, in state of version 2
    AMEND_VALUES = 5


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
    `history[slot, hour - origin]` their usable values, for longer. `past` takes those of each hour that leaves
    `cells`. Cells of open hours wait apart, so an estimator cannot see them.
    """

    def __init__(self, pollutant: Pollutant) -> None:
        self.closed = NEVER
        self.past = Past(pollutant)
        self._cell_rows = Rows(as_bytes(blank_cells(WINDOW_HOURS)))
        self._history_rows = Rows(np.full(HISTORY_HOURS + SLIDE_HOURS, np.nan, np.float32))
        self.grow(0)
        self.waiting_keys = np.empty(0, np.int64)
        self._waiting = np.empty(0, OPAQUE_CELL)
        self._edits: list[tuple[Edit, Array, Array, Array]] | None = None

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
        """Has fills and fits read these cells, of hours that are older than `oldest`."""
        old = hour < self.oldest
        self.amend_values(slot[old], hour[old], usable(pick(cells, old)))

    def amend_values(self, slot: Array, hour: Array, values: Array) -> None:
        """Corrects the usable values of closed hours, as far back as history and the past reach, and no cell."""
        rows = np.flatnonzero((hour >= self.oldest - MEMORY_HOURS) & (hour <= self.closed))
        slot, hour, values = slot[rows], hour[rows], values[rows].astype(np.float32)
        held, left = hour >= self.origin, hour < self.oldest
        at = slot[held], hour[held] - self.origin
        changed = np.zeros(len(slot), bool)
        changed[held] = (self.history[at] != values[held]) & ~(np.isnan(self.history[at]) & np.isnan(values[held]))
        changed[left] |= self.past.differs(slot[left], hour[left], values[left])
        self._note(Edit.AMEND_VALUES, slot[changed], hour[changed], values=values[changed])
        self.history[at] = values[held]
        self.past.write(slot[left], hour[left], values[left])

    def roll(self, hour: int) -> tuple[Array, Array]:
        """Closes `hour`, before which nothing may be waiting. Returns the slots and cells that waited for it."""
        self._note(Edit.ROLL, np.zeros(1, int), np.array([hour]))
        origin = self.origin
        if self.closed > NEVER:
            self._leave_to_past(hour - WINDOW_HOURS)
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
        self.past.forget(slot, before, self.oldest - 1)

    def clear(self, slot: Array) -> None:
        """Empties the closed hours of these slots."""
        self._note(Edit.CLEAR, slot, np.zeros_like(slot))
        as_bytes(self.cells)[slot] = as_bytes(BLANK)
        self.history[slot] = np.nan
        self.past.forget(slot, np.full(len(slot), FOREVER), self.oldest - 1)

    def grow(self, size: int) -> None:
        self._cell_rows.grow(size)
        self._history_rows.grow(size)
        self.past.grow(size)
        self.cells, self.history = self._cell_rows.array.view(CELL), self._history_rows.array

    def track_changes(self) -> None:
        self._edits = []

    def changes(self) -> Entry:
        edits, self._edits = self._edits, []
        if not edits:
            return self.past.changes()
        kinds, keys, cells, values = zip(*edits, strict=True)
        return {
            "edits": np.array([kinds, [len(key) for key in keys]]).T,
            "edits/keys": np.concatenate(keys),
            "edits/cells": join_cells(cells),
            **({"edits/values": np.concatenate(values)} if Edit.AMEND_VALUES in kinds else {}),
            **self.past.changes(),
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
            yield {
                "rows": np.array([first]),
                "rows/cells": cells,
                "rows/history": self.history[rows].copy(),
                "rows/past": self.past.ring[rows].copy(),
                **self.past.fits_entry(first + np.arange(len(cells))),
            }

    def apply(self, entry: Entry) -> None:
        if "closed" in entry:
            self.closed = int(entry["closed"][0])
            self.waiting_keys, self._waiting = entry["waiting/keys"].copy(), as_bytes(entry["waiting/cells"]).copy()
        if "rows" in entry:
            rows = slice(entry["rows"][0], entry["rows"][0] + len(entry["rows/cells"]))
            as_bytes(self.cells)[rows], self.history[rows] = as_bytes(entry["rows/cells"]), entry["rows/history"]
            if "rows/past" in entry:
                self.past.ring[rows] = entry["rows/past"]
            elif self.closed > NEVER:  # state of versions 1 and 2 has only its history to begin the past with
                left = self.history[rows, : self.oldest - self.origin]
                self.past.write(rows, np.arange(self.origin, self.oldest), left)
        keys_at = cells_at = values_at = 0
        for kind, count in entry.get("edits", ()):
            slot, hour = split_key(entry["edits/keys"][keys_at : keys_at + count])
            keys_at += count
            match kind:
                case Edit.WRITE | Edit.AMEND:
                    cells, cells_at = entry["edits/cells"][cells_at : cells_at + count].view(CELL), cells_at + count
                    (self.write if kind == Edit.WRITE else self.amend)(slot, hour, cells)
                case Edit.AMEND_VALUES:
                    self.amend_values(slot, hour, entry["edits/values"][values_at : values_at + count])
                    values_at += count
                case Edit.ROLL:
                    self.roll(int(hour[0]))
                case Edit.FORGET:
                    self.forget(slot, hour)
                case Edit.CLEAR:
                    self.clear(slot)
        self.past.apply(entry)

    def _note(self, kind: Edit, slot: Array, hour: Array, cells: Array = BLANK[:0], values: Array = NO_VALUES) -> None:
        if self._edits is not None and len(slot):
            self._edits.append((kind, key_of(slot, hour), cells, values))

    def _leave_to_past(self, last_hour: int) -> None:
        hours = np.arange(max(self.oldest, last_hour - MEMORY_HOURS + 1), last_hour + 1)
        if last_hour > self.closed:  # the clock jumps
            self.past.erase(hours)
            hours = hours[hours <= self.closed]
        self.past.write(slice(None), hours, self.history[:, hours - self.origin])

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
