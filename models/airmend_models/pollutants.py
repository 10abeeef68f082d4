"""What is measured. Everything that depends on the kind or the unit of a reading comes from its `Pollutant`."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from airmend_models.arrays import Array


class Scale(NamedTuple):
    """An air quality index, as it applies to one pollutant."""

    name: str
    average: Literal["nowcast", "hour", "24h"]  # what the bands apply to
    bands: tuple[str, ...]
    bounds: tuple[float, ...]  # the highest concentration of each band but the last
    first_alerting: int  # the first band that warns of harm
    index_at: tuple[tuple[float, int], ...] = ()  # the index at the top of each of its straight pieces
    open_ended: bool = False  # the index goes on rising past its last piece
    step: float = 0.0  # if set, each piece starts this much, and one point, above the top of the last
    rounds_up: bool = False  # the index is rounded up, and not to the nearest point


@dataclass(frozen=True)
class Pollutant:
    """A measured quantity. Every concentration here is in its `unit`."""

    name: str  # the value's field in readings and records
    label: str  # as people write it
    unit: str
    decimals: int  # of a published estimate

    # Readings outside these limits are sentinels or faults, and count as gaps.
    lowest: float
    highest: float

    # The models see value * model_factor, which gives every pollutant about the range of PM2.5. Weights depend on it.
    model_factor: float

    # The quality checks compare ratios of value + ratio_offset, so that the noise of clean air counts for little.
    ratio_offset: float
    # A common top of an instrument's range, at which faulty ones often rest. It does not include `ratio_offset`.
    saturated: float

    # A backtest counts the hours that are put on the wrong side of `exceedance`, and gives its errors for each range
    # of concentrations, which is a name and the highest value in it.
    exceedance: float
    ranges: tuple[tuple[str, float], ...]
    daily_limit: float = math.inf  # a summary counts the days whose mean is above it
    # The first is the default for alerts. With none, an hour alerts when it is above `exceedance`.
    scales: tuple[Scale, ...] = ()

    local_peak: float = 0.0  # a source beside one station can raise a single hour so far, so that is no spike
    molar_mass: float | None = None  # of a gas, in g/mol, by which ppb and ppm are converted

    def __hash__(self) -> int:
        return hash(self.name)

    def plausible(self, values: "Array") -> "Array":
        """False for nulls, sentinels and impossible values, which are gaps and not observations."""
        return (values >= self.lowest) & (values <= self.highest)

    def digits(self, values: "Array") -> "Array":
        """Values in units of the last decimal that is published, for keeping as whole numbers: 12.4 is 124."""
        digits: Array = values * 10**self.decimals
        return digits


PM25 = Pollutant(
    name="pm25",
    label="PM2.5",
    unit="µg/m³",
    decimals=1,
    lowest=-50.0,  # instruments read a little below zero in clean air; the sentinel -99 lies outside
    highest=9000.0,  # and so does 9999
    model_factor=1.0,
    ratio_offset=15.0,
    saturated=500.0,
    exceedance=35.4,  # this and the ranges follow the bands of the US index
    ranges=(("up to 9", 9), ("9-35", 35.4), ("35-55", 55.4), ("55-125", 125.4), ("over 125", math.inf)),
    daily_limit=35.4,
    scales=(
        Scale(
            "us",
            "nowcast",
            ("good", "moderate", "unhealthy-for-sensitive-groups", "unhealthy", "very-unhealthy", "hazardous"),
            (9.0, 35.4, 55.4, 125.4, 225.4),
            2,
            ((9.0, 50), (35.4, 100), (55.4, 150), (125.4, 200), (225.4, 300), (325.4, 500)),
            open_ended=True,
            step=0.1,
        ),
        Scale(
            "eea", "hour", ("good", "fair", "moderate", "poor", "very-poor", "extremely-poor"), (5, 15, 50, 90, 140), 3
        ),
        Scale(
            "india",
            "24h",
            ("good", "satisfactory", "moderate", "poor", "very-poor", "severe"),
            (30, 60, 90, 120, 250),
            2,
            ((30, 50), (60, 100), (90, 200), (120, 300), (250, 400), (380, 500)),
        ),
        Scale(
            "china",
            "hour",
            ("excellent", "good", "lightly-polluted", "moderately-polluted", "heavily-polluted", "severely-polluted"),
            (35, 60, 115, 150, 250),
            2,
            ((35, 50), (60, 100), (115, 150), (150, 200), (250, 300), (350, 400), (500, 500)),
            rounds_up=True,
        ),
    ),
)


def _ranges(*bounds: float) -> tuple[tuple[str, float], ...]:
    between = [(f"{low:g}-{high:g}", high) for low, high in pairwise(bounds)]
    return (f"up to {bounds[0]:g}", bounds[0]), *between, (f"over {bounds[-1]:g}", math.inf)


# The ranges of the next four are the bands of the European index of 2024, with its two highest joined.
PM10 = Pollutant(
    name="pm10",
    label="PM10",
    unit="µg/m³",
    decimals=1,
    lowest=-50.0,
    highest=9990.0,  # dust storms drive monitors to the top of their range, at 9,985
    model_factor=0.6,
    ratio_offset=25.0,
    saturated=1000.0,
    exceedance=150.0,  # the US standard for a day. No agency sets one for an hour
    ranges=_ranges(15, 45, 120, 195),
    daily_limit=50.0,  # the EU's until 2030
    local_peak=200.0,  # dust from a road or a building site
)
NO2 = Pollutant(
    name="no2",
    label="NO2",
    unit="µg/m³",
    decimals=1,
    lowest=-50.0,
    highest=4000.0,  # the US index ends at about 3,850
    model_factor=1.0,
    ratio_offset=15.0,
    saturated=940.0,  # 500 ppb
    exceedance=200.0,  # the EU's limit value for an hour
    ranges=_ranges(10, 25, 60, 100),
    daily_limit=50.0,  # the EU's from 2030
    local_peak=250.0,  # traffic
    molar_mass=46.006,
)
O3 = Pollutant(
    name="o3",
    label="O3",
    unit="µg/m³",
    decimals=1,
    lowest=-50.0,
    highest=1500.0,  # the US index ends at about 1,200
    model_factor=0.6,
    ratio_offset=25.0,
    saturated=980.0,  # 500 ppb
    exceedance=180.0,  # the EU's information threshold for an hour
    ranges=_ranges(60, 100, 120, 160),
    daily_limit=100.0,  # the WHO's guideline for 8 hours. No agency sets one for a day
    molar_mass=47.998,
)
SO2 = Pollutant(
    name="so2",
    label="SO2",
    unit="µg/m³",
    decimals=1,
    lowest=-50.0,
    highest=9000.0,  # the plumes of smelters and volcanoes reach thousands
    model_factor=2.0,
    ratio_offset=15.0,
    saturated=1300.0,  # 500 ppb
    exceedance=350.0,  # the EU's limit value for an hour
    ranges=_ranges(20, 40, 125, 190),
    daily_limit=125.0,  # the EU's until 2030
    local_peak=500.0,  # a stack's plume
    molar_mass=64.064,
)
CO = Pollutant(
    name="co",
    label="CO",
    unit="mg/m³",
    decimals=2,
    lowest=-0.9,  # the sentinel -1 lies outside
    highest=90.0,  # and so does 99. The US index ends at about 58
    model_factor=40.0,
    ratio_offset=0.6,
    saturated=57.0,  # 50 ppm
    exceedance=10.0,  # the EU's limit value for 8 hours, and China's for one
    ranges=_ranges(0.5, 1, 2, 4),
    daily_limit=4.0,  # the EU's from 2030, and China's
    local_peak=4.0,  # traffic
    molar_mass=28.010,
)

POLLUTANTS = {pollutant.name: pollutant for pollutant in (PM25, PM10, NO2, O3, SO2, CO)}
# What the commands fill unless they are told otherwise.
DEFAULT_POLLUTANT = PM25
