"""Where the Kafka cluster is, how to get in, and what the topics are called."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

ROLES = ("readings", "records", "alerts", "daily", "rejects", "state")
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

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)
