"""`airmend sink postgres` between a real broker and a real PostgreSQL."""

import asyncio
import json
import signal
from datetime import datetime

import pytest
from brokers import PATIENCE_S, free_port, wait_for
from confluent_kafka import Producer
from databases import PASSWORD, Postgres, Sink, find_postgres
from replays import START
from watches import Watch

from airmend.engine.batches import HOUR_S, Records, Station
from airmend.kafka.cluster import Cluster
from airmend.kafka.encoding import record_messages
from airmend.outputs.records import time_text
from airmend.sinks import ends, sink
from airmend.sinks.dsn import Dsn
from airmend_models.errors import AirmendError
from airmend_models.pollutants import NO2, PM25


@pytest.fixture(scope="module")
def database():
    if not find_postgres():
        pytest.skip("PostgreSQL's server is not installed")
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture
def name(name, broker):
    broker.create(f"{name[-50:]}.records", 2)
    return name[-50:]  # short enough for a schema


def record(station="A", hour=0, revision=1, **fields):
    time = time_text((START + hour) * HOUR_S)
    return {"station": station, "time": time, "pm25": 12.4, "status": "observed", "revision": revision} | fields


def copy(broker, name, dsn, schema=None):
    asyncio.run((copier := sink.Sink(Cluster(broker.address, name), Dsn(dsn), schema or name, once=True)).run())
    return copier


def stations(rows):
    return [row["station"] for row in rows]


def as_message(row):
    """A row with its fields named and spelled as on the topic."""
    if row.get("virtual") is False:
        del row["virtual"]
    name, period = row.pop("pollutant"), row.get("time") or row["date"]
    spelled = {"time": time_text(int(period.timestamp()))} if isinstance(period, datetime) else {"date": str(period)}
    return {field.replace("value", name): value for field, value in (row | spelled).items()}


def newest(messages):
    ordered = sorted(messages, key=lambda message: message["revision"])
    return {(each["station"], each.get("time") or each["date"]): each for each in ordered}


def test_the_tables_hold_what_an_engine_published_for_each_pollutant(broker, name, database):
    published = {}
    for pollutant in (PM25, NO2):
        watch, batches = Watch(engine={"pollutant": pollutant}), []
        watch.follow = lambda records, watch=watch, kept=batches: (kept.append(records), Watch.follow(watch, records))
        watch.hours(10, 20)
        watch.hours(3, 30, a=None)
        watch.hours(17, 25)
        watch.send(("a", 11, 41.5))
        records = record_messages("", Records.join(batches), "model", pollutant).values
        topics = Cluster(broker.address, name).for_pollutant(pollutant)
        broker.produce(topics.topic("records"), records[::-1])
        broker.produce(topics.topic("daily"), watch.days)
        published[pollutant.name] = {"records": list(map(json.loads, records)), "daily_means": watch.days}
    copy(broker, name, database.dsn())
    for pollutant, tables in published.items():
        for table, messages in tables.items():
            rows = [as_message(row) for row in database.rows(name, table) if row["pollutant"] == pollutant]
            assert 0 < len(rows) < len(messages)
            assert newest(rows) == newest(messages)


def test_a_query_can_keep_virtual_stations_and_monitors_apart(broker, name, database):
    watch = Watch()
    watch.engine.describe([Station("school", 51.53, -0.08, state="virtual")])
    watch.hours(30, 20)
    broker.produce(f"{name}.daily", watch.days)
    copy(broker, name, database.dsn())
    for condition, wanted in (("virtual", ["school"]), ("NOT virtual", list("abcd"))):
        query = f"SELECT DISTINCT station FROM {{}}.daily_means WHERE {condition} ORDER BY 1"
        assert stations(database.run(query, name)) == wanted


def test_a_second_run_reads_only_what_is_new_and_never_lowers_a_revision(broker, name, database):
    broker.produce(f"{name}.records", [record(revision=5), b"{broken", record("B")], partition=0)
    assert copy(broker, name, database.dsn()).unreadable == 1
    broker.produce(f"{name}.records", [record(revision=4, pm25=1), record("B", revision=2, pm25=None)], partition=0)
    second = copy(broker, name, database.dsn())
    assert (second.unreadable, second.written["records"]) == (0, 1)
    assert [(row["value"], row["revision"]) for row in database.rows(name)] == [(12.4, 5), (None, 2)]


def test_only_committed_messages_reach_the_table(broker, name, database, monkeypatch, caplog):
    monkeypatch.setattr(ends, "TRANSACTION_S", 0.5)
    producer = Producer(broker.client | {"transactional.id": name})
    producer.init_transactions(PATIENCE_S)
    endings = {"kept": producer.commit_transaction, "aborted": producer.abort_transaction, "open": lambda: None}
    for station, end in endings.items():
        producer.begin_transaction()
        producer.produce(f"{name}.records", json.dumps(record(station)), partition=0)
        producer.flush()
        end()
    copy(broker, name, database.dsn())
    assert stations(database.rows(name)) == ["kept"] and "still open" in caplog.text
    producer.commit_transaction()
    copy(broker, name, database.dsn())
    assert stations(database.rows(name)) == ["kept", "open"]


