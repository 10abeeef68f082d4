"""Reads a partition of a state topic, and rebuilds a pollutant's engine from it."""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from airmend.engine.batches import Entry
from airmend.engine.engine import Engine, EngineSettings
from airmend.kafka.changelog import Changelog, Checkpoint, DamagedState, pollutant_of
from airmend.kafka.reader import open_reader
from airmend.kafka.settings import WorkerSettings
from airmend.kafka.topics import check_shards
from airmend.outputs.pipeline import Pipeline
from airmend_models.arrays import Profile
from airmend_models.pollutants import Pollutant


@dataclass
class StatePartition:
    topic: str
    shard: int
    shards: int
    changelogs: dict[Pollutant, dict[bytes, bytes | None]]  # the last value of each key
    trimmed: bool  # messages have been deleted from its start


@dataclass
class Restored:
    """One pollutant's state."""

    pipeline: Pipeline
    changelog: Changelog
    checkpoint: Checkpoint | None  # None if it is new
    is_stored: bool  # its changelog has all of it

    @property
    def engine(self) -> Engine:
        return self.pipeline.engine

    @property
    def positions(self) -> dict[int, int]:
        """The next offset of each input partition."""
        return self.checkpoint.positions if self.checkpoint else {}


@dataclass
class Restorer:
    settings: WorkerSettings
    profile: Profile
    thread: Callable[..., Awaitable[Any]]  # runs a function off the event loop
    note_progress: Callable[[], None]

    async def read(self, topic: str, shard: int, shards: int) -> StatePartition:
        changelogs = defaultdict[Pollutant, dict[bytes, bytes | None]](dict)
        async with open_reader(self.settings.cluster, topic, {}) as reader:
            async for fetched in reader.to_end(shard):
                if fetched.lost:
                    raise DamagedState(Changelog(topic, shard).where, str(fetched.lost))
                for message in fetched.messages:
                    key = message.key or b""
                    changelogs[pollutant_of(key)][key] = message.value
                if fetched.messages:
                    self.note_progress()
            [first_offset] = (await reader.consumer.beginning_offsets(reader.consumer.assignment())).values()
        return StatePartition(topic, shard, shards, dict(changelogs), first_offset > 0)

    async def restore(self, stored: StatePartition, pollutant: Pollutant) -> Restored:
        """Takes the pollutant's messages out of `stored`."""
        settings, changelog = self.settings, Changelog(stored.topic, stored.shard, pollutant)
        engine_settings = EngineSettings(
            settings.grace_s,
            stored.shard,
            stored.shards,
            settings.max_stations,
            settings.checks,
            pollutant,
            retire_hours=24 * settings.retire_days,
        )
        pipeline = Pipeline(Engine(self.profile, engine_settings), settings.alerts)
        try:
            await self.apply(changelog.replay(stored.changelogs.pop(pollutant, {})), pipeline.engine)
        except (ValueError, LookupError, TypeError) as error:
            raise DamagedState(changelog.where, f"an entry cannot be applied ({error!r})") from error
        if changelog.checkpoint:
            check_shards(stored.topic, changelog.checkpoint.shards, stored.shards)
        return Restored(pipeline, changelog, changelog.checkpoint, changelog.checkpoint is not None)

    async def checkpoint_of(self, stored: StatePartition, pollutant: Pollutant) -> Checkpoint | None:
        """Without the memory that its engine would take."""
        changelog = Changelog(stored.topic, stored.shard, pollutant)
        await self.thread(deque, changelog.replay(stored.changelogs[pollutant]), 0)
        return changelog.checkpoint

    async def apply(self, entries: Iterable[Entry], engine: Engine) -> None:
        def apply_all() -> None:
            for entry in entries:
                engine.state.apply(entry)
                self.note_progress()

        await self.thread(apply_all)
