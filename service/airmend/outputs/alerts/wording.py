"""What an alert says, and how sure it is."""

import numpy as np

from airmend.engine.view import EngineView
from airmend.outputs.alerts.evidence import Evidence, chance_above, interval
from airmend.outputs.alerts.indices import band_of, index_of
from airmend_models.arrays import Array
from airmend_models.pollutants import Scale

AVERAGE_NAMES = {"nowcast": "NowCast", "hour": "hourly value", "24h": "24 h mean"}
ENDINGS = {
    "cleared": "Cleared",
    "withdrawn": "The reading behind it was withdrawn",
    "no_data": "There is nothing left to estimate from",
    "muted": "The station was muted",
    "retired": "The station was retired",
    "settings": "The alert settings changed",
    "disabled": "The station's alerts were turned off",
}
VIRTUAL = "Virtual station, with no monitor. "
MONITOR_HEADLINES = {
    "silent": "Silent for {hours} h",
    "stuck": "Repeats the same value",
    "miscalibrated": "Its gain or offset has changed",
    "unconfirmed": "An unconfirmed leap, then silence",
}


def monitor_summary(kind: str, reason: str | None, reading: float | None, hours: int, unit: str) -> str:
    headline = f"No longer {kind}: {reason}" if reason else MONITOR_HEADLINES[kind].format(hours=hours)
    return headline if reading is None else f"{headline}; last read {reading:g} {unit}"


def outage_summary(silent: int, reason: str | None) -> str:
    return f"The outage is over; still silent: {silent:,}" if reason else f"{silent:,} stations are silent"


def describe(
    view: EngineView, scale: Scale, slots: Array, evidence: Evidence, measured: Array, level: Array, reasons: list
) -> dict[str, list]:
    """The details of air quality alerts whose stations are now held at `level`."""
    average, actual = evidence.average, band_of(scale, evidence.average)
    band = np.where(level, level, actual)
    confidence, lower, upper = _uncertainty(view, scale, slots, evidence, measured, level)
    # A band is held for a while after the average has left it, and the average's index would contradict it.
    index = np.where(band == actual, index_of(scale, average), np.nan)
    numbers = {"confidence": confidence, "value": average, "lower": lower, "upper": upper, "index": index}
    details = {name: np.where(np.isnan(each), np.array(None), each).tolist() for name, each in numbers.items()}
    details["band"] = np.array([*scale.bands, None])[band].tolist()
    details["basis"] = np.array(["estimated", "measured", None])[np.where(band < 0, 2, measured)].tolist()
    easing = ((actual >= 0) & (actual < level)).tolist()
    rows = zip(reasons, easing, *(details[name] for name in ("band", "basis", "value", "confidence")), strict=True)
    summaries = [_air_summary(scale, view.pollutant.unit, *row) for row in rows]
    return details | {"summary": summaries, "reason": reasons, "scale": [scale.name] * len(slots)}


def _uncertainty(
    view: EngineView, scale: Scale, slots: Array, evidence: Evidence, measured: Array, level: Array
) -> tuple[Array, Array, Array]:
    """The confidence in each level, and the interval of averages that rest on fills."""
    confidence, (lower, upper) = np.ones(len(slots)), np.full((2, len(slots)), np.nan)
    if len(rows := np.flatnonzero(~measured)):
        lower[rows], upper[rows] = interval(view, scale.average, slots[rows], evidence.hour[rows])
        bound = np.take(scale.bounds, np.maximum(level, scale.first_alerting) - 1)
        above = chance_above(bound, evidence.average, lower, upper)
        confidence[rows] = np.where(level, above, 1 - above)[rows]
    return confidence.round(2), lower.round(view.pollutant.decimals), upper.round(view.pollutant.decimals)


def _air_summary(
    scale: Scale,
    unit: str,
    reason: str | None,
    easing: bool,
    band: str,
    basis: str,
    value: float | None,
    sure: float | None,
) -> str:
    headline = ENDINGS[reason] if reason else band.replace("-", " ").capitalize() + ", easing" * easing
    if value is None:
        return headline
    doubt = f", {min(sure, 0.99):.0%} sure" if sure is not None and basis == "estimated" else ""
    return f"{headline}: {basis} {AVERAGE_NAMES[scale.average]} {value} {unit}{doubt}"
