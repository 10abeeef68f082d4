"""The LSTM that carries a series into a gap where SES-IDW has nothing to work with.

Tan et al. (2022), Environ. Res. Lett. 17, 034014, section 2.2.4. It reads the station's series, with SES-IDW's repairs,
up to an edge of the gap, then steps on into the gap. An edge is the nearest hour at which the station or a neighbour
has a reading.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Network
from airmend_models.compiled import kernel
from airmend_models.runtime import Model
from airmend_models.ses_idw import WINDOW_HOURS, ses_idw

INPUTS_VERSION = 1
FEATURES = 7
CONTEXT_HOURS = 72
REACH_HOURS = 72  # deeper into a gap, the last step's value holds
FURTHEST_EDGE_HOURS = LOOKBACK_HOURS - CONTEXT_HOURS - WINDOW_HOURS
OFFSET = 10.0  # the model works in log(pm25 + OFFSET)
FORWARD, BACKWARD = 1, -1
CHUNK_EDGES = 1024  # bounds the memory that a blackout of a large network takes


class Context(NamedTuple):
    """What the model reads at each edge. Its output times `spread`, plus `level`, is log(pm25 + OFFSET)."""

    inputs: Array  # float32 (edges, CONTEXT_HOURS + REACH_HOURS, FEATURES)
    level: Array  # (edges, 1)
    spread: Array  # (edges, 1)


def to_log(pm25: Array) -> Array:
    return np.log(np.maximum(pm25, 0) + OFFSET)


def context(network: Network, edges: Gaps, direction: int) -> Context:
    """The model's inputs for gaps that begin after `edges.hour` (FORWARD) or end before it (BACKWARD)."""
    steps = edges.hour[:, None] + direction * np.arange(1 - CONTEXT_HOURS, REACH_HOURS + 1)
    station, hour, horizon = np.broadcast_arrays(
        edges.station[:, None], steps[:, :CONTEXT_HOURS], edges.horizon[:, None]
    )
    readable = (hour >= 0) & (hour <= horizon) & (hour < network.pm25.shape[1])
    series = np.full(hour.shape, np.nan)
    series[readable] = network.pm25[station[readable], hour[readable]]
    measured = np.isfinite(series)
    missing = readable & ~measured
    series[missing] = ses_idw(network, Gaps(station[missing], hour[missing], horizon[missing]))

    known, logs = np.isfinite(series), to_log(series)
    level = logs[:, -1:]
    change = np.where(known, logs - level, 0)
    spread = np.sqrt((change**2).sum(1, keepdims=True) / known.sum(1, keepdims=True))
    change /= np.maximum(spread, 1e-6)
    by_day = (len(series), -1, 24)
    usual = change.reshape(by_day).sum(1) / np.maximum(known.reshape(by_day).sum(1), 1)
    local_hour = (steps - network.midnight[edges.station, None]) % 24
    angle = np.arange(24) * np.pi / 12

    inputs = np.zeros((*steps.shape, FEATURES), np.float32)
    inputs[:, :CONTEXT_HOURS, 0] = change
    inputs[:, :CONTEXT_HOURS, 1] = (known / 2) + (measured / 2)
    inputs[..., 2] = np.tile(usual, steps.shape[1] // 24)
    inputs[..., 3] = np.minimum(spread, 2) * 2
    inputs[..., 4] = np.sin(angle)[local_hour]
    inputs[..., 5] = np.cos(angle)[local_hour]
    inputs[..., 6] = direction
    return Context(inputs, level, spread)


class Lstm:
    def __init__(self, folder: Path) -> None:
        self._model = Model(folder, "lstm", INPUTS_VERSION)
        self.version = self._model.version

    def __call__(self, network: Network, gaps: Gaps) -> Array:
        """One float64 per gap in µg/m³, from both edges if the horizon holds the later one. NaN with no edge."""
        (ahead, since), (behind, until) = (self._from_edge(network, gaps, way) for way in (FORWARD, BACKWARD))
        both = (ahead * until + behind * since) / (since + until)
        return np.where(np.isnan(both), np.fmax(ahead, behind), both)

    def _from_edge(self, network: Network, gaps: Gaps, direction: int) -> tuple[Array, Array]:
        """Each gap's estimate from one edge, and its distance from that edge in hours."""
        _find_edges(network.pm25, network.neighbours, *gaps, direction, edge := np.empty_like(gaps.hour))
        distance = np.maximum(np.abs(gaps.hour - edge), 1)
        estimates = np.full(len(edge), np.nan)
        found = np.flatnonzero(edge >= 0)
        # The hours of one outage share their edge, so they share one run of the model.
        horizon = edge if direction == FORWARD else gaps.horizon
        keys = np.stack([gaps.station[found], edge[found], horizon[found]])
        new = np.diff(keys, prepend=-1).any(axis=0)
        run = np.cumsum(new) - 1
        edges = Gaps(*np.ascontiguousarray(keys[:, new]))
        for start in range(0, len(edges.hour), CHUNK_EDGES):
            inputs, level, spread = context(network, edges.select(slice(start, start + CHUNK_EDGES)), direction)
            paths = np.exp(level + spread * self._model(inputs)) - OFFSET
            part = slice(*np.searchsorted(run, [start, start + CHUNK_EDGES]))
            estimates[found[part]] = paths[run[part] - start, np.minimum(distance[found[part]], REACH_HOURS) - 1]
        return estimates, distance


@kernel
def _find_edges(
    pm25: Array, neighbours: Array, stations: Array, hours: Array, horizons: Array, direction: int, edges: Array
) -> None:
    """The column of each gap's earlier (FORWARD) or later (BACKWARD) edge, or -1."""
    for gap in range(len(stations)):
        station, hour = stations[gap], hours[gap] - direction
        first, last = max(horizons[gap] - FURTHEST_EDGE_HOURS, 0), min(horizons[gap], pm25.shape[1] - 1)
        edges[gap] = -1
        while first <= hour <= last and edges[gap] < 0:
            source, rank = station, 0
            while source >= 0 and np.isnan(pm25[source, hour]):
                source = neighbours[station, rank] if rank < neighbours.shape[1] else -1
                rank += 1
            if source >= 0:
                edges[gap] = hour
            hour -= direction
