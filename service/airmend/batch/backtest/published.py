"""What the real engine publishes for hours that were kept from it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from airmend.batch.backtest.history import History
from airmend.batch.replay import replay
from airmend.engine.batches import Readings, Station, Status
from airmend.engine.engine import Engine
from airmend.inputs.dataset import Dataset
from airmend_models.arrays import Array, Estimates
from airmend_models.pollutants import Pollutant


@dataclass(frozen=True)
class WithHidden:
    """The dataset from a column of its history on, without any row of a hidden station-hour."""

    dataset: Dataset
    history: History
    stations: list[Station]
    hidden: Array  # in the shape of the history's values
    hidden_companions: Mapping[Pollutant, Array] = field(default_factory=dict)  # one that is not named is left out
    first_column: int = 0

    @property
    def companions(self) -> dict[Pollutant, "WithHidden"]:
        return {
            pollutant: replace(self, dataset=self.dataset.companions[pollutant], hidden=hidden, hidden_companions={})
            for pollutant, hidden in self.hidden_companions.items()
        }

    def batches(self) -> Iterator[Readings]:
        for batch in self.dataset.batches():
            row, column, kept = self.history.cells(batch.station, batch.time)
            kept &= column >= self.first_column
            kept[kept] = ~self.hidden[row[kept], column[kept]]
            yield batch.select(kept)


def published_fills(
    source: WithHidden, engine: Engine, keys: Array, advance: Callable[[float], None] = lambda done: None
) -> tuple[Estimates, Estimates]:
    """The first and the last revision of some cells, given by their sorted places in the flattened grid.

    `advance` is told the share of the engine's work that is done.
    """
    history, width, decimals = source.history, source.hidden.shape[1], engine.state.pollutant.decimals
    first_hour, hours = history.first_hour + source.first_column, width - source.first_column
    live, settled = np.full((2, len(Estimates._fields), len(keys)), np.nan)
    seen = np.zeros(len(keys), bool)
    for records in replay(source, engine):
        fills = records.select(np.flatnonzero(records.cell["status"] != Status.OBSERVED.value))
        row, column, inside = history.cells(fills.station, fills.time)
        key = row * width + column
        at = keys.searchsorted(key).clip(max=len(keys) - 1)
        scored = inside & (keys[at] == key)
        at = at[scored]
        values = np.array([fills.cell[name][scored] for name in Estimates._fields]).round(decimals)
        # Of two values that are assigned to one place, numpy keeps the later. So first revisions go in backwards.
        first = np.flatnonzero(~seen[at])[::-1]
        live[:, at[first]] = values[:, first]
        settled[:, at] = values
        seen[at] = True
        advance(((engine.closed or first_hour) - first_hour) / hours)
    return _estimates(*live), _estimates(*settled)


def _estimates(value: Array, lower: Array, upper: Array, method: Array) -> Estimates:
    return Estimates(value, lower, upper, np.nan_to_num(method).astype(np.uint8))
