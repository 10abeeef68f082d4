"""--state-from: a shard starts from the merged shards of another state topic."""

import logging

from airmend.engine.engine import Engine
from airmend.kafka.restoring import Restored, Restorer
from airmend.kafka.topics import count_partitions, open_admin
from airmend_models.errors import AirmendError
from airmend_models.pollutants import Pollutant

log = logging.getLogger(__name__)


async def inherit(restorer: Restorer, topic: str, empty: dict[Pollutant, Restored]) -> None:
    """Fills the empty engines of those pollutants that the topic has state for."""
    async with open_admin(restorer.settings.cluster) as admin:
        shards = (await count_partitions(admin)).get(topic, 0)
        [group] = await admin.describe_consumer_groups([topic])
    if group.to_object()["groups"][0]["members"]:
        raise AirmendError(f"workers are still running on {topic}: stop them before using --state-from")
    merged: dict[Pollutant, Restored] = {}
    unwanted: set[Pollutant] = set()
    for shard in range(shards):
        stored = await restorer.read(topic, shard, shards)
        unwanted |= stored.changelogs.keys() - restorer.settings.pollutants
        for pollutant in empty:
            theirs = await restorer.restore(stored, pollutant)
            if (ours := merged.setdefault(pollutant, theirs)) is not theirs:
                _check_level(topic, ours, theirs)
                await restorer.thread(ours.engine.state.merge, theirs.engine.state)
    for pollutant in unwanted:
        log.warning("the state of %s stays behind in %s, as no --pollutant names it", pollutant.label, topic)
    for pollutant, one in merged.items():
        if one.checkpoint:
            await restorer.apply(one.engine.state.snapshot(), empty[pollutant].engine)
            empty[pollutant].checkpoint = one.checkpoint


def _check_level(topic: str, ours: Restored, theirs: Restored) -> None:
    level = (ours.checkpoint, ours.engine.closed) == (theirs.checkpoint, theirs.engine.closed)
    if not level or _has_work(ours.engine) or _has_work(theirs.engine):
        raise AirmendError(
            f"the shards of {topic} stopped at different points: pause the producers, run the old workers with "
            f"--pollutant {ours.engine.state.pollutant.name} until they have no lag and nothing to restate, "
            "and stop them again"
        )


def _has_work(engine: Engine) -> bool:
    """Each shard has its own, which a merged state would lose."""
    return engine.is_closing_hour or any(engine.state.corrections.count_waiting())
