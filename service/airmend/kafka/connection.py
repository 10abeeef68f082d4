"""Opens and closes aiokafka's clients, and says in one line what has gone wrong."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors

from airmend.kafka.cluster import Cluster
from airmend_models.errors import AirmendError

CONNECT_TIMEOUT_S = 10
BROKER_TIMEOUT_S = 30  # how long a broker may keep us waiting before the work in hand is given up
GOODBYE_S = 2
# What may pass by itself, or with a fresh start from the stored state.
TROUBLE = (errors.KafkaError, OSError)
DENIED = {
    errors.TopicAuthorizationFailedError: "topic",
    errors.GroupAuthorizationFailedError: "consumer group",
    errors.TransactionalIdAuthorizationFailed: "transactional id",
}


class LastError(logging.Handler):
    """Takes aiokafka's log, which has every retry and is the only place that says why a connection failed."""

    error: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.error = next((part for part in record.args or () if isinstance(part, BaseException)), self.error)


logging.getLogger("aiokafka").addHandler(_logged := LastError())
logging.getLogger("aiokafka").propagate = False
# A failed producer also puts its error into futures of its own, which nobody awaits.
logging.getLogger("asyncio").addFilter(lambda it: not (it.exc_info and isinstance(it.exc_info[1], errors.KafkaError)))


def client_options(cluster: Cluster) -> dict[str, Any]:
    """What every aiokafka client takes."""
    context, protocol = None, "SSL" if cluster.encrypted else "PLAINTEXT"
    try:
        if cluster.encrypted:
            context = ssl.create_default_context(cafile=cluster.tls_ca)
        if context and cluster.tls_cert:
            context.load_cert_chain(cluster.tls_cert, cluster.tls_key, password="")
    except OSError as error:
        raise AirmendError(f"cannot load the TLS files, which must be PEM with no password: {error}") from error
    return {
        "bootstrap_servers": cluster.broker,
        "client_id": "airmend",
        "metadata_max_age_ms": 5000,
        "security_protocol": f"SASL_{protocol}" if cluster.sasl_mechanism else protocol,
        "ssl_context": context,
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
        case errors.KafkaConnectionError() | ssl.SSLError() | ConnectionResetError():
            return "it closed the connection; check the port, and its need for TLS, a client certificate or SASL"
    return explain(error)


async def check_connection(cluster: Cluster) -> None:
    """Other clients would wait for ever for a broker that advertises a wrong address."""
    probe = AIOKafkaProducer(request_timeout_ms=CONNECT_TIMEOUT_S * 1000, **client_options(cluster))
    where, _logged.error = f"the Kafka broker at {cluster.broker}", None
    try:
        await probe.start()
        advertised = ", ".join(f"{broker.host}:{broker.port}" for broker in probe.client.cluster.brokers())
        where = f"the address in the broker's advertised.listeners, {advertised}"
        await probe.client.fetch_all_metadata()
    except (*TROUBLE, ValueError) as error:
        raise AirmendError(f"cannot connect to {where}: {_why_not(_logged.error or error, cluster)}") from error
    finally:
        await say_goodbye(probe.stop())


async def say_goodbye(closing: Coroutine[Any, Any, None]) -> None:
    """A client cannot finish closing while its broker is away. It is then left to do so in the background."""
    await asyncio.wait([asyncio.create_task(closing)], timeout=GOODBYE_S)


@asynccontextmanager
async def open_consumer(cluster: Cluster, *topics: str, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """It sees only committed messages, and moves no offset by itself."""
    options |= {"isolation_level": "read_committed", "enable_auto_commit": False, "auto_offset_reset": "none"}
    consumer = AIOKafkaConsumer(*topics, **options, **client_options(cluster))
    try:
        await consumer.start()
        yield consumer
    finally:
        consumer.unsubscribe()  # stop() would trip over a fetch that waits to be retried, and leave connections open
        await asyncio.sleep(0.01)
        await say_goodbye(consumer.stop())
