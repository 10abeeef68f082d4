"""What a user can choose about alerts."""

from dataclasses import dataclass

from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant, Scale

MAX_THRESHOLDS = 8


@dataclass(frozen=True)
class AlertSettings:
    scale: str | None = None  # None is the pollutant's first
    from_band: str | None = None  # the lowest band that raises an alert
    thresholds: tuple[float, ...] = ()  # for the hour's value; they take the place of the scale
    max_age_h: float | None = None  # None follows the feed's own delay
    silent_after_h: int = 3

    def __post_init__(self) -> None:
        if len(set(self.thresholds)) > MAX_THRESHOLDS:
            raise AirmendError(f"--alert-threshold can be given at most {MAX_THRESHOLDS} times")

    def chosen_scale(self, pollutant: Pollutant) -> Scale:
        """Raises AirmendError if the pollutant has no such scale, or the scale no such band."""
        scale = _of_thresholds(self.thresholds) if self.thresholds else _named(self.scale, pollutant)
        if self.from_band is None:
            return scale
        band = "-".join(self.from_band.lower().replace("_", " ").split())
        if band not in scale.bands[1:]:
            raise AirmendError(f"--alert-from must be one of {', '.join(scale.bands[1:])}, not {self.from_band!r}")
        return scale._replace(first_alerting=scale.bands.index(band))


def _of_thresholds(thresholds: tuple[float, ...]) -> Scale:
    bounds = tuple(sorted(set(thresholds)))
    return Scale("thresholds", "hour", (f"up-to-{bounds[0]:g}", *(f"above-{bound:g}" for bound in bounds)), bounds, 1)


def _named(name: str | None, pollutant: Pollutant) -> Scale:
    if name is None:
        return pollutant.scales[0] if pollutant.scales else _of_thresholds((pollutant.exceedance,))
    for scale in pollutant.scales:
        if scale.name == name:
            return scale
    raise AirmendError(f"{pollutant.label} has no scale {name!r}: give another --alert-scale, or --alert-threshold")
