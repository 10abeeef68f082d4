"""A worker's settings."""

from dataclasses import dataclass, field

from airmend.engine.limits import RETIRE_DAYS
from airmend.inputs.options import ReadOptions
from airmend.kafka.cluster import ROLES, Cluster
from airmend.outputs.alerts.settings import AlertSettings
from airmend.outputs.monitoring.maps import MapSettings
from airmend_models.pollutants import DEFAULT_POLLUTANT, Pollutant


@dataclass(frozen=True)
class WorkerSettings:
    cluster: Cluster
    pollutants: tuple[Pollutant, ...] = (DEFAULT_POLLUTANT,)  # that are filled
    host: str = "127.0.0.1"
    port: int = 8000
    shards: int = 1
    state_from: str | None = None  # the state topic of another number of shards, to start from
    grace_s: float = 1800.0
    settle_s: float = 3.0  # how long a partition must have been at its end to stop holding back the clock
    session_timeout_s: float = 10.0
    stuck_after_s: float = 60.0
    at_least_once: bool = False
    embedded: bool = False  # the demo's broker, which has no transactions or topic settings, and needs no group
    max_stations: int = 250_000
    checks: bool = True
    retire_days: int = RETIRE_DAYS
    station_metrics: bool = False
    reading: ReadOptions = field(default_factory=ReadOptions)
    alerts: AlertSettings = field(default_factory=AlertSettings)
    maps: MapSettings = field(default_factory=MapSettings)

    @property
    def group(self) -> str:
        """Named after the state topic, so that workers compete exactly when they share state."""
        return self.cluster.topic("state")

    @property
    def topics(self) -> dict[str, str]:
        """The role of each topic that a worker needs from its start."""
        return {self.cluster.for_pollutant(one).topic(role): role for one in self.pollutants for role in ROLES}

    def transactional_id(self, shard: int | str) -> str | None:
        return None if self.at_least_once or self.embedded else f"{self.group}-{shard}"
