"""What alerts remember of each station."""

import numpy as np

from airmend.engine.engine import Engine
from airmend_models.arrays import Array


class Ledger:
    """Named whole numbers for each station, kept as one column of the engine so that it saves and restores them."""

    def __init__(self, engine: Engine, name: str, **blanks: int) -> None:
        self._stations, self._name = engine.stations, name
        self._dtype = np.dtype([(field, np.int32) for field in blanks])
        self._stations.add_column(name, np.array(list(blanks.values()), np.int32))

    @property
    def all(self) -> Array:
        """A view of every slot's row."""
        return self._stations[self._name].view(self._dtype)[:, 0]

    def read(self, slots: Array) -> Array:
        return self._stations[self._name].take(slots, axis=0).view(self._dtype)[:, 0]

    def write(self, slots: Array, rows: Array) -> None:
        self._stations[self._name][slots] = rows.view(np.int32).reshape(len(slots), self._dtype.itemsize // 4)
