"""The learned model. It does not predict a concentration: it decides how much of each candidate correction to apply."""

import torch
from torch import Tensor, nn

from airmend_models import features as f
from airmend_models.kriging import NEIGHBOURS

# No input counts for more than this many spreads, so smoke beyond the training data looks like the worst within it.
BOUND = 5.0


def bounded(inputs: Tensor) -> Tensor:
    return inputs / (1 + inputs.abs() * (1 / BOUND))


def _with_context(layer: nn.Linear, rows: Tensor, context: Tensor) -> Tensor:
    """A layer on each neighbour's row, with its gap's `context` added."""
    shared = (context + layer.bias).repeat(1, NEIGHBOURS).reshape(-1, layer.out_features)
    return torch.addmm(shared, rows, layer.weight.T).relu()


class Mixer(nn.Module):
    def __init__(self, neighbour_units: int = 32, lstm_units: int = 24, units: int = 128) -> None:
        super().__init__()
        self.hint = nn.Linear(f.STATION_INPUTS, neighbour_units)
        self.read_neighbour = nn.Linear(f.NEIGHBOUR_INPUTS, neighbour_units)
        self.refine_neighbour = nn.Linear(neighbour_units, neighbour_units)
        self.lstm = nn.LSTM(f.STEP_INPUTS, lstm_units, batch_first=True)
        self.gather = nn.Linear(f.STATION_INPUTS + 2 * neighbour_units + 2 * lstm_units, units)
        self.think = nn.Linear(units, units)
        self.reply = nn.Linear(units, neighbour_units)
        self.judge_neighbour = nn.Linear(neighbour_units, neighbour_units)
        self.neighbour_trust = nn.Linear(neighbour_units, f.NEIGHBOUR_CORRECTIONS)
        self.trust = nn.Linear(units, f.STATION_CORRECTIONS)
        self.offset = nn.Linear(units, 1)
        self.widths = nn.Linear(units, 2)
        self.attention = nn.Linear(neighbour_units, 1)
        for head in (self.neighbour_trust, self.trust, self.offset, self.widths, self.attention):
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)

    def forward(self, station: Tensor, neighbours: Tensor, borders: Tensor) -> Tensor:
        """The 5%, 50% and 95% quantiles as (gaps, 3), in spreads from the base."""
        # onnxruntime is slow to broadcast along a short axis, so each neighbour is a row of one flat table.
        rows = neighbours.reshape(-1, f.NEIGHBOUR_INPUTS)
        heard, kriging_weight = (neighbours[:, :, at] for at in (f.HEARD_INPUT, f.WEIGHT_INPUT))
        own = bounded(station)
        each = _with_context(self.read_neighbour, bounded(rows), self.hint(own))
        each = self.refine_neighbour(each).relu()
        pooling = torch.stack([heard / (heard.sum(1, keepdim=True) + 1), kriging_weight], 1)
        pooled = pooling @ each.reshape(-1, NEIGHBOURS, self.refine_neighbour.out_features)
        _, (memory, _) = self.lstm(bounded(borders).reshape(-1, f.STEPS, f.STEP_INPUTS))
        sides = memory.reshape(-1, 2 * self.lstm.hidden_size)
        state = self.gather(torch.cat([own, pooled.flatten(1), sides], 1)).relu()
        state = state + self.think(state).relu()

        # Each neighbour is judged again in the light of all the others.
        each = _with_context(self.judge_neighbour, each, self.reply(state))
        attention = (self.attention(each).reshape(-1, NEIGHBOURS) + 3 * kriging_weight + 30 * heard).softmax(1)
        offers = (self.neighbour_trust(each) * rows[:, : f.NEIGHBOUR_CORRECTIONS]).sum(1).reshape(-1, NEIGHBOURS)
        from_station = self.trust(state) * station[:, : f.STATION_CORRECTIONS]
        median = (attention * offers).sum(1, keepdim=True) + from_station.sum(1, keepdim=True) + self.offset(state)
        widths = (self.widths(state) * 0.5).clamp(-3, 3).exp()
        return torch.cat([median - widths[:, :1], median, median + widths[:, 1:]], 1)


def example_inputs() -> tuple[Tensor, ...]:
    shapes = (f.STATION_INPUTS,), (NEIGHBOURS, f.NEIGHBOUR_INPUTS), (2, f.STEPS, f.STEP_INPUTS)
    return tuple(torch.zeros(4, *shape) for shape in shapes)
