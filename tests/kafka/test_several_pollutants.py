"""Workers that fill several pollutants, and what operators do to their list."""

import itertools
import json

import polars as pl
import pytest
from brokers import QUICK, assert_same, by_pollutant, filling, histories, last_records, topic_of
from click.testing import CliRunner
from confluent_kafka import TopicPartition
from faults import RETIRE_DAYS, FaultRun

from airmend.cli import main
from airmend.cli.demo.network import FIRST_HOUR, SimulatedNetwork
from airmend.engine.batches import HOUR_S, Station
from airmend.inputs.messages import encode
from airmend_models.pollutants import PM25, POLLUTANTS

NO2, SO2 = POLLUTANTS["no2"], POLLUTANTS["so2"]
PAPER = (*QUICK, "--profile", "paper")


class AgainstFill(FaultRun):
    """Compares with `airmend fill` on the last value that was sent for each hour."""

    def _run_undisturbed(self):
        sent = {}
        for _, message in self.messages:
            if not message.startswith(b"junk"):
                reading = json.loads(message)
                values = {name: reading[name] for name in POLLUTANTS if name in reading}
                sent.setdefault((reading["station"], reading["time"]), {}).update(values)
        rows = [{"station": station, "time": time} | values for (station, time), values in sent.items()]
        pl.DataFrame(rows, infer_schema_length=None).write_csv(self.folder / "sent.csv")
        places = [{"station": one.id, "latitude": one.latitude, "longitude": one.longitude} for one in self.stations]
        pl.DataFrame(places).write_csv(self.folder / "stations.csv")

    def _check_last(self, pollutant, ours):
        records, days = self.folder / "records.jsonl", self.folder / "days.jsonl"
        given = self.folder / "sent.csv", "--stations", self.folder / "stations.csv", "--retire-after", RETIRE_DAYS
        arguments = "fill", *given, "--pollutant", pollutant.name, "-o", records, "--daily-means", days
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        our_days = last_records(self.broker.read(topic_of("faults", pollutant, "daily")))
        for stream, file in ((ours, records), (our_days, days)):
            batch = last_records(map(json.loads, file.read_text().splitlines()))
            # `fill` also closes the day of the jump, at the very end.
            assert_same(*({key: one for key, one in both.items() if key[1] < "2025-02"} for both in (stream, batch)))


def test_six_pollutants_in_separate_messages_some_late_come_out_once_and_equal_fill_through_kills(broker, tmp_path):
    network = SimulatedNetwork(6, seed=1, missing=0.2, others=list(POLLUTANTS)[1:])
    run = AgainstFill(broker, tmp_path, network.stations(), by_pollutant(network.take(7 * 24)), 1)
    assert run.run(["in-transaction", "after-commit", "in-snapshot"])["records in aborted transactions"] > 0
    for pollutant in POLLUTANTS.values():
        assert any("companions" in (one["method"] or "") for one in broker.read(topic_of("faults", pollutant)))


@pytest.fixture
def network(broker, name):
    """PM2.5 and NO2, whose stations have been described. One of them is muted for hours 10 to 12."""
    network = SimulatedNetwork(6, seed=4, missing=0.05, others=["no2"])
    mute = Station(network.ids[0], state="muted", since=(FIRST_HOUR + 10) * HOUR_S, until=(FIRST_HOUR + 13) * HOUR_S)
    broker.create(f"{name}.readings")
    broker.send(f"{name}.readings", [*network.stations(), mute])
    return network


def send(broker, name, network, hours):
    """Both pollutants in the same messages, and then one that is junk."""
    broker.produce(f"{name}.readings", [*encode(by_pollutant(network.take(hours))), b"junk"])


def work_off(broker, name, network, pollutants, *options, shards=1):
    """Runs a worker until it has done all that there is. Returns its log."""
    with broker.worker(name, *PAPER, *filling(pollutants), "--shards", shards, *options) as worker:
        worker.wait_until(lambda: worker.closed() == [network.next_hour - 2] * len(pollutants) * shards)
        assert worker.stop() == 0
    return worker.log


def expire(broker, name, offset):
    [deleted] = broker.admin.delete_records([TopicPartition(f"{name}.readings", 0, offset)]).values()
    deleted.result(30)


