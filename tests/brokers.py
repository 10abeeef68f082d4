"""A real Apache Kafka broker and real worker processes, on loopback, for tests and benchmarks."""

import atexit
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from airmend.inputs.messages import encode
from airmend_models.pollutants import PM25, POLLUTANTS

RUN_KAFKA = Path(__file__).parents[1] / "deploy" / "kafka" / "run"
AIRMEND = str(Path(sys.executable).with_name("airmend"))
PATIENCE_S = 120
# Options that shorten the waits of a worker, for tests.
QUICK = ("--settle", 0.5, "--session-timeout", 3)


def free_port():
    """A connection that has just closed keeps the system from handing the port to anyone else for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as reserved, socket.create_connection(reserved.getsockname()):
        reserved.accept()[0].close()
        return reserved.getsockname()[1]


def wait_for(probe, timeout_s=PATIENCE_S, every_s=0.1):
    """The first true thing that `probe` returns."""
    deadline = time.monotonic() + timeout_s
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(every_s)
    return found


class Process:
    """A child process whose output is kept in a file. It is killed on leaving a `with` block."""

    def __init__(self, command, log_path, env=None):
        self.command, self.log_path, self.env = list(map(str, command)), Path(log_path), os.environ | (env or {})
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)

    @property
    def log(self):
        """What it has written since it was last started."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def cpu_s(self):
        """User and system time so far, of all its threads. Linux only, as is `peak_mb`."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return round(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)

    def stop(self, how=signal.SIGTERM):
        """Its exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        return self.stop(signal.SIGKILL)

    def wait_until(self, probe, timeout_s=PATIENCE_S):
        def found():
            assert self.alive, f"exited with {self.process.returncode}:\n{self.log}"
            return probe()

        return wait_for(found, timeout_s)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log[-4000:])


