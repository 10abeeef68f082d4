"""A broker with TLS, mutual TLS, SASL and ACLs, and what a user sees when a setting is wrong."""

import socket
import subprocess

import pytest
from brokers import Broker, Worker, free_port
from click.testing import CliRunner
from confluent_kafka import Producer, admin

from airmend.cli import main

PASSWORD = "correct-horse"
CSV = "station,time,pm25\nA,2025-01-01T00:00Z,5\n"


def make_certificate(folder, name, *signing):
    files = "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"
    command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", *key, *files, *signing]
    subprocess.run(command, check=True, capture_output=True)


def allow(broker, kind, name, *operations):
    rule = kind, name, admin.ResourcePatternType.PREFIXED, "User:*", "*"
    rules = [admin.AclBinding(*rule, operation, admin.AclPermissionType.ALLOW) for operation in operations]
    for done in broker.admin.create_acls(rules).values():
        done.result()


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Whoever logs in may read and write topics that start with `open`, but neither create nor inspect any."""
    folder = tmp_path_factory.mktemp("secured")
    make_certificate(folder, "ca", "-addext", "keyUsage=keyCertSign")
    signed = "-CA", folder / "ca.crt", "-CAkey", folder / "ca.key", "-addext", "basicConstraints=CA:FALSE"
    make_certificate(folder, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    make_certificate(folder, "client", *signed)
    (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
    ports = {listener: free_port() for listener in ("tls", "mutual", "sasl")}
    listeners = {listener: f"{listener.upper()}://127.0.0.1:{port}" for listener, port in ports.items()}
    login = "org.apache.kafka.common.security"
    settings = (
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'broker.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={folder / 'ca.crt'}",
        "listener.name.mutual.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        f'listener.name.sasl.plain.sasl.jaas.config={login}.plain.PlainLoginModule required user_ada="{PASSWORD}";',
        *(
            f"listener.name.sasl.scram-sha-{bits}.sasl.jaas.config={login}.scram.ScramLoginModule required;"
            for bits in (256, 512)
        ),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS",
    )
    with Broker(folder / "kafka", *settings, env={"KAFKA_LISTENERS": ",".join(listeners.values())}) as broker:
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            user = admin.UserScramCredentialUpsertion(
                "ada", admin.ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
            )
            answers = broker.admin.alter_user_scram_credentials([user])
            answers["ada"].result()
        allow(broker, admin.ResourceType.TOPIC, "open", admin.AclOperation.READ, admin.AclOperation.WRITE)
        allow(broker, admin.ResourceType.GROUP, "open.state", admin.AclOperation.READ)
        allow(broker, admin.ResourceType.TRANSACTIONAL_ID, "open.state", admin.AclOperation.WRITE)
        for role in ("readings", "records", "alerts", "daily", "rejects", "state", "other"):
            broker.create(f"open.{role}", settings={"cleanup.policy": "compact"})
        (folder / "readings.csv").write_text(CSV)
        broker.files, broker.ports = folder, ports | {"unused": free_port()}
        yield broker


def send(broker, listener, options, host="127.0.0.1"):
    address = f"{host}:{broker.ports[listener]}" if listener else broker.address
    words = [str(broker.files / word) if word.endswith((".crt", ".key", ".csv")) else word for word in options.split()]
    return CliRunner().invoke(
        main, ["send", str(broker.files / "readings.csv"), "--broker", address, "--name", "open", *words]
    )


def sasl(mechanism, password=PASSWORD):
    return f"--tls-ca ca.crt --sasl-mechanism {mechanism} --sasl-username ada --sasl-password {password}"


@pytest.mark.parametrize(
    ("listener", "options"),
    [
        ("tls", "--tls-ca ca.crt"),
        ("mutual", "--tls-ca ca.crt --tls-cert client.crt --tls-key client.key"),
        ("sasl", sasl("plain")),
        ("sasl", sasl("SCRAM-SHA-256")),
        ("sasl", sasl("SCRAM-SHA-512")),
    ],
    ids=["tls", "mutual", "plain", "scram-256", "scram-512"],
)
def test_each_way_in_works(secured, listener, options):
    [before] = secured.ends("open.readings")
    result = send(secured, listener, options)
    assert result.exit_code == 0, result.output
    assert secured.ends("open.readings") == [before + 1]


@pytest.mark.parametrize(
    ("listener", "options", "words"),
    [
        ("tls", "--tls", "certificate is not trusted"),
        ("tls", "", "its need for TLS"),
        (None, "--tls", "its need for TLS"),
        ("tls", "--tls-ca readings.csv", "cannot load the TLS files"),
        ("mutual", "--tls-ca ca.crt", "a client certificate"),
        ("sasl", "--tls-ca ca.crt", "SASL"),
        ("tls", sasl("PLAIN"), "does not use SASL"),
        ("sasl", sasl("PLAIN", "hunter2"), "authentication failed for the user ada"),
        ("sasl", sasl("SCRAM-SHA-512", "hunter2"), "authentication failed for the user ada"),
        ("sasl", sasl("PLAIN") + " --name shut", "shut.readings is missing or barred by ACLs"),
        ("sasl", sasl("PLAIN") + " --name open2", "open2.readings is missing or barred by ACLs, and cannot be created"),
        (None, "--name a/b", "cannot be a topic's name"),
        ("unused", "", "connection refused"),
    ],
)
def test_a_wrong_setting_is_one_clear_line(secured, listener, options, words):
    result = send(secured, listener, options)
    [line] = result.output.splitlines()
    assert (result.exit_code, words in line) == (1, True), line
    assert "hunter2" not in line
    assert PASSWORD not in line


def test_a_certificate_for_another_host_is_refused(secured):
    assert "not trusted (Hostname mismatch" in send(secured, "tls", "--tls-ca ca.crt", host="localhost").output


def test_a_worker_needs_no_admin_rights(secured):
    options = ["--tls-ca", secured.files / "ca.crt", "--sasl-mechanism", "SCRAM-SHA-512", "--sasl-username", "ada"]
    address, secret = f"127.0.0.1:{secured.ports['sasl']}", {"AIRMEND_SASL_PASSWORD": PASSWORD}
    secured.produce("open.readings", [{"station": "B", "time": "2025-01-01T00:00Z", "pm25": 7}])
    with (
        Worker(address, "open", [*options, "--log-level", "debug"], secured.folder, secret) as worker,
        Worker(address, "open", [*options, "--state-topic", "open.other"], secured.folder, secret) as denied,
    ):
        worker.wait_until(lambda: any(record["station"] == "B" for record in secured.read("open.records")))
        assert worker.stop() == 0
        assert PASSWORD not in worker.log
        assert "denies access to the transactional id open.other" in denied.refusal()


def test_a_worker_names_a_wrong_topic_setting_or_a_taken_port(broker, name):
    compact = {"cleanup.policy": "compact"}
    broker.create(f"{name}-1.state", settings={"cleanup.policy": "compact,delete"})
    broker.create(f"{name}-2.state", 3, compact)
    broker.create(f"{name}-3.records", settings={"max.message.bytes": "1000"})
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        broker.worker(f"{name}-1") as deleting,
        broker.worker(f"{name}-2", "--shards", 2) as mismatched,
        broker.worker(f"{name}-3") as small,
        broker.worker(f"{name}-4", "--port", taken.getsockname()[1]) as crowded,
    ):
        assert "cleanup.policy=compact,delete, which loses state" in deleting.refusal()
        assert f"--shards is 2, but {name}-2.state was made for 3" in mismatched.refusal()
        assert "max.message.bytes=1000" in small.refusal()
        assert "cannot serve on 127.0.0.1" in crowded.refusal()


def test_a_broker_without_transactions_is_never_used_in_silence(tmp_path):
    embedded = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [node] = embedded.list_topics().brokers.values()
    with Worker(f"{node.host}:{node.port}", "airmend", [], tmp_path) as worker:
        assert "--at-least-once" in worker.refusal()


def test_a_broker_that_advertises_a_wrong_address_is_named(tmp_path):
    wrong = f"127.0.0.1:{free_port()}"
    with Broker(tmp_path, f"advertised.listeners=PLAINTEXT://{wrong}") as broker, broker.worker("airmend") as worker:
        assert f"advertised.listeners, {wrong}: connection refused" in worker.refusal()
