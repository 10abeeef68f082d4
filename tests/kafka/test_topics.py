"""Topics that someone else has made, and brokers that refuse settings or large requests."""

import os
import subprocess
from pathlib import Path

from brokers import QUICK, Broker

from airmend.cli.demo.network import SimulatedNetwork

EVENT_HUBS_REQUEST_BYTES = 1_046_528
KAFKA_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "airmend"  # filled by the first broker


def test_a_policy_that_nobody_chose_is_mended_and_a_chosen_one_is_left(broker, name):
    broker.create(f"{name}.records", settings={"compression.type": "zstd"})
    broker.admin.list_topics(f"{name}.daily")  # as a consumer does, which makes the topic
    broker.create(f"{name}-kept.records", settings={"cleanup.policy": "compact,delete", "retention.ms": "9000000"})
    broker.create(f"{name}-chosen.records", settings={"cleanup.policy": "delete"})
    broker.create(f"{name}-short.daily", settings={"retention.ms": "9000000"})
    assert broker.settings(f"{name}.daily")["cleanup.policy"] == "delete"
    with (
        broker.worker(name, "--profile", "paper") as mending,
        broker.worker(f"{name}-kept", "--profile", "paper") as keeping,
        broker.worker(f"{name}-chosen", "--profile", "paper") as chosen,
        broker.worker(f"{name}-short", "--profile", "paper") as short,
    ):
        mending.wait_ready()
        keeping.wait_ready()
        assert "cleanup.policy=delete, which loses records: set it to compact" in chosen.refusal()
        assert "cleanup.policy=delete" in short.refusal()
    records, daily, kept = map(broker.settings, (f"{name}.records", f"{name}.daily", f"{name}-kept.records"))
    assert (records["cleanup.policy"], records["compression.type"]) == ("compact", "zstd")
    assert daily["cleanup.policy"] == "compact"
    assert (kept["cleanup.policy"], kept["retention.ms"]) == ("compact,delete", "9000000")


def test_a_hosted_broker_that_refuses_settings_and_large_requests(broker, tmp_path):
    [*_, jars] = sorted(KAFKA_CACHE.glob("kafka-*/kafka-clients-*.jar"))
    source = Path(__file__).with_name("HostedPolicy.java")
    subprocess.run(
        ["java", "-m", "jdk.compiler/com.sun.tools.javac.Main", "-cp", jars, "-d", tmp_path, source], check=True
    )
    limits = "create.topic.policy.class.name=HostedPolicy", f"socket.request.max.bytes={EVENT_HUBS_REQUEST_BYTES}"
    with Broker(tmp_path / "kafka", *limits, env={"CLASSPATH": str(tmp_path)}) as hosted:
        readings = SimulatedNetwork(3000).take(6).readings()
        hosted.create("msk.readings")
        hosted.send("msk.readings", readings)
        with (
            hosted.worker("msk", *QUICK, "--profile", "paper", "--partitions", 8) as msk,
            hosted.worker("confluent", "--profile", "paper") as confluent,
        ):
            msk.wait_read(len(readings.time))
            assert msk.metric("airmend_failures_total") == 0
            confluent.wait_ready()
        assert sum(len(message.value()) for message in hosted.messages("msk.records")) > 3 * EVENT_HUBS_REQUEST_BYTES
        assert "InvalidReceiveException" not in hosted.log
        assert {hosted.settings(f"msk.{role}")["cleanup.policy"] for role in ("records", "daily", "state")} == {
            "compact"
        }
        assert hosted.settings("confluent.state")["segment.bytes"] == "52428800"
