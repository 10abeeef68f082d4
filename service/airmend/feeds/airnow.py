"""AirNow's hourly files, which are rewritten as readings come in late or are withdrawn."""

import csv
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend.feeds.client import Client, Unavailable
from airmend.feeds.polling import Items
from airmend.feeds.published import LATE_S, Published, as_readings, is_outage, retraction
from airmend.feeds.region import Box
from airmend.inputs.cells.quantities import names_for
from airmend.inputs.dataset import in_steps
from airmend.inputs.files import read_files
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant

FORMAT = "AirNow HourlyAQObs"
LIMITS = {60: 120}  # AirNow states none for its files
YOUNG_S = 3 * HOUR_S  # such an hour's file is looked at on every poll, and an older one hourly

Step = dict[Pollutant, Readings]
log = logging.getLogger(__name__)


class Extent(NamedTuple):
    """How much a version of a file holds."""

    rows: int = 0
    values: int = 0
    last_sites: frozenset[str] = frozenset()  # two, since one of them may be withdrawn

    def falls_short_of(self, other: "Extent") -> bool:
        is_cut = self.rows < other.rows and self.last_sites.isdisjoint(other.last_sites)
        return is_cut or is_outage(other.values - self.values, self.values)


EMPTY = Extent()


@dataclass
class Column:
    """One pollutant's values in a file."""

    latest: Extent = EMPTY
    fullest: Extent = EMPTY
    lacks: frozenset[str] = frozenset()  # sites whose published value is not in the latest version


@dataclass
class File:
    asked_at: float = 0.0
    etag: str = ""
    columns: defaultdict[Pollutant, Column] = field(default_factory=lambda: defaultdict(Column))


def _whole_lines(body: bytes) -> tuple[list[str], bool]:
    """The lines, and whether the file ends with a whole one. A cut could turn "12.5" into "1"."""
    lines = body.decode(errors="replace").splitlines() or [""]  # only the sites' names are ever not ASCII
    is_whole = lines[-1].count('"') >= lines[0].count('"')  # every field is quoted
    return lines if is_whole else lines[:-1], is_whole


def _read(name: str, lines: list[str], pollutants: Sequence[Pollutant]) -> tuple[list[Station], list[Step]]:
    with TemporaryDirectory(prefix="airmend-") as folder:
        path = Path(folder, name)
        path.write_text("\n".join(lines), "utf-8")
        try:
            options = ReadOptions(pollutants[0], companions=len(pollutants) > 1)
            dataset = read_files([path], options=options, need_readings=False)
        except AirmendError as error:
            log.warning("a file gave no readings", extra={"cause": str(error).replace(folder, "")})
            return [], []
        found = {dataset.pollutant: dataset, **dataset.companions}
        steps = list(in_steps({one: found[one].batches() for one in pollutants if one in found}, len(lines)))
    for refusal in dataset.summary.refusals() + dataset.summary.left_out:
        log.warning(refusal.replace(folder, ""))
    return dataset.stations, steps


class AirNow:
    def __init__(self, client: Client, pollutants: Sequence[Pollutant], box: Box | None, history_s: float) -> None:
        self._client, self._pollutants, self._box = client, pollutants, box
        self._since = client.clock.now() - max(history_s, YOUNG_S)
        self._files: dict[int, File] = {}  # by hour
        self._has_found_any = False

    def _wanted(self, readings: Readings) -> Readings:
        inside = self._box.holds(readings.latitude, readings.longitude) if self._box else True
        return readings.select(~np.isnan(readings.value) & inside)

    def _take(self, hour: int, name: str, body: bytes, published: Published) -> Iterator[Items]:
        lines, is_whole = _whole_lines(body)
        stations, steps = _read(name, lines, self._pollutants)
        for step in steps:
            wanted = {pollutant: self._wanted(readings) for pollutant, readings in step.items()}
            inside = {site for readings in wanted.values() for site in readings.station}
            yield [station for station in stations if station.id in inside]
            yield wanted
        # A row that the reader refuses still has its value, so the cells themselves say what is gone.
        rows = list(csv.DictReader(lines if steps else []))
        last_sites = frozenset(filter(None, (row.get("AQSID") for row in rows[-2:])))
        for pollutant in self._pollutants:
            title = names_for(pollutant).codes.get(FORMAT, pollutant.name.upper())
            with_values = {row.get("AQSID") for row in rows if row.get(title)}
            column = self._files[hour].columns[pollutant]
            column.latest = Extent(len(rows), len(with_values), last_sites)
            column.fullest = max(column.fullest, column.latest)
            column.lacks = frozenset(published[pollutant].at(hour) - with_values if is_whole else ())

    def _retractions(self, pollutant: Pollutant) -> Readings:
        """After a restart, a file's earlier versions are unknown, so it is also held against the hours beside it."""
        rows, columns = [], {hour: file.columns[pollutant] for hour, file in self._files.items()}
        for hour, column in columns.items():
            around = (columns[near].fullest for near in (hour - HOUR_S, hour, hour + HOUR_S) if near in columns)
            if column.lacks and any(map(column.latest.falls_short_of, around)):
                stamp = f"{datetime.fromtimestamp(hour, UTC):%Y-%m-%dT%H:%MZ}"
                details = {"hour": stamp, "pollutant": pollutant.name, "sites": len(column.lacks)}
                log.warning("a file looks incomplete, so the values that it lacks are kept", extra=details)
            else:
                rows += [retraction(site, hour) for site in sorted(column.lacks)]
            column.lacks = frozenset()
        return as_readings(rows)

    async def poll(self, published: Published) -> AsyncIterator[Items]:
        now = self._client.clock.now()
        for hour in range(int(self._since // HOUR_S * HOUR_S), int(now), HOUR_S):
            file = self._files.setdefault(hour, File())
            if now - hour > YOUNG_S and now - file.asked_at < HOUR_S:
                continue
            path = f"{datetime.fromtimestamp(hour, UTC):/%Y/%Y%m%d/HourlyAQObs_%Y%m%d%H.dat}"
            reply = await self._client.get(path, etag=file.etag)
            if reply.status == 200:
                self._has_found_any, file.etag = True, reply.etag
                for items in self._take(hour, Path(path).name, reply.body, published):
                    yield items
            elif reply.status not in (304, 403, 404):  # a file that isn't there yet gives either of the last two
                raise Unavailable(f"AirNow answered {path} with HTTP {reply.status}")
            file.asked_at = now
        if not self._has_found_any and now - self._since > YOUNG_S:
            raise Unavailable("AirNow has no file for any of these hours: check --airnow-url")
        yield {pollutant: self._retractions(pollutant) for pollutant in self._pollutants}
        self._since = max(self._since, now - LATE_S)
        self._files = {hour: file for hour, file in self._files.items() if hour + HOUR_S > self._since}
