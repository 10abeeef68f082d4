"""Hides readings, and has airmend and each baseline estimate them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from airmend.batch.backtest.history import History, WithHidden, read_history
from airmend.batch.backtest.outages import LONGEST_HOURS, own_outages, typical_outages
from airmend.batch.replay import replay
from airmend.engine.batches import Status
from airmend.engine.days import settled_as_of
from airmend.engine.engine import Engine
from airmend.engine.quality import doubted
from airmend.inputs.dataset import Dataset
from airmend_models.arrays import Array, Gaps, Network, at_own_hour
from airmend_models.dcceof import dcceof
from airmend_models.errors import AirmendError
from airmend_models.lstm import Lstm
from airmend_models.outages import outages_of
from airmend_models.pollutants import Pollutant
from airmend_models.runtime import SHIPPED
from airmend_models.ses_idw import idw, ses_idw

WARM_UP_HOURS = 48
# Beyond this many hidden readings a sample of the stations is scored, which bounds the baselines' work.
MOST_SCORED = 100_000
AIRMEND, LAST_VALUE, LINEAR = "airmend", "last value", "linear interpolation"


@dataclass(frozen=True)
class Trial:
    """What was hidden and what was made of it. Each array but `hidden` has a value per scored reading."""

    pollutant: Pollutant
    history: History
    hidden: Array
    own_shapes: bool
    station: Array
    hour: Array
    gap_start: Array
    gap_hours: Array  # the whole gap's length, with hours that were really missing
    estimates: dict[str, dict[str, Array]]  # by stage and method; NaN where the method has none
    intervals: dict[str, Array]  # airmend's by stage, as (2, readings)

    @property
    def truth(self) -> Array:
        return self.history.network.values[self.station, self.hour].astype(float).round(4)


def run_trial(
    dataset: Dataset, engine: Engine, days: int, share: float, seed: int, advance: Callable[[float], None]
) -> Trial:
    """`advance` is told the share of the engine's work that is done."""
    history, rng = read_history(dataset, 24 * days), np.random.default_rng(seed)
    network = history.network
    present = np.isfinite(network.values)
    if not present.any():
        raise AirmendError(f"the input's last {days} days have no valid reading from a station that is not muted")
    hidden, own_shapes = _hide(present, share, rng)
    if engine.settings.checks:
        hidden &= ~doubted(network)
    given = network.without(hidden)

    # Only hours between two readings are scored, so that every baseline has something to go on.
    outages = outages_of(present & ~hidden)
    sampled_share = MOST_SCORED / max(hidden.sum(), 1)
    sampled_stations = rng.permutation(len(hidden)) < len(hidden) * sampled_share
    outages = outages.select(sampled_stations[outages.station])
    station, hour = map(np.ascontiguousarray, np.nonzero(hidden & outages.mask(hidden.shape)))
    if not len(station):
        raise AirmendError(
            f"too few readings to hide any: the input's last {days} days (--last-days) have {present.sum():,}, "
            "and a backtest needs some days of them"
        )
    # A cell's key is its place in the flattened grid. Both the outages and the scored cells are sorted by it.
    keys = np.ravel_multi_index((station, hour), hidden.shape)
    outage_keys = np.ravel_multi_index((outages.station, outages.start), hidden.shape)
    _, start, length = outages.select(outage_keys.searchsorted(keys, "right") - 1)

    live, settled = _replay(WithHidden(dataset, history, hidden), engine, keys, advance)
    baselines = _baselines(given, station, hour, start, length)
    estimates = {"live": {AIRMEND: live[0], **baselines[0]}, "settled": {AIRMEND: settled[0], **baselines[1]}}
    intervals = {"live": live[1:], "settled": settled[1:]}
    return Trial(
        engine.state.pollutant, history, hidden, own_shapes, station, hour, start, length, estimates, intervals
    )


def _hide(present: Array, share: float, rng: np.random.Generator) -> tuple[Array, bool]:
    """The mask, and whether it has the network's own shapes. Breaks between campaigns are passed over."""
    running = maximum_filter1d(present.any(axis=0), LONGEST_HOURS)
    hidden, present = np.zeros_like(present), present[:, running]
    own = own_outages(present, share, rng)
    mask = typical_outages(present, share, rng) if own is None else own
    mask[:, : min(WARM_UP_HOURS, mask.shape[1] // 4)] = False
    hidden[:, running] = mask
    return hidden, own is not None


def _replay(source: WithHidden, engine: Engine, keys: Array, advance: Callable[[float], None]) -> Array:
    """The first and the last value, lower and upper bound that the engine publishes, as (2, 3, sorted keys)."""
    history, width, decimals = source.history, source.hidden.shape[1], engine.state.pollutant.decimals
    live, settled = published = np.full((2, 3, len(keys)), np.nan)
    seen = np.zeros(len(keys), bool)
    for records in replay(source, engine):
        fills = records.select(np.flatnonzero(records.cell["status"] != Status.OBSERVED.value))
        row, column, inside = history.cells(fills.station, fills.time)
        key = row * width + column
        at = keys.searchsorted(key).clip(max=len(keys) - 1)
        scored = inside & (keys[at] == key)
        at = at[scored]
        values = np.array([fills.cell[field][scored] for field in ("value", "lower", "upper")]).round(decimals)
        # Of two values that are assigned to one place, numpy keeps the later. So first revisions go in backwards.
        first = np.flatnonzero(~seen[at])[::-1]
        live[:, at[first]] = values[:, first]
        settled[:, at] = values
        seen[at] = True
        advance(((engine.closed or history.first_hour) - history.first_hour) / width)
    return published


def _baselines(given: Network, station: Array, hour: Array, start: Array, length: Array) -> list[dict[str, Array]]:
    """Live and then settled, each knowing as much as airmend does at that stage."""
    end = start + length
    before, after = given.values[station, np.array([start - 1, end])].astype(float).round(4)
    now = at_own_hour(station, hour)
    later = Gaps(station, hour, settled_as_of(hour, given.midnight[station], end))
    lstm, alone = Lstm(SHIPPED), given.isolated()
    in_space = idw(given, now)
    return [
        {LAST_VALUE: before, "IDW": in_space, "SES-IDW": ses_idw(given, now), "LSTM": lstm(alone, now)},
        {
            LAST_VALUE: before,
            LINEAR: before + (after - before) * (hour - start + 1) / (length + 1),
            "IDW": in_space,
            "SES-IDW": ses_idw(given, later),
            "DCCEOF": dcceof(given, later),
            "LSTM": lstm(alone, later),
        },
    ]
