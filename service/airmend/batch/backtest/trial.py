"""Hides readings, and has airmend and each baseline estimate them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from airmend.batch.backtest.history import History, read_history
from airmend.batch.backtest.outages import companions_lost, hidden_readings
from airmend.batch.backtest.published import WithHidden, published_fills
from airmend.engine.days import settled_as_of
from airmend.engine.engine import Engine
from airmend.engine.quality import doubted
from airmend.inputs.dataset import Dataset
from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Method, Network, at_own_hour
from airmend_models.dcceof import dcceof
from airmend_models.errors import AirmendError
from airmend_models.lstm import Lstm
from airmend_models.memory import MEMORY_HOURS
from airmend_models.outages import outages_of
from airmend_models.pollutants import Pollutant
from airmend_models.runtime import SHIPPED
from airmend_models.ses_idw import idw, ses_idw

# The engine gets this much of what came before the scored days, so that it remembers all that it would in production.
LEAD_IN_HOURS = MEMORY_HOURS + LOOKBACK_HOURS
# Beyond this many hidden readings a sample of the stations is scored, which bounds the baselines' work.
MOST_SCORED = 100_000
AIRMEND, LAST_VALUE, LINEAR, IDW = "airmend", "last value", "linear interpolation", "IDW"


@dataclass(frozen=True)
class Trial:
    """What was hidden and what was made of it. Each array from `station` on has a value per scored reading."""

    pollutant: Pollutant
    history: History
    lead_in: int  # the history's first hours, which come before the scored days
    doubted: Array  # readings that are no truth
    hidden: Array
    own_shapes: bool
    companions_lost: dict[Pollutant, float]  # the share of the scored hours in which each was hidden too
    station: Array
    hour: Array
    gap_start: Array
    gap_hours: Array  # the whole gap's length, with hours that were really missing
    estimates: dict[str, dict[str, Array]]  # by stage and method; NaN where the method has none
    intervals: dict[str, Array]  # airmend's by stage, as (2, readings)
    helped: Array  # whether other instruments fed airmend's live fill

    @property
    def truth(self) -> Array:
        return self.history.network.values[self.station, self.hour].astype(float).round(4)


def run_trial(
    dataset: Dataset, engine: Engine, days: int, share: float, seed: int, advance: Callable[[float], None]
) -> Trial:
    """`advance` is told the share of the engine's work that is done."""
    history, rng = read_history(dataset, 24 * days + LEAD_IN_HOURS), np.random.default_rng(seed)
    network = history.network
    present = np.isfinite(network.values)
    lead_in = max(present.shape[1] - 24 * days, 0)
    if not (readings := present[:, lead_in:].sum()):
        raise AirmendError(f"the input's last {days} days have no valid reading from a station that is not muted")
    hidden, own_shapes = hidden_readings(present, lead_in, share, rng)
    flagged = doubted(network) if engine.settings.checks else np.zeros_like(present)
    hidden &= ~flagged
    given = network.without(hidden)

    # Only hours between two readings are scored, so that every baseline has something to go on.
    outages = outages_of(present & ~hidden)
    sampled_share = MOST_SCORED / max(hidden.sum(), 1)
    sampled_stations = rng.permutation(len(hidden)) < len(hidden) * sampled_share
    outages = outages.select(sampled_stations[outages.station])
    station, hour = map(np.ascontiguousarray, np.nonzero(hidden & outages.mask(hidden.shape)))
    if not len(station):
        raise AirmendError(
            f"too few readings to hide any: the input's last {days} days (--last-days) have {readings:,}, "
            "and a backtest needs some days of them"
        )
    # A cell's key is its place in the flattened grid. Both the outages and the scored cells are sorted by it.
    keys = np.ravel_multi_index((station, hour), hidden.shape)
    outage_keys = np.ravel_multi_index((outages.station, outages.start), hidden.shape)
    _, start, length = outages.select(outage_keys.searchsorted(keys, "right") - 1)

    lost = companions_lost(network, hidden, rng)
    source = WithHidden(dataset, history, history.descriptions, hidden, lost)
    live, settled = published_fills(source, engine, keys, advance)
    baselines = _baselines(given, station, hour, start, length)
    return Trial(
        pollutant=network.pollutant,
        history=history,
        lead_in=lead_in,
        doubted=flagged,
        hidden=hidden,
        own_shapes=own_shapes,
        companions_lost={pollutant: float(mask[station, hour].mean()) for pollutant, mask in lost.items()},
        station=station,
        hour=hour,
        gap_start=start,
        gap_hours=length,
        estimates={"live": {AIRMEND: live.value, **baselines[0]}, "settled": {AIRMEND: settled.value, **baselines[1]}},
        intervals={"live": np.array([live.lower, live.upper]), "settled": np.array([settled.lower, settled.upper])},
        helped=live.method & Method.COMPANIONS.value > 0,
    )


def _baselines(given: Network, station: Array, hour: Array, start: Array, length: Array) -> list[dict[str, Array]]:
    """Live and then settled, each knowing as much as airmend does at that stage."""
    end = start + length
    before, after = given.values[station, np.array([start - 1, end])].astype(float).round(4)
    now = at_own_hour(station, hour)
    later = Gaps(station, hour, settled_as_of(hour, given.midnight[station], end))
    lstm, alone = Lstm(SHIPPED), given.isolated()
    in_space = idw(given, now)
    return [
        {LAST_VALUE: before, IDW: in_space, "SES-IDW": ses_idw(given, now), "LSTM": lstm(alone, now)},
        {
            LAST_VALUE: before,
            LINEAR: before + (after - before) * (hour - start + 1) / (length + 1),
            IDW: in_space,
            "SES-IDW": ses_idw(given, later),
            "DCCEOF": dcceof(given, later),
            "LSTM": lstm(alone, later),
        },
    ]
