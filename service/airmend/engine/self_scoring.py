"""Online calibration: hides readings that did arrive and fills them, to score the fills and scale their intervals."""

from typing import NamedTuple

import numpy as np

from airmend.engine import hiding
from airmend.engine.batches import Stage
from airmend.engine.calibration import TRIAL, Calibration, add_trials, scale_needed
from airmend.engine.fills import estimate
from airmend.engine.intervals import Scales, floors, is_helped, publishable
from airmend.engine.state import State
from airmend.engine.window import WINDOW_HOURS
from airmend_models import scoring
from airmend_models.arrays import Array, Gaps, Network, Profile

LIVE_EVERY_HOURS = 6
# The share of the reporting stations that take part in one round of trials, and the most that do.
TAKING_PART = {Stage.LIVE: (1 / 8, 48), Stage.DAILY: (1 / 3, 128)}
# Each of them loses one of these runs of hours, and up to six of those hours are scored.
GAP_HOURS = np.array([1, 1, 1, 2, 4, 8, 24, 72])
SCORED_HOURS = 6
# A place's errors are much alike from hour to hour, so many stations are hidden whole, and few of their hours scored.
HIDDEN_STATIONS = 128
KINDS = ("", "/companions", "/virtual")  # in the order of `Scales`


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


class SelfScoring:
    def __init__(self, state: State, profile: Profile) -> None:
        self._stations, self._window, self._profile = state.stations, state.window, profile
        self._calibrations = {stage: [Calibration(state.store, stage, kind) for kind in KINDS] for stage in Stage}

    def interval_scale(self, stage: Stage, as_of: Array) -> Scales:
        """The factors on intervals. A day that is redone keeps those that held as of its close."""
        return Scales(*(calibration.scale(as_of) for calibration in self._calibrations[stage]))

    def score(self, stage: Stage, *, virtual: bool = False) -> Score:
        plain, helped, unmonitored = self._calibrations[stage]
        trials = unmonitored.trials if virtual else np.append(plain.trials, helped.trials)
        error, last_value_error, covered = trials["error"], trials["last_value_error"], trials["covered"]
        ours = scoring.mae(error), scoring.bias(error), scoring.coverage(covered)
        return Score(len(trials), *ours, scoring.mae(last_value_error), scoring.bias(last_value_error))

    def is_due(self) -> bool:
        return self._window.closed % LIVE_EVERY_HOURS == 0

    def run(self, network: Network) -> None:
        """Call once the last closed hour is filled."""
        closed = self._window.closed
        if self.is_due():
            self._calibrate(Stage.LIVE, network, closed)
        if closed % 24 == 0:
            # Hours that have left the window can change no more, so lateness cannot change a settled interval.
            self._calibrate(Stage.DAILY, network, closed - WINDOW_HOURS)

    def _calibrate(self, stage: Stage, network: Network, hour: int) -> None:
        plain, helped, virtual = self._calibrations[stage]
        trials, was_helped = self._try_outages(stage, network, hour)
        add_trials({plain: trials[~was_helped], helped: trials[was_helped]})
        if (self._stations.monitored_from > hour).any():
            add_trials({virtual: self._try_whole_stations(stage, network, hour)})
        # Fills with and without other instruments err alike in one network, so each is the other's best first guess.
        for calibration, prior in ((plain, helped.scale_to_cover()), (helped, plain.scale_to_cover()), (virtual, 1.0)):
            calibration.set_scale(self._window.closed, calibration.scale_to_cover(prior))

    def _draw_monitors(self, network: Network, hour: int) -> tuple[Array, Array]:
        """The stations that reported this hour, in a random order, and a random number for each."""
        reporting = np.flatnonzero(np.isfinite(network.values[:, hour - self._window.origin]))
        draw = _scramble(self._stations.key[reporting], hour)
        order = draw.argsort()
        return reporting[order], draw[order]

    def _draw_outages(self, stage: Stage, network: Network, hour: int) -> Outages:
        """A live outage runs up to the hour. A settled one ended in the day before it."""
        column, (share, most) = hour - self._window.origin, TAKING_PART[stage]
        reporting, draw = self._draw_monitors(network, hour)
        chosen = slice(min(most, int(len(reporting) * share) + 1))
        hours_ago, kind = np.divmod(draw[chosen], len(GAP_HOURS))
        return Outages(reporting[chosen], column - (1 + hours_ago % 24) * (stage is Stage.DAILY), GAP_HOURS[kind])

    def _try_outages(self, stage: Stage, network: Network, hour: int) -> tuple[Array, Array]:
        """Some stations lose some hours, in a copy of their part of the network. Returns what `_try` does."""
        outages, as_of = self._draw_outages(stage, network, hour), hour - self._window.origin
        outage, column, scored = outages.hours()
        nearby, rows = hiding.around(network, outages.station)
        truth, last_value = nearby.values[rows[outage], column], nearby.values[rows, outages.last - outages.length]
        if nearby.companions and len(rows):
            lost = hiding.lost_companions(nearby, rows, as_of, _scramble(self._stations.key[outages.station], ~hour))
            at, pollutant = np.nonzero(lost[outage])
            nearby.companions.values[rows[outage[at]], pollutant, column[at]] = np.nan
        nearby.values[rows[outage], column] = np.nan
        scored &= np.isfinite(truth + last_value[outage])
        gaps = _gaps(stage, rows[outage[scored]], column[scored], as_of)
        return self._try(stage, nearby, gaps, truth[scored], last_value[outage[scored]], virtual=False)

    def _try_whole_stations(self, stage: Stage, network: Network, hour: int) -> Array:
        """Stations are estimated as if they had never reported, in one of every few hours since the last round."""
        station, draw = (each[:HIDDEN_STATIONS, None] for each in self._draw_monitors(network, hour))
        hours_ago = np.arange(0, 24 if stage is Stage.DAILY else 1, LIVE_EVERY_HOURS) + draw % LIVE_EVERY_HOURS
        columns = (as_of := hour - self._window.origin) - hours_ago - (stage is Stage.DAILY)
        truth = network.values[station, columns]
        known = np.isfinite(truth)
        gaps = _gaps(stage, np.indices(known.shape)[0][known], columns[known], as_of)
        return self._try(stage, hiding.as_virtual(network, station[:, 0]), gaps, truth[known], np.nan, virtual=True)[0]

    def _try(
        self, stage: Stage, network: Network, gaps: Gaps, truth: Array, last_value: Array | float, *, virtual: bool
    ) -> tuple[Array, Array]:
        """Fills hidden hours as any gap is. Returns the trials, and whether other instruments helped in each."""
        trials = np.empty(len(truth), TRIAL)
        if not len(truth):
            return trials, np.empty(0, bool)
        estimates, floor = estimate(self._profile, stage, network, gaps)[0], floors(network, gaps)
        scale = self.interval_scale(stage, np.array([self._window.closed - 24])).of(estimates, virtual)
        value, lower, upper = publishable(estimates, scale, floor, network.pollutant)
        trials["error"], trials["last_value_error"] = value - truth, last_value - truth
        trials["scale_needed"] = scale_needed(estimates, truth, floor)
        trials["covered"] = scoring.covered(lower, upper, truth)
        filled = np.isfinite(value)
        return trials[filled], is_helped(estimates)[filled]


def _gaps(stage: Stage, row: Array, column: Array, as_of: int) -> Gaps:
    """A live fill sees up to its own hour, and a settled one up to `as_of`."""
    return Gaps(row, column, np.full_like(column, as_of) if stage is Stage.DAILY else column)


def _scramble(keys: Array, hour: int) -> Array:
    """A random-looking number that every shard and every replay agrees on."""
    mixed = (keys + hour * 0x9E3779B1).view(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
    scrambled: Array = (mixed >> np.uint64(16)).view(np.int64)
    return scrambled
