"""From files of records to the summary."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.batch.summary import record_cells
from airmend.batch.summary.by_station import ByStation
from airmend.batch.summary.calendars import KEYS, calendars_of, within_limit
from airmend.batch.summary.figures import days_of, years_of
from airmend.batch.summary.record_files import chunks_of
from airmend.engine.batches import HOUR_S
from airmend.engine.stations import standard_offset_hours
from airmend.inputs.cells import times
from airmend.inputs.faults import listed
from airmend.inputs.files.collector import Collector
from airmend.inputs.options import ReadOptions
from airmend.inputs.tables.sources import Source, naming
from airmend_models.errors import AirmendError
from airmend_models.pollutants import DEFAULT_POLLUTANT, POLLUTANTS, Pollutant


@dataclass(frozen=True)
class Summary:
    pollutant: Pollutant
    limit: float
    table: pl.DataFrame  # a row for each station and year
    calendars: pl.DataFrame  # `station`, `year` and `calendar`
    names: dict[str, str]  # by station, of those that have one
    notes: list[str]  # what the user should know of how the input was taken


class Listing(NamedTuple):
    """What the station list says, by station. As in the engine, a later row replaces what an earlier one gave."""

    names: dict[str, str]
    zones: dict[str, str]
    longitudes: dict[str, float]


def _read_listing(source: Source | None, options: ReadOptions, notes: list[str]) -> Listing:
    if source is None:
        return Listing({}, {}, {})
    dataset = Collector(options).dataset([], source, need_readings=False)
    notes += dataset.summary.refusals()
    return Listing(
        {one.id: one.name for one in dataset.stations if one.name},
        {one.id: one.timezone for one in dataset.stations if one.timezone},
        {one.id: one.longitude for one in dataset.stations if one.longitude is not None},
    )


def _utc_offsets(ids: Iterable[str], listing: Listing, timezone: str | None, year: int) -> pl.Series:
    """Of local standard time in hours: by a station's zone or else its longitude, as for its daily means."""
    known = {station: round(longitude / 15) for station, longitude in listing.longitudes.items()}
    known |= {station: standard_offset_hours(zone, year) for station, zone in listing.zones.items()}
    _, others_s = times.stamp(f"{year}-01-01 00:00", timezone or "UTC", None, standard=True)
    return pl.Series([known.get(station, others_s // HOUR_S) for station in ids])


def _choose(counts: Counter[Pollutant], wanted: Pollutant | None, notes: list[str]) -> Pollutant:
    if not counts:
        raise AirmendError("the input holds no records")
    found = ", ".join(pollutant.name for pollutant in counts)
    chosen = wanted or (next(iter(counts)) if len(counts) == 1 else DEFAULT_POLLUTANT)
    if chosen not in counts:
        raise AirmendError(f"the records are of {found}, and none is of {chosen.name}: choose with --pollutant")
    if others := counts.total() - counts[chosen]:
        notes.append(f"The records are of {found}. The {others:,} that are not of {chosen.name} are left out.")
    return chosen


def summarize(
    sources: Sequence[Source],
    station_list: Source | None,
    options: ReadOptions,
    wanted: Pollutant | None = None,
    limit: float | None = None,
    advance: Callable[[int], None] = lambda rows: None,
) -> Summary:
    """With no `wanted`, the pollutant is the records' own, or the default if they have several.

    `advance` is told the number of rows in each chunk. Raises AirmendError.
    """
    if limit is not None and not 0 < limit < math.inf:
        raise AirmendError(f"--limit must be a concentration above 0, not {limit}")
    notes: list[str] = []
    listing, stations = _read_listing(station_list, options, notes), record_cells.Stations()
    with TemporaryDirectory(prefix="airmend-") as folder:
        by_station, counts, last_hour = ByStation(Path(folder)), Counter[Pollutant](), 0
        for source in sources:
            interpreter = record_cells.Interpreter(stations, options, wanted)
            with naming(source if isinstance(source, Path) else "the records"):
                for records in map(interpreter.records, chunks_of(source, options)):
                    by_station.add(records)
                    counts += Counter(dict(zip(POLLUTANTS.values(), np.bincount(records["pollutant"]), strict=False)))
                    last_hour = records["hour"].max(initial=last_hour)
                    advance(len(records))
        pollutant = _choose(counts, wanted, notes)
        limit = pollutant.daily_limit if limit is None else limit
        year = np.datetime64(int(last_hour), "h").astype(date).year
        offsets = _utc_offsets(stations.ids, listing, options.timezone, year)
        years, calendars = _figures(by_station, offsets, pollutant, limit)

    ids = pl.lit(pl.Series(list(stations.ids))).gather(pl.col("station")).alias("station")
    table = years.with_columns(
        ids,
        pollutant=pl.lit(pollutant.name),
        limit=pl.lit(limit, pl.Float64),
        utc_offset=pl.lit(offsets).gather(pl.col("station")),
    ).sort(KEYS)
    unplaced = sorted(set(table["station"]) - listing.zones.keys() - listing.longitudes.keys())
    if unplaced and not options.timezone:
        notes.append(
            f"Days run from midnight UTC at {listed(unplaced, 3)}. For local standard days, give --timezone, or give "
            "each a timezone or a position in --stations."
        )
    return Summary(pollutant, limit, table, calendars.select(ids, "year", "calendar"), listing.names, notes)


def _figures(
    by_station: ByStation, offsets: pl.Series, pollutant: Pollutant, limit: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The years and the calendars, with stations by their numbers."""
    local_date = ((pl.col("hour") + pl.lit(offsets).gather(pl.col("station"))) // 24).cast(pl.Date)
    years, calendars = [], list[pl.DataFrame]()
    for records in by_station.latest(list(POLLUTANTS).index(pollutant.name)):
        days = days_of(records.with_columns(date=local_date), pollutant)
        years.append(years_of(days, pollutant, limit))
        calendars = [within_limit(pl.concat([*calendars, calendars_of(days, years[-1])]))]
    return pl.concat(years), calendars[0]
