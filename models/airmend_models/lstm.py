"""The LSTM that carries a series into a gap where SES-IDW has nothing to work with.

Tan et al. (2022), Environ. Res. Lett. 17, 034014, section 2.2.4. It reads the station's series, with SES-IDW's repairs,
up to an edge of the gap, then steps on into the gap. An edge is the nearest hour at which the station or a neighbour
has a reading. The model works in logarithms (see transform.py).
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Network
from airmend_models.compiled import kernel, part
from airmend_models.inputs import Input, Port
from airmend_models.runtime import Model
from airmend_models.ses_idw import WINDOW_HOURS, ses_idw
from airmend_models.transform import from_log, to_log
from airmend_models.visible import NO_HOUR, Visible, has_reading, is_visible, look_up, visible_as_of

CONTEXT_HOURS = 72
REACH_HOURS = 72  # deeper into a gap, the last step's value holds
# So that the context of an edge, and SES over that context, stay within the gap's own lookback.
FURTHEST_EDGE_HOURS = LOOKBACK_HOURS - CONTEXT_HOURS - WINDOW_HOURS
FORWARD, BACKWARD = 1, -1
CHUNK_EDGES = 1024  # bounds the memory that a blackout of a large network takes

# The hours of the context, which ends at the edge, and then those of the gap.
STEP = Port(
    "steps",
    (CONTEXT_HOURS + REACH_HOURS,),
    Input("change", "the logarithm less that at the edge, over the spread; 0 where unknown, and in the gap"),
    Input("known", "2 for a reading, 1 for a repair by SES-IDW, 0 where unknown and in the gap", factor=1 / 2),
    Input("usual_change", "the context's mean `change` at this time of day"),
    Input("spread", "the root mean square of the context's changes before scaling, at most 2", factor=2),
    Input("day_sine", "the sine of the local standard time, with a period of 24 h"),
    Input("day_cosine", "its cosine"),
    Input("direction", "1 if the steps go forward in time, and -1 if backward"),
)
PORTS = (STEP,)


class Context(NamedTuple):
    """What the model reads at each edge. Its output times `spread`, plus `level`, is the logarithm of an estimate."""

    inputs: Array  # for the port STEP
    level: Array  # (edges, 1)
    spread: Array  # (edges, 1)


def context(network: Network, edges: Gaps, direction: int) -> Context:
    """The model's inputs for gaps that begin after `edges.hour` (FORWARD) or end before it (BACKWARD)."""
    hours = edges.hour[:, None] + direction * np.arange(1 - CONTEXT_HOURS, REACH_HOURS + 1)
    series, measured = _repaired_series(network, edges, hours[:, :CONTEXT_HOURS])
    known, logs = np.isfinite(series), to_log(series, network.pollutant)
    level = logs[:, -1:]
    change = np.where(known, logs - level, 0)
    spread = np.sqrt((change**2).sum(1, keepdims=True) / known.sum(1, keepdims=True))
    change /= np.maximum(spread, 1e-6)
    by_day = (len(series), -1, 24)
    usual = change.reshape(by_day).sum(1) / np.maximum(known.reshape(by_day).sum(1), 1)
    local_hour = (hours - network.midnight[edges.station, None]) % 24
    angle = np.arange(24) * np.pi / 12

    inputs = STEP.zeros(len(series))
    step = STEP.by_name(inputs)
    step["change"][:, :CONTEXT_HOURS] = change
    step["known"][:, :CONTEXT_HOURS] = known.astype(np.float32) + measured
    step["usual_change"] = np.tile(usual, hours.shape[1] // 24)
    step["spread"] = np.minimum(spread, 2)
    step["day_sine"] = np.sin(angle)[local_hour]
    step["day_cosine"] = np.cos(angle)[local_hour]
    step["direction"] = direction
    for each in STEP.inputs:
        if (each.factor, each.centre) != (1, 0):
            step[each.name] = (step[each.name] - each.centre) * each.factor
    return Context(inputs, level, spread)


def _repaired_series(network: Network, edges: Gaps, hours: Array) -> tuple[Array, Array]:
    """Each edge's station over its row of `hours`, with SES-IDW in its gaps, and which of the values are readings."""
    cells = Gaps(edges.station.repeat(hours.shape[1]), hours.ravel(), edges.as_of.repeat(hours.shape[1]))
    series, visible = look_up(network, cells)
    measured = np.isfinite(series)
    missing = visible & ~measured
    series[missing] = ses_idw(network, cells.select(missing))
    return series.reshape(hours.shape), measured.reshape(hours.shape)


class Lstm:
    def __init__(self, folder: Path) -> None:
        self._model = Model(folder, "lstm", PORTS)
        self.version = self._model.version

    def __call__(self, network: Network, gaps: Gaps) -> Array:
        """One float64 per gap in the pollutant's unit, or NaN with no edge. Of two edges, the nearer counts more."""
        ahead, since = self._from_edge(network, gaps, FORWARD)
        behind, until = self._from_edge(network, gaps, BACKWARD)
        both = (ahead * until + behind * since) / (since + until)
        return np.where(np.isnan(both), np.fmax(ahead, behind), both)

    def _from_edge(self, network: Network, gaps: Gaps, direction: int) -> tuple[Array, Array]:
        """Each gap's estimate from one edge, and its distance from that edge in hours."""
        edge = np.empty_like(gaps.hour)
        _find_edges(network.values, network.neighbours, *gaps, direction, edge)
        distance = np.maximum(np.abs(gaps.hour - edge), 1)
        step = np.minimum(distance, REACH_HOURS) - 1
        found = np.flatnonzero(edge != NO_HOUR)

        # The hours of one outage share their edge, so they share one run of the model.
        as_of = edge if direction == FORWARD else gaps.as_of
        keys = np.stack([gaps.station[found], edge[found], as_of[found]])
        starts_a_run = np.diff(keys, prepend=-1).any(axis=0)
        run = np.cumsum(starts_a_run) - 1
        edges = Gaps(*np.ascontiguousarray(keys[:, starts_a_run]))

        estimates = np.full(len(edge), np.nan)
        for start in range(0, len(edges.hour), CHUNK_EDGES):
            inputs, level, spread = context(network, edges.select(slice(start, start + CHUNK_EDGES)), direction)
            paths = from_log(level + spread * self._model(inputs), network.pollutant)
            chunk = slice(*np.searchsorted(run, [start, start + CHUNK_EDGES]))
            estimates[found[chunk]] = paths[run[chunk] - start, step[found[chunk]]]
        return estimates, distance


@kernel
def _find_edges(
    values: Array, neighbours: Array, stations: Array, hours: Array, as_ofs: Array, direction: int, edges: Array
) -> None:
    """The hour of each gap's earlier (FORWARD) or later (BACKWARD) edge, or NO_HOUR."""
    for gap in range(len(stations)):
        readings, station = visible_as_of(values, as_ofs[gap]), stations[gap]
        hour = min(hours[gap] - 1, readings.last) if direction == FORWARD else hours[gap] + 1
        edges[gap] = NO_HOUR
        while is_visible(readings, hour) and hour >= as_ofs[gap] - FURTHEST_EDGE_HOURS:
            if _anyone_reports(readings, station, neighbours, hour):
                edges[gap] = hour
                break
            hour -= direction


@part
def _anyone_reports(readings: Visible, station: int, neighbours: Array, hour: int) -> bool:
    found, rank = has_reading(readings, station, hour), 0
    while not found and rank < neighbours.shape[1] and neighbours[station, rank] >= 0:
        found = has_reading(readings, neighbours[station, rank], hour)
        rank += 1
    return found
