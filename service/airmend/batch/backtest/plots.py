"""The geometry of the page's plots. The template stretches the marks to fit, and sets the labels as plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from airmend.batch.backtest.scores import INCUMBENTS, Scores, complete, moment
from airmend.batch.backtest.trial import AIRMEND, Trial
from airmend_models.arrays import Array

EXAMPLES = 4
EXAMPLE_HOURS = (6, 72)
SCATTER_POINTS = 2500


class Mark(NamedTuple):
    style: str  # CSS classes
    path: str  # SVG path data


@dataclass
class Plot:
    """Values from 0 to `right` across, and from `bottom` or less to `top` or more up. Places are in percent."""

    right: float
    top: float
    bottom: float = 0.0
    marks: list[Mark] = field(default_factory=list)
    labels: list[tuple[float, str]] = field(default_factory=list)  # along the bottom

    def __post_init__(self) -> None:
        least_step = max(self.top - self.bottom, 0.01) / 5
        steps = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10(least_step))
        step = steps[steps.searchsorted(least_step)]
        self.ticks = (np.arange(np.floor(self.bottom / step), max(np.ceil(self.top / step), 1) + 1) * step).round(6)
        self.bottom, self.top = self.ticks[[0, -1]]

    def x(self, value: Array | float) -> Array:
        return np.round(np.interp(value, (0, self.right), (0, 100)), 1)

    def y(self, value: Array | float) -> Array:
        return np.round(np.interp(value, (self.bottom, self.top), (100, 0)), 1)

    def _runs(self, x: Array, y: Array) -> list[str]:
        """The points of each unbroken run of values."""
        points = " ".join(
            "|" if np.isnan(up) else f"{at:g},{up:g}" for at, up in zip(self.x(x), self.y(y), strict=True)
        )
        return [run.strip() for run in points.split("|") if run.strip()]

    def line(self, style: str, x: Array, y: Array) -> None:
        self.marks.append(Mark(f"line {style}", "".join(f"M{run}h0" for run in self._runs(x, y))))

    def dots(self, style: str, x: Array, y: Array) -> None:
        points = " ".join(self._runs(x, y)).split()
        self.marks.append(Mark(f"dots {style}", "".join(f"M{point}h0" for point in points)))

    def band(self, style: str, x: Array, low: Array, high: Array) -> None:
        outlines = zip(self._runs(x, low), self._runs(x[::-1], high[::-1])[::-1], strict=True)
        self.marks.append(Mark(f"band {style}", "".join(f"M{out} {back}z" for out, back in outlines)))


class Example(NamedTuple):
    station: str
    caption: str
    plot: Plot


def style_of(method: str) -> str:
    return method.lower().split()[0]


def error_by_group(methods: Scores, split: str) -> Plot:
    """Each method's mean absolute error across the groups of a split."""
    maes = {method: np.array([group["mae"] for group in scores[split].values()]) for method, scores in methods.items()}
    groups: Sequence[str] = list(methods[AIRMEND][split])
    plot, x = Plot(len(groups), max(map(max, maes.values()))), np.arange(len(groups)) + 0.5
    plot.labels = list(zip(x, groups, strict=True))
    for method in reversed(maes):  # airmend is drawn last, on top
        plot.line(style_of(method), x, maes[method])
        plot.dots(style_of(method), x, maes[method])
    return plot


def scatter(trial: Trial, stage: str, method: str) -> tuple[Plot, str]:
    """A sample of the estimates against their readings, and what to say of any that are beyond the axes."""
    plot = Plot(1, float(np.quantile(trial.truth, 0.998)))
    plot.right, plot.labels = plot.top, [(tick, f"{tick:g}") for tick in plot.ticks]
    points = np.array([trial.truth, complete(trial, stage, method)])
    beyond = ((points < 0) | (points > plot.top)).any(axis=0)
    order = np.random.default_rng(0).permutation(len(beyond))
    plot.line("diagonal", plot.ticks, plot.ticks)
    # Dots of one path don't darken where they overlap, so they are spread over several.
    for rows in np.array_split(order[~beyond[order]][:SCATTER_POINTS], 12):
        plot.dots(f"cloud {style_of(method)}", *points[:, rows])
    if not beyond.any():
        return plot, ""
    plot.dots("beyond", *points[:, order[beyond[order]][:SCATTER_POINTS]])
    extent = f"{points.min():.4g} to {points.max():.4g}"
    return (
        plot,
        f"Red points on the edge are beyond the axes: {beyond.sum():,} of {len(beyond):,}. Values span {extent}.",
    )


def examples(trial: Trial) -> list[Example]:
    """The outage with the highest hidden reading, and others at random: none is chosen for how well it was filled."""
    _, firsts, counts = np.unique([trial.station, trial.gap_start], axis=1, return_index=True, return_counts=True)
    fitting = np.flatnonzero(
        (counts >= counts.max().clip(max=EXAMPLE_HOURS[0])) & (trial.gap_hours[firsts] <= EXAMPLE_HOURS[1])
    )
    peaks = np.maximum.reduceat(trial.truth, firsts)[fitting]
    highest = fitting[np.argsort(-peaks)[:1]]
    chosen = list(dict.fromkeys([*highest, *np.random.default_rng(0).permutation(fitting)[:EXAMPLES]]))[:EXAMPLES]
    return [_example(trial, np.arange(firsts[at], firsts[at] + counts[at])) for at in chosen]


def _example(trial: Trial, rows: Array) -> Example:
    station, start, length = trial.station[rows[0]], trial.gap_start[rows[0]], trial.gap_hours[rows[0]]
    readings, around = trial.history.network.values[station], max(length // 4, 6)
    hours = np.arange(max(start - around, 0), min(start + length + around, len(readings)))
    truth, hidden, x = readings[hours], trial.hidden[station, hours], hours - hours[0]
    edges = np.isin(hours, (start - 1, start + length))

    def through_gap(values: Array, joined: Array = edges) -> Array:
        series = np.where(joined, truth, np.nan)
        series[trial.hour[rows] - hours[0]] = values[rows]
        return series

    live = through_gap(trial.estimates["live"][AIRMEND], hours == start - 1)
    settled, linear = (through_gap(trial.estimates["settled"][method]) for method in (AIRMEND, INCUMBENTS["settled"]))
    lower, upper = map(through_gap, trial.intervals["settled"])
    drawn = [truth, live, settled, lower, upper]
    plot = Plot(x[-1], np.nanmax(drawn), min(np.nanmin(drawn), 0))
    plot.band("outage", x[edges], np.full(2, plot.bottom), np.full(2, plot.top))
    plot.band("airmend", x, lower, upper)
    plot.line("linear", x, linear)
    plot.line("truth faint", x, truth)
    plot.line("truth", x, np.where(hidden, np.nan, truth))
    plot.line("airmend live", x, live)
    plot.line("airmend", x, settled)
    plot.dots("truth", x, np.where(hidden, truth, np.nan))
    every = next(step for step in (6, 12, 24) if len(hours) <= 5 * step)
    times = [
        (at, moment(trial, hour)) for at, hour in enumerate(hours) if (trial.history.first_hour + hour) % every == 0
    ]
    plot.labels = [(at, f"{time:%H:%M}" if time.hour else f"{time.day} {time:%b}") for at, time in times]
    return Example(
        trial.history.stations.ids[station], f"{length} h from {moment(trial, start):%Y-%m-%d %H:%M} UTC", plot
    )
