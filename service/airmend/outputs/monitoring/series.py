"""The series that are about one pollutant: what they are called, and those that are read from a status snapshot."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator

from prometheus_client.core import Metric

from airmend.engine.batches import HOUR_S
from airmend.outputs.status import StatusSnapshot
from airmend_models.pollutants import DEFAULT_POLLUTANT, Pollutant

Labels = dict[str, str]

# A name is completed with the pollutant's own and its unit.
STATUS_GAUGES = {
    "last_closed_hour_timestamp_seconds": "The start of the last closed hour.",
    "newest_reading_timestamp_seconds": "The start of the newest hour that any station has measured.",
    "stations": "Stations by state.",
    "stations_in_band": "Stations by air quality band, measured or estimated.",
    "alerting": "1 if new hours can raise alerts, 0 in a replay or a backlog.",
    "open_alerts": "Alerts that are firing.",
    "restatement_pending": "Old readings, and spans of hours, that wait to be restated.",
    "restatement_finished_timestamp_seconds": "When a restatement last finished.",
    "score_trials": "Hidden readings behind the scores.",
    "score_error_{unit}": "Mean absolute error on readings that the worker hid from itself.",
    "score_bias_{unit}": "Mean of estimate minus reading, on the same readings.",
    "score_coverage_ratio": "Share of those readings inside their 90% interval.",
    "virtual_score_trials": "Readings behind the scores of virtual stations.",
    "virtual_score_error_{unit}": "Mean absolute error at monitors that the worker treated as virtual stations.",
    "virtual_score_coverage_ratio": "Share of those readings inside their 90% interval.",
    "station_{pollutant}_{unit}": "A station's newest hour.",
    "station_average_{unit}": "A station's NowCast, or whichever average the alert scale applies to.",
    "station_estimated": "1 if a station's newest hour is a fill, 0 if it is a reading.",
    "station_virtual": "1 for a station that has no monitor.",
}
# By the field of `Restated`. They start again from 0 when a shard is recovered.
RESTATED_COUNTERS = {
    "passes": ("restatement_passes", "Passes of the engine over past hours."),
    "records": ("restated_records", "Records that restatements published."),
    "daily_means": ("restated_daily_means", "Daily means that restatements published."),
    "not_done": ("restatement_not_done", "Hours that could not be restated, as their history has expired."),
    "failures": ("restatement_failures", "Passes that failed. Their work stays pending."),
}


def series_of(name: str, pollutant: Pollutant) -> tuple[str, Labels]:
    """The full name, and the label that tells pollutants apart.

    Other pollutants stay out of the default one's series, so that a sum over those never counts a station twice."""
    # A name has only plain letters and digits, so the unit loses its slash, its raised power and its Greek.
    unit = re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKC", pollutant.unit).lower().replace("μ", "u"))
    completed = name.format(pollutant=pollutant.name, unit=unit)
    if pollutant.name == DEFAULT_POLLUTANT.name or "{pollutant}" in name:
        return f"airmend_{completed}", {}
    return f"airmend_pollutant_{completed}", {"pollutant": pollutant.name}


def status_metrics(statuses: Iterable[StatusSnapshot], per_station: bool) -> Iterable[Metric]:
    families: dict[str, Metric] = {}

    def add(kind: str, name: str, meaning: str, labels: Labels, value: float) -> None:
        if name not in families:
            families[name] = Metric(name, meaning, kind)
        families[name].add_sample(f"{name}_total" if kind == "counter" else name, labels, value)

    for status in statuses:
        shard = {"shard": str(status.shard)}
        names = {gauge: series_of(gauge, status.pollutant) for gauge in STATUS_GAUGES}
        for gauge, labels, value in _samples(status, per_station):
            if not math.isnan(value):
                name, pollutant = names[gauge]
                add("gauge", name, STATUS_GAUGES[gauge], pollutant | shard | labels, value)
        for field, (counter, meaning) in RESTATED_COUNTERS.items():
            name, pollutant = series_of(counter, status.pollutant)
            add("counter", name, meaning, pollutant | shard, getattr(status.restated, field))
    return families.values()


def _samples(status: StatusSnapshot, per_station: bool) -> Iterator[tuple[str, Labels, float]]:
    if status.closed is not None:
        yield "last_closed_hour_timestamp_seconds", {}, status.closed * HOUR_S
    if status.newest_reading_s is not None:
        yield "newest_reading_timestamp_seconds", {}, status.newest_reading_s
    yield "alerting", {}, status.alerting
    yield from (("stations", {"state": state}, count) for state, count in status.states.items())
    yield from (("stations_in_band", {"band": band}, count) for band, count in status.bands.items())
    yield from (("open_alerts", {"kind": kind}, count) for kind, count in status.open_alerts.items())
    yield from (("restatement_pending", {"kind": kind}, count) for kind, count in status.pending._asdict().items())
    if status.restated.finished_at is not None:
        yield "restatement_finished_timestamp_seconds", {}, status.restated.finished_at
    for stage, score in status.scores.items():
        ours, plain = {"stage": stage, "estimator": "airmend"}, {"stage": stage, "estimator": "last_value"}
        yield "score_trials", {"stage": stage}, score.trials
        yield "score_coverage_ratio", {"stage": stage}, score.coverage
        yield from (("score_error_{unit}", ours, score.mae), ("score_error_{unit}", plain, score.last_value_mae))
        yield from (("score_bias_{unit}", ours, score.bias), ("score_bias_{unit}", plain, score.last_value_bias))
    for stage, score in status.virtual_scores.items():
        if score.trials:
            yield "virtual_score_trials", {"stage": stage}, score.trials
            yield "virtual_score_error_{unit}", {"stage": stage}, score.mae
            yield "virtual_score_coverage_ratio", {"stage": stage}, score.coverage
    if per_station:
        name = status.pollutant.name
        valued = status.stations.select("station", name, "average", "estimated", "state").drop_nulls(name)
        for station, value, average, estimated, state in valued.fill_null(math.nan).iter_rows():
            yield "station_{pollutant}_{unit}", {"station": station}, value
            yield "station_average_{unit}", {"station": station}, average
            yield "station_estimated", {"station": station}, estimated
            if state == "virtual":
                yield "station_virtual", {"station": station}, 1
