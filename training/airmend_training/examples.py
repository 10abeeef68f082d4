"""Training examples: readings are hidden, and the service's own code makes the features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from airmend.engine.days import next_reading, settled_as_of
from airmend_models.arrays import LOOKBACK_HOURS, Array, Gaps, Network, at_own_hour
from airmend_models.features import features
from airmend_models.transform import SQRT_SHIFT, from_z
from airmend_training.augment import augment
from airmend_training.masking import borrowed_outages, outages

PERIOD_HOURS = 30 * 24
EXAMPLES_PER_PERIOD = 600
MOST_STATIONS = 400


class Source(NamedTuple):
    """A network to learn from."""

    network: Network
    share: float = 1.0
    vary: bool = True  # False keeps the network as it is, so that a model can learn its particulars


class Examples(NamedTuple):
    station: Tensor
    neighbours: Tensor
    borders: Tensor
    base: Tensor
    spread: Tensor
    truth: Tensor  # in the pollutant's unit
    shift: Tensor  # the pollutant's, between that unit and z
    weight: Tensor  # makes clean and dirty networks count alike

    def select(self, which: Tensor | slice) -> "Examples":
        return Examples(*(column[which] for column in self))


def as_settled(network: Network, station: Array, hour: Array) -> Gaps:
    """Gaps as of their last day close."""
    hours = network.values.shape[1]
    gap_end = next_reading(np.isfinite(network.values), np.arange(hours))[station, hour]
    return Gaps(station, hour, np.minimum(settled_as_of(hour, network.midnight[station], gap_end), hours - 1))


def examples(network: Network, hidden: Array, station: Array, hour: Array, *, daily: bool) -> Examples:
    """Examples for some of the `hidden` station-hours."""
    given = network.without(hidden)
    made = features(given, as_settled(given, station, hour) if daily else at_own_hour(station, hour), daily=daily)
    truth, known = network.values[station, hour], np.isfinite(made.base)
    usual_error = np.abs(from_z(made.base, network.pollutant) - truth)[known].sum() / max(known.sum(), 1)
    shift, weight = np.full_like(truth, SQRT_SHIFT), np.full_like(truth, 1 / (usual_error + 0.1))
    columns = made.station, made.neighbours, made.borders, made.base, made.spread, truth, shift, weight
    return Examples(*(torch.from_numpy(column if known.all() else column[known]) for column in columns))


def _period(network: Network, rng: np.random.Generator) -> tuple[Network, Array, int]:
    """A random period of one region, its stations' rows, and the hour from which examples are taken."""
    stations, hours = network.values.shape
    while True:
        centre, hour = int(rng.integers(stations)), int(rng.integers(hours))
        if np.isfinite(network.values[centre, hour]):
            break
    start = max(0, hour - int(rng.integers(PERIOD_HOURS)))
    first, end = max(0, start - LOOKBACK_HOURS), start + PERIOD_HOURS
    if rng.random() < 0.08:  # a network that has just been switched on
        first = start = max(0, hour - int(rng.integers(72)))
        end = start + 96
    away = np.hypot(network.latitude - network.latitude[centre], network.longitude - network.longitude[centre])
    away[centre] = -1
    rows = np.sort(away.argsort()[:MOST_STATIONS])
    renumbered = np.full(stations + 1, -1, np.int32)
    renumbered[rows] = np.arange(len(rows))
    neighbours = renumbered[network.neighbours[rows]]
    neighbours[np.logical_or.accumulate(neighbours < 0, axis=1)] = -1
    places = network.km[rows], network.latitude[rows], network.longitude[rows], (network.midnight[rows] - first) % 24
    return Network(network.values[rows, first:end], neighbours, *places, network.pollutant), rows, start - first


def _sample(source: Source, rng: np.random.Generator) -> list[Examples]:
    network, rows, start = _period(source.network, rng)
    if source.vary:
        network = augment(network, rng)
    hidden = outages(network.values.shape, rng)
    if rng.random() < (0.2 if source.vary else 0.5):
        borrowed = borrowed_outages(source.network.values[rows], hidden.shape[1], rng)[: len(hidden)]
        hidden = borrowed | (hidden & (rng.random((len(hidden), 1)) < 0.3))
    station, hour = np.nonzero((hidden & np.isfinite(network.values))[:, start:])
    picks = (rng.random(len(hour)) * len(hour) < EXAMPLES_PER_PERIOD / 2 for _ in range(2))
    return [
        examples(network, hidden, station[pick], hour[pick] + start, daily=daily)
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
