"""A report as a page that runs no script."""

from airmend.batch.backtest import plots, wording
from airmend.batch.backtest.scores import INCUMBENTS, Scores
from airmend.batch.backtest.trial import AIRMEND, Trial
from airmend.batch.pages import render_page

LISTED_STATIONS = 12
FEWEST_READINGS = 24  # on which a station is judged


def _advantage(station: Scores) -> float:
    """How much less airmend is off than the incumbents."""
    return sum(station[stage][incumbent] - station[stage][AIRMEND] for stage, incumbent in INCUMBENTS.items())


def render(trial: Trial, report: Scores) -> str:
    judged = sorted((one for one in report["stations"] if one["readings"] >= FEWEST_READINGS), key=_advantage)
    return render_page(
        "backtest.html",
        plots=plots,
        terms=wording,
        wording=wording.Wording(report),
        incumbents=INCUMBENTS,
        trial=trial,
        unit=trial.pollutant.unit,
        report=report,
        fewest_readings=FEWEST_READINGS,
        judged=len(judged),
        weakest=judged[:LISTED_STATIONS],
        improved=sum(_advantage(station) > 0 for station in judged),
    )