class Worker(Process):
    def __init__(self, address, name, options, folder, env=None, program=(AIRMEND,)):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [*program, "run", "--broker", address, "--name", name, "--port", self.port, *options]
        super().__init__(command, Path(folder) / f"{name}-{self.port}.log", env)

    def get(self, path):
        """The page's text, or None if it does not answer with success."""
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path, timeout=30) as page:
                return page.read().decode()
        except OSError:
            return None

    def series(self, start):
        """The values of the series whose lines start so."""
        lines = (self.get("/metrics") or "").splitlines()
        return [float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(start)]

    def metric(self, start):
        return sum(self.series(start))

    @property
    def role(self):
        """active or standby, or None if it is not ready."""
        return (self.get("/readyz") or "").strip() or None

    def closed(self):
        """The last closed hour of each of its shards and pollutants, in hours since 1970."""
        names = tuple(f"airmend_{kind}last_closed_hour_timestamp_seconds" for kind in ("", "pollutant_"))
        return [int(seconds) // 3600 for seconds in self.series(names)]

    def wait_closed(self, hour):
        self.wait_until(lambda: min(self.closed(), default=-1) >= hour)

    def wait_read(self, messages):
        """Until this process has committed so many readings and rejects."""
        counted = (
            *(f'airmend_readings_total{{outcome="{one}"' for one in ("accepted", "repeat")),
            "airmend_rejects_total",
        )
        self.wait_until(lambda: self.metric(counted) >= messages)

    def refusal(self):
        """The one line with which it refuses to work."""
        assert self.process.wait(PATIENCE_S) == 1, self.log
        [line] = [line for line in self.log.splitlines() if '"level": "info"' not in line]
        return line

    def wait_ready(self):
        self.wait_until(lambda: self.get("/readyz"))
        return self


class Node(Process):
    """One process of Apache Kafka."""

    def __init__(self, folder, port, *settings, env=None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        # Short sessions let tests see a failover in seconds.
        quick = ["group.min.session.timeout.ms=1000", "log.cleaner.backoff.ms=1000"]
        super().__init__([RUN_KAFKA, port, folder, *quick, *settings], Path(folder) / "broker.log", env)

    def start(self):
        super().start()
        try:
            self.wait_until(lambda: "Kafka Server started" in self.log, timeout_s=600)  # the first start fetches Kafka
        except BaseException:
            self.kill()
            raise


class Kafka:
    """What tests do with a cluster."""

    def connect(self, folder, ports):
        self.folder, self.replicas = Path(folder), len(ports)
        self.address = ",".join(f"127.0.0.1:{port}" for port in ports)
        self.client = {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.client)

    def worker(self, name, *options, **details):
        """`airmend run --name NAME`, started but maybe not yet ready."""
        return Worker(self.address, name, options, self.folder, **details)

    def create(self, topic, partitions=1, settings=None):
        self.admin.create_topics([NewTopic(topic, partitions, self.replicas, config=settings or {})])[topic].result()

    def settings(self, topic):
        [answer] = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in answer.result().items()}

    def partitions(self, topic):
        """Each with its leader, replicas and isrs."""
        return list(self.admin.list_topics(timeout=PATIENCE_S).topics[topic].partitions.values())

    def configure(self, topic, setting, value):
        change = ConfigEntry(setting, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[change])
        self.admin.incremental_alter_configs([resource])[resource].result()

    def produce(self, topic, values, partition=-1, keys=None, settings=None):
        """Bytes go as they are, and dicts as JSON, keyed by their station."""
        producer, failures = Producer(self.client | {"enable.idempotence": True} | (settings or {})), []
        for at, value in enumerate(values):
            key = keys[at] if keys else value.get("station") if isinstance(value, dict) else None
            data = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(topic, data, key, partition, on_delivery=lambda error, _: error and failures.append(error))
            if at % 50_000 == 49_999:
                producer.flush()
        assert not producer.flush(PATIENCE_S)
        assert not failures, failures[0]

    def ends(self, topic):
        """Each partition's end offset."""
        with closing(Consumer(self.client | {"group.id": "tests"})) as consumer:
            partitions = consumer.list_topics(topic).topics[topic].partitions
            return [consumer.get_watermark_offsets(TopicPartition(topic, number))[1] for number in sorted(partitions)]

    def committed(self, group, topic):
        """A group's offset in each partition."""
        with closing(Consumer(self.client | {"group.id": group})) as consumer:
            partitions = [TopicPartition(topic, number) for number in range(len(self.ends(topic)))]
            return [max(0, place.offset) for place in consumer.committed(partitions)]

    def messages(self, topic, isolation="read_committed"):
        """Everything in a topic so far, read by a client that shares no code with airmend's."""
        options = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True}
        options |= {"isolation.level": isolation, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        with closing(Consumer(self.client | options)) as consumer:
            unread = set(consumer.list_topics(topic).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
            found, deadline = [], time.monotonic() + PATIENCE_S
            while unread:
                assert time.monotonic() < deadline, f"cannot read {topic}"
                for message in consumer.consume(10_000, 0.02):
                    if not message.error():
                        found.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
            return found

    def send(self, topic, items, partition=-1):
        """Readings, or a list of stations."""
        ids = items.station if hasattr(items, "station") else [station.id for station in items]
        self.produce(topic, encode(items), partition, list(ids))

    def read(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic)]


class Broker(Node, Kafka):
    """A cluster of one node."""

    def __init__(self, folder, *settings, env=None):
        super().__init__(folder, port := free_port(), *settings, env=env)
        self.connect(folder, [port])


class ThreeBrokers(Kafka, ExitStack):
    """Brokers 1 to 3 and a controller. As on a stock cluster, only Kafka's own topics get 3 replicas by default."""

    def __init__(self, folder):
        super().__init__()
        ports = [free_port() for _ in range(4)]
        common = [f"controller.quorum.voters=0@127.0.0.1:{ports[0]}", "transaction.state.log.min.isr=2"]
        common += [f"{topic}.replication.factor=3" for topic in ("offsets.topic", "transaction.state.log")]

        def start(number):
            role, listener = ("broker", "PLAINTEXT") if number else ("controller", "CONTROLLER")
            own = f"node.id={number}", f"process.roles={role}", f"listeners={listener}://127.0.0.1:{ports[number]}"
            node = Node(
                Path(folder) / str(number), ports[number], *common, *own, env={"KAFKA_CLUSTER_ID": "A" * 20 + "gA"}
            )
            return self.enter_context(node)

        try:
            with ThreadPoolExecutor(4) as pool:
                self.nodes = list(pool.map(start, range(4)))
        except BaseException:
            self.close()
            raise
        self.connect(folder, ports[1:])


def filling(pollutants):
    """The options of a worker that fills these."""
    return [word for pollutant in pollutants for word in ("--pollutant", pollutant.name)]


def topic_of(name, pollutant, role="records"):
    return f"{name}.{role}" if pollutant is PM25 else f"{name}.{pollutant.name}.{role}"


def by_pollutant(period):
    """The readings of a simulated network's period."""
    return {PM25: period.readings()} | {POLLUTANTS[name]: other.readings() for name, other in period.others.items()}


def last_records(records):
    """Each station-hour's or station-day's highest revision, without its number."""
    ordered = sorted(records, key=lambda record: record["revision"])
    return {
        (record["station"], record.get("time") or record["date"]): record | {"revision": None} for record in ordered
    }


def assert_same(ours, theirs):
    """Of two results of `last_records`."""
    different = [(ours.get(key), theirs.get(key)) for key in ours | theirs if ours.get(key) != theirs.get(key)]
    assert theirs
    assert not different, f"{len(different)} of {len(theirs)} last records differ, such as {different[:3]}"


def histories(records):
    """Each station-hour's records in order, without their numbers, which must have grown."""
    found, numbers = {}, {}
    for record in records:
        key = record["station"], record["time"]
        assert record["revision"] > numbers.get(key, 0), f"the revisions of {key} do not grow"
        numbers[key] = record["revision"]
        found.setdefault(key, []).append(record | {"revision": None})
    return found


@functools.cache
def shared_broker():
    """One broker for the whole process. Give each test a name of its own."""
    folder = tempfile.mkdtemp(prefix="airmend-kafka-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    broker = Broker(folder)
    atexit.register(broker.kill)
    return broker
