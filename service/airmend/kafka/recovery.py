"""Rebuilds a shard from the state topic, for a list of pollutants that may have changed since it last ran."""

import logging
from typing import NamedTuple

from msgspec.structs import replace

from airmend.engine.engine import Engine
from airmend.kafka.changelog import Changelog, Checkpoint, DamagedState
from airmend.kafka.reader import offsets_held
from airmend.kafka.resharding import inherit
from airmend.kafka.restoring import Restored, Restorer, StatePartition
from airmend_models.errors import AirmendError
from airmend_models.pollutants import DEFAULT_POLLUTANT, POLLUTANTS, Pollutant

log = logging.getLogger(__name__)

PAUSED = "%s is not filled, as no --pollutant names it. Its state is kept, and it goes on from there once it is named"


class Recovered(NamedTuple):
    shard: int
    filled: list[Restored]
    answered: dict[int, int]  # how far each input partition has been read for any pollutant, filled now or not
    unnamed: Pollutant  # of a value that names none. The first start decides it, since producers do not change with us


async def recover(restorer: Restorer, shard: int) -> Recovered:
    """The shard as its last owner, now fenced, left it."""
    settings, readings = restorer.settings, restorer.settings.cluster.topic("readings")
    stored = await restorer.read(settings.cluster.topic("state"), shard, settings.shards)
    filled, paused = await _restore_all(restorer, stored)
    for pollutant, one in filled.items():
        about = {"shard": shard, "pollutant": pollutant.name}
        if not one.checkpoint:
            log.info("there is no stored state: starting from the oldest reading", extra=about)
        elif (source := one.checkpoint.topic) != readings:
            log.warning("the state was built from %s: reading %s from its start", source, readings, extra=about)
            one.checkpoint = replace(one.checkpoint, topic=readings, positions={})
    checkpoints = paused | {pollutant: one.checkpoint for pollutant, one in filled.items() if one.checkpoint}
    if not checkpoints:
        unnamed = settings.pollutants[0] if len(filled) == 1 else DEFAULT_POLLUTANT
        return Recovered(shard, list(filled.values()), {}, unnamed)
    reached = {pollutant: one.positions if one.topic == readings else {} for pollutant, one in checkpoints.items()}
    furthest = max(reached, key=lambda pollutant: sum(reached[pollutant].values()))
    answered = dict(reached[furthest])
    if behind := [one for one in filled.values() if not one.checkpoint or one.positions != answered]:
        held = await offsets_held(settings.cluster, readings)
        answered = {number: _furthest(list(reached.values()), number, offsets) for number, offsets in held.items()}
        # Descriptions that have expired from the readings topic are still known to a pollutant that read them.
        if uninformed := [one for one in behind if not one.checkpoint or _has_missed_some(one.positions, held)]:
            informed = filled.get(furthest) or await restorer.restore(stored, furthest)
            for one in uninformed:
                await restorer.thread(_copy_descriptions, informed.engine, one.engine)
                one.is_stored = False
    return Recovered(shard, list(filled.values()), answered, POLLUTANTS[checkpoints[furthest].unnamed])


async def _restore_all(
    restorer: Restorer, stored: StatePartition
) -> tuple[dict[Pollutant, Restored], dict[Pollutant, Checkpoint]]:
    """The pollutants that are to be filled, and where those stopped that are filled no longer."""
    filled = {pollutant: await restorer.restore(stored, pollutant) for pollutant in restorer.settings.pollutants}
    paused = {}
    for pollutant in stored.changelogs.keys() - filled.keys():
        if checkpoint := await restorer.checkpoint_of(stored, pollutant):
            log.warning(PAUSED, pollutant.label, extra={"shard": stored.shard})
            paused[pollutant] = checkpoint
    empty = {pollutant: one for pollutant, one in filled.items() if not one.checkpoint}
    if stored.trimmed and not paused and len(empty) == len(filled):
        raise DamagedState(Changelog(stored.topic, stored.shard).where, "its messages have been deleted")
    if empty and (topic := restorer.settings.state_from):
        await inherit(restorer, topic, empty)
        if not paused and not any(one.checkpoint for one in filled.values()):
            raise AirmendError(f"--state-from names {topic}, which holds no state for any --pollutant")
    return filled, paused


def _furthest(reached: list[dict[int, int]], partition: int, held: range) -> int:
    """An offset past the partition's end is from before the topic was made anew."""
    return max((offset for positions in reached if (offset := positions.get(partition, 0)) <= held.stop), default=0)


def _has_missed_some(positions: dict[int, int], held: dict[int, range]) -> bool:
    return any(positions.get(partition, 0) < offsets.start for partition, offsets in held.items())


def _copy_descriptions(source: Engine, engine: Engine) -> None:
    theirs, ours = source.state.stations, engine.state.stations
    lives = {station: theirs.life(station) for station in theirs.known()}
    engine.describe([one for station, life in lives.items() if life != ours.life(station) for one in life])
