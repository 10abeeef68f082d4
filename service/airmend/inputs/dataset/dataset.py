"""What was read: stations' descriptions, and readings in time order."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from airmend.engine.batches import HOUR_S, Readings, Station, hour_of
from airmend.inputs.dataset import running_means
from airmend.inputs.dataset.external_sort import ExternalSort
from airmend.inputs.dataset.hourly import hourly
from airmend.inputs.dataset.rhythm import KEY, UNSTATED, rhythm
from airmend.inputs.faults import Fault
from airmend.inputs.options import ReadOptions
from airmend.inputs.summary import Summary
from airmend_models.pollutants import Pollutant
from airmend_models.spatial import nearest

Place = tuple[float | None, float | None]
NOWHERE = None, None
HOUR = hour_of(pl.col("time"))
DAILY = Fault("daily", "it is the only value of its day, as daily means are (if it is an hour's, give --period 60)")
RUNNING = Fault("daily", "its station's values are running 24 h means (if they are hourly ones, give --period 60)")


def _listed_places(stations: list[Station]) -> dict[str, Place]:
    return {one.id: (one.latitude, one.longitude) for one in stations if one.latitude is not None}


class Dataset:
    def __init__(
        self, stations: list[Station], names: list[str], by_day: ExternalSort, summary: Summary, options: ReadOptions
    ) -> None:
        self.stations, self.summary = stations, summary
        self._names, self._by_day = np.array(names, object), by_day
        self.pollutant = options.pollutant
        self.companions: dict[Pollutant, Dataset] = {}  # the other pollutants in the same files
        self.rows = self.first_time = self.last_time = 0
        self._carried: dict[str, Place] = {}  # for each station with a value, the position that its rows give
        if by_day.is_empty():
            return
        profile, daily = rhythm(by_day.windows())
        # Sources that publish running means call them hours, so only the user's word counts.
        running = [] if options.period_minutes else self._running_means(profile)
        if len(daily) or running:
            self._by_day = ExternalSort(self._without_means(rows, daily, running) for _, rows in by_day.windows())
            if self._by_day.is_empty():
                return
            profile, _ = rhythm(self._by_day.windows())
        summary.accepted, summary.empty, summary.repeated = profile.select(pl.sum("rows", "empty", "repeats")).row(0)
        self._profile = profile.filter(pl.col("values") > 0).sort("station")
        if not self._profile.is_empty():
            totals = self._profile.select(pl.sum("rows"), pl.min("first"), pl.max("last"))
            self.rows, self.first_time, self.last_time = totals.row(0)
            codes, carried = self._profile["station"].to_numpy(), self._profile.select("latitude", "longitude").rows()
            self._carried = dict(zip(self._names[codes], carried, strict=True))
            summary.stations = len(codes)

    def _running_means(self, profile: pl.DataFrame) -> list[int]:
        """The stations whose series are running means. Only the smooth ones need reading again."""
        smooth = profile.filter("steady", pl.col("change") < running_means.HOURLY_CHANGE * pl.col("level"))
        until = smooth.select("station", until=pl.col("first") + running_means.LONGEST_HOURS * HOUR_S)
        series = []
        for _, rows in self._by_day.windows() if len(smooth) else ():
            rows = rows.filter("valid").select("station", "stamp", "value", "origin").join(until, "station")
            series.append(rows.filter(pl.col("stamp") < pl.col("until")))
        stations = pl.concat(series).sort("stamp", "origin").partition_by("station") if series else []
        return [
            one["station"][0]
            for one in stations
            if running_means.is_running_mean(one["stamp"].to_numpy(), one["value"].to_numpy(), self.pollutant)
        ]

    def _without_means(self, rows: pl.DataFrame, daily: pl.DataFrame, running: list[int]) -> pl.DataFrame:
        """The rows, less the means over a day that did not say what they are."""
        is_daily = UNSTATED & KEY.is_in(daily.select(KEY).to_series().implode())
        for fault, is_mean in ((DAILY, is_daily), (RUNNING, pl.col("station").is_in(running))):
            self.summary.refuse_all(fault, rows.filter(is_mean)["origin"])
            rows = rows.remove(is_mean)
        return rows

    def _places(self, stations: list[Station]) -> dict[str, Place]:
        """Of the stations that have a value. A position on the rows comes before one in the descriptions."""
        listed = _listed_places(stations)
        return {name: listed.get(name, own) if own == NOWHERE else own for name, own in self._carried.items()}

    def note_odd_stations(self) -> None:
        """Tells the summary of those that lack readings, a position or a neighbour."""
        summary, monitors, listed = self.summary, self._places(self.stations), _listed_places(self.stations)
        virtual = {one.id for one in self.stations if one.state == "virtual"} - monitors.keys()
        summary.virtual, summary.unheard = sorted(virtual), sorted(listed.keys() - monitors.keys() - virtual)
        places = monitors | {name: listed.get(name, NOWHERE) for name in virtual}
        names, is_monitor = np.array(list(places), object), np.arange(len(places)) < len(monitors)
        latitude, longitude = np.array(list(places.values()), float).T
        placed, is_alone = np.isfinite(latitude), np.ones(len(places), bool)
        if (placed & is_monitor).any():
            is_alone = nearest(latitude, longitude, 1, is_monitor)[0][:, 0] < 0
        summary.no_position = sorted(names[is_monitor & ~placed])
        summary.no_neighbour = sorted(names[is_monitor & placed & is_alone])
        summary.out_of_reach = sorted(names[~is_monitor & is_alone])

    def may_have_moves(self) -> bool:
        """Whether the rows and the descriptions give any station more than one position."""
        places = {(one.id, one.latitude, one.longitude) for one in self.stations if one.latitude is not None}
        for dataset, corner in product([self, *self.companions.values()], [("south", "west"), ("north", "east")]):
            rows = dataset._profile.select("station", *corner).drop_nulls().iter_rows()
            places |= {(dataset._names[code], *place) for code, *place in rows}
        return len(places) > len({station for station, *_ in places})

    def share_ids(self, companion: "Dataset") -> None:
        """Gives one of the companion's instruments the id of the station that is at its very place."""
        own, theirs = self._places(self.stations), companion._places(self.stations)
        free = {own[name]: name for name in sorted(own.keys() - theirs.keys(), reverse=True) if own[name] != NOWHERE}
        ids = {name: free.pop(theirs[name], name) for name in sorted(theirs.keys() - own.keys())}
        companion._names = np.array([ids.get(name, name) for name in companion._names], object)
        companion.stations = [one for one in companion.stations if ids.get(one.id, one.id) == one.id]

    def _readings(self, rows: pl.DataFrame) -> Readings:
        station, *others = (rows[name].to_numpy(writable=True) for name in Readings._fields)
        return Readings(self._names[station], *others)

    def batches(self) -> Iterator[Readings]:
        """Whole hours, in order. Within an hour, readings keep the order of the input."""
        if not self.rows:
            return
        summary = self.summary
        summary.averaged = summary.absurd = summary.means = summary.thin_hours = 0
        summary.refused.pop("sub_hourly", None)
        wanted = pl.col("station").is_in(self._profile["station"].implode())
        waiting: list[pl.DataFrame] = []
        windows = ((last_day, rows.filter(wanted)) for last_day, rows in self._by_day.windows())
        unsteady = self._profile.filter(~pl.col("steady"))["station"]
        for last_day, window in hourly(windows, unsteady, self.pollutant, summary):
            rows = pl.concat([*waiting, window])
            if not all(key.is_sorted() for key in rows.select(HOUR, "origin")):
                rows = rows.sort(HOUR, "origin", maintain_order=True)
            # The next day's rows may belong to this day's last hour.
            ready = rows.height if last_day is None else rows.select((24 * last_day + 23 > HOUR).sum()).item()
            waiting = [rows[ready:]]
            if ready:
                yield self._readings(rows[:ready])
