"""AirNow's hourly files, which are rewritten as readings come in late or are withdrawn."""

import csv
import logging
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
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
from airmend.inputs.files import read_files
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant

COLUMNS = {"pm25": "PM25"}  # AirNow's column for each pollutant
LIMITS = {60: 120}  # AirNow states none for its files
YOUNG_S = 3 * HOUR_S  # such an hour's file is looked at on every poll, and an older one hourly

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
class File:
    asked_at: float = 0.0
    etag: str = ""
    latest: Extent = EMPTY
    fullest: Extent = EMPTY
    lacks: frozenset[str] = frozenset()  # sites whose published value is not in the latest version


def _whole_lines(body: bytes) -> tuple[list[str], bool]:
    """The lines, and whether the file ends with a whole one. A cut could turn "12.5" into "1"."""
    lines = body.decode(errors="replace").splitlines() or [""]  # only the sites' names are ever not ASCII
    is_whole = lines[-1].count('"') >= lines[0].count('"')  # every field is quoted
    return lines if is_whole else lines[:-1], is_whole


def _read(name: str, lines: list[str], pollutant: Pollutant) -> tuple[list[Station], list[Readings]]:
    with TemporaryDirectory(prefix="airmend-") as folder:
        path = Path(folder, name)
        path.write_text("\n".join(lines), "utf-8")
        try:
            dataset = read_files([path], options=ReadOptions(pollutant))
        except AirmendError as error:
            log.warning("a file gave no readings", extra={"cause": str(error).replace(folder, "")})
            return [], []
        batches = list(dataset.batches())
    for refusal in dataset.summary.refusals():
        log.warning(refusal.replace(folder, ""))
    return dataset.stations, batches


class AirNow:
    def __init__(self, client: Client, pollutant: Pollutant, box: Box | None, history_s: float) -> None:
        self._client, self._pollutant, self._box = client, pollutant, box
        self._since = client.clock.now() - max(history_s, YOUNG_S)
        self._files: dict[int, File] = {}  # by hour
        self._has_found_any = False

    def _take(self, hour: int, name: str, body: bytes, published: Published) -> Iterator[Items]:
        lines, is_whole = _whole_lines(body)
        stations, batches = _read(name, lines, self._pollutant)
        for batch in batches:
            wanted = ~np.isnan(batch.value) & (self._box.holds(batch.latitude, batch.longitude) if self._box else True)
            inside = set(batch.station[wanted])
            yield [station for station in stations if station.id in inside]
            yield batch.select(wanted)
        # A row that the reader refuses still has its value, so the cells themselves say what is gone.
        column = COLUMNS[self._pollutant.name]
        rows = [(row.get("AQSID"), row.get(column)) for row in csv.DictReader(lines if batches else [])]
        with_values = {site for site, value in rows if value}
        file = self._files[hour]
        file.latest = Extent(len(rows), len(with_values), frozenset(site for site, _ in rows[-2:] if site))
        file.fullest = max(file.fullest, file.latest)
        file.lacks = frozenset(published.at(hour) - with_values if is_whole else ())

    def _retractions(self) -> Readings:
        """After a restart, a file's earlier versions are unknown, so it is also held against the hours beside it."""
        rows = []
        for hour, file in self._files.items():
            around = (self._files[near].fullest for near in (hour - HOUR_S, hour, hour + HOUR_S) if near in self._files)
            if file.lacks and any(map(file.latest.falls_short_of, around)):
                details = {"hour": f"{datetime.fromtimestamp(hour, UTC):%Y-%m-%dT%H:%MZ}", "sites": len(file.lacks)}
                log.warning("a file looks incomplete, so the values that it lacks are kept", extra=details)
            else:
                rows += [retraction(site, hour) for site in sorted(file.lacks)]
            file.lacks = frozenset()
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
        yield self._retractions()
        self._since = max(self._since, now - LATE_S)
        self._files = {hour: file for hour, file in self._files.items() if hour + HOUR_S > self._since}
