"""Opens connections, and says in one line why one cannot be opened."""

import logging
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from airmend.errors import AirmendError
from airmend.kafka.cluster import Cluster

CONNECT_TIMEOUT_S = 10
# How long a broker may keep us waiting before the work in hand is given up.
BROKER_TIMEOUT_S = 30
# What may pass by itself, or with a fresh start from the stored state.
TROUBLE = (errors.KafkaError, OSError)
DENIED = {
    errors.TopicAuthorizationFailedError: "topic",
    errors.GroupAuthorizationFailedError: "consumer group",
    errors.TransactionalIdAuthorizationFailed: "transactional id",
}

# aiokafka logs every retry, ten a second while a broker is down. We report what comes of them.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
# A failed producer also puts its error into futures of its own, which nobody awaits.
logging.getLogger("asyncio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], errors.KafkaError))
)


def _tls_context(cluster: Cluster) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=cluster.tls_ca)
        if cluster.tls_cert:
            context.load_cert_chain(cluster.tls_cert, cluster.tls_key, password="")
    except OSError as error:
        raise AirmendError(f"cannot load the TLS files, which must be PEM with no password: {error}") from error
    return context


def client_options(cluster: Cluster) -> dict[str, Any]:
    """What every aiokafka client takes, but for the address."""
    protocol = "SSL" if cluster.encrypted else "PLAINTEXT"
    return {
        "client_id": "airmend",
        "security_protocol": f"SASL_{protocol}" if cluster.sasl_mechanism else protocol,
        "ssl_context": _tls_context(cluster) if cluster.encrypted else None,
        "sasl_mechanism": cluster.sasl_mechanism or "PLAIN",
        "sasl_plain_username": cluster.sasl_username,
        "sasl_plain_password": cluster.sasl_password,
    }


def explain(error: BaseException) -> str:
    if kind := DENIED.get(type(error)):
        return f"the broker denies access to the {kind} {error.args[0] if error.args else ''}: check its ACLs"
    if isinstance(error, TimeoutError | errors.KafkaTimeoutError):
        return "the broker did not answer in time"
    if isinstance(error, errors.ProducerFenced) or "error_code=90" in str(error):
        return "another worker has taken over, or the transaction took too long"
    words = " ".join([str(error.__cause__ or error), *getattr(error, "__notes__", ())]).split()
    return " ".join(words) or type(error).__name__


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except TROUBLE as error:
        raise AirmendError(f"cannot {doing}: {explain(error)}") from error


def _why_not(error: BaseException, cluster: Cluster) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}); check the host's name and --tls-ca"
        case errors.UnsupportedSaslMechanismError():
            return f"it does not offer the SASL mechanism {cluster.sasl_mechanism}"
        case errors.IllegalSaslStateError():
            return "it does not use SASL on this port"
        case errors.SaslAuthenticationFailed() | errors.AuthenticationFailedError():
            return f"authentication failed for the user {cluster.sasl_username}; check the name and the password"
        case ConnectionRefusedError():
            return "connection refused"
        case TimeoutError():
            return f"no answer in {CONNECT_TIMEOUT_S} s"
        case errors.KafkaConnectionError() | ssl.SSLError() | ConnectionResetError():
            return "it closed the connection; check the port, and its need for TLS, a client certificate or SASL"
    return explain(error)


async def _first_answer(cluster: Cluster, addresses: list[tuple[str, int]], known_as: str) -> Any:
    options, reasons = client_options(cluster), []
    for host, port in addresses:
        try:
            link = await create_conn(host, port, request_timeout_ms=CONNECT_TIMEOUT_S * 1000, **options)
            try:
                return await link.send(MetadataRequest([]))
            finally:
                link.close()
        except (*TROUBLE, ValueError) as error:
            reasons.append(f"{host}:{port}: {_why_not(error, cluster)}")
    raise AirmendError(f"cannot connect to {known_as} {'; '.join(reasons)}")


async def check_connection(cluster: Cluster) -> None:
    """aiokafka only logs why it cannot connect, and waits for ever for a broker that advertises a wrong address."""
    given = [(host, port) for host, port, _ in collect_hosts(cluster.broker)]
    answer = await _first_answer(cluster, given, "the Kafka broker at")
    advertised = [(host, port) for _, host, port, *_ in answer.brokers]
    if advertised and not set(advertised) <= set(given):
        await _first_answer(cluster, advertised, "the address in the broker's advertised.listeners,")


@asynccontextmanager
async def connected(cluster: Cluster, *topics: str) -> AsyncIterator[AIOKafkaClient]:
    """A client that keeps track of the topics' partitions and their leaders."""
    client = AIOKafkaClient(bootstrap_servers=cluster.broker, metadata_max_age_ms=5000, **client_options(cluster))
    try:
        await client.bootstrap()
        if topics:
            await client.set_topics(topics)
        yield client
    finally:
        await client.close()
