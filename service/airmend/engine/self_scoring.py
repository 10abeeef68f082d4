"""Online calibration: hides readings that did arrive and fills them, to score the fills and scale their intervals."""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import Stage
from airmend.engine.fills import estimate
from airmend.engine.intervals import floors, publishable
from airmend.engine.state import State
from airmend.engine.store import Stored, Value
from airmend.engine.window import WINDOW_HOURS
from airmend_models import scoring
from airmend_models.arrays import Array, Estimates, Gaps, Network, Profile

COVERAGE = 0.9
LIVE_EVERY_HOURS = 6
# The share of the reporting stations that take part in one round of trials, and the most that do.
TAKING_PART = {Stage.LIVE: (1 / 8, 48), Stage.DAILY: (1 / 3, 128)}
# Each of them loses one of these runs of hours, and up to six of those hours are scored.
GAP_HOURS = np.array([1, 1, 1, 2, 4, 8, 24, 72])
SCORED_HOURS = 6
KEPT_TRIALS = 3000
# The model's own interval counts for this many trials.
PRIOR_TRIALS = 150
SCALE_LIMITS = (0.3, 3.0)
SCALE_DAYS = 16

TRIAL = np.dtype([("error", "<f4"), ("last_value_error", "<f4"), ("scale_needed", "<f4"), ("covered", "<f4")])


class Score(NamedTuple):
    """The latest trials of one stage. Errors are in the pollutant's unit, and NaN stands for not known yet."""

    trials: int
    mae: float
    bias: float
    coverage: float
    last_value_mae: float
    last_value_bias: float


