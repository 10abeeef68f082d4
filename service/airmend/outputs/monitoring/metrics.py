"""What a worker tells Prometheus."""

from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version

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
from prometheus_client.core import Metric

from airmend.inputs.faults import REASONS
from airmend.outputs.monitoring.counters import Counters
from airmend.outputs.monitoring.series import status_metrics
from airmend.outputs.pipeline import Pipeline
from airmend.outputs.status import StatusSnapshot
from airmend_models.pollutants import DEFAULT_POLLUTANT, Pollutant

Pipelines = Callable[[], Sequence[Pipeline]]

VERSION = version("airmend")
STEP_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
STEPS = ("readings", "hour", "day", "commit", "snapshot")
ROLES = ["starting", "standby", "recovering", "active"]


class Metrics:
    """The worker counts what it has committed; the rest is read from its pipelines at each scrape."""

    def __init__(
        self,
        pipelines: Pipelines = list,
        per_station: bool = False,
        pollutants: Sequence[Pollutant] = (),
        stuck_s: Callable[[], float] = float,
    ) -> None:
        """`pipelines` gives those of every shard and pollutant, and `stuck_s` the longest wait of any shard."""
        disable_created_metrics()
        self.pipelines, self._per_station = pipelines, per_station
        self.pollutants, self.stuck_s = pollutants, stuck_s
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Info("airmend_build", "The program's version.", registry=registry).info({"version": VERSION})
        self.role = Enum("airmend_role", "What the worker is doing.", states=ROLES, registry=registry)
        self.shards = Gauge("airmend_shards", "Shards that the service is set to have.", registry=registry)
        filled = Gauge("airmend_pollutant_info", "1 for each filled pollutant.", ["pollutant"], registry=registry)
        for pollutant in pollutants:
            filled.labels(pollutant.name).set(1)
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
        self._rejects = counter("rejects", "Messages sent to the rejects topic.", "reason")
        # A series that starts at 0 lets Prometheus see its first increase.
        for step in STEPS:
            self.step_seconds.labels(step)
        for reason in (*REASONS, "refused", "lost", "crash"):
            self._rejects.labels(reason)
        self.counters = Counters(pollutants or [DEFAULT_POLLUTANT], registry)
        registry.register(self)

    def count_rejects(self, reasons: Iterable[str]) -> None:
        """Each reason is one of a few fixed words, never text from a message."""
        for reason in reasons:
            self._rejects.labels(reason).inc()

    def collect(self) -> Iterable[Metric]:
        return status_metrics(self.statuses(), self._per_station)

    def statuses(self) -> list[StatusSnapshot]:
        return [status for pipeline in self.pipelines() if (status := pipeline.status())]

    def current_role(self) -> str:
        samples = (sample for family in self.role.collect() for sample in family.samples)
        return next(sample.labels["airmend_role"] for sample in samples if sample.value)

    def text(self) -> bytes:
        """A scrape. It may wait a moment for the pipelines, so call it off the event loop."""
        return generate_latest(self.registry)
