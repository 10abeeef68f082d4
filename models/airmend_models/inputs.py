"""Model inputs by name: what this program offers, and which of those one model takes.

A name keeps its meaning and its scale for good, because trained models depend on them. To change one, add another.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from airmend_models.arrays import Array
from airmend_models.compiled import part

# The inputs that a model takes at each of its ports, both in the model's order.
Names = dict[str, list[str]]


class Input(NamedTuple):
    """The model sees the quantity that `meaning` describes, less `centre`, times `factor`."""

    name: str
    meaning: str
    factor: float = 1.0
    centre: float = 0.0
    per_spread: bool = False  # it is also divided by the gap's spread
    is_correction: bool = False  # the model may add a share of it to the base estimate


class Scales(NamedTuple):
    """A port's scales, as compiled code reads them."""

    factor: Array
    centre: Array
    per_spread: Array
    is_correction: Array


class Port:
    """One array that a model reads, of shape (cases, *repeats, inputs)."""

    def __init__(self, name: str, repeats: tuple[int, ...], *inputs: Input) -> None:
        self.name, self.repeats, self.inputs = name, repeats, inputs
        self.names = [each.name for each in inputs]
        self.scales = Scales(*(np.array([getattr(each, field) for each in inputs]) for field in Scales._fields))
        self._named = np.dtype([(name, np.float32) for name in self.names])
        # One unscaled row as a `Record`, with a float64 field per input. The field `quantities` lies over them all.
        fields: Any = {name: (np.float64, 8 * at) for at, name in enumerate(self.names)}
        self.row_type = np.dtype(fields | {"quantities": ((np.float64, len(inputs)), 0)}, align=True)

    def zeros(self, cases: int) -> Array:
        return np.zeros((cases, *self.repeats, len(self.inputs)), np.float32)

    def by_name(self, inputs: Array) -> Array:
        """A view of the same memory, in which the last axis has become named fields."""
        return inputs.view(self._named)[..., 0]


@part
def or_zero(quantity: float) -> float:
    """An input that is not known is 0."""
    return 0.0 if np.isnan(quantity) else quantity


@part
def scale(quantities: Array, scales: Scales, spread: float, inputs: Array) -> None:
    """Turns one row of float64 `quantities` into the float32 `inputs` that a model sees."""
    per_spread = 1 / spread
    for at in range(len(inputs)):
        # A correction is rounded before it is scaled, as it was when released models were trained.
        quantity = np.float32(quantities[at]) if scales.is_correction[at] else quantities[at]
        factor = scales.factor[at] * (per_spread if scales.per_spread[at] else 1.0)
        inputs[at] = (quantity - scales.centre[at]) * factor


def unknown_inputs(ports: Sequence[Port], names: Names) -> list[str]:
    """Those of `names` that are not on offer, each as port.input."""
    offered = {port.name: port.names for port in ports}
    return [f"{port}.{name}" for port, taken in names.items() for name in taken if name not in offered.get(port, ())]


class Selection:
    """The inputs that one model takes. By default it takes all that are on offer."""

    def __init__(self, ports: Sequence[Port], names: Names | None = None) -> None:
        self.names = {port.name: port.names for port in ports} if names is None else names
        self.inputs: dict[str, list[Input]] = {}
        self.shapes: list[tuple[int, ...]] = []  # of one case at each port
        self._places: list[tuple[int, list[int] | slice]] = []
        offered = {port.name: (at, port) for at, port in enumerate(ports)}
        for name, taken in self.names.items():
            at, port = offered[name]
            columns = list(map(port.names.index, taken))
            self.inputs[name] = [port.inputs[column] for column in columns]
            self.shapes.append((*port.repeats, len(columns)))
            self._places.append((at, slice(None) if taken == port.names else columns))

    def take(self, offered: Sequence[Any]) -> list[Any]:
        """The model's share of a numpy array or torch tensor for each port on offer."""
        return [offered[at][..., columns] for at, columns in self._places]