def test_odd_names_and_text_stay_text(broker, name, database):
    schema, station = 'My "city".v2-%s; $1', "'); DROP TABLE records; -- \\ {北京} 🌫"
    broker.produce(f"{name}.records", [record(station, reason="a\0b \\u0000", flags=['"a,b}', "NULL"])])
    copy(broker, name, database.dsn(), schema)
    [row] = database.rows(schema)
    assert (row["station"], row["reason"], row["flags"]) == (station, "a\ufffdb \\u0000", ['"a,b}', "NULL"])


def test_tables_that_were_dropped_or_emptied_are_filled_again(broker, name, database):
    broker.produce(f"{name}.records", [record()])
    copy(broker, name, database.dsn())
    for statement in ("DROP TABLE {}.records", "TRUNCATE {}.records", "DROP SCHEMA {} CASCADE"):
        database.run(statement, name)
        copy(broker, name, database.dsn())
        assert stations(database.rows(name)) == ["A"], statement


def test_a_topic_that_was_made_anew_is_read_from_its_start(broker, name, database):
    topic = f"{name}.records"
    broker.produce(topic, [record("A")], partition=0)
    copy(broker, name, database.dsn())
    broker.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in broker.admin.list_topics().topics)
    broker.create(topic)
    broker.produce(topic, [record("B"), record("C")])
    copy(broker, name, database.dsn())
    assert stations(database.rows(name)) == ["A", "B", "C"]


def test_a_user_needs_no_more_than_the_schema_and_is_told_what_else_is_wrong(broker, name, database):
    broker.produce(f"{name}.records", [record()])
    database.run(f"CREATE USER clerk PASSWORD '{PASSWORD}'")
    with pytest.raises(AirmendError, match="permission denied for database"):
        copy(broker, name, database.dsn(user="clerk"))
    database.run("CREATE SCHEMA {} AUTHORIZATION clerk", name)
    assert copy(broker, name, database.dsn(user="clerk")).written["records"] == 1
    database.run("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(AirmendError, match="LATIN1, cannot hold"):
        copy(broker, name, database.dsn("latin"))
    with pytest.raises(AirmendError, match=r"misspelt\.records is missing"):
        copy(broker, "misspelt", database.dsn())


def test_a_database_that_never_answers_ends_the_run(broker, name, monkeypatch, caplog):
    monkeypatch.setattr(sink, "PATIENCE_S", 0.5)
    with pytest.raises(AirmendError, match="Connection refused") as refusal:
        copy(broker, name, f"postgresql://ada:{PASSWORD}@127.0.0.1:{free_port()}/air")
    assert PASSWORD not in str(refusal.value) + caplog.text


@pytest.mark.parametrize(
    ("extra", "words"), [((), "password authentication failed"), (("password=hunter2",), "only options")]
)
def test_a_wrong_password_or_a_stray_one_is_refused_and_not_shown(broker, name, database, extra, words):
    with Sink(broker, name, database.dsn(password="hunter2"), "--log-level", "debug", *extra) as refused:
        assert refused.process.wait(PATIENCE_S)
    assert words in refused.log and "hunter2" not in refused.log and "Traceback" not in refused.log


def test_two_sinks_lose_nothing_through_kills_and_crashes_and_find_a_new_topic(broker, name, database):
    def send(revision):
        records = [record(f"s{at % 200}", at // 200, revision, pm25=revision) for at in range(10_000)]
        broker.produce(f"{name}.records", records)

    def revisions():
        return database.run("SELECT revision, count(*) FROM {}.records GROUP BY 1 ORDER BY 1", name)

    with Sink(broker, name, database.dsn()) as one, Sink(broker, name, database.dsn()) as other:
        for each in (one, other):
            each.wait_until(lambda each=each: "copying" in each.log)
        send(1)
        one.kill()
        send(2)
        database.kill()
        other.wait_until(lambda: "waiting for the database" in other.log)
        one.start()
        send(3)
        database.start()
        one.wait_until(lambda: revisions() == [{"revision": 3, "count": 10_000}])
        assert other.stop(signal.SIGTERM) == 0
        database.run("TRUNCATE {}.records", name)
        broker.produce(f"{name}.co.records", [record(revision=4, co=0.31)])
        one.wait_until(lambda: revisions() == [{"revision": 3, "count": 10_000}, {"revision": 4, "count": 1}])
    assert PASSWORD not in one.log + other.log and "Traceback" not in one.log + other.log
