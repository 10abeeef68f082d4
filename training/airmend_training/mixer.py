"""The learned model. It does not predict a concentration: it decides how much of each candidate correction to apply."""

import torch
from torch import Tensor, nn

from airmend_models.inputs import Input, Names
from airmend_models.learned_inputs import (
    BORDER,
    COMPANION,
    COMPANION_PLACES,
    NEIGHBOUR,
    PORTS,
    STATION,
    STEP_HOURS,
    STEPS,
)
from airmend_models.local_statistics import NEIGHBOURS
from airmend_training.export import Exportable

# No input counts for more than this many spreads, so smoke beyond the training data looks like the worst within it.
BOUND = 5.0


def bounded(inputs: Tensor) -> Tensor:
    return inputs / (1 + inputs.abs() * (1 / BOUND))


def _with_context(layer: nn.Linear, rows: Tensor, context: Tensor, count: int = NEIGHBOURS) -> Tensor:
    """A layer on each of a gap's `count` rows, with the gap's `context` added."""
    shared = (context + layer.bias).repeat(1, count).reshape(-1, layer.out_features)
    return torch.addmm(shared, rows, layer.weight.T).relu()


def _row_sums(rows: Tensor) -> Tensor:
    """onnxruntime's own sum rounds by where a row lies in memory, which would make a fill depend on its batch."""
    return rows @ torch.ones(int(rows.shape[1]), 1)


def _count_corrections(inputs: list[Input]) -> int:
    count = sum(each.is_correction for each in inputs)
    if not all(each.is_correction for each in inputs[:count]):
        raise ValueError("a port's corrections must come before its other inputs")
    return count


class Instruments(nn.Module):
    """The part that reads a station's companions, and then takes a share of each of their corrections."""

    def __init__(self, inputs: list[Input], state_units: int, units: int = 24) -> None:
        super().__init__()
        self._heard, self._is_ours = map([each.name for each in inputs].index, ("heard", "is_ours"))
        self.kinds = nn.Parameter(torch.randn(len(COMPANION_PLACES) * units) * 0.3)
        self.hint = nn.Linear(len(COMPANION_PLACES), units)
        self.read = nn.Linear(len(inputs), units)
        self.gather = nn.Linear(units + len(COMPANION_PLACES), state_units)
        self.reply = nn.Linear(state_units, units)
        self.judge = nn.Linear(units, units)
        self.trust = nn.Linear(units, _count_corrections(inputs))
        nn.init.zeros_(self.trust.weight)
        nn.init.zeros_(self.trust.bias)

    def forward(self, companions: Tensor) -> tuple[Tensor, Tensor]:
        """What they add to the gap's state, and each one's own."""
        count, units = len(COMPANION_PLACES), self.read.out_features
        heard, ours = companions[:, :, self._heard], companions[:, :, self._is_ours]
        kinds = (self.hint(ours).repeat(1, count) + self.kinds).reshape(-1, units)
        each = (self.read(bounded(companions.reshape(-1, self.read.in_features))) + kinds).relu()
        pooled = heard[:, None] @ each.reshape(-1, count, units)
        return self.gather(torch.cat([pooled.flatten(1), ours], 1)), each

    def correction(self, companions: Tensor, each: Tensor, state: Tensor) -> Tensor:
        count = len(COMPANION_PLACES)
        shares = self.trust(_with_context(self.judge, each, self.reply(state), count))
        corrections = companions.reshape(-1, self.read.in_features)[:, : self.trust.out_features]
        return _row_sums((shares * corrections).reshape(-1, count * self.trust.out_features))


class Mixer(Exportable):
    name, ports = "learned", PORTS

    def __init__(
        self, names: Names | None = None, neighbour_units: int = 32, lstm_units: int = 24, units: int = 128
    ) -> None:
        super().__init__(names)
        station, neighbour, border = (self.selection.inputs[port.name] for port in (STATION, NEIGHBOUR, BORDER))
        self._heard, self._kriging_weight = map(self.selection.names[NEIGHBOUR.name].index, ("heard", "kriging_weight"))
        self.hint = nn.Linear(len(station), neighbour_units)
        self.read_neighbour = nn.Linear(len(neighbour), neighbour_units)
        self.refine_neighbour = nn.Linear(neighbour_units, neighbour_units)
        self.lstm = nn.LSTM(STEP_HOURS * len(border), lstm_units, batch_first=True)
        self.gather = nn.Linear(len(station) + 2 * neighbour_units + 2 * lstm_units, units)
        self.instruments = Instruments(self.selection.inputs[COMPANION.name], units)
        self.think = nn.Linear(units, units)
        self.reply = nn.Linear(units, neighbour_units)
        self.judge_neighbour = nn.Linear(neighbour_units, neighbour_units)
        self.neighbour_trust = nn.Linear(neighbour_units, _count_corrections(neighbour))
        self.trust = nn.Linear(units, _count_corrections(station))
        self.offset = nn.Linear(units, 1)
        self.widths = nn.Linear(units, 2)
        self.attention = nn.Linear(neighbour_units, 1)
        for head in (self.neighbour_trust, self.trust, self.offset, self.widths, self.attention):
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)

    def forward(self, station: Tensor, neighbours: Tensor, borders: Tensor, companions: Tensor) -> Tensor:
        """The 5%, 50% and 95% quantiles as (gaps, 3), in spreads from the base."""
        # onnxruntime is slow to broadcast along a short axis, so each neighbour is a row of one flat table.
        rows = neighbours.reshape(-1, self.read_neighbour.in_features)
        heard, kriging_weight = (neighbours[:, :, at] for at in (self._heard, self._kriging_weight))
        own = bounded(station)
        each = _with_context(self.read_neighbour, bounded(rows), self.hint(own))
        each = self.refine_neighbour(each).relu()
        pooling = torch.stack([heard / (heard.sum(1, keepdim=True) + 1), kriging_weight], 1)
        pooled = pooling @ each.reshape(-1, NEIGHBOURS, self.refine_neighbour.out_features)
        _, (memory, _) = self.lstm(bounded(borders).reshape(-1, STEPS, self.lstm.input_size))
        sides = memory.reshape(-1, 2 * self.lstm.hidden_size)
        from_companions, each_companion = self.instruments(companions)
        state = (self.gather(torch.cat([own, pooled.flatten(1), sides], 1)) + from_companions).relu()
        state = state + self.think(state).relu()

        # Each neighbour is judged again in the light of all the others.
        each = _with_context(self.judge_neighbour, each, self.reply(state))
        attention = (self.attention(each).reshape(-1, NEIGHBOURS) + 3 * kriging_weight + 30 * heard).softmax(1)
        corrections = rows[:, : self.neighbour_trust.out_features]
        offers = _row_sums(self.neighbour_trust(each) * corrections).reshape(-1, NEIGHBOURS)
        from_station = self.trust(state) * station[:, : self.trust.out_features]
        median = (attention * offers).sum(1, keepdim=True) + _row_sums(from_station) + self.offset(state)
        median = median + self.instruments.correction(companions, each_companion, state)
        widths = (self.widths(state) * 0.5).clamp(-3, 3).exp()
        return torch.cat([median - widths[:, :1], median, median + widths[:, 1:]], 1)
