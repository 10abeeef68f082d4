"""Hides readings that did arrive and fills them, to score the fills and keep their intervals calibrated."""

from typing import NamedTuple

import numpy as np

from airmend.engine.batches import Stage
from airmend.engine.fills import estimate
from airmend.engine.intervals import floors, publishable
from airmend.engine.state import State
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array, Estimates, Gaps, Network, Profile

COVERAGE = 0.9
LIVE_EVERY_HOURS = 6
# Each station in a rehearsal loses one of these runs of hours, and up to six of them are scored.
GAP_HOURS = np.array([1, 1, 1, 2, 4, 8, 24, 72])
SCORED_HOURS = 6
KEPT_TRIALS = 3000
# The model's own interval counts for this many trials.
PRIOR_TRIALS = 150
STRETCH_LIMITS = (0.3, 3.0)
STRETCH_DAYS = 16

TRIAL = np.dtype([("error", "<f4"), ("last_value_error", "<f4"), ("stretch_needed", "<f4"), ("covered", "<f4")])


class Score(NamedTuple):
    """The latest trials of one stage. Errors are in µg/m³, and NaN stands for not known yet."""

    trials: int
    mae: float
    bias: float
    coverage: float
    last_value_mae: float
    last_value_bias: float


def _scramble(keys: Array, hour: int) -> Array:
    """A random-looking number that every shard and every replay agrees on."""
    mixed = (keys + hour * 0x9E3779B1).view(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
    scrambled: Array = (mixed >> np.uint64(16)).view(np.int64)
    return scrambled


def _stretch_needed(estimates: Estimates, truth: Array, floor: Array) -> Array:
    """How far each interval must stretch to hold the truth. Every one reaches up to zero, and none below its floor."""
    miss = truth - estimates.pm25
    room = np.where(miss > 0, estimates.upper - estimates.pm25, estimates.pm25 - estimates.lower)
    needed = np.abs(miss) / np.maximum(room, 1e-3) * ~((miss > 0) & (truth <= 0))
    return np.where(truth < floor, STRETCH_LIMITS[1] + room, needed)


class Rehearsal:
    def __init__(self, state: State, profile: Profile) -> None:
        self._state, self._profile = state, profile
        state.notes |= {f"trials/{stage.name}": np.empty(0, TRIAL) for stage in Stage}
        state.notes |= {"stretch/LIVE": np.ones(1), "stretch/DAILY": np.ones(STRETCH_DAYS)}

    def stretch(self, stage: Stage, horizon: Array) -> Array:
        """The factor on intervals. A day that is redone keeps the one that held at its horizon."""
        factors = self._state.notes[f"stretch/{stage.name}"]
        stretch: Array = factors[horizon // 24 % STRETCH_DAYS] if stage is Stage.DAILY else factors
        return stretch

    def score(self, stage: Stage) -> Score:
        trials = self._state.notes[f"trials/{stage.name}"]
        error, plain = trials["error"], trials["last_value_error"]
        series = np.abs(error), error, trials["covered"], np.abs(plain), plain
        return Score(len(trials), *(float(values.mean()) if len(trials) else np.nan for values in series))

    def is_due(self) -> bool:
        return self._state.window.closed % LIVE_EVERY_HOURS == 0

    def run(self, network: Network) -> None:
        """Call once the last closed hour is filled."""
        notes, closed = self._state.notes, self._state.window.closed
        if self.is_due():
            self._rehearse(Stage.LIVE, network, closed, share=1 / 8, most=48)
            notes["stretch/LIVE"][0] = self._calibrate(Stage.LIVE)
        if closed % 24 == 0:
            # Hours that have left the window can change no more, so lateness cannot change a settled interval.
            self._rehearse(Stage.DAILY, network, closed - WINDOW_HOURS, share=1 / 3, most=128)
            notes["stretch/DAILY"][closed // 24 % STRETCH_DAYS] = self._calibrate(Stage.DAILY)

    def _calibrate(self, stage: Stage) -> float:
        needed = self._state.notes[f"trials/{stage.name}"]["stretch_needed"]
        needed = needed[np.isfinite(needed)]
        if not len(needed):
            return 1.0
        rank = int(COVERAGE * len(needed))
        measured = min(max(float(np.partition(needed, rank)[rank]), STRETCH_LIMITS[0]), STRETCH_LIMITS[1])
        return float(measured ** (len(needed) / (len(needed) + PRIOR_TRIALS)))

    def _rehearse(self, stage: Stage, network: Network, hour: int, share: float, most: int) -> None:
        pm25, horizon = network.pm25, hour - self._state.window.origin
        reporting = np.flatnonzero(np.isfinite(pm25[:, horizon]))
        draw = _scramble(self._state.stations.key[reporting], hour)
        chosen = draw.argsort()[: min(most, int(len(reporting) * share) + 1)]
        station, draw = reporting[chosen], draw[chosen]
        length = GAP_HOURS[draw % len(GAP_HOURS)]
        last = horizon - (1 + draw // len(GAP_HOURS) % 24) * (stage is Stage.DAILY)

        back = np.arange(GAP_HOURS.max())[::-1]
        row, place = np.nonzero(back < length[:, None])
        hidden = station[row], last[row] - back[place]
        truth, last_value = pm25[hidden], pm25[station, last - length][row]
        scored = np.isfinite(truth + last_value) & (back[place] % -(-length[row] // SCORED_HOURS) == 0)
        if not scored.any():
            return
        column = hidden[1][scored]
        gaps = Gaps(hidden[0][scored], column, np.full_like(column, horizon) if stage is Stage.DAILY else column)
        pm25[hidden] = np.nan
        try:
            estimates, _ = estimate(self._profile, stage, network, gaps)
            floor = floors(network, gaps)
        finally:
            pm25[hidden] = truth
        self._keep(stage, estimates, floor, truth[scored], last_value[scored])

    def _keep(self, stage: Stage, estimates: Estimates, floor: Array, truth: Array, last_value: Array) -> None:
        day_before = np.array([self._state.window.closed - 24])
        value, lower, upper = publishable(estimates, self.stretch(stage, day_before), floor)
        covered = np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))
        trials = np.column_stack([value - truth, last_value - truth, _stretch_needed(estimates, truth, floor), covered])
        name = f"trials/{stage.name}"
        kept = np.append(self._state.notes[name].view("<f4"), trials[np.isfinite(value)].astype("<f4"))
        self._state.notes[name] = kept.view(TRIAL)[-KEPT_TRIALS:]
