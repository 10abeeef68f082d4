"""Whole networks through Kafka."""

import json
import subprocess

import polars as pl
from brokers import AIRMEND, QUICK, histories, last_records

from airmend.cli.demo.network import FIRST_HOUR, SimulatedNetwork


def airmend(*arguments):
    return subprocess.run([AIRMEND, *map(str, arguments)], check=True, capture_output=True, text=True)


def test_aqi36_through_four_partitions_is_complete_and_equals_fill(broker, name, shared, tmp_path):
    folder, given = shared / "data" / "networks" / "aqi-36", tmp_path / "given.parquet"
    readings = pl.read_parquet(folder / "readings.parquet").filter(~pl.col("hidden")).select("station", "time", "pm25")
    readings.write_parquet(given)
    files, last_hour = (given, "--stations", folder / "stations.csv"), int(readings["time"].max().timestamp()) // 3600
    broker.create(f"{name}.readings", 4)
    with broker.worker(name, "--grace", 5) as worker:
        worker.wait_ready()
        airmend("send", *files, "--broker", broker.address, "--name", name)
        airmend("fill", *files, "--revisions", "-o", tmp_path / "fill.jsonl")
        worker.wait_closed(last_hour)
        assert worker.stop() == 0
    batch = pl.read_ndjson(tmp_path / "fill.jsonl", infer_schema_length=None)
    lines = b"\n".join(message.value() for message in broker.messages(f"{name}.records"))
    stream = pl.read_ndjson(lines, schema=batch.schema)

    def live(records):
        return records.filter(stage="live").sort("station", "time", "revision").drop("revision")

    assert all(broker.ends(f"{name}.readings"))
    assert live(stream).equals(live(batch))
    # A station has a record for every hour from its first reading on.
    span = pl.datetime_ranges("time", pl.col("time").shift(-1).over("station").fill_null(pl.col("time").max()), "1h")
    active = readings.sort("time").with_columns(time=span).explode("time").select("station", "time").unique()
    spelled = active.with_columns(pl.col("time").dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    assert len(spelled) > 310_000
    assert spelled.join(stream, on=["station", "time"], how="anti").is_empty()


def test_three_shards_give_the_records_of_one_and_the_number_can_be_changed(broker, name):
    network = SimulatedNetwork(30, seed=2)
    readings = f"{name}.readings"
    broker.create(readings, 2)
    broker.send(readings, network.stations())
    broker.send(readings, network.take(100).readings())
    broker.produce(readings, [b"junk"])
    common = (*QUICK, "--readings-topic", readings, "--partitions", 3)

    def finish(hours, *workers):
        for worker in workers:
            worker.wait_until(lambda w=worker: w.closed() and set(w.closed()) == {FIRST_HOUR + hours - 2})
        assert [worker.stop() for worker in workers] == [0] * len(workers)

    with (
        broker.worker(f"{name}-1", *common) as one,
        broker.worker(f"{name}-3", *common, "--shards", 3) as first,
        broker.worker(f"{name}-3", *common, "--shards", 3) as second,
    ):
        first.wait_until(lambda: sorted([len(first.closed()), len(second.closed())]) == [1, 2])
        finish(100, first, second)
        one.wait_closed(FIRST_HOUR + 98)
        assert histories(broker.read(f"{name}-3.records")) == histories(broker.read(f"{name}-1.records"))

        broker.send(readings, network.take(60).readings())
        moved = ("--shards", 2, "--state-topic", f"{name}.moved", "--state-from", f"{name}-3.state")
        with (
            broker.worker(f"{name}-3", *common, *moved) as both,
            broker.worker(f"{name}-early", *common, "--state-from", f"{name}-1.state") as early,
        ):
            assert "workers are still running" in early.refusal()
            both.wait_ready()
            finish(160, one, both)

    messages = broker.messages(f"{name}-3.records")
    records = [json.loads(message.value()) for message in messages]
    assert histories(records) == histories(broker.read(f"{name}-1.records"))
    assert last_records(broker.read(f"{name}-3.daily")) == last_records(broker.read(f"{name}-1.daily"))
    assert len(broker.read(f"{name}-3.rejects")) == 1
    assert [message.key().decode() for message in messages] == [f"{r['station']}|{r['time']}" for r in records]
    homes = {(record["station"], message.partition()) for record, message in zip(records, messages, strict=True)}
    assert len(homes) == 30
    assert {partition for _, partition in homes} == {0, 1, 2}
