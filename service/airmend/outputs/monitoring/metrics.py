"""What a worker tells Prometheus."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Enum,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from airmend.engine.batches import HOUR_S, Accepted, Flag, Records, Samples, Stage, Status
from airmend.inputs.faults import REASONS
from airmend.outputs.pipeline import Derived, Pipeline
from airmend.outputs.records import METHODS
from airmend.outputs.status import StatusSnapshot
from airmend_models.pollutants import Pollutant

Pipelines = Callable[[], Sequence[Pipeline]]

VERSION = version("airmend")
LATENESS_S = np.array([60, 300, 900, 1800, *(hours * HOUR_S for hours in (1, 2, 3, 6, 12, 24, 72, 168))])
STEP_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
STEPS = ("readings", "hour", "day", "commit", "snapshot")
# A name is completed with the pollutant's own and its unit.
STATUS_GAUGES = {
    "last_closed_hour_timestamp_seconds": "The start of the last closed hour.",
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
    "station_{pollutant}_{unit}": "A station's newest hour.",
    "station_average_{unit}": "A station's NowCast, or whichever average the alert scale applies to.",
    "station_estimated": "1 if a station's newest hour is a fill, 0 if it is a reading.",
}
# By the field of `Restated`. They start again from 0 when a shard is recovered.
RESTATED_COUNTERS = {
    "passes": ("restatement_passes", "Passes of the engine over past hours."),
    "records": ("restated_records", "Records that restatements published."),
    "daily_means": ("restated_daily_means", "Daily means that restatements published."),
    "not_done": ("restatement_not_done", "Hours that could not be restated, as their history has expired."),
    "failures": ("restatement_failures", "Passes that failed. Their work stays pending."),
}
ROLES = ["starting", "standby", "recovering", "active"]


class Metrics:
    """The worker counts what it has committed; the rest is read from its pipelines at each scrape."""

    def __init__(self, pipelines: Pipelines = list, per_station: bool = False) -> None:
        disable_created_metrics()
        self.pipelines, self._per_station = pipelines, per_station
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Info("airmend_build", "The program's version.", registry=registry).info({"version": VERSION})
        self.role = Enum("airmend_role", "What the worker is doing.", states=ROLES, registry=registry)
        self.shards = Gauge("airmend_shards", "Shards that the service is set to have.", registry=registry)
        self.lag = Gauge("airmend_lag_messages", "Input messages not yet read.", ["shard"], registry=registry)
        self.recovery_seconds = Gauge("airmend_recovery_seconds", "Length of the last recovery.", registry=registry)
        self.step_seconds = Histogram(
            "airmend_step_seconds", "Length of a unit of work.", ["step"], buckets=STEP_S, registry=registry
        )

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"airmend_{name}", meaning, labels, registry=registry)

        self.recoveries = counter("recoveries", "Times that a shard's state was loaded from Kafka.")
        self.snapshots = counter("snapshots", "Snapshots of a shard's state that were begun.")
        self.failures = counter("failures", "Times that a shard was given up after an error.")
        self.expired = counter("expired_messages", "Input messages that Kafka deleted before they were read.")
        self._readings = counter("readings", "Readings read, by what became of them.", "outcome")
        self._rejects = counter("rejects", "Messages sent to the rejects topic.", "reason")
        self._records = counter("records", "Records published.", "status", "stage")
        self._fills = counter("fills", "Fills published.", "method", "stage")
        self._flags = counter("flagged_records", "Records published with a flag.", "flag")
        self._alerts = counter("alerts", "Alert messages published.", "kind", "state")
        self._days = counter("daily_means", "Daily means published, corrections included.")
        self._lateness, self._lateness_sum_s = np.zeros(len(LATENESS_S) + 1, int), 0.0
        # A series that starts at 0 lets Prometheus see its first increase.
        for step in STEPS:
            self.step_seconds.labels(step)
        for reason in (*REASONS, "refused", "lost", "crash"):
            self._rejects.labels(reason)
        for flag in Flag:
            self._flags.labels(str(flag.name).lower())
        self._accepted, self._repeated, self._refused = map(self._readings.labels, ("accepted", "repeat", "refused"))
        registry.register(self)

    def count_readings(self, readings: Samples, accepted: Accepted, now: float) -> None:
        self._accepted.inc(len(readings.time) - len(accepted.refused) - accepted.repeats)
        self._repeated.inc(accepted.repeats)
        self._refused.inc(len(accepted.refused))
        # Repeats publish nothing, so a feed that is polled again does not look late.
        late_s = np.maximum(now - HOUR_S - accepted.records.time, 0)
        self._lateness += np.bincount(LATENESS_S.searchsorted(late_s), minlength=len(self._lateness))
        self._lateness_sum_s += late_s.sum()

    def count_rejects(self, reasons: Iterable[str]) -> None:
        """Each reason is one of a few fixed words, never text from a message."""
        for reason in reasons:
            self._rejects.labels(reason).inc()

    def count_published(self, records: Records, derived: Derived) -> None:
        cell = records.cell
        for kind, count in _tally(cell["status"] * 2 + cell["stage"]):
            self._records.labels(Status(kind // 2).name.lower(), Stage(kind % 2).name.lower()).inc(count)
        for kind, count in _tally((cell["method"] * 2 + cell["stage"])[cell["status"] == Status.FILLED]):
            self._fills.labels(METHODS[kind // 2], Stage(kind % 2).name.lower()).inc(count)
        for bits, count in _tally(cell["flags"]):
            for flag in Flag(bits):
                self._flags.labels(str(flag.name).lower()).inc(count)
        self._days.inc(len(derived.days))
        if len(derived.alerts):
            for kind, state, count in derived.alerts.group_by("kind", "state").len().iter_rows():
                self._alerts.labels(kind, state).inc(count)

    def collect(self) -> Iterator[Metric]:
        yield HistogramMetricFamily(
            "airmend_reading_lateness_seconds",
            "Time from the end of a reading's hour to its record.",
            buckets=list(zip([*map(str, LATENESS_S * 1.0), "+Inf"], self._lateness.cumsum().tolist(), strict=True)),
            sum_value=self._lateness_sum_s,
        )
        statuses = self.statuses()
        yield from self._gauges(statuses)
        yield from _restated_counters(statuses)

    def _gauges(self, statuses: list[StatusSnapshot]) -> Iterable[Metric]:
        gauges: dict[str, GaugeMetricFamily] = {}
        for status in statuses:
            names = _gauge_names(status.pollutant)
            for gauge, labels, value in _samples(status, self._per_station):
                if not math.isnan(value):
                    if (name := names[gauge]) not in gauges:
                        gauges[name] = GaugeMetricFamily(name, STATUS_GAUGES[gauge])
                    gauges[name].add_sample(name, {"shard": str(status.shard), **labels}, value)
        return gauges.values()

    def statuses(self) -> list[StatusSnapshot]:
        return [status for pipeline in self.pipelines() if (status := pipeline.status())]

    def current_role(self) -> str:
        samples = (sample for family in self.role.collect() for sample in family.samples)
        return next(sample.labels["airmend_role"] for sample in samples if sample.value)

    def text(self) -> bytes:
        """A scrape. It may wait a moment for the pipelines, so call it off the event loop."""
        return generate_latest(self.registry)


def _restated_counters(statuses: list[StatusSnapshot]) -> Iterator[Metric]:
    for field, (name, meaning) in RESTATED_COUNTERS.items():
        counter = CounterMetricFamily(f"airmend_{name}", meaning, labels=["shard"])
        for status in statuses:
            counter.add_metric([str(status.shard)], getattr(status.restated, field))
        yield counter


def _gauge_names(pollutant: Pollutant) -> dict[str, str]:
    """A name has only plain letters and digits, so the unit loses its slash, its raised power and its Greek."""
    unit = re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKC", pollutant.unit).lower().replace("μ", "u"))
    return {gauge: f"airmend_{gauge}".format(pollutant=pollutant.name, unit=unit) for gauge in STATUS_GAUGES}


def _samples(status: StatusSnapshot, per_station: bool) -> Iterator[tuple[str, dict[str, str], float]]:
    if status.closed is not None:
        yield "last_closed_hour_timestamp_seconds", {}, status.closed * HOUR_S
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
    if per_station:
        name = status.pollutant.name
        valued = status.stations.select("station", name, "average", "estimated").drop_nulls(name)
        for station, value, average, estimated in valued.fill_null(math.nan).iter_rows():
            yield "station_{pollutant}_{unit}", {"station": station}, value
            yield "station_average_{unit}", {"station": station}, average
            yield "station_estimated", {"station": station}, estimated


def _tally(kinds: np.ndarray) -> list[tuple[int, int]]:
    return [(kind, count) for kind, count in enumerate(np.bincount(kinds).tolist()) if count]