def test_adding_removing_and_resharding_give_the_records_of_a_list_that_never_changed(broker, name, network):
    with broker.worker(
        f"{name}-steady", *PAPER, *filling([PM25, NO2]), "--readings-topic", f"{name}.readings"
    ) as steady:
        send(broker, name, network, 30)
        work_off(broker, name, network, [PM25])
        steady.wait_closed(network.next_hour - 2)
        expire(broker, name, len(network.ids) + 1)  # the descriptions
        send(broker, name, network, 20)
        work_off(broker, name, network, [PM25, NO2])
        send(broker, name, network, 20)
        assert "PM2.5 is not filled" in work_off(broker, name, network, [NO2])
        send(broker, name, network, 20)
        moved = "--state-topic", f"{name}.moved", "--state-from", f"{name}.state"
        work_off(broker, name, network, [PM25, NO2], *moved, shards=2)
        steady.wait_closed(network.next_hour - 2)
        assert steady.stop() == 0
    for pollutant in (PM25, NO2):
        ours, theirs = (broker.read(topic_of(one, pollutant)) for one in (name, f"{name}-steady"))
        assert histories(ours) == histories(theirs)
        assert sum("muted" in record["flags"] for record in last_records(ours).values()) == 3
        assert any(record["neighbours"] for record in ours)
        assert_same(*(last_records(broker.read(topic_of(one, pollutant, "daily"))) for one in (name, f"{name}-steady")))
    assert [reject["value"] for reject in broker.read(f"{name}.rejects")] == ["junk"] * 4


def test_a_pollutant_that_comes_back_after_its_readings_expired_says_so_and_learns_what_it_missed(
    broker, name, network
):
    send(broker, name, network, 20)
    work_off(broker, name, network, [PM25, NO2])
    muted = Station(network.ids[1], state="muted", since=(FIRST_HOUR + 35) * HOUR_S)
    broker.send(f"{name}.readings", [muted])
    send(broker, name, network, 10)
    work_off(broker, name, network, [PM25])
    expire(broker, name, broker.ends(f"{name}.readings")[0])
    send(broker, name, network, 10)
    work_off(broker, name, network, [NO2])
    [lost] = [reject for reject in broker.read(f"{name}.rejects") if reject["reason"] == "lost"]
    assert lost["detail"].startswith("NO2: the offsets")
    records = last_records(broker.read(f"{name}.no2.records"))
    assert {one["status"] for (_, time), one in records.items() if time == "2025-01-02T01:00:00Z"} == {"filled"}
    assert "muted" in records[muted.id, "2025-01-02T12:00:00Z"]["flags"]


def test_a_pollutant_that_lags_or_is_never_sent_neither_holds_the_others_back_nor_is_closed_by_them(broker, name):
    network, topic = SimulatedNetwork(8, seed=4, missing=0.01, others=["no2"]), f"{name}.readings"
    broker.create(topic, 2)
    broker.send(topic, network.stations())
    sent = by_pollutant(network.take(40))
    late = sent[NO2].time >= (FIRST_HOUR + 30) * HOUR_S
    broker.produce(topic, encode(sent[PM25]), partition=0)
    broker.produce(topic, encode(sent[NO2].select(~late), NO2), partition=1)
    with broker.worker(name, *PAPER, *filling([PM25, NO2, SO2])) as worker:
        worker.wait_until(lambda: worker.closed() == [FIRST_HOUR + 38, FIRST_HOUR + 28])
        broker.produce(topic, encode(sent[NO2].select(late), NO2), partition=1)
        worker.wait_until(lambda: worker.closed() == [FIRST_HOUR + 38] * 2)
        with broker.worker(name, *PAPER) as other:
            other.wait_until(lambda: "do not all have the same --pollutant list" in worker.log + other.log)
        assert worker.stop() == 0
    statuses = [
        {one["status"] for one in history} for history in histories(broker.read(f"{name}.no2.records")).values()
    ]
    assert statuses.count({"observed"}) == len(sent[NO2].time)  # none was filled first
    assert not broker.read(f"{name}.so2.records")


def test_a_value_with_no_name_keeps_its_pollutant_and_a_refusal_is_one_reject(broker, name):
    topic, hours = f"{name}.readings", (f"2025-01-01T{hour:02}:00:00Z" for hour in itertools.count())
    broker.create(topic)
    for count, pollutants in enumerate(([NO2], [PM25, NO2]), 1):
        broker.produce(topic, [{"station": "a", "time": next(hours), "value": count}])
        with broker.worker(name, *PAPER, *filling(pollutants), "--max-stations", 1) as worker:
            worker.wait_until(
                lambda count=count: len(broker.read(f"{name}.no2.records")) == count if worker.role else 0
            )
            if PM25 in pollutants:
                time = next(hours)
                broker.produce(topic, [{"station": one, "time": time, "pm25": 5, "no2": 3} for one in "ab"])
                worker.wait_until(lambda: broker.read(f"{name}.rejects") and broker.read(f"{name}.records"))
            assert worker.stop() == 0
    assert [record["no2"] for record in broker.read(f"{name}.no2.records")] == [1, 2, 3]
    assert [record["pm25"] for record in broker.read(f"{name}.records")] == [5]
    [refused] = broker.read(f"{name}.rejects")
    assert refused["detail"].startswith("PM2.5, NO2: there is no room")
