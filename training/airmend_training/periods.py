"""Cuts periods out of a long history, with the memory that the service would have had in them."""

import numpy as np

from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import LOOKBACK_HOURS, Array, Memory, Network
from airmend_models.memory import FIT, MEMORY_HOURS, pack, remember

PERIOD_HOURS = 20 * 24
# The hours before a period that bear on its fills. The service remembers an hour once it has left the window.
LEAD_HOURS = MEMORY_HOURS + WINDOW_HOURS


def _hours_of(values: Array, rows: Array, first: int, end: int) -> Array:
    cut = np.full((len(rows), *values.shape[1:-1], end - first), np.nan, np.float32)
    inside = values[rows, ..., max(first, 0) : max(end, 0)]
    cut[..., max(-first, 0) :][..., : inside.shape[-1]] = inside
    return cut


def cut(network: Network, rows: Array, first: int, end: int) -> Network:
    """A copy of some stations, from the hour `first` up to `end`. Hours outside the network's own are missing."""
    places = network._replace(values=network.values[:, :0], companions=None, memory=None).select(rows)
    others = network.companions
    return places._replace(
        values=_hours_of(network.values, rows, first, end),
        midnight=(places.midnight - first) % 24,
        companions=others and others._replace(values=_hours_of(others.values, rows, first, end)),
    )


def remembered(network: Network, start: int, stations: Array, end: int) -> Network:
    """The hours from LOOKBACK_HOURS before `start` up to `end`, with the memory of `stations` as of `start`."""
    everyone = np.arange(len(network.values))
    fits = np.zeros((len(everyone), 1), FIT)
    past = cut(network._replace(companions=None), everyone, start - LEAD_HOURS, start - WINDOW_HOURS)
    memory = Memory(fits, everyone, 0)
    packed = pack(past.values, past.pollutant)
    fits[stations, 0] = remember(packed, MEMORY_HOURS - 1, past._replace(memory=memory), stations)
    return cut(network, everyone, start - LOOKBACK_HOURS, end)._replace(memory=memory)
