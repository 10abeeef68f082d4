"""What was read: stations' descriptions, and readings in time order."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from airmend.engine.batches import Readings, Station, hour_of
from airmend.inputs import hourly
from airmend.inputs.faults import Fault
from airmend.inputs.spool import Spool
from airmend.inputs.summary import Summary
from airmend_models.spatial import nearest

HOUR = hour_of(pl.col("time"))
DAILY = Fault(
    "daily", "the station has one value a day, and daily means are not hourly readings (if they are, give --period 60)"
)


class Dataset:
    def __init__(self, stations: list[Station], names: list[str], spool: Spool, summary: Summary) -> None:
        self.stations, self.summary = stations, summary
        self._names, self._spool = np.array(names, object), spool
        self.rows = self.first_time = self.last_time = 0
        if spool.is_empty():
            return
        profile = hourly.profile(spool.windows())
        for origin, rows in profile.filter("daily").select("origin", "rows").iter_rows():
            summary.refuse(DAILY, origin, rows)
        profile = profile.filter(~pl.col("daily"))
        summary.accepted, summary.empty, summary.repeated = profile.select(pl.sum("rows", "empty", "repeats")).row(0)
        self._profile = profile.filter(pl.col("values") > 0).sort("station")
        if not self._profile.is_empty():
            totals = self._profile.select(pl.sum("rows"), pl.min("first"), pl.max("last"))
            self.rows, self.first_time, self.last_time = totals.row(0)
            self._note_lonely_stations()

    def _note_lonely_stations(self) -> None:
        names = self._names[self._profile["station"].to_numpy()]
        listed = {one.id: (one.latitude, one.longitude) for one in self.stations if one.latitude is not None}
        carried = self._profile.select("latitude", "longitude").rows()
        places = [listed.get(name, own) if own[0] is None else own for name, own in zip(names, carried, strict=True)]
        latitude, longitude = np.array(places, float).T
        placed = np.isfinite(latitude)
        self.summary.stations, self.summary.no_position = len(names), sorted(names[~placed])
        if placed.any():
            self.summary.no_neighbour = sorted(names[placed & (nearest(latitude, longitude, 1)[0][:, 0] < 0)])

    def _readings(self, rows: pl.DataFrame) -> Readings:
        station, *others = (rows[name].to_numpy(writable=True) for name in Readings._fields)
        return Readings(self._names[station], *others)

    def batches(self) -> Iterator[Readings]:
        """Whole hours, in order. Within an hour, readings keep the order of the input."""
        if not self.rows:
            return
        summary = self.summary
        summary.averaged = summary.means = summary.thin_hours = 0
        summary.refused.pop("sub_hourly", None)
        wanted = pl.col("station").is_in(self._profile["station"].implode())
        waiting: list[pl.DataFrame] = []
        for last_day, window in self._spool.windows():
            rows = pl.concat([*waiting, hourly.hourly(window.filter(wanted), self._profile, summary)])
            if not all(key.is_sorted() for key in rows.select(HOUR, "origin")):
                rows = rows.sort(HOUR, "origin", maintain_order=True)
            # The next day's rows may belong to this day's last hour.
            ready = rows.height if last_day is None else rows.select((24 * last_day + 23 > HOUR).sum()).item()
            waiting = [rows[ready:]]
            if ready:
                yield self._readings(rows[:ready])
