"""Arrays that are saved and restored. Each part of the program declares its own, and only that part writes them.

    class Visits(Stored):
        latest = Column("visits/latest", NEVER)  # one for each station
        total = Value("visits/total", np.zeros(1, int))  # one for the network

    visits = Visits(store)
    visits.latest[slots] = hour

The names, dtypes and shapes are the stored format. State that was stored without an array starts it blank.
"""

from typing import Any

import numpy as np

from airmend.engine.batches import Entry
from airmend_models.arrays import Array


class Store:
    def __init__(self) -> None:
        self.size = 0  # the rows of every column
        self.columns: dict[str, Array] = {}
        self.blanks: dict[str, Array] = {}  # each column's row for a new station
        self.values: dict[str, Array] = {}
        self._saved_columns: dict[str, bytearray] = {}  # which compares with an array faster than another would
        self._saved_values: dict[str, bytes] = {}

    def add_column(self, name: str, blank: Any) -> None:
        """Adds a column, unless it was restored, that holds `blank` (a number or an array) for each new station."""
        if name not in self.blanks:
            self.blanks[name] = np.asarray(blank)[None]
            self.columns[name] = self.blanks[name].repeat(self.size, axis=0)

    def grow(self, size: int) -> None:
        for name, blank in self.blanks.items():
            self.columns[name] = np.concatenate([self.columns[name], blank.repeat(size - self.size, axis=0)])
        self.size = size

    def clear(self, slots: Array) -> None:
        for name, blank in self.blanks.items():
            self.columns[name][slots] = blank

    def changes(self) -> Entry:
        """The rows and values that have changed since this was last asked."""
        entry: Entry = {}
        for name, blank in self.blanks.items() if self.size else ():
            column, saved = self.columns[name], self._saved_columns.setdefault(name, bytearray())
            if new_rows := (column.nbytes - len(saved)) // blank.nbytes:
                entry[f"blank/{name}"] = blank
                saved += blank.tobytes() * new_rows
            if saved != column.data:
                entry[f"at/{name}"] = at = _update(saved, column)
                entry[f"column/{name}"] = column[at]
        for name, value in self.values.items():
            if (content := value.tobytes()) != self._saved_values.get(name):
                self._saved_values[name], entry[f"note/{name}"] = content, value.copy()
        return entry

    def snapshot(self) -> Entry:
        entry: Entry = {}
        for name, blank in self.blanks.items():
            entry |= {f"blank/{name}": blank, f"column/{name}": self.columns[name].copy()}
        return entry | {f"note/{name}": value.copy() for name, value in self.values.items()}

    def apply(self, entry: Entry) -> None:
        for label, values in sorted(entry.items()):  # a column's blank comes before its values
            match label.split("/", 1):
                case ["blank", name]:
                    self.add_column(name, values[0])
                case ["column", name]:
                    self.columns[name][entry.get(f"at/{name}", slice(None))] = values
                case ["note", name]:
                    self.values[name] = values.copy()


class Column:
    """An array with a row for each station's slot. It grows with the network, so never keep it."""

    def __init__(self, name: str, blank: Any) -> None:
        self.name, self.blank = name, blank

    def __get__(self, owner: "Stored", _: type) -> Array:
        return owner.store.columns[self.name]


class Value:
    """An array for the whole network, of any length. Change it in place, or assign another."""

    def __init__(self, name: str, initial: Array) -> None:
        self.name, self.initial = name, initial

    def __get__(self, owner: "Stored", _: type) -> Array:
        return owner.store.values[self.name]

    def __set__(self, owner: "Stored", value: Array) -> None:
        owner.store.values[self.name] = value


class Stored:
    """A class whose `Column` and `Value` attributes live in a store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        for declared in (attribute for cls in type(self).__mro__ for attribute in vars(cls).values()):
            if isinstance(declared, Column):
                store.add_column(declared.name, declared.blank)
            elif isinstance(declared, Value):
                store.values.setdefault(declared.name, declared.initial.copy())


class Rows:
    """An array with a row for each slot, which is too large for a column. Its owner saves it."""

    def __init__(self, blank: Array) -> None:
        self._blank = blank
        self._all = self.array = np.empty((0, *blank.shape), blank.dtype)

    def grow(self, size: int) -> None:
        used = len(self.array)
        if size > len(self._all):  # zeros take no memory until they are written
            self._all = np.zeros((2 * size, *self._blank.shape), self._blank.dtype)
            self._all[:used] = self.array
        if size > used:
            self.array = self._all[:size]
            if any(self._blank.tobytes()):
                self.array[used:] = self._blank


def _update(saved: bytearray, column: Array) -> Array:
    """Makes `saved` a copy of the column, and returns the rows in which they differed. NaN equals NaN."""
    word = next(f"u{size}" for size in (8, 4, 2, 1) if column.itemsize % size == 0)
    old, new = np.frombuffer(saved, word), column.reshape(-1).view(word)
    different = np.flatnonzero(old != new)
    old[different] = new[different]
    rows = (different // (len(new) // len(column))).astype(np.int32)
    distinct: Array = rows[np.append(True, rows[1:] != rows[:-1])]
    return distinct
