"""A whole backtest, for the command and for Python."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from airmend.batch.backtest import scores
from airmend.batch.backtest.trial import Trial, run_trial
from airmend.batch.backtest.verdict import verdict
from airmend.batch.backtest.virtual import virtual_scores
from airmend.engine.engine import Engine, EngineSettings
from airmend.inputs.dataset import Dataset
from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant
from airmend_models.profiles import load_profile


class Backtest:
    """Takes the command's options, and refuses a bad one before any input is read."""

    def __init__(
        self,
        pollutant: Pollutant,
        *,
        profile: str,
        model: Path | None,
        checks: bool,
        last_days: int,
        hide: float,
        seed: int,
        exceedance: float | None,
        virtual: bool,
    ) -> None:
        self._exceedance = pollutant.exceedance if exceedance is None else exceedance
        if not 0 <= self._exceedance <= pollutant.highest:
            raise AirmendError(f"--exceedance must be 0 to {pollutant.highest:g} {pollutant.unit}, not {exceedance}")
        loaded = load_profile(profile, model)
        self._new_engine = partial(Engine, loaded, EngineSettings(checks=checks, pollutant=pollutant))
        self._last_days, self._hide, self._seed, self._virtual = last_days, hide, seed, virtual
        self._stated = {"profile": profile, "model": loaded.version, "seed": seed, "hide": hide, "checks": checks}

    def run(
        self, dataset: Dataset, advance: Callable[[str, float], None] = lambda part, done: None
    ) -> tuple[Trial, scores.Scores]:
        """`advance` is told which part is under way, and the share of it that is done."""
        outages_done, stations_done = partial(advance, "Hiding outages"), partial(advance, "Hiding stations")
        trial = run_trial(dataset, self._new_engine(), self._last_days, self._hide, self._seed, outages_done)
        report = scores.report(trial, self._exceedance, self._stated)
        virtual = virtual_scores(dataset, trial, self._new_engine, self._seed, stations_done) if self._virtual else None
        return trial, report | {"virtual": virtual, "verdict": verdict(report)}
