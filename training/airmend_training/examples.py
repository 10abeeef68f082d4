"""Training examples: readings are hidden, and the service's own code makes the features."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from airmend.engine.days import OUTAGE_DAYS, next_reading, settled_as_of
from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Network, at_own_hour
from airmend_models.features import features
from airmend_models.learned_inputs import PORTS
from airmend_models.transform import from_z
from airmend_training.augment import augment
from airmend_training.masking import borrowed_outages, outages, surviving
from airmend_training.periods import LEAD_HOURS, PERIOD_HOURS, cut, remembered

EXAMPLES_PER_PERIOD = 700
# A period has the stations nearest to a random one, and its examples come from some of them.
MOST_STATIONS, EXAMPLE_STATIONS = 44, 16
COMPANIONS_SHARE = 0.5
PEAK_QUANTILE = 0.95
# In this share of the periods, some stations are down for weeks or never report. Their hours are drawn less often.
ABSENCES_SHARE, ABSENT_WEIGHT = 0.6, 0.2
LONGEST_ABSENCE_HOURS = 50 * 24


class Source(NamedTuple):
    """A network to learn from."""

    network: Network
    share: float = 1.0
    vary: bool = True  # False keeps the network as it is, so that a model can learn its particulars


class Examples(NamedTuple):
    """Concentrations are in the models' unit, which is the pollutant's times its `model_factor`."""

    station: Tensor
    neighbours: Tensor
    borders: Tensor
    companions: Tensor
    base: Tensor
    spread: Tensor
    truth: Tensor
    weight: Tensor  # makes clean and dirty networks count alike
    peak: Tensor  # 1 where the truth is among the highest readings of its period

    @property
    def ports(self) -> tuple[Tensor, ...]:
        return self[: len(PORTS)]

    def select(self, which: Tensor | slice) -> "Examples":
        return Examples(*(column[which] for column in self))


def as_settled(network: Network, station: Array, hour: Array) -> Gaps:
    """Gaps as of their last day close."""
    hours = network.values.shape[1]
    gap_end = next_reading(np.isfinite(network.values), np.arange(hours))[station, hour]
    return Gaps(station, hour, np.minimum(settled_as_of(hour, network.midnight[station], gap_end), hours - 1))


def questions(given: Network, truth: Array, wanted: Array, first: int) -> Iterator[tuple[Network, Array, Array, Array]]:
    """For judging a model on the `wanted` cells from the hour `first` on: each period, its gaps, and their `truth`."""
    hours = wanted.shape[1]
    for start in range(first, hours, PERIOD_HOURS):
        station, hour = np.argwhere(wanted[:, start : start + PERIOD_HOURS]).T.copy()
        end = min(start + PERIOD_HOURS + 24 * (OUTAGE_DAYS + 2), hours)
        period = remembered(given, start, np.unique(station), end)
        yield period, station, hour + LOOKBACK_HOURS, truth[station, hour + start]


def examples(given: Network, station: Array, hour: Array, truth: Array, *, daily: bool) -> Examples:
    """Examples for some station-hours that `given` lacks."""
    made = features(given, as_settled(given, station, hour) if daily else at_own_hour(station, hour), daily=daily)
    known, factor = np.isfinite(made.base), np.float32(given.pollutant.model_factor)
    usual_error = factor * np.abs(from_z(made.base, given.pollutant) - truth)[known].sum() / max(known.sum(), 1)
    weight, readings = np.full_like(truth, 1 / (usual_error + 0.1)), given.values[:, ::5]
    peak = truth > np.quantile(np.append(readings[np.isfinite(readings)], np.float32(0)), PEAK_QUANTILE)
    columns = *made.ports, made.base, made.spread, truth * factor, weight, peak.astype(np.float32)
    return Examples(*(torch.from_numpy(column if known.all() else column[known]) for column in columns))


def _period(network: Network, rng: np.random.Generator) -> tuple[Network, Array]:
    """A random period of one region, after LEAD_HOURS of its past, and its stations' rows."""
    stations, hours = network.values.shape
    while True:
        centre, hour = int(rng.integers(stations)), int(rng.integers(hours))
        if np.isfinite(network.values[centre, hour]):
            break
    start = min(hour - int(rng.integers(PERIOD_HOURS)), max(hours - PERIOD_HOURS, 0))
    away = np.hypot(network.latitude - network.latitude[centre], network.longitude - network.longitude[centre])
    away[centre] = -1
    rows = np.sort(away.argsort()[:MOST_STATIONS])
    if rng.random() > COMPANIONS_SHARE:
        network = network._replace(companions=None)
    period = cut(network, rows, start - LEAD_HOURS, start + PERIOD_HOURS)
    age = rng.random()
    if age < 0.06:  # a network that has just been switched on
        on = LEAD_HOURS + max(0, hour - start - int(rng.integers(72)))
        period.values[:, :on] = period.values[:, on + 96 :] = np.nan
    elif age < 0.2:  # or some weeks ago
        period.values[:, : LEAD_HOURS - rng.integers(30 * 24)] = np.nan
    return period, rows


def _sample(source: Source, rng: np.random.Generator) -> list[Examples]:
    network, rows = _period(source.network, rng)
    if source.vary:
        network = augment(network, PERIOD_HOURS + 48, rng)
    recent = np.s_[:, LEAD_HOURS - LOOKBACK_HOURS :]
    hidden = np.zeros(network.values.shape, bool)
    hidden[recent] = outages(hidden[recent].shape, rng)
    if rng.random() < (0.2 if source.vary else 0.5):
        borrowed = borrowed_outages(source.network.values[rows], hidden[recent].shape[1], rng)[: len(hidden)]
        hidden[recent] = borrowed | (hidden[recent] & (rng.random((len(hidden), 1)) < 0.3))

    stations = rng.permutation(np.flatnonzero(np.isfinite(network.values[:, LEAD_HOURS:]).any(axis=1)))
    stations, weights = stations[:EXAMPLE_STATIONS], np.zeros(len(hidden))
    weights[stations] = 1
    if rng.random() < ABSENCES_SHARE:
        for station in stations[: len(stations) // 4]:
            left, back = LEAD_HOURS - rng.integers(LONGEST_ABSENCE_HOURS), LEAD_HOURS + rng.integers(3 * PERIOD_HOURS)
            away = slice(left, back) if rng.random() < 0.55 else slice(None)
            weights[station] = ABSENT_WEIGHT
            hidden[station, away] = True

    given = remembered(network.without(hidden), LEAD_HOURS, stations, hidden.shape[1])
    if given.companions:
        given = given._replace(companions=surviving(given.companions, hidden[recent], rng))
    station, hour = np.nonzero((hidden & np.isfinite(network.values))[:, LEAD_HOURS:])
    truth, chance = network.values[station, hour + LEAD_HOURS], weights[station]
    picks = (rng.random(len(hour)) * chance.sum() < chance * EXAMPLES_PER_PERIOD / 2 for _ in range(2))
    return [
        examples(given, station[pick], hour[pick] + LOOKBACK_HOURS, truth[pick], daily=daily)
        for daily, pick in zip((False, True), picks, strict=True)
    ]


def draw(sources: Sequence[Source], count: int, rng: np.random.Generator) -> Examples:
    """At least `count` fresh examples, half live and half settled."""
    shares = np.array([source.share for source in sources])
    parts: list[Examples] = []
    while count > 0:
        parts += _sample(sources[rng.choice(len(sources), p=shares / shares.sum())], rng)
        count -= len(parts[-1].truth) + len(parts[-2].truth)
    return Examples(*map(torch.cat, zip(*parts, strict=True)))
