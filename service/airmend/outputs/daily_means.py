"""Each station's mean for its local standard day, published when the day closes and again when it changes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.engine.batches import NEVER, Flag, Records, hour_of
from airmend.engine.store import Column, Store, Stored
from airmend.engine.view import EngineView, is_reading, trusted
from airmend.engine.window import WINDOW_HOURS, key_of, split_key, usable
from airmend_models.arrays import Array

WINDOW_DAYS = WINDOW_HOURS // 24
PRIME = 2**31 - 1
UNKNOWN = -1
NO_DAYS = pl.DataFrame(
    schema={
        "key": pl.String,
        "station": pl.String,
        "date": pl.String,
        "pm25": pl.Float64,
        "observed_pm25": pl.Float64,
        "hours": pl.Int64,
        "observed_hours": pl.Int64,
        "filled_hours": pl.Int64,
        "observed_share": pl.Float64,
        "revision": pl.Int64,
        "reported_pm25": pl.Float64,
        "reported_hours": pl.Int64,
    }
)


class Mean(NamedTuple):
    value: Array  # rounded to 0.1; NaN for a day with no hour
    hours: Array

    @staticmethod
    def of(days: Array) -> "Mean":
        """From (days, 24) values, with NaN for hours that do not count."""
        hours = (~np.isnan(days)).sum(axis=1)
        return Mean((np.nansum(days, axis=1) / np.where(hours, hours, np.nan)).round(1) + 0.0, hours)

    @property
    def tenths(self) -> Array:
        return np.nan_to_num(self.value) * 10


class DaysState(Stored):
    through = Column("days/through", NEVER)  # the last hour of the last day that was published
    # Fingerprints of each day in the window as it was last published: its trusted means, and its reported one.
    trusted = Column("days/published", np.full(WINDOW_DAYS, UNKNOWN, np.int32))
    reported = Column("days/reported", np.full(WINDOW_DAYS, UNKNOWN, np.int32))


class DailyMeans:
    def __init__(self, view: EngineView, store: Store, next_revisions: Callable[[int, float], Array]) -> None:
        self._view, self._state, self._next_revisions = view, DaysState(store), next_revisions

    def follow(self, records: Records, now: float) -> pl.DataFrame:
        if not len(self._state.through):
            return NO_DAYS
        revised = records.select((hour_of(records.time) <= self._state.through[records.slot]) & (records.slot >= 0))
        days = np.append(self._days_of(revised.slot, hour_of(revised.time)), self._close_days())
        if not len(days):
            return NO_DAYS
        slot, start = split_key(np.unique(days))
        cells = self._view.cells_back_from(slot, start + 23, 24)
        means = Mean.of(trusted(cells)), Mean.of(usable(cells))
        reported = Mean.of(np.where(is_reading(cells), cells["value"], np.nan))
        news = self._trusted_changed(slot, start, *means) | self._reported_changed(slot, start, reported, revised)
        if not len(rows := np.flatnonzero(news & cells["status"].any(axis=1))):
            return NO_DAYS
        chosen = (Mean(each.value[rows], each.hours[rows]) for each in (*means, reported))
        return self._messages(slot[rows], start[rows], now, *chosen)

    def _days_of(self, slot: Array, hour: Array) -> Array:
        """The `key_of` the first hour of each one's day, where all of the day is still in the window."""
        start = hour - (hour - self._view.midnight[slot]) % 24
        return key_of(slot, start)[start >= self._view.oldest]

    def _close_days(self) -> Array:
        """The days that the engine has closed since the last call."""
        through, day_end = self._state.through, self._view.day_end
        if not len(closing := np.flatnonzero(day_end != through)):
            return closing
        owned = closing[self._view.owns(closing)]
        last_start = day_end[owned] - (day_end[owned] - self._view.midnight[owned]) % 24
        starts = last_start[:, None] - 24 * np.arange(WINDOW_DAYS)
        row, back = np.nonzero(starts + 23 > through[owned, None])
        through[closing] = day_end[closing]
        return self._days_of(owned[row], starts[row, back])

    def _trusted_changed(self, slot: Array, start: Array, mean: Mean, observed: Mean) -> Array:
        fingerprint = _fingerprint(start, mean.hours, observed.hours, mean.tenths, observed.tenths)
        return _exchange(self._state.trusted, slot, start, fingerprint) != fingerprint

    def _reported_changed(self, slot: Array, start: Array, reported: Mean, revised: Records) -> Array:
        fingerprint = _fingerprint(start, reported.hours, reported.tenths)
        before = _exchange(self._state.reported, slot, start, fingerprint)
        # Stored state may lack this fingerprint. A day that was published then is news only if a reading has changed.
        readings = revised.select(is_reading(revised.cell) | (revised.cell["flags"] & Flag.RETRACTED.value > 0))
        has_new_reading = np.isin(key_of(slot, start), self._days_of(readings.slot, hour_of(readings.time)))
        return np.where(before == UNKNOWN, has_new_reading, before != fingerprint)

    def _messages(
        self, slot: Array, start: Array, now: float, mean: Mean, observed: Mean, reported: Mean
    ) -> pl.DataFrame:
        days, which = np.unique((start + self._view.utc_offset_hours(slot)) // 24, return_inverse=True)
        date = pl.Series(days.astype("M8[D]").astype(str).tolist()).gather(which)
        station = pl.Series(self._view.ids[slot].tolist(), dtype=pl.String)
        columns = {
            "key": station + "|" + date,
            "station": station,
            "date": date,
            "pm25": mean.value,
            "observed_pm25": observed.value,
            "hours": mean.hours,
            "observed_hours": observed.hours,
            "filled_hours": mean.hours - observed.hours,
            "observed_share": (observed.hours / 24).round(3),
            "revision": self._next_revisions(len(slot), now),
            "reported_pm25": reported.value,
            "reported_hours": reported.hours,
        }
        return pl.DataFrame(columns, nan_to_null=True)


def _fingerprint(*parts: Array) -> Array:
    fingerprint = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        fingerprint = (fingerprint * 1_000_003 + part.round().astype(np.int64)) % PRIME
    return fingerprint


def _exchange(fingerprints: Array, slot: Array, start: Array, new: Array) -> Array:
    """Stores the new fingerprints of these days, and returns the old."""
    place = slot, start // 24 % WINDOW_DAYS
    old, fingerprints[place] = fingerprints[place], new
    return old
