"""A dataset's last hours as a grid of stations and hours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from airmend.engine.batches import Readings, Station, hour_of, lead_min_of
from airmend.engine.engine import Engine
from airmend.engine.stations import Stations
from airmend.inputs.dataset import Dataset
from airmend_models.arrays import Array, Companions, Network
from airmend_models.paper import Paper
from airmend_models.profiles import load_profile
from airmend_models.spatial import nearest

# Bounds the baselines' neighbour lists. Only a network of over 15,000 stations gets shorter ones than `paper` has.
MOST_NEIGHBOUR_PAIRS = 16_000_000


@dataclass(frozen=True)
class History:
    descriptions: list[Station]  # the station list, in which no station is virtual: one has nothing to score
    stations: Stations  # a station's slot is its row
    first_hour: int  # of column 0, in hours since 1970
    network: Network  # the measurements: no sentinel, retraction or muted reading

    def cells(self, ids: Array, time: Array) -> tuple[Array, Array, Array]:
        """The row and column of each station and time, and whether the grid has them."""
        row, column = self.stations.find(ids), hour_of(time) - self.first_hour
        return row, column, (row >= 0) & (column >= 0) & (column < self.network.values.shape[1])


def _measurements(dataset: Dataset, first: int, last: int) -> Iterator[Readings]:
    """The plausible readings and the retractions of these hours."""
    for batch in dataset.batches():
        hour = hour_of(batch.time)
        yield batch.select((hour >= first) & (hour <= last) & (dataset.pollutant.plausible(batch.value) | ~batch.valid))


def _values(batch: Readings, row: Array, stations: Stations) -> Array:
    usable = batch.valid & ~stations.muted_in(row, hour_of(batch.time))
    return np.where(usable, batch.value, np.nan).astype(np.float32)


def _read_companions(dataset: Dataset, stations: Stations, first: int, last: int) -> Companions | None:
    if not dataset.companions:
        return None
    grid = np.full((len(stations), len(dataset.companions), last - first + 1), np.nan, np.float32)
    for layer, companion in enumerate(dataset.companions.values()):
        for batch in _measurements(companion, first, last):
            row = stations.find(batch.station)
            batch, row = batch.select(row >= 0), row[row >= 0]
            grid[row, layer, hour_of(batch.time) - first] = _values(batch, row, stations)
    return Companions(tuple(dataset.companions), grid)


def read_history(dataset: Dataset, hours: int) -> History:
    """The last `hours` hours, or all if there are fewer."""
    last = hour_of(dataset.last_time)
    first = last - hours + 1
    engine = Engine(load_profile("paper"))  # only to read the station list as the trial's will
    descriptions = [replace(one, state=None) if one.state == "virtual" else one for one in dataset.stations]
    engine.describe(descriptions)
    stations, pieces = engine.state.stations, []
    for batch in _measurements(dataset, first, last):
        row = stations.find(batch.station)
        if (new := row < 0).any():
            times = dict(zip(batch.station[new], batch.time[new], strict=True))
            stations.enrol(
                np.array(list(times), object), np.full(len(times), first), lead_min_of(np.array([*times.values()]))
            )
            row[new] = stations.find(batch.station[new])
            batch, row = batch.select(row >= 0), row[row >= 0]  # past the limit, as the engine will report
        placed = np.isfinite(batch.latitude)
        stations.latitude[row[placed]] = batch.latitude[placed]
        stations.longitude[row[placed]] = batch.longitude[placed]
        pieces.append((row.astype(np.int32), hour_of(batch.time).astype(np.int32), _values(batch, row, stations)))
    first = min((int(hour[0]) for _, hour, _ in pieces if len(hour)), default=last)
    grid = np.full((len(stations), last - first + 1), np.nan, np.float32)
    for row, hour, values in pieces:
        grid[row, hour - first] = values
    for slot in range(len(stations)):
        if stations.has_events[slot] and (place := stations.timeline(stations.ids[slot]).at(last).place):
            stations.latitude[slot], stations.longitude[slot] = place
        stations.set_midnight(slot, first)
    limit = min(Paper.max_neighbours, MOST_NEIGHBOUR_PAIRS // max(len(stations), 1))
    position, midnight = (stations.latitude, stations.longitude), (stations.midnight - first) % 24
    companions = _read_companions(dataset, stations, first, last)
    network = Network(grid, *nearest(*position, limit), *position, midnight, dataset.pollutant, companions)
    return History(descriptions, stations, first, network)
