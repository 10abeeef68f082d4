"""What an air quality alert says, and how sure it is."""

import numpy as np

from airmend.alerts.evidence import Evidence, chance_above, interval
from airmend.alerts.indices import band_of, index_of
from airmend.alerts.settings import Scale
from airmend.engine.engine import Engine
from airmend_models.arrays import Array

AVERAGE_NAMES = {"nowcast": "NowCast", "hour": "hourly value", "24h": "24 h mean"}
ENDINGS = {
    "cleared": "Cleared",
    "withdrawn": "The reading behind it was withdrawn",
    "no_data": "There is nothing left to estimate from",
    "muted": "The station was muted",
    "retired": "The station was retired",
    "settings": "The alert settings changed",
}


def describe(
    engine: Engine, scale: Scale, slots: Array, evidence: Evidence, measured: Array, level: Array, reasons: list
) -> dict[str, list]:
    """The details of alerts whose stations are now held at `level`."""
    average, actual = evidence.average, band_of(scale, evidence.average)
    confidence, lower, upper = doubts = np.full((3, len(slots)), np.nan)
    confidence[measured] = 1
    if len(rows := np.flatnonzero(~measured)):
        doubts[1:, rows] = interval(engine, scale.average, slots[rows], evidence.hour[rows])
        above = chance_above(np.take(scale.bounds, np.maximum(level, scale.first_alerting) - 1), average, lower, upper)
        confidence[rows] = np.where(level, above, 1 - above)[rows].round(2)
    band = np.where(level, level, actual)
    numbers = np.array([confidence, average, lower.round(1), upper.round(1), index_of(scale, average)])
    columns = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
    details = dict(zip(("confidence", "pm25", "lower", "upper", "index"), columns, strict=True))
    details["band"] = np.array([*scale.bands, None])[band].tolist()
    details["basis"] = np.array(["estimated", "measured", None])[np.where(band < 0, 2, measured)].tolist()

    def summary(reason: str | None, easing: bool, band: str, basis: str, pm25: float | None, sure: float | None) -> str:
        headline = ENDINGS[reason] if reason else band.replace("-", " ").capitalize() + ", easing" * easing
        if pm25 is None:
            return headline
        doubt = f", {min(sure, 0.99):.0%} sure" if sure is not None and basis == "estimated" else ""
        return f"{headline}: {basis} {AVERAGE_NAMES[scale.average]} {pm25} µg/m³{doubt}"

    easing = ((actual >= 0) & (actual < level)).tolist()
    summaries = map(summary, reasons, easing, *(details[name] for name in ("band", "basis", "pm25", "confidence")))
    return details | {"summary": list(summaries), "reason": reasons, "scale": [scale.name] * len(slots)}
