"""Weeks of readings, corrected afterwards through Apache Kafka."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import polars as pl
import pytest
from brokers import AIRMEND, QUICK, assert_same, by_pollutant, filling, histories, last_records, topic_of
from confluent_kafka import TopicPartition
from rigged import program

from airmend.cli.demo.network import FIRST_HOUR, SimulatedNetwork
from airmend.inputs.messages import encode
from airmend_models.pollutants import NO2, PM10, PM25

START = datetime(2014, 10, 1, tzinfo=UTC)
LAST_HOUR = int(START.timestamp()) // 3600 + 24 * 90
DAY = (pl.col("time") - START).dt.total_days()
MUTES = [
    {"station": "001003", "state": "muted", "from": "2014-10-14T05:00:00Z", "until": "2014-10-16T08:00:00Z"},
    {"station": "001007", "state": "muted", "from": "2014-12-26T00:00:00Z", "until": "2014-12-26T09:00:00Z"},
]


def airmend(*arguments, status=0):
    done = subprocess.run([AIRMEND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def files(shared, tmp_path_factory):
    """The first twelve stations of AQI-36, corrections to them, and what `fill` makes of the corrected history."""
    folder, network = tmp_path_factory.mktemp("restating"), shared / "data" / "networks" / "aqi-36"
    stations = pl.read_csv(network / "stations.csv", infer_schema=False).head(12)
    history = pl.read_parquet(network / "readings.parquet", columns=["station", "time", "pm25"]).drop_nulls()
    history = history.filter(pl.col("station").is_in(stations["station"].implode()), pl.col("time") >= START)
    history = history.filter(pl.col("time") <= START + timedelta(days=90, hours=1)).with_columns(valid=True)
    corrections = pl.concat(
        [
            history.filter(DAY.is_between(10, 16), station="001001").with_columns(valid=False),
            history.filter(DAY.is_between(40, 46), station="001005").with_columns((pl.col("pm25") * 0.8).round(1)),
            history.filter(DAY == 75, station="001009").with_columns(valid=False),
        ]
    )
    stations.write_csv(folder / "stations.csv")
    history.write_parquet(folder / "history.parquet")
    corrections.write_parquet(folder / "corrections.parquet")
    events = pl.DataFrame(MUTES).with_columns(reason=pl.lit("calibration"))
    pl.concat([stations, events], how="diagonal").write_csv(folder / "corrected-stations.csv")
    given = folder / "history.parquet", folder / "corrections.parquet", "--stations", folder / "corrected-stations.csv"
    airmend("fill", *given, "-o", folder / "records.jsonl", "--daily-means", folder / "days.jsonl")
    return folder


def values(messages, until="2014-12-25"):
    """Up to the last day, which only `fill` closes. Intervals are scaled by trials that each engine runs for itself."""
    last = last_records(messages).items()
    return {key: one | {"lower": None, "upper": None} for key, one in last if key[1] < until}


def wait_idle(worker, messages):
    """Until the worker has compared all of them with their records, and nothing is pending."""
    worker.wait_read(messages)
    worker.wait_until(lambda: set(worker.series("airmend_restatement_pending")) == {0})


@pytest.mark.parametrize("shards", [1, 2])
def test_corrections_end_as_fill_gives_them_through_kills(broker, name, files, tmp_path, shards):
    cluster = "--broker", broker.address, "--name", name
    history = files / "history.parquet", "--stations", files / "stations.csv"
    options, rigged = (*QUICK, "--shards", shards, "--partitions", 2), {"program": program(tmp_path)}
    airmend("send", *history, *cluster)
    with broker.worker(name, *options, **rigged) as worker:
        worker.wait_until(lambda: worker.closed() == [LAST_HOUR] * shards)
        (tmp_path / "die-in-restatement").touch()
        airmend("send", files / "corrections.parquet", *cluster)
        broker.produce(f"{name}.readings", [mute | {"reason": "calibration"} for mute in MUTES])
        assert worker.process.wait(120) < 0
    (tmp_path / "die-in-restatement").touch()
    with broker.worker(name, *options, **rigged) as worker:
        assert worker.process.wait(120) < 0

    with broker.worker(name, *options) as worker:
        worker.wait_until(lambda: len(worker.closed()) == shards)
        wait_idle(worker, 0)
        records, days = broker.read(f"{name}.records"), broker.read(f"{name}.daily")
        for ours, file in ((records, "records.jsonl"), (days, "days.jsonl")):
            expected = values(map(json.loads, (files / file).read_text().splitlines()))
            assert {key: one for key, one in values(ours).items() if one != expected[key]} == {}
            assert len(values(ours)) == len(expected)
        assert all(one != other for told in histories(records).values() for one, other in pairwise(told))
        assert not broker.read(f"{name}.alerts") and not broker.read(f"{name}.rejects")

        # The whole history again, and then a request to estimate all of it again, find nothing to change.
        ends = sum(broker.ends(f"{name}.readings"))
        airmend("send", files / "history.parquet", files / "corrections.parquet", *history[1:], *cluster)
        wait_idle(worker, sum(broker.ends(f"{name}.readings")) - ends - 12)
        said = airmend("restate", *cluster, "--from", "2014-10-01", "--until", "2014-12-01")
        assert "100% done" in said and "Restated 0 records and 0 daily means" in said
        assert [len(broker.read(f"{name}.{role}")) for role in ("records", "daily")] == [len(records), len(days)]


def test_restate_uses_a_new_model_and_says_what_has_expired(broker, name, files):
    cluster, topic = ("--broker", broker.address, "--name", name), f"{name}.records"
    broker.create(topic, 1, {"cleanup.policy": "compact,delete"})
    airmend("send", files / "history.parquet", "--stations", files / "stations.csv", *cluster)
    with broker.worker(name, *QUICK) as worker:
        worker.wait_closed(LAST_HOUR)
        assert worker.stop() == 0
    before = broker.read(topic)
    offset = next(one.offset() for one in broker.messages(topic) if one.key().endswith(b"2014-10-21T00:00:00Z"))
    [deleted] = broker.admin.delete_records([TopicPartition(topic, 0, offset)]).values()
    deleted.result(30)

    with broker.worker(name, *QUICK, "--profile", "paper") as worker:  # which has no long memory
        span = "--from", "2014-10-01", "--until", "2014-12-01"
        said = airmend("restate", *cluster, *span, "--station", "001002", status=1)
        assert "could not be restated, as what they rest on has expired" in said
        assert "has expired from the topics" in worker.log
        assert "know no station 'nobody'" in airmend("restate", *cluster, *span, "--station", "nobody", status=1)
        assert "closed no hour" in airmend(
            "restate", *cluster, "--from", "2020-01-01", "--until", "2021-01-01", status=1
        )
    news = [one for one in broker.read(topic) if one["revision"] > before[-1]["revision"]]
    assert {(one["station"], one["status"], one["model"][:4]) for one in news} == {("001002", "filled", "lstm")}
    assert "2014-11-11" <= min(one["time"] for one in news) <= max(one["time"] for one in news) < "2014-12-01"


def test_old_companions_and_a_second_pollutant_end_as_fill_gives_them_at_a_virtual_station_too(broker, name, tmp_path):
    network, topic = SimulatedNetwork(5, seed=3, missing=0.2, others=["pm10", "no2"]), f"{name}.readings"
    network.make_virtual("", "school", "The school")
    history = by_pollutant(network.take(40 * 24 + 4))  # so the first days have left the engine's month

    def day(pollutant, station, number):
        readings = history[pollutant]
        on_that_day = (readings.time // 3600 - FIRST_HOUR) // 24 == number
        return readings.select((readings.station == network.ids[station]) & on_that_day)

    pm25, pm10, no2 = day(PM25, 1, 2), day(PM10, 4, 3), day(NO2, 3, 2)
    assert all(len(one.time) > 20 for one in (pm25, pm10, no2))
    corrections = [
        *encode(pm25._replace(value=pm25.value + 8)),
        *encode(pm10._replace(value=pm10.value + 30), PM10),
        *encode(no2._replace(valid=~no2.valid), NO2),
    ]
    broker.create(topic)
    broker.send(topic, network.stations())
    broker.produce(topic, messages := encode(history))
    with broker.worker(name, *QUICK, *filling([PM25, NO2])) as worker:
        worker.wait_until(lambda: sum(hour > network.next_hour - 6 for hour in worker.closed()) == 2)
        before = {one: values(broker.read(topic_of(name, one)), "2025-02-04") for one in (PM25, NO2)}
        broker.produce(topic, corrections)
        worker.wait_until(lambda: worker.log.count('"restated"') >= 2)
        span = "--from", "2025-01-03", "--until", "2025-01-06"
        said = airmend("restate", "--broker", broker.address, "--name", name, *span)
        wait_idle(worker, 0)
    assert "Restated 0 records and 0 daily means" in said

    (given := tmp_path / "readings.jsonl").write_bytes(b"\n".join([*messages, *corrections]))
    (stations := tmp_path / "stations.jsonl").write_bytes(b"\n".join(encode(network.stations())))
    for pollutant, was in before.items():
        files = {role: tmp_path / f"{pollutant.name}-{role}.jsonl" for role in ("daily", "records")}
        outputs = "-o", files["records"], "--daily-means", files["daily"]
        airmend("fill", given, "--stations", stations, "--pollutant", pollutant.name, *outputs)
        for role, file in files.items():
            ours = values(broker.read(topic_of(name, pollutant, role)), "2025-02-04")
            assert_same(ours, values(map(json.loads, file.read_text().splitlines()), "2025-02-04"))
        changed = [one for key, one in ours.items() if one != was[key]]
        assert any("virtual" in one["flags"] for one in changed)
        assert any("companions" in (one["method"] or "") for one in changed)
