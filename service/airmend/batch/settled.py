"""The engine for a file. It saves the work of live fills where they would only be overwritten."""

import numpy as np

from airmend.batch.restatement.frugal import Selective, SettledScoring
from airmend.engine.batches import Stage
from airmend.engine.engine import Engine, EngineSettings
from airmend.inputs.dataset import Dataset
from airmend_models.arrays import Profile


class SettledEngine(Engine):
    """Leaves each gap unfilled until its day closes. No fill reads another, so the last revisions are the same."""

    def __init__(self, profile: Profile, settings: EngineSettings) -> None:
        settled = Selective(profile, lambda stage, gaps: np.full(len(gaps.hour), stage is Stage.DAILY))
        super().__init__(settled, settings)
        self.self_scoring = SettledScoring(self, profile)


def engine_for(dataset: Dataset, profile: Profile, settings: EngineSettings, *, last_only: bool) -> Engine:
    """`last_only` says that earlier revisions are not wanted. A live fill stays the last only before a move."""
    return (SettledEngine if last_only and not dataset.may_have_moves() else Engine)(profile, settings)
