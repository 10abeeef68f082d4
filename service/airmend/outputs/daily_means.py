"""Each station's mean for its local standard day, published when the day closes and again when it changes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.engine.batches import NEVER, Flag, Records, hour_of, is_virtual, pick
from airmend.engine.store import Column, Store, Stored
from airmend.engine.view import EngineView, is_reading, trusted
from airmend.engine.window import WINDOW_HOURS, key_of, split_key, usable
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

WINDOW_DAYS = WINDOW_HOURS // 24
PRIME = 2**31 - 1
UNKNOWN = -1


def days_schema(pollutant: Pollutant) -> pl.Schema:
    """The fields of a daily mean's message."""
    return pl.Schema(
        {
            "station": pl.String,
            "date": pl.String,
            pollutant.name: pl.Float64,
            f"observed_{pollutant.name}": pl.Float64,
            "hours": pl.Int64,
            "observed_hours": pl.Int64,
            "filled_hours": pl.Int64,
            "observed_share": pl.Float64,
            "revision": pl.Int64,
            f"reported_{pollutant.name}": pl.Float64,
            "reported_hours": pl.Int64,
            "virtual": pl.Boolean,
        }
    )


class Mean(NamedTuple):
    value: Array  # rounded as it is published; NaN for a day with no hour
    hours: Array
    digits: Array  # the value as a whole number, for fingerprints


def _means(cells: Array, pollutant: Pollutant) -> list[Mean]:
    """Of (days, 24) cells: the mean of trusted readings and fills, of trusted readings, and of all readings."""
    means = []
    for values in trusted(cells), usable(cells), np.where(is_reading(cells), cells["value"], np.nan):
        hours = (~np.isnan(values)).sum(axis=1)
        # The order of the sum decides ties in rounding, so another order would change means that are published.
        total = np.nansum(np.ascontiguousarray(values[:, ::-1]), axis=1)
        mean = (total / np.where(hours, hours, np.nan)).round(pollutant.decimals) + 0.0
        means.append(Mean(mean, hours, pollutant.digits(np.nan_to_num(mean))))
    return means


def _is_virtual(cells: Array) -> Array:
    """Whether any hour of each day is from a place with no monitor."""
    virtual: Array = is_virtual(cells).any(axis=1)
    return virtual


def days_frame(
    ids: Array, start_hour: Array, utc_offset_hours: Array, cells: Array, revisions: Array, pollutant: Pollutant
) -> pl.DataFrame:
    """A message for each row of (days, 24) cells, which run forward from `start_hour`, with a `key` column."""
    mean, observed, reported = _means(cells, pollutant)
    days, which = np.unique((start_hour + utc_offset_hours) // 24, return_inverse=True)
    date = pl.Series(days.astype("M8[D]").astype(str).tolist(), dtype=pl.String).gather(which)
    station = pl.Series(ids.tolist(), dtype=pl.String)
    columns = {
        "key": station + "|" + date,
        "station": station,
        "date": date,
        pollutant.name: mean.value,
        f"observed_{pollutant.name}": observed.value,
        "hours": mean.hours,
        "observed_hours": observed.hours,
        "filled_hours": mean.hours - observed.hours,
        "observed_share": (observed.hours / 24).round(3),
        "revision": revisions,
        f"reported_{pollutant.name}": reported.value,
        "reported_hours": reported.hours,
        "virtual": _is_virtual(cells),
    }
    return pl.DataFrame(columns, nan_to_null=True)


class DaysState(Stored):
    through = Column("days/through", NEVER)  # the last hour of the last day that was published
    # Fingerprints of each day in the window as it was last published: its trusted means, and its reported one.
    trusted = Column("days/published", np.full(WINDOW_DAYS, UNKNOWN, np.int32))
    reported = Column("days/reported", np.full(WINDOW_DAYS, UNKNOWN, np.int32))


class DailyMeans:
    def __init__(self, view: EngineView, store: Store, next_revisions: Callable[[int, float], Array]) -> None:
        self._view, self._state, self._next_revisions = view, DaysState(store), next_revisions
        self._no_days = pl.DataFrame(schema={"key": pl.String} | days_schema(view.pollutant))

    def follow(self, records: Records, now: float) -> pl.DataFrame:
        view = self._view
        if not len(self._state.through):
            return self._no_days
        revised = records.select((hour_of(records.time) <= self._state.through[records.slot]) & (records.slot >= 0))
        days = np.append(self._days_of(revised.slot, hour_of(revised.time)), self._close_days())
        if not len(days):
            return self._no_days
        slot, start = split_key(np.unique(days))
        cells = view.cells_back_from(slot, start + 23, 24)[:, ::-1]
        mean, observed, reported = _means(cells, view.pollutant)
        news = self._trusted_changed(slot, start, mean, observed, _is_virtual(cells))
        news |= self._reported_changed(slot, start, reported, revised)
        if not len(rows := np.flatnonzero(news & cells["status"].any(axis=1))):
            return self._no_days
        ids, offsets = view.ids[slot[rows]], view.utc_offset_hours(slot[rows])
        revisions = self._next_revisions(len(rows), now)
        return days_frame(ids, start[rows], offsets, pick(cells, rows), revisions, view.pollutant)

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

    def _trusted_changed(self, slot: Array, start: Array, mean: Mean, observed: Mean, virtual: Array) -> Array:
        fingerprint = _fingerprint(virtual.astype(int), start, mean.hours, observed.hours, mean.digits, observed.digits)
        return _exchange(self._state.trusted, slot, start, fingerprint) != fingerprint

    def _reported_changed(self, slot: Array, start: Array, reported: Mean, revised: Records) -> Array:
        fingerprint = _fingerprint(start, reported.hours, reported.digits)
        before = _exchange(self._state.reported, slot, start, fingerprint)
        # Stored state may lack this fingerprint. A day that was published then is news only if a reading has changed.
        readings = revised.select(is_reading(revised.cell) | (revised.cell["flags"] & Flag.RETRACTED.value > 0))
        has_new_reading = np.isin(key_of(slot, start), self._days_of(readings.slot, hour_of(readings.time)))
        return np.where(before == UNKNOWN, has_new_reading, before != fingerprint)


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