class Outages(NamedTuple):
    """One made-up outage for each of some stations, in columns of the network's history."""

    station: Array
    last: Array
    length: Array

    def hours(self) -> tuple[Array, Array, Array]:
        """For each hidden hour: its outage, its column, and whether it is one of the few, evenly spread, to score."""
        hours_before_last = np.arange(GAP_HOURS.max())[::-1]
        outage, place = np.nonzero(hours_before_last < self.length[:, None])
        back, spacing = hours_before_last[place], -(-self.length[outage] // SCORED_HOURS)
        return outage, self.last[outage] - back, back % spacing == 0


class SelfScoring(Stored):
    _live_trials = Value("trials/LIVE", np.empty(0, TRIAL))
    _daily_trials = Value("trials/DAILY", np.empty(0, TRIAL))
    _live_scale = Value("stretch/LIVE", np.ones(1))
    _daily_scales = Value("stretch/DAILY", np.ones(SCALE_DAYS))  # by day

    def __init__(self, state: State, profile: Profile) -> None:
        super().__init__(state.store)
        self._stations, self._window, self._profile = state.stations, state.window, profile

    def interval_scale(self, stage: Stage, as_of: Array) -> Array:
        """The factor on intervals. A day that is redone keeps the one that held as of its close."""
        scale: Array = self._daily_scales[as_of // 24 % SCALE_DAYS] if stage is Stage.DAILY else self._live_scale
        return scale

    def score(self, stage: Stage) -> Score:
        trials = self._trials(stage)
        error, plain, covered = trials["error"], trials["last_value_error"], trials["covered"]
        ours = scoring.mae(error), scoring.bias(error), scoring.coverage(covered)
        return Score(len(trials), *ours, scoring.mae(plain), scoring.bias(plain))

    def is_due(self) -> bool:
        return self._window.closed % LIVE_EVERY_HOURS == 0

    def run(self, network: Network) -> None:
        """Call once the last closed hour is filled."""
        closed = self._window.closed
        if self.is_due():
            self._live_trials = self._with_new_trials(Stage.LIVE, network, closed)
            self._live_scale[0] = _scale_for(self._live_trials)
        if closed % 24 == 0:
            # Hours that have left the window can change no more, so lateness cannot change a settled interval.
            self._daily_trials = self._with_new_trials(Stage.DAILY, network, closed - WINDOW_HOURS)
            self._daily_scales[closed // 24 % SCALE_DAYS] = _scale_for(self._daily_trials)

    def _trials(self, stage: Stage) -> Array:
        return (self._daily_trials if stage is Stage.DAILY else self._live_trials).view(TRIAL)

    def _draw_outages(self, stage: Stage, network: Network, hour: int) -> Outages:
        """A live outage runs up to the hour. A settled one ended in the day before it."""
        column, (share, most) = hour - self._window.origin, TAKING_PART[stage]
        reporting = np.flatnonzero(np.isfinite(network.values[:, column]))
        draw = _scramble(self._stations.key[reporting], hour)
        chosen = draw.argsort()[: min(most, int(len(reporting) * share) + 1)]
        hours_ago, kind = np.divmod(draw[chosen], len(GAP_HOURS))
        return Outages(reporting[chosen], column - (1 + hours_ago % 24) * (stage is Stage.DAILY), GAP_HOURS[kind])

    def _with_new_trials(self, stage: Stage, network: Network, hour: int) -> Array:
        # 1. Some stations lose some hours, in a copy of their part of the network.
        outages = self._draw_outages(stage, network, hour)
        outage, column, scored = outages.hours()
        nearby, rows = _around(network, outages.station)
        truth, last_value = nearby.values[rows[outage], column], nearby.values[rows, outages.last - outages.length]
        nearby.values[rows[outage], column] = np.nan
        scored &= np.isfinite(truth + last_value[outage])
        if not scored.any():
            return self._trials(stage)

        # 2. They are filled as any gap is.
        outage, column, truth = outage[scored], column[scored], truth[scored]
        as_of = np.full_like(column, hour - self._window.origin) if stage is Stage.DAILY else column
        gaps = Gaps(rows[outage], column, as_of)
        estimates, floor = estimate(self._profile, stage, nearby, gaps)[0], floors(nearby, gaps)
        scale = self.interval_scale(stage, np.array([self._window.closed - 24]))
        value, lower, upper = publishable(estimates, scale, floor, network.pollutant)

        # 3. The fills are compared with the readings.
        trials = np.empty(len(truth), TRIAL)
        trials["error"], trials["last_value_error"] = value - truth, last_value[outage] - truth
        trials["scale_needed"] = _scale_needed(estimates, truth, floor)
        trials["covered"] = scoring.covered(lower, upper, truth)
        return np.append(self._trials(stage), trials[np.isfinite(value)])[-KEPT_TRIALS:]


def _scramble(keys: Array, hour: int) -> Array:
    """A random-looking number that every shard and every replay agrees on."""
    mixed = (keys + hour * 0x9E3779B1).view(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
    scrambled: Array = (mixed >> np.uint64(16)).view(np.int64)
    return scrambled


def _around(network: Network, stations: Array) -> tuple[Network, Array]:
    """A copy of these stations and their neighbours, and the stations' rows in it."""
    neighbours = network.neighbours[stations]
    kept = np.union1d(stations, neighbours[neighbours >= 0])
    return network.select(kept), kept.searchsorted(stations)


def _scale_needed(estimates: Estimates, truth: Array, floor: Array) -> Array:
    """The scale at which each interval would hold the truth. Every one reaches up to zero, and none below its floor."""
    miss = truth - estimates.value
    room = np.where(miss > 0, estimates.upper - estimates.value, estimates.value - estimates.lower)
    needed = np.abs(miss) / np.maximum(room, 1e-3) * ~((miss > 0) & (truth <= 0))
    return np.where(truth < floor, SCALE_LIMITS[1] + room, needed)


def _scale_for(trials: Array) -> float:
    """The scale that would have covered the wanted share of the trials, drawn towards 1 while they are few."""
    needed = trials["scale_needed"][np.isfinite(trials["scale_needed"])]
    if not len(needed):
        return 1.0
    rank = int(COVERAGE * len(needed))
    measured = min(max(float(np.partition(needed, rank)[rank]), SCALE_LIMITS[0]), SCALE_LIMITS[1])
    return float(measured ** (len(needed) / (len(needed) + PRIOR_TRIALS)))
