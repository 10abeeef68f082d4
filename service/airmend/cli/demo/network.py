"""A made-up monitoring network whose truth is known, for the demo, tests and benchmarks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend_models.arrays import Array
from airmend_models.outages import BLACKOUTS, LOST_HOURS, STATION_OUTAGES, OutageKind, load_for

FIRST_HOUR = 482_136  # 2025-01-01T00:00Z
KM_PER_DEGREE = 111.2
CITY_SPACING_KM = 90
WAVES = 12


class Period(NamedTuple):
    """Some consecutive hours of a network."""

    ids: Array  # str objects
    first_hour: int  # hours since 1970
    truth: Array  # (stations, hours): what each monitor read, whether or not it reported
    reported: Array  # bool (stations, hours)

    def readings(self) -> Readings:
        """What was reported, in time order. Positions come from the stations' descriptions."""
        hour, station = np.nonzero(self.reported.T)
        nowhere = np.full(len(hour), np.nan)
        time = (self.first_hour + hour) * HOUR_S
        return Readings(self.ids[station], time, self.truth[station, hour], np.ones(len(hour), bool), nowhere, nowhere)


class Drift:
    """Values of unit variance that wander, forgetting where they were over `memory_h` hours."""

    def __init__(self, rng: np.random.Generator, size: int, memory_h: float) -> None:
        self._rng, self._kept = rng, np.exp(-1 / memory_h)
        self._now = rng.standard_normal(size)

    def step(self) -> Array:
        self._now = self._kept * self._now + np.sqrt(1 - self._kept**2) * self._rng.standard_normal(len(self._now))
        return self._now


class Field:
    """A smooth pattern of unit variance, made of waves about `size_km` long that a west wind carries along."""

    def __init__(self, rng: np.random.Generator, place_km: Array, size_km: float, memory_h: float) -> None:
        wavenumber = rng.standard_normal((2, WAVES)) * 2 * np.pi / size_km
        self._at_station = np.exp(1j * place_km @ wavenumber).astype(np.complex64).view(np.float32) / WAVES**0.5
        self._turn = np.array([7.0, 2.0]) @ wavenumber  # the wind in km/h, as radians an hour
        self._strength = Drift(rng, 2 * WAVES, memory_h)

    def step(self, hour: int) -> Array:
        waves = self._strength.step().view(complex) * np.exp(1j * self._turn * hour)
        return np.einsum("sw,w->s", self._at_station, waves.view(float).astype(np.float32))


class OngoingOutages:
    """Outages of one kind that cover `load` of the time, drawn an hour at a time."""

    def __init__(self, rng: np.random.Generator, size: int, kind: OutageKind, load: float) -> None:
        self._rng, self._kind, self._rate = rng, kind, kind.rate_for(load)
        self._hours_left = np.zeros(size, int)
        for _ in range(kind.longest_hours):  # so that the first day has its share
            self.step()

    def step(self) -> Array:
        """Who is out in the next hour."""
        self._hours_left -= 1
        new = self._kind.draw(self._rate, (len(self._hours_left), 1), self._rng)
        np.maximum.at(self._hours_left, new.station, new.length)
        return self._hours_left > 0


class SimulatedNetwork:
    """Stations in cities, with weather, smoke, rush hours and outages. The same seed gives the same hours however
    they are asked for. Every station reports the first hour; about `missing` of the rest is lost."""

    def __init__(
        self,
        stations: int = 36,
        seed: int = 0,
        *,
        first_hour: int = FIRST_HOUR,
        missing: float = 0.1,
        city_size: int = 36,
    ) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self.first_hour = self.next_hour = first_hour
        cities = -(-stations // city_size)
        side = int(np.ceil(cities**0.5))
        grid = np.stack(np.divmod(np.arange(cities), side)[::-1], axis=1) - (side - 1) / 2
        centres = (grid + rng.uniform(-0.3, 0.3, grid.shape)) * min(CITY_SPACING_KM, 7000 / side)
        self._city = np.arange(stations) // city_size
        from_centre = rng.standard_normal((stations, 2)) * rng.uniform(3, 16, (stations, 1))
        place_km = centres[self._city] + from_centre
        self.latitude = (42 + place_km[:, 1] / KM_PER_DEGREE).round(5)
        self.longitude = (10 + place_km[:, 0] / KM_PER_DEGREE / np.cos(np.radians(self.latitude))).round(5)

        roadside = rng.random(stations) < 0.2
        kinds = np.where(roadside, "road", np.where(np.hypot(*from_centre.T) < 15, "urban", "suburb"))
        self.ids = np.array([f"{kind}-{number:02}" for number, kind in enumerate(kinds, 1)], object)
        downtown = 0.25 * np.exp(-np.hypot(*from_centre.T) / 12)
        self._level = 2.55 + rng.normal(0, 0.2, cities)[self._city] + downtown + rng.normal(0, 0.12, stations)
        self._traffic = np.where(roadside, rng.uniform(5, 14, stations), rng.uniform(0, 2, stations))
        self._utc_offset = np.round(self.longitude / 15).astype(int)

        self._weather, self._haze = Field(rng, place_km, 900, 60), Field(rng, place_km, 120, 10)
        self._smoke = Field(rng, place_km, 500, 120)
        self._city_air, self._street_air = Drift(rng, cities, 8), Drift(rng, stations, 5)
        load = load_for(missing)
        self._dropouts = OngoingOutages(rng, stations, LOST_HOURS, 0.26 * load)
        self._outages = OngoingOutages(rng, stations, STATION_OUTAGES, 0.65 * load)
        self._blackouts = OngoingOutages(rng, 1, BLACKOUTS, 0.09 * load)

    def stations(self) -> list[Station]:
        return list(map(Station, self.ids, self.latitude.tolist(), self.longitude.tolist()))

    def take(self, hours: int) -> Period:
        """The next hours."""
        truth, reported = zip(*(self._hour(self.next_hour + ahead) for ahead in range(hours)), strict=True)
        self.next_hour += hours
        return Period(self.ids, self.next_hour - hours, np.array(truth).T, np.array(reported).T)

    def periods(self, hours: int, at_a_time: int = 24) -> Iterator[Period]:
        """The next hours in pieces, so that a year of a large network fits in memory."""
        for done in range(0, hours, at_a_time):
            yield self.take(min(at_a_time, hours - done))

    def _hour(self, hour: int) -> tuple[Array, Array]:
        age, clock, local = hour - self.first_hour, np.arange(24), (hour + self._utc_offset) % 24
        still_night = 0.2 * np.cos((clock - 2) * 2 * np.pi / 24)
        rush_hours = 0.2 + np.exp(-(((clock - 8) / 2) ** 2)) + 0.8 * np.exp(-(((clock - 18) / 2.5) ** 2))
        log_air = self._level + still_night[local] + 0.5 * self._weather.step(age) + 0.15 * self._haze.step(age)
        log_air += 0.12 * self._city_air.step()[self._city] + 0.08 * self._street_air.step()
        log_air += 1.2 * np.maximum(self._smoke.step(age) - 1, 0)
        air = np.exp(np.minimum(log_air, 6.4)) + self._traffic * rush_hours[local]
        measured = air + (0.6 + 0.03 * air) * self._rng.standard_normal(len(air))
        lost = self._dropouts.step() | self._outages.step() | self._blackouts.step()
        return np.maximum(measured, 0).round(1), ~lost | (age == 0)
