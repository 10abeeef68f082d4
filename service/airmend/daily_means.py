"""Each station's mean for its local standard day, published when the day closes and again when it changes."""

import numpy as np
import polars as pl

from airmend.engine.batches import NEVER, Records, Status, hour_of
from airmend.engine.engine import Engine
from airmend.engine.stations import standard_offset_hours
from airmend.engine.window import WINDOW_HOURS, key_of, split_key
from airmend.views import cells_back_from, trusted
from airmend_models.arrays import Array

WINDOW_DAYS = WINDOW_HOURS // 24
PRIME = 2**31 - 1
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
    }
)


class DailyMeans:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        engine.stations.add_column("days/through", NEVER)  # the last hour of the last day published
        engine.stations.add_column("days/published", np.full(WINDOW_DAYS, -1, np.int32))  # fingerprints, by day

    def follow(self, records: Records, now: float) -> pl.DataFrame:
        slot, start = self._days_to_look_at(records)
        if not len(slot):
            return NO_DAYS
        cells = cells_back_from(self._engine, slot, start + 23, 24)
        pm25, status = trusted(cells), cells["status"]
        counted = ~np.isnan(pm25)
        observed = counted & (status == Status.OBSERVED.value)
        hours, observed_hours = counted.sum(axis=1), observed.sum(axis=1)
        mean, observed_mean = _mean(pm25, counted, hours), _mean(pm25, observed, observed_hours)

        published, ring = self._engine.stations["days/published"], (slot, start // 24 % WINDOW_DAYS)
        fingerprint = np.zeros(len(slot), np.int64)
        for part in (start, hours, observed_hours, np.nan_to_num(mean) * 10, np.nan_to_num(observed_mean) * 10):
            fingerprint = (fingerprint * 1_000_003 + part.round().astype(np.int64)) % PRIME
        news = (fingerprint != published[ring]) & status.any(axis=1)
        published[ring] = fingerprint
        if not news.any():
            return NO_DAYS

        slot, hours, observed_hours = slot[news], hours[news], observed_hours[news]
        days, which = np.unique((start[news] + self._utc_offset(slot)) // 24, return_inverse=True)
        date = pl.Series(days.astype("M8[D]").astype(str).tolist()).gather(which)
        station = pl.Series(self._engine.stations.ids[slot].tolist(), dtype=pl.String)
        figures = mean[news], observed_mean[news], hours, observed_hours, hours - observed_hours
        columns = station + "|" + date, station, date, *figures, (observed_hours / 24).round(3)
        revisions = self._engine.next_revisions(len(slot), now)
        return pl.DataFrame(dict(zip(NO_DAYS.columns, (*columns, revisions), strict=True)), nan_to_null=True)

    def _days_to_look_at(self, records: Records) -> tuple[Array, Array]:
        """The slot and first hour of days that have just closed, and of closed days with a new record."""
        stations, oldest = self._engine.stations, self._engine.window.oldest
        through, slot, hour = stations["days/through"], records.slot, hour_of(records.time)
        if not len(through):
            return through, through
        revised = (hour <= through[slot]) & (slot >= 0)
        slot, hour = slot[revised], hour[revised]
        if len(closing := np.flatnonzero(stations.day_end != through)):
            owned = closing[self._engine.owns(closing)]
            day_end = stations.day_end[owned]
            midnights = (day_end - (day_end - stations.midnight[owned]) % 24)[:, None] - 24 * np.arange(WINDOW_DAYS)
            row, back = np.nonzero(midnights + 23 > through[owned, None])
            slot, hour = np.append(slot, owned[row]), np.append(hour, midnights[row, back])
            through[closing] = stations.day_end[closing]
        if not len(slot):
            return slot, hour
        start = hour - (hour - stations.midnight[slot]) % 24
        return split_key(np.unique(key_of(slot, start)[start >= oldest]))

    def _utc_offset(self, slots: Array) -> Array:
        stations = self._engine.stations
        offset = (12 - stations.midnight[slots]) % 24 - 12
        # Around the date line one midnight starts two different dates.
        for row in np.flatnonzero(offset <= -10).tolist():
            known = stations.described.get(stations.ids[slots[row]])
            zone = known and known.timezone
            ahead = standard_offset_hours(zone, 2025) > 0 if zone else stations.longitude[slots[row]] > 0
            offset[row] += 24 * ahead
        return offset


def _mean(pm25: Array, counted: Array, count: Array) -> Array:
    return (np.where(counted, pm25, 0).sum(axis=1) / np.where(count, count, np.nan)).round(1) + 0.0
