"""An engine that estimates only what a pass may publish: the last fills of some of the shard's station-hours."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from airmend.batch.restatement.plan import Pass
from airmend.engine.batches import FOREVER, Stage
from airmend.engine.engine import Engine
from airmend.engine.self_scoring import Outages, SelfScoring
from airmend.engine.stations import stable_key
from airmend_models.arrays import Array, Estimates, Gaps, Network, Profile


class FrugalEngine(Engine):
    """Its other gaps are left unfilled. No fill reads another, so that changes none of those that it makes."""

    def __init__(self, live: Engine, plan: Pass) -> None:
        super().__init__(Selective(live.profile, self._is_wanted), replace(live.settings, shard=0, shards=1))
        self.self_scoring = SettledScoring(self, live.profile)
        keys = np.array([stable_key(station) for station in plan.ids])
        self.state.only, order = keys[plan.first <= plan.last], keys.argsort()
        first = np.where(live.state.owns_ids(np.array(plan.ids, object)), plan.first, FOREVER)
        self._keys, self._first, self._last = keys[order], first[order], plan.last[order]
        self._moves = np.array([any(one.place for one in live.state.stations.events(id)) for id in plan.ids])[order]

    def _is_wanted(self, stage: Stage, gaps: Gaps) -> Array:
        """A live fill is the last only where a move has come before its day's close."""
        at, hour = self._keys.searchsorted(self.state.stations.key[gaps.station]), gaps.hour + self.state.window.origin
        wanted: Array = (
            (self._first[at] <= hour) & (hour <= self._last[at]) & (self._moves[at] | (stage is Stage.DAILY))
        )
        return wanted


class Selective:
    """A profile that has no estimate for unwanted gaps."""

    def __init__(self, profile: Profile, is_wanted: Callable[[Stage, Gaps], Array]) -> None:
        self._profile, self._is_wanted = profile, is_wanted

    def __getattr__(self, name: str) -> Any:
        return getattr(self._profile, name)

    def live(self, network: Network, gaps: Gaps) -> Estimates:
        return _estimate_some(self._profile.live, network, gaps, self._is_wanted(Stage.LIVE, gaps))

    def daily(self, network: Network, gaps: Gaps) -> Estimates:
        return _estimate_some(self._profile.daily, network, gaps, self._is_wanted(Stage.DAILY, gaps))


def _estimate_some(
    estimate: Callable[[Network, Gaps], Estimates], network: Network, gaps: Gaps, some: Array
) -> Estimates:
    value, lower, upper = np.full((3, len(some)), np.nan)
    method = np.zeros(len(some), np.uint8)
    if some.any():
        value[some], lower[some], upper[some], method[some] = estimate(network, gaps.select(some))
    return Estimates(value, lower, upper, method)


class SettledScoring(SelfScoring):
    """Scales the intervals of settled fills alone, by trials at the stations that are estimated."""

    def __init__(self, engine: Engine, profile: Profile) -> None:
        super().__init__(engine.state, profile)
        self._is_estimated = engine.state.owns

    def _calibrate(self, stage: Stage, network: Network, hour: int) -> None:
        if stage is Stage.DAILY:
            super()._calibrate(stage, network, hour)

    def _draw_outages(self, stage: Stage, network: Network, hour: int) -> Outages:
        outages = super()._draw_outages(stage, network, hour)
        kept = self._is_estimated(outages.station)
        return Outages(*(column[kept] for column in outages))
