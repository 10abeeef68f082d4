"""Where the Kafka cluster is, how to get in, and what the topics are called."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from airmend_models.pollutants import DEFAULT_POLLUTANT, Pollutant

ROLES = ("readings", "records", "alerts", "daily", "rejects", "state")
OWN_ROLES = ("records", "daily", "companions")  # of which each pollutant has a topic; they all share the others
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class Cluster:
    broker: str  # HOST:PORT, or several with commas between
    name: str = "airmend"
    renamed: Mapping[str, str] = field(default_factory=dict)  # a topic's name, by its role
    partitions: int | None = None  # of the topics that get created; None leaves it to the broker
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)

    def topic(self, role: str) -> str:
        return self.renamed.get(role) or f"{self.name}.{role}"

    def for_pollutant(self, pollutant: Pollutant) -> "Cluster":
        """The same cluster, with that pollutant's topics, such as NAME.no2.records."""
        if pollutant == DEFAULT_POLLUTANT:
            return self
        own = {role: f"{self.name}.{pollutant.name}.{role}" for role in OWN_ROLES}
        return replace(self, renamed={**self.renamed, **own})

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)
