"""What a user can choose about alerts."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from airmend.outputs.alerts.address import Address
from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant, Scale

MAX_THRESHOLDS = 8


@dataclass(frozen=True)
class AlertSettings:
    """For all the pollutants that are filled. `scale` and `from_band` apply only to one that has scales."""

    scale: str | None = None  # None is the pollutant's first
    from_band: str | None = None  # the lowest band that raises an alert
    # For the hour's value, by the pollutant's name. They take the place of its scale.
    thresholds: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    max_age_h: float | None = None  # None follows the feed's own delay
    silent_after_h: int = 3
    alertmanagers: tuple[Address, ...] = ()

    def __post_init__(self) -> None:
        if any(len(set(bounds)) > MAX_THRESHOLDS for bounds in self.thresholds.values()):
            raise AirmendError(f"--alert-threshold can be given at most {MAX_THRESHOLDS} times for a pollutant")

    def chosen_scale(self, pollutant: Pollutant) -> Scale:
        """Raises AirmendError if the pollutant has no such scale, or the scale no such band."""
        thresholds = self.thresholds.get(pollutant.name)
        if not pollutant.scales:
            return _of_thresholds(thresholds or (pollutant.exceedance,))
        scale = _of_thresholds(thresholds) if thresholds else _named(self.scale, pollutant)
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
        return pollutant.scales[0]
    for scale in pollutant.scales:
        if scale.name == name:
            return scale
    raise AirmendError(f"{pollutant.label} has no scale {name!r}: give another --alert-scale, or --alert-threshold")
