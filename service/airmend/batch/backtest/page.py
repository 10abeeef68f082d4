"""A report as one HTML file that runs no script and loads nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from airmend.batch.backtest import plots, wording
from airmend.batch.backtest.scores import INCUMBENTS, Scores
from airmend.batch.backtest.trial import AIRMEND, Trial

LISTED_STATIONS = 12


def _advantage(station: Scores) -> float:
    """How much less airmend is off than the incumbents."""
    return sum(station[stage][incumbent] - station[stage][AIRMEND] for stage, incumbent in INCUMBENTS.items())


def render(trial: Trial, report: Scores) -> str:
    environment = Environment(
        loader=PackageLoader("airmend.batch.backtest"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals.update(plots=plots, wording=wording, incumbents=INCUMBENTS)
    stations = sorted(report["stations"], key=_advantage)
    return environment.get_template("report.html").render(
        trial=trial,
        unit=trial.pollutant.unit,
        report=report,
        weakest=stations[:LISTED_STATIONS],
        improved=sum(_advantage(station) > 0 for station in stations),
    )
