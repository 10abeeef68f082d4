"""The pollutants that stand at the same place in the readings topic, and so share its fetching and decoding."""

from contextlib import AsyncExitStack
from itertools import combinations

from airmend.kafka.cluster import Cluster
from airmend.kafka.filler import Filler
from airmend.kafka.reader import Fetched, open_reader
from airmend.kafka.watermark import wanted_by


class Cursor:
    """A shard has only one, except while a pollutant that was added catches up: the others do not wait for it."""

    def __init__(self, fillers: list[Filler], committed: dict[int, int]) -> None:
        self.fillers, self.committed = fillers, committed  # the next offset of each input partition
        self._closing = AsyncExitStack()

    @property
    def partitions(self) -> list[int]:
        return self._reader.partitions

    @property
    def heard_at(self) -> float:
        return self._reader.heard_at

    @property
    def backlog(self) -> int:
        return max(filler.watermark.backlog for filler in self.fillers)

    @property
    def has_work(self) -> bool:
        return any(filler.busy or filler.restater.busy for filler in self.fillers)

    async def open(self, cluster: Cluster) -> None:
        reader = open_reader(cluster, cluster.topic("readings"), self.committed)
        self._reader = await self._closing.enter_async_context(reader)

    async def aclose(self) -> None:
        await self._closing.aclose()

    async def fetch(self, wait_s: float) -> list[Fetched]:
        self._reader.assign()
        wanted = wanted_by({filler.watermark: filler.busy for filler in self.fillers}, self.partitions)
        return await self._reader.fetch(wanted, wait_s)

    def is_level_with(self, other: "Cursor") -> bool:
        ours, theirs = self.committed, other.committed
        return all(ours.get(number, 0) == theirs.get(number, 0) for number in ours | theirs)


async def join_level(cursors: list[Cursor]) -> list[Cursor]:
    """The cursors that are left when each that has drawn level with another has handed over its pollutants."""
    for cursor, later in combinations(cursors, 2):
        if later.fillers and cursor.is_level_with(later):
            cursor.fillers, later.fillers = cursor.fillers + later.fillers, []
            await later.aclose()
    return [cursor for cursor in cursors if cursor.fillers]
