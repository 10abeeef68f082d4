"""Counts of what a worker has committed, for each pollutant."""

from collections.abc import Iterable, Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import HistogramMetricFamily, Metric

from airmend.engine.batches import HOUR_S, Accepted, Flag, Records, Samples, Stage, Status
from airmend.outputs.monitoring.series import series_of
from airmend.outputs.pipeline import Derived
from airmend.outputs.records import METHODS
from airmend_models.pollutants import Pollutant

LATENESS_S = np.array([60, 300, 900, 1800, *(hours * HOUR_S for hours in (1, 2, 3, 6, 12, 24, 72, 168))])
# Each with its meaning and its labels.
COUNTERS = {
    "readings": ("Readings read, by what became of them.", "outcome"),
    "records": ("Records published.", "status", "stage"),
    "fills": ("Fills published.", "method", "stage"),
    "flagged_records": ("Records published with a flag.", "flag"),
    "alerts": ("Alert messages published.", "kind", "state"),
    "daily_means": ("Daily means published, corrections included.",),
}
OUTCOMES = ("accepted", "repeat", "refused")


class Counters:
    def __init__(self, pollutants: Iterable[Pollutant], registry: CollectorRegistry) -> None:
        self._counters: dict[tuple[str, str], tuple[Counter, tuple[str, ...]]] = {}
        self._lateness: dict[Pollutant, np.ndarray] = {}
        self._lateness_sum_s: dict[Pollutant, float] = {}
        families: dict[str, Counter] = {}
        for pollutant in pollutants:
            for counter, (meaning, *labels) in COUNTERS.items():
                name, own = series_of(counter, pollutant)
                if name not in families:
                    families[name] = Counter(name, meaning, [*own, *labels], registry=registry)
                self._counters[counter, pollutant.name] = families[name], tuple(own.values())
            self._lateness[pollutant], self._lateness_sum_s[pollutant] = np.zeros(len(LATENESS_S) + 1, int), 0.0
            # A series that starts at 0 lets Prometheus see its first increase.
            for flag in Flag:
                self._add("flagged_records", pollutant, 0, str(flag.name).lower())
            for outcome in OUTCOMES:
                self._add("readings", pollutant, 0, outcome)
            self._add("daily_means", pollutant, 0)
        registry.register(self)

    def _add(self, name: str, pollutant: Pollutant, count: int, *labels: str) -> None:
        counter, own = self._counters[name, pollutant.name]
        (counter.labels(*own, *labels) if own or labels else counter).inc(count)

    def count_readings(self, pollutant: Pollutant, readings: Samples, accepted: Accepted, now: float) -> None:
        repeats, refused = accepted.repeats, len(accepted.refused)
        for outcome, count in zip(OUTCOMES, (len(readings.time) - repeats - refused, repeats, refused), strict=True):
            self._add("readings", pollutant, count, outcome)
        # Repeats publish nothing, so a feed that is polled again does not look late.
        late_s = np.maximum(now - HOUR_S - accepted.records.time, 0)
        self._lateness[pollutant] += np.bincount(LATENESS_S.searchsorted(late_s), minlength=len(LATENESS_S) + 1)
        self._lateness_sum_s[pollutant] += late_s.sum()

    def count_published(self, pollutant: Pollutant, records: Records, derived: Derived) -> None:
        cell = records.cell
        for kind, count in _tally(cell["status"] * 2 + cell["stage"]):
            self._add("records", pollutant, count, Status(kind // 2).name.lower(), Stage(kind % 2).name.lower())
        for kind, count in _tally((cell["method"] * 2 + cell["stage"])[cell["status"] == Status.FILLED]):
            self._add("fills", pollutant, count, METHODS[kind // 2], Stage(kind % 2).name.lower())
        for bits, count in _tally(cell["flags"]):
            for flag in Flag(bits):
                self._add("flagged_records", pollutant, count, str(flag.name).lower())
        self._add("daily_means", pollutant, len(derived.days))
        if len(derived.alerts):
            for kind, state, count in derived.alerts.group_by("kind", "state").len().iter_rows():
                self._add("alerts", pollutant, count, kind, state)

    def collect(self) -> Iterator[Metric]:
        """prometheus_client's own histogram takes one value at a time, which is too slow for readings."""
        families: dict[str, HistogramMetricFamily] = {}
        for pollutant, counts in self._lateness.items():
            name, own = series_of("reading_lateness_seconds", pollutant)
            family = HistogramMetricFamily(name, "Time from the end of a reading's hour to its record.", labels=[*own])
            buckets = list(zip([*map(str, LATENESS_S * 1.0), "+Inf"], counts.cumsum().tolist(), strict=True))
            families.setdefault(name, family).add_metric([*own.values()], buckets, self._lateness_sum_s[pollutant])
        yield from families.values()


def _tally(kinds: np.ndarray) -> list[tuple[int, int]]:
    return [(kind, count) for kind, count in enumerate(np.bincount(kinds).tolist()) if count]
