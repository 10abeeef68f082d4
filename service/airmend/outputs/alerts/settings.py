"""The air quality scales, and what a user can choose about alerts."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from airmend_models.errors import AirmendError


class Scale(NamedTuple):
    name: str
    average: Literal["nowcast", "hour", "24h"]  # what the bands apply to
    bands: tuple[str, ...]
    bounds: tuple[float, ...]  # the highest µg/m³ of each band but the last
    first_alerting: int  # the first band that warns of harm
    index_at: tuple[tuple[float, int], ...] = ()  # the index at the top of each of its straight pieces
    open_ended: bool = False  # the index goes on rising past its last piece


SCALES = {
    "us": Scale(
        "us",
        "nowcast",
        ("good", "moderate", "unhealthy-for-sensitive-groups", "unhealthy", "very-unhealthy", "hazardous"),
        (9.0, 35.4, 55.4, 125.4, 225.4),
        2,
        ((9.0, 50), (35.4, 100), (55.4, 150), (125.4, 200), (225.4, 300), (325.4, 500)),
        open_ended=True,
    ),
    "eea": Scale(
        "eea", "hour", ("good", "fair", "moderate", "poor", "very-poor", "extremely-poor"), (5, 15, 50, 90, 140), 3
    ),
    "india": Scale(
        "india",
        "24h",
        ("good", "satisfactory", "moderate", "poor", "very-poor", "severe"),
        (30, 60, 90, 120, 250),
        2,
        ((30, 50), (60, 100), (90, 200), (120, 300), (250, 400), (380, 500)),
    ),
    "china": Scale(
        "china",
        "hour",
        ("excellent", "good", "lightly-polluted", "moderately-polluted", "heavily-polluted", "severely-polluted"),
        (35, 60, 115, 150, 250),
        2,
        ((35, 50), (60, 100), (115, 150), (150, 200), (250, 300), (350, 400), (500, 500)),
    ),
}
MAX_THRESHOLDS = 8


@dataclass(frozen=True)
class AlertSettings:
    scale: str = "us"
    from_band: str | None = None  # the lowest band that raises an alert
    thresholds: tuple[float, ...] = ()  # in µg/m³ for the hour; they take the place of the scale
    max_age_h: float | None = None  # None follows the feed's own delay
    silent_after_h: int = 3

    def __post_init__(self) -> None:
        if len(set(self.thresholds)) > MAX_THRESHOLDS:
            raise AirmendError(f"--alert-threshold can be given at most {MAX_THRESHOLDS} times")
        self.chosen_scale()

    def chosen_scale(self) -> Scale:
        scale = SCALES[self.scale]
        if self.thresholds:
            bounds = tuple(sorted(set(self.thresholds)))
            bands = (f"up-to-{bounds[0]:g}", *(f"above-{bound:g}" for bound in bounds))
            scale = Scale("thresholds", "hour", bands, bounds, 1)
        if self.from_band is None:
            return scale
        band = "-".join(self.from_band.lower().replace("_", " ").split())
        if band not in scale.bands[1:]:
            raise AirmendError(f"--alert-from must be one of {', '.join(scale.bands[1:])}, not {self.from_band!r}")
        return scale._replace(first_alerting=scale.bands.index(band))
