"""What is measured. Everything that depends on the kind or the unit of a reading comes from its `Pollutant`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airmend_models.arrays import Array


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

    # The learned profile works in z = sqrt(value + sqrt_shift), and the paper profile's LSTM in log(value + log_shift).
    # Their weights were fitted with these shifts.
    sqrt_shift: float
    log_shift: float

    # The quality checks compare ratios of value + ratio_offset, so that the noise of clean air counts for little.
    ratio_offset: float
    # A common top of an instrument's range, at which faulty ones often rest. It does not include `ratio_offset`.
    saturated: float

    def plausible(self, values: "Array") -> "Array":
        """False for nulls, sentinels and impossible values, which are gaps and not observations."""
        return (values >= self.lowest) & (values <= self.highest)


PM25 = Pollutant(
    name="pm25",
    label="PM2.5",
    unit="µg/m³",
    decimals=1,
    lowest=-50.0,  # instruments read a little below zero in clean air; the sentinel -99 lies outside
    highest=9000.0,  # and so does 9999
    sqrt_shift=5.0,
    log_shift=10.0,
    ratio_offset=15.0,
    saturated=500.0,
)
