"""All that alerts, daily means, the metrics and the status page ask of the engine. Nothing here changes it."""

import numpy as np

from airmend.engine.batches import BLANK, CELL, FOREVER, HOUR_S, NEVER, Stage, Station, Status, as_bytes
from airmend.engine.engine import Engine
from airmend.engine.quality import lone_leaps
from airmend.engine.self_scoring import Score
from airmend.engine.stations import standard_offset_hours
from airmend.engine.window import WINDOW_HOURS, split_key
from airmend_models.arrays import Array

# The engine's NEVER, for columns that keep hours in 32 bits.
LONG_AGO = -(2**30)
_COLUMNS_BACK = (np.arange(WINDOW_HOURS)[:, None] - np.arange(WINDOW_HOURS)) % WINDOW_HOURS


def _read_only(column: Array) -> Array:
    view = column.view()
    view.flags.writeable = False
    return view


class _StationColumn:
    """The column of the engine's stations that has this attribute's name, as an array that refuses writes."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, view: "EngineView", _owner: type) -> Array:
        return _read_only(getattr(view._engine.state.stations, self._name))


class EngineView:
    ids = _StationColumn()
    latitude = _StationColumn()
    longitude = _StationColumn()
    midnight = _StationColumn()
    lead_min = _StationColumn()
    muted = _StationColumn()
    alerts = _StationColumn()
    latest = _StationColumn()

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.shard, self.shards = engine.state.shard, engine.state.shards
        self.model, self.pollutant = engine.profile.version, engine.state.pollutant
        self.checks, self.grace_s = engine.settings.checks, engine.settings.grace_s

    # The clock

    @property
    def closed(self) -> int:
        """The last closed hour, or NEVER."""
        return self._engine.state.window.closed

    @property
    def oldest(self) -> int:
        """The first hour that is still in the window."""
        return self._engine.state.window.oldest

    @property
    def seen(self) -> int:
        """The newest hour that the feed as a whole has reached, or NEVER."""
        return self._engine.clock.seen

    @property
    def live(self) -> bool:
        return self._engine.clock.live

    def score(self, stage: Stage, *, virtual: bool = False) -> Score:
        return self._engine.self_scoring.score(stage, virtual=virtual)

    # The stations

    def slot_of(self, station: str) -> int | None:
        return self._engine.state.stations.slots.get(station)

    def description(self, station: str) -> Station | None:
        """What has been said of a station, whether or not it has a slot. Its states and moves are left out."""
        return self._engine.state.stations.described.get(station)

    def names(self, slots: Array) -> list[str | None]:
        descriptions = map(self._engine.state.stations.described.get, self.ids[slots].tolist())
        return [known.name if known else None for known in descriptions]

    @property
    def virtual(self) -> Array:
        """Which stations are places with no monitor."""
        virtual = self._engine.state.stations.virtual
        if len(slots := np.flatnonzero(virtual & (self.latest > self.closed))):
            virtual[slots] = self.newest_reading(slots) == LONG_AGO
        return virtual

    def never_heard(self, slots: Array) -> Array:
        """Which stations have yet to measure anything, and are not virtual."""
        stations = self._engine.state.stations
        unheard: Array = (self.newest_reading(slots) == LONG_AGO) & ~stations.virtual[slots]
        rows = np.flatnonzero(unheard)
        unheard[rows] = [stations.life_of(station).recorded == NEVER for station in self.ids[slots[rows]]]
        return unheard

    def awaited(self) -> list[Station]:
        """This shard's stations that are listed but have never reported, apart from virtual and retired ones."""
        state, stations = self._engine.state, self._engine.state.stations
        ids = np.array([station for station in stations.described if station not in stations.slots], object)
        lives = ((station, stations.life_of(station)) for station in ids[state.owns_ids(ids)])
        return [
            stations.described[station]
            for station, life in lives
            if life.awaited and life.recorded == NEVER and not stations.was_listed_virtual(station)
        ]

    @property
    def day_end(self) -> Array:
        """The last hour of each station's last closed day."""
        return _read_only(self._engine.days.end)

    def owns(self, slots: Array) -> Array:
        return self._engine.state.owns(slots)

    def owned(self) -> Array:
        """The slots of the stations for which this shard publishes."""
        return np.flatnonzero((self._engine.state.stations.key >= 0) & self._engine.state.owns(slice(None)))

    def expected(self) -> Array:
        """The slots of the stations, of every shard, that should have reported the last closed hour."""
        stations = self._engine.state.stations
        return np.flatnonzero(
            (stations.until >= self.closed) & (stations.until > stations.retired_at) & ~stations.virtual
        )

    def is_active(self, slots: Array) -> Array:
        """False for stations that are retired, and for free slots."""
        stations, closed = self._engine.state.stations, self.closed
        retired_at, until = stations.retired_at[slots], stations.until[slots]
        owed = ((until >= closed) & (until > retired_at)) | stations.stays_virtual(closed + 1)[slots]
        active: Array = owed | (stations.latest[slots] > np.maximum(retired_at, closed))
        return active

    def neighbours(self, slot: int, most: int) -> tuple[Array, Array]:
        """The slots of the nearest stations, and how many km away they are."""
        network = self._engine.network()
        nearby = network.neighbours[slot, :most].astype(int)
        return nearby[nearby >= 0], network.km[slot, :most][nearby >= 0]

    def utc_offset_hours(self, slots: Array) -> Array:
        """Of local standard time."""
        offset = (12 - self.midnight[slots]) % 24 - 12
        # Around the date line one midnight starts two different dates.
        for row in np.flatnonzero(offset <= -10).tolist():
            known = self.description(self.ids[slots[row]])
            zone = known and known.timezone
            ahead = standard_offset_hours(zone, 2025) > 0 if zone else self.longitude[slots[row]] > 0
            offset[row] += 24 * ahead
        return offset

    # Their hours

    def start_s(self, slots: Array, hour: Array) -> Array:
        """When these hours began at these stations, in seconds since 1970."""
        return hour.astype(np.int64) * HOUR_S - self.lead_min[slots].astype(np.int64) * 60

    def awaits_fill(self, slots: Array) -> Array:
        return np.isin(slots, split_key(self._engine.hours.fills_due)[0])

    def last_heard(self, slots: Array) -> Array:
        """The last closed hour in which each active station measured something, or LONG_AGO."""
        stations = self._engine.state.stations
        heard = np.maximum(stations.until[slots] - stations.retire_hours, LONG_AGO)
        return np.where(stations.monitored_from[slots] == FOREVER, LONG_AGO, heard)

    def newest_reading(self, slots: Array) -> Array:
        """As `last_heard`, but the hour may still be open."""
        hour, latest = self.last_heard(slots), self.latest[slots]
        if len(ahead := np.flatnonzero(latest > self.closed)):
            ahead = ahead[is_reading(self._engine.state.window.read(slots[ahead], latest[ahead]))]
            hour[ahead] = latest[ahead]
        return hour

    def checked_until(self, slots: Array) -> Array:
        """The hour up to which the checks have seen each station's readings."""
        return np.minimum(self._engine.state.stations.changed_from[slots] - 1, self.closed)

    def lone_leaps(self, slots: Array, hour: Array) -> Array:
        """Which of these readings, checked or not, are leaps that no station nearby has made too."""
        return lone_leaps(self._engine.state.window, self._engine.network(), slots, hour)

    def cells_at(self, slots: Array, hour: Array) -> Array:
        return self.cells_back_from(slots, hour, 1)[:, 0]

    def cells_back_from(self, slots: Array, hour: Array, count: int) -> Array:
        """Cells as (slots, count), newest first. Those that have left the window are blank."""
        window = self._engine.state.window
        columns = _COLUMNS_BACK[hour % WINDOW_HOURS, :count]
        cells = as_bytes(window.cells).take(columns + slots[:, None] * WINDOW_HOURS)
        if (ahead := hour.max(initial=window.closed) - window.closed) > 0:
            row, back = np.nonzero(hour[:, None] - window.closed > np.arange(min(ahead, count)))
            cells[row, back] = as_bytes(window.read(slots[row], hour[row] - back))
        if len(rows := np.flatnonzero(hour - count < window.oldest)):
            row, back = np.nonzero(hour[rows, None] - np.arange(count) < window.oldest)
            cells[rows[row], back] = as_bytes(BLANK)
        return cells.view(CELL)

    def last_reading(self, slots: Array, hour: Array) -> Array:
        """The cell of each station's last reading up to this hour, flagged or not. Blank if the window has none."""
        cells = self.cells_at(slots, hour)
        if len(rows := np.flatnonzero(~is_reading(cells))):
            earlier = self.cells_back_from(slots[rows], hour[rows], WINDOW_HOURS)
            last = earlier[np.arange(len(rows)), is_reading(earlier).argmax(axis=1)]
            cells[rows] = np.where(is_reading(last), last, BLANK)
        return cells


def is_reading(cells: Array) -> Array:
    return cells["status"] == Status.OBSERVED.value


def is_doubted(cells: Array) -> Array:
    """Readings that the checks have flagged."""
    return is_reading(cells) & (cells["flags"] > 0)


def trusted(cells: Array) -> Array:
    """Readings and fills, with NaN for readings that the checks doubt."""
    return np.where(is_doubted(cells), np.nan, cells["value"])
