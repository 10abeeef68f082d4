"""A made-up monitoring network whose truth is known, for the demo, tests and benchmarks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Station
from airmend_models.arrays import Array
from airmend_models.outages import BLACKOUTS, LOST_HOURS, STATION_OUTAGES, OutageKind, load_for
from airmend_models.pollutants import POLLUTANTS

FIRST_HOUR = 482_136  # 2025-01-01T00:00Z
KM_PER_DEGREE = 111.2
CITY_SPACING_KM = 90
WAVES = 12
# The share of station outages in which all instruments are down. In the rest, only one is.
POWER_CUTS = 0.4
Hour = tuple[Array, Array]  # what each station's instrument read, and whether it reported


class Period(NamedTuple):
    """Some consecutive hours of a network."""

    ids: Array  # str objects
    first_hour: int  # hours since 1970
    truth: Array  # (stations, hours): what each monitor read, whether or not it reported
    reported: Array  # bool (stations, hours)
    others: Mapping[str, "Period"] = {}  # the same hours of the stations' other instruments, by pollutant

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


class Air(NamedTuple):
    """One hour at each station."""

    fine: Array  # PM2.5, as a perfect instrument would read it
    stagnation: Array  # the log of how much more than usual of any emission stays near the ground
    traffic: Array  # the PM2.5 that comes from the nearest road
    clock: Array  # the local hour of the day


class OtherInstruments:
    """PM10 and the gases, which share PM2.5's weather, sources and power supply, and have faults of their own."""

    def __init__(self, rng: np.random.Generator, names: Sequence[str], place_km: Array, load: float) -> None:
        stations = len(place_km)
        self._rng, self._names, self._power_cut = rng, names, np.zeros(stations, bool)
        self._dust, self._industry = Field(rng, place_km, 700, 40), Field(rng, place_km, 60, 6)
        self._sunshine, self._sources = Field(rng, place_km, 900, 48), Drift(rng, 5 * stations, 4)
        self._siting = rng.normal(0, 0.15, (5, stations))
        self._faults = OngoingOutages(rng, 5 * stations, STATION_OUTAGES, 0.4 * load)

    def step(self, age: int, air: Air, unheard: Array, pm25_down: Array) -> dict[str, Hour]:
        """The next hour, by pollutant. No instrument of an `unheard` station reports."""
        coarse, nitrogen, ozone, sulphur, carbon = np.exp(self._siting + 0.15 * self._sources.step().reshape(5, -1))
        trapped, afternoon = np.exp(air.stagnation), np.maximum(np.cos((air.clock - 15) * np.pi / 12), 0)
        no2 = nitrogen * (14 * trapped + 4 * air.traffic)
        background_o3 = 45 + 55 * afternoon * np.exp(0.3 * self._sunshine.step(age))
        levels = {
            "pm10": 1.15 * air.fine + 6 * coarse * np.exp(0.6 * self._dust.step(age)),
            "no2": no2,
            "o3": ozone * background_o3 * np.exp(-no2 / 80),  # traffic's nitric oxide consumes it
            "so2": 3 * sulphur * trapped**0.5 * np.exp(0.5 * self._industry.step(age)),
            "co": carbon * (0.15 + 0.01 * air.fine + 0.02 * air.traffic),
        }
        noise = 1 + 0.03 * self._rng.standard_normal((5, len(unheard)))
        self._power_cut = np.where(pm25_down, self._power_cut, self._rng.random(len(unheard)) < POWER_CUTS)
        lost = unheard | (pm25_down & self._power_cut) | self._faults.step().reshape(5, -1)
        return {
            name: ((level * noise[at]).round(POLLUTANTS[name].decimals), ~lost[at] | (age == 0))
            for at, (name, level) in enumerate(levels.items())
            if name in self._names
        }


class SimulatedNetwork:
    """Stations in cities, with weather, smoke, rush hours and outages. The same seed gives the same hours however
    they are asked for. Every station reports the first hour; about `missing` of the rest is lost.

    It measures PM2.5, and also the pollutants that are named in `others`. Those change nothing about its PM2.5.
    """

    def __init__(
        self,
        stations: int = 36,
        seed: int = 0,
        *,
        first_hour: int = FIRST_HOUR,
        missing: float = 0.1,
        city_size: int = 36,
        others: Sequence[str] = (),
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
        self.virtual: dict[int, str] = {}  # their names, by row
        self._others = OtherInstruments(rng.spawn(1)[0], others, place_km, load) if others else None

    def stations(self) -> list[Station]:
        stations = list(map(Station, self.ids, self.latitude.tolist(), self.longitude.tolist()))
        for row, name in self.virtual.items():
            stations[row] = replace(stations[row], state="virtual", name=name)
        return stations

    def make_virtual(self, kind: str, station: str, name: str) -> None:
        """Takes the monitors away from the first station of a kind, such as "urban", and renames the place."""
        row = next(row for row, old in enumerate(self.ids) if old.startswith(kind))
        self.ids[row], self.virtual[row] = station, name

    def take(self, hours: int) -> Period:
        """The next hours."""
        first, self.next_hour = self.next_hour, self.next_hour + hours
        pm25, others = zip(*map(self._hour, range(first, self.next_hour)), strict=True)

        def period(hours: Sequence[Hour]) -> Period:
            truth, reported = (np.array(each).T for each in zip(*hours, strict=True))
            reported[list(self.virtual)] = False
            return Period(self.ids, first, truth, reported)

        return period(pm25)._replace(others={name: period([hour[name] for hour in others]) for name in others[0]})

    def periods(self, hours: int, at_a_time: int = 24) -> Iterator[Period]:
        """The next hours in pieces, so that a year of a large network fits in memory."""
        for done in range(0, hours, at_a_time):
            yield self.take(min(at_a_time, hours - done))

    def _hour(self, hour: int) -> tuple[Hour, dict[str, Hour]]:
        """Of PM2.5, and of the others."""
        age, clock, local = hour - self.first_hour, np.arange(24), (hour + self._utc_offset) % 24
        still_night = 0.2 * np.cos((clock - 2) * 2 * np.pi / 24)
        rush_hours = 0.2 + np.exp(-(((clock - 8) / 2) ** 2)) + 0.8 * np.exp(-(((clock - 18) / 2.5) ** 2))
        log_air = self._level + still_night[local] + 0.5 * self._weather.step(age) + 0.15 * self._haze.step(age)
        log_air += 0.12 * self._city_air.step()[self._city] + 0.08 * self._street_air.step()
        smoke, traffic = 1.2 * np.maximum(self._smoke.step(age) - 1, 0), self._traffic * rush_hours[local]
        fine = np.exp(np.minimum(log_air + smoke, 6.4)) + traffic
        measured = fine + (0.6 + 0.03 * fine) * self._rng.standard_normal(len(fine))
        dropped, down, blackout = self._dropouts.step(), self._outages.step(), self._blackouts.step()
        pm25 = np.maximum(measured, 0).round(1), ~(dropped | down | blackout) | (age == 0)
        air = Air(fine, 0.7 * (log_air - self._level), traffic, local)
        return pm25, self._others.step(age, air, dropped | blackout, down) if self._others else {}
