"""Averages samples as they arrive. Hourly readings pass straight through."""

import math

import numpy as np

from airmend.engine.averaging import QUARTER_S, STRAY, WHOLE, Verdicts, judge, means
from airmend.engine.batches import (
    FOREVER,
    HOUR_S,
    NEVER,
    NO_RECORDS,
    Accepted,
    Flag,
    Readings,
    Records,
    Samples,
    Status,
    hour_of,
    lead_min_of,
)
from airmend.engine.intake import Intake
from airmend.engine.old_samples import OldSampler
from airmend.engine.sample_window import as_rows
from airmend.engine.state import State
from airmend.engine.store import Column, Stored
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array

OFF_ITS_HOUR = "the station reports hourly, and this stamp is off its hour; it counts only if more samples follow"


class Sampler(Stored):
    """An hour's mean is held back until its last sample is in, a later one comes, or `release` is called for it."""

    _changed_from = Column("samples/changed_from", FOREVER)  # the earliest sample that no reading reflects yet
    _held_from = Column("samples/held_from", NEVER)  # the start of the hour that is being sampled
    _held_until = Column("samples/held_until", NEVER)  # a sample from then on is that hour's last
    _position = Column(
        "samples/position", np.full(2, np.nan)
    )  # the last that came with a sample, until it is passed on
    _stated_until = Column("samples/stated_until", NEVER)  # the last hour whose reading said that it was an hour's mean

    def __init__(self, state: State, intake: Intake) -> None:
        super().__init__(state.store)
        self._stations, self._window, self._samples = state.stations, state.window, state.samples
        self._intake, self._pollutant = intake, state.pollutant
        self._old = OldSampler(state, intake)
        self._heard_at = -math.inf  # when the last sample came

    def accept(self, samples: Samples, now: float) -> Accepted:
        slot, start = self._stations.find(samples.station), samples.time - HOUR_S * samples.ends
        plain = self._is_plainly_hourly(slot, start, samples)
        plain &= ~self._old.continues(slot, samples.time) | (samples.period_s == HOUR_S)
        if plain.all() and not self._samples.holds(slot).any():
            return self._pass_through(slot, samples, start, now)
        # All that a sampling station sends is judged together.
        slot = self._intake.enrol(samples.station, start, ~plain)
        stated, old = samples.period_s == HOUR_S, samples.hours() < self._window.oldest
        plain &= ~(self._samples.holds(slot) | np.isin(slot, slot[~plain & (slot >= 0)])) | (stated & old)
        hourly = self._pass_through(slot[plain], samples.select(plain), start[plain], now)
        refused = dict(zip(np.flatnonzero(plain)[list(hourly.refused)].tolist(), hourly.refused.values(), strict=True))
        refused |= dict.fromkeys(np.flatnonzero(~plain & (slot < 0)).tolist(), self._stations.no_room)
        if len(rows := np.flatnonzero(~plain & old & (slot >= 0))):
            too_old = self._old.accept(slot[rows], samples.select(rows), now)
            refused |= {int(rows[row]): reason for row, reason in too_old.items()}
        rows = np.flatnonzero(~plain & ~old & (slot >= 0))
        records, strays = self._average(self._keep(slot[rows], samples.select(rows), now), now)
        refused |= dict.fromkeys(rows[np.isin(key_of(slot[rows], samples.time[rows]), strays)].tolist(), OFF_ITS_HOUR)
        return Accepted(Records.join([hourly.records, records]), refused, hourly.repeats)

    def resume(self, now: float) -> None:
        self._heard_at = now

    def is_idle(self, now: float, grace_s: float) -> bool:
        return now >= self._heard_at + grace_s

    def release(self, through: int, now: float) -> Records | None:
        """Passes on the means that are held back, up to an hour. None if there are none."""
        if not self._samples:
            return None
        slots = np.flatnonzero(self._changed_from < FOREVER)
        slots = slots[hour_of(self._held_from[slots]) <= through]
        return self._average(slots, now, hold=False)[0] if len(slots) else None

    def _is_plainly_hourly(self, slot: Array, start: Array, samples: Samples) -> Array:
        """A stated hour, or a stamp at the start of the station's hours or, if it is new, of its source's."""
        lead_s = samples.offset_s.copy()
        known = np.flatnonzero(slot >= 0)
        known = known[self._stations.latest[slot[known]] > NEVER]
        lead_s[known] = 60 * self._stations.lead_min[slot[known]].astype(int)
        on_its_hour = (samples.period_s == 0) & ((start + lead_s) % HOUR_S == 0)
        plain: Array = (on_its_hour | (samples.period_s == HOUR_S)) & (start % QUARTER_S == 0)
        return plain

    def _pass_through(self, slot: Array, samples: Samples, start: Array, now: float) -> Accepted:
        accepted = self._intake.accept(Readings(samples.station, start, *samples[2:6]), now)
        slot = slot if (slot >= 0).all() else self._stations.find(samples.station)
        stated = (samples.period_s == HOUR_S) & (slot >= 0)
        np.maximum.at(self._stated_until, slot[stated], hour_of(start[stated]))
        return accepted

    def _keep(self, slot: Array, samples: Samples, now: float) -> Array:
        """Stores samples, and returns the slots for which they may complete or change an hour."""
        rows = as_rows(samples)
        newcomers, first = np.unique(slot[new := ~self._samples.holds(slot)], return_index=True)
        self._samples.add(*self._taken_for_hours(newcomers, rows[new][first]))
        self._samples.add(slot, rows)
        np.minimum.at(self._changed_from, slot, samples.time)
        placed = np.isfinite(samples.latitude)
        self._position[slot[placed]] = np.column_stack([samples.latitude, samples.longitude])[placed]
        self._heard_at, inside = now, samples.time - samples.ends
        return np.unique(slot[(inside < self._held_from[slot]) | (inside >= self._held_until[slot])])

    def _taken_for_hours(self, slots: Array, like: Array) -> tuple[Array, Array]:
        """What these stations have sent so far, as samples stamped `like` these: each may be its hour's first."""
        row, hour, cells = self._window.observations(slots)
        stated = (hour <= self._stated_until[slots[row]]) | (like["period_s"][row] > 0)
        earlier = like[row]
        earlier["period_s"], earlier["value"], earlier["valid"] = HOUR_S * stated, cells["value"], True
        earlier["ends"] &= ~stated
        earlier["time"] = (hour + earlier["ends"]) * HOUR_S - 60 * cells["lead_min"].astype(int)
        return slots[row], earlier

    def _average(self, slots: Array, now: float, *, hold: bool = True) -> tuple[Records, Array]:
        """Brings the stations' hours into line with their samples. Also gives the keys of hourly stations' strays."""
        if not len(slots):
            return NO_RECORDS, slots
        oldest_s = (self._window.oldest - 1) * HOUR_S
        slot, samples, judged_from = self._samples.around(slots, self._changed_from[slots], oldest_s)
        verdicts = judge(slot, samples, self._pollutant)
        judged = (verdicts.start >= judged_from) & (hour_of(verdicts.start) >= self._window.oldest)
        whole, mean = verdicts.share == WHOLE, means(slot, samples, verdicts, self._pollutant)
        value, valid = samples["value"].copy(), samples["valid"] | ~whole
        value[mean.last] = mean.value
        stands_for_hour = whole.copy()
        stands_for_hour[mean.last] = True
        self._changed_from[slots] = FOREVER
        stands_for_hour[self._hold_back(slot, samples, verdicts, hold)] = False

        rows = np.flatnonzero(judged & stands_for_hour)
        supported = key_of(slot, verdicts.start)[rows[whole[rows] | ~np.isnan(value[rows])]]
        withdrawn = self._withdraw(slot[judged], samples[judged], verdicts.start[judged], supported, now)
        passed = self._pass_on(slot[rows], verdicts.start[rows], value[rows], valid[rows], now)
        hourly = np.unique(slot[whole])
        self._samples.drop_steady(hourly[self._changed_from[hourly] == FOREVER])
        strays = (verdicts.share == STRAY) & np.isin(slot, hourly)
        return Records.join([withdrawn, passed]), key_of(slot, samples["time"])[strays]

    def _hold_back(self, slot: Array, samples: Array, verdicts: Verdicts, hold: bool) -> Array:
        """Notes which hour each station is sampling, and returns the rows that must not yet stand for it."""
        last = np.flatnonzero(np.diff(slot, append=-1))
        slot, newest, start, share = slot[last], samples[last], verdicts.start[last], verdicts.share[last]
        interval_s = np.round(HOUR_S * np.maximum(share, 0)).astype(int)
        begun = (share != WHOLE) & (share != STRAY) & (newest["time"] - newest["ends"] + interval_s < start + HOUR_S)
        # A first stamp at half past may start India's hour, or be a sample. The next one will tell.
        alone = (np.diff(last, prepend=-1) == 1) & (self._stations.latest[slot] == NEVER) & (share == WHOLE)
        unpublished = ~self._is_observed(slot, start)
        held = (begun | (alone & (newest["period_s"] == 0))) & unpublished
        self._held_from[slot] = held_from = np.where(begun | held, start, start + HOUR_S)
        quiet = (share > 0) & (unpublished | ~begun)
        self._held_until[slot] = held_from + quiet * (HOUR_S - interval_s)
        self._changed_from[slot[held & hold]] = start[held & hold]
        return last[held & hold]

    def _is_observed(self, slot: Array, start: Array) -> Array:
        hour = hour_of(start)
        cells = self._window.read(slot, np.maximum(hour, self._window.oldest))
        observed: Array = (cells["status"] == Status.OBSERVED.value) & (cells["lead_min"] == lead_min_of(start))
        return observed & (hour >= self._window.oldest)

    def _withdraw(self, slot: Array, samples: Array, start: Array, supported: Array, now: float) -> Records:
        """Takes back a mean that has lost its coverage, and a sample that was taken for an hour's own value."""
        own_start = samples["time"] - HOUR_S * samples["ends"]
        keys = np.append(key_of(slot, start), key_of(slot, own_start)[own_start % QUARTER_S == 0])
        slot, start = split_key(np.setdiff1d(keys, supported))
        wrong = self._is_observed(slot, start)
        return self._intake.withdraw(slot[wrong], hour_of(start[wrong]), now)

    def _pass_on(self, slot: Array, start: Array, value: Array, valid: Array, now: float) -> Records:
        # A mean that came while its station was muted is not sent again once the mute is lifted.
        cells = self._window.read(slot, hour_of(start))
        news = (cells["flags"] & Flag.MUTED.value == 0) | (cells["raw"] != value)
        slot, start, value, valid = slot[news], start[news], value[news], valid[news]
        first, last = (np.flatnonzero(np.diff(slot, **{side: -1})) for side in ("prepend", "append"))
        position = np.full((len(slot), 2), np.nan)
        position[last], self._position[slot[last]] = self._position[slot[last]], np.nan
        self._stations.lead_min[slot[first]] = lead_min_of(start[first])
        return self._intake.accept(Readings(self._stations.ids[slot], start, value, valid, *position.T), now).records
