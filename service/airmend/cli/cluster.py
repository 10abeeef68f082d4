"""The settings that reach a Kafka cluster."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from airmend.cli.settings import EXISTING_FILE, setting, together
from airmend.kafka.cluster import ROLES, SASL_MECHANISMS, Cluster

_options = together(
    setting("--broker", required=True, metavar="HOST:PORT", help="A Kafka broker, or several with commas between."),
    setting("--name", default=Cluster.name, help="The start of every topic's name."),
    *(setting(f"--{role}-topic", metavar="TOPIC", help=f"[default: NAME.{role}]") for role in ROLES),
    setting(
        "--partitions",
        type=click.IntRange(1),
        help="Partitions for each topic that has to be created.  [default: the broker's]",
    ),
    setting("--tls", is_flag=True, help="Use TLS. Any other --tls option implies it."),
    setting("--tls-ca", type=EXISTING_FILE, help="The authorities to trust, as PEM.  [default: the system's]"),
    setting("--tls-cert", type=EXISTING_FILE, help="This client's certificate for mutual TLS, as PEM."),
    setting("--tls-key", type=EXISTING_FILE, help="Its unencrypted key, if that is in another file."),
    setting("--sasl-mechanism", type=click.Choice(SASL_MECHANISMS, case_sensitive=False), help="Log in with SASL."),
    setting("--sasl-username"),
    setting("--sasl-password", help="Safer as AIRMEND_SASL_PASSWORD: other users can see a command line."),
)


def _check(cluster: Cluster) -> None:
    for address in cluster.broker.split(","):
        found = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})", address.strip())
        if not found or int(found[1]) > 65535:
            raise click.ClickException("--broker takes HOST:PORT, such as 127.0.0.1:9092")
    if len(set(map(cluster.topic, ROLES))) < len(ROLES):
        raise click.ClickException("two of the topics have the same name")
    login = (cluster.sasl_mechanism, cluster.sasl_username, cluster.sasl_password)
    if any(login) and not all(login):
        raise click.ClickException("--sasl-mechanism, --sasl-username and --sasl-password are needed together")
    if cluster.tls_key and not cluster.tls_cert:
        raise click.ClickException("--tls-key needs --tls-cert")


def cluster_settings(command: Callable[..., Any]) -> Any:
    """Adds the options, and hands them to the command as one argument, `cluster`."""

    @wraps(command)
    def with_cluster(*args: Any, **options: Any) -> Any:
        options["renamed"] = {role: options.pop(f"{role}_topic") for role in ROLES}
        cluster = Cluster(**{part.name: options.pop(part.name) for part in fields(Cluster)})
        _check(cluster)
        return command(*args, cluster=cluster, **options)

    return _options(with_cluster)
