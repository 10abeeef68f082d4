"""The clock, through real workers. The scenarios spend most of their time waiting, so they run side by side."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

import pytest
import rigged
from brokers import QUICK, last_records

NOW = int(time.time()) // 3600
PAST = 400_008
TOWN = [f"s{number}" for number in range(12)]
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def reading(station, hour):
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(hour * 3600))
    place = int(station[1:])
    value = 10 + (hour * 7 + place * 3) % 11
    return {"station": station, "time": stamp, "pm25": value, "latitude": 50 + place / 100, "longitude": 8}


def hour_of(record):
    return int(datetime.fromisoformat(record["time"]).timestamp()) // 3600


class Service:
    """A name on the broker, with three input partitions and a clock that can be set."""

    def __init__(self, broker, name, folder):
        self.broker, self.name, self.folder = broker, name, folder
        broker.create(f"{name}.readings", 3)

    def send(self, hours, stations=TOWN, partition=None):
        readings = [reading(station, hour) for hour in hours for station in stations]
        self.broker.produce(f"{self.name}.readings", readings, -1 if partition is None else partition)

    def set_time(self, hour):
        (self.folder / "next").write_text(str(hour * 3600 - time.time()))
        (self.folder / "next").replace(self.folder / "shift")

    @contextmanager
    def worker(self, *options):
        program = rigged.program(self.folder)
        with self.broker.worker(self.name, *QUICK, "--profile", "paper", *options, program=program) as worker:
            yield worker.wait_ready()
            assert worker.stop() == 0

    def records(self):
        return self.broker.read(f"{self.name}.records")

    def gaps(self):
        """The station-hours that were ever published without their reading."""
        return {(record["station"], hour_of(record)) for record in self.records() if record["status"] != "observed"}


def every(stations, hours):
    return {(station, hour) for station in stations for hour in hours}


@scenario
def an_idle_partition_and_a_trickle_of_late_readings(service):
    service.send(range(PAST, PAST + 10), partition=0)
    with service.worker() as worker:
        worker.wait_closed(PAST + 8)
        service.send(range(PAST + 10, PAST + 20), TOWN[1:], partition=0)
        worker.wait_until(lambda: service.send([PAST + 10], TOWN[:1], partition=1) or worker.closed() == [PAST + 18])
    assert service.gaps() == every(TOWN[:1], range(PAST + 11, PAST + 19))


@scenario
def one_partition_days_behind_and_another_idle(service):
    """beam#40176. The backlog takes several fetches, so the first partition is read long before the second."""
    hours, behind = range(PAST, PAST + 120), [f"s{number}" for number in range(100, 300)]
    service.send(hours, [f"s{number}" for number in range(70)], partition=0)
    service.send(hours, behind, partition=1)
    with service.worker() as worker:
        worker.wait_closed(hours[-2])
        assert worker.closed() == [hours[-2]]
    assert not service.gaps()


@scenario
def a_burst_that_reaches_the_partitions_one_after_the_other(service):
    service.send([PAST, PAST + 1])
    with service.worker("--settle", 3) as worker:
        worker.wait_closed(PAST)
        time.sleep(3.5)
        service.send(range(PAST + 2, PAST + 50), TOWN[:6], partition=0)
        for hour in range(PAST + 2, PAST + 50, 8):  # for longer than it takes to settle
            time.sleep(0.7)
            service.send(range(hour, hour + 8), TOWN[6:], partition=1)
        worker.wait_closed(PAST + 48)
    assert not service.gaps()


@scenario
def a_worker_down_for_five_hours(service):
    start = NOW - 30
    service.set_time(start + 6.2)
    service.send(range(start, start + 6))
    with service.worker("--grace", 1) as worker:
        worker.wait_closed(start + 5)
    service.send(range(start + 6, start + 11), TOWN[1:])
    service.set_time(start + 11.1)
    with service.worker("--grace", 1) as worker:
        worker.wait_closed(start + 10)
        assert worker.closed() == [start + 10]
    assert service.gaps() == every(TOWN[:1], range(start + 6, start + 11))


@scenario
def total_silence_and_then_a_back_fill(service):
    start = NOW - 30
    service.set_time(start + 6.2)
    service.send(range(start, start + 6))
    with service.worker("--grace", 1) as worker:
        worker.wait_closed(start + 5)
        service.set_time(start + 10.4)
        worker.wait_closed(start + 9)
        service.set_time(start + 12.1)
        service.send(range(start + 6, start + 12))
        worker.wait_closed(start + 11)
        worker.wait_read(12 * len(TOWN))
    assert service.gaps() >= every(TOWN, range(start + 6, start + 10))
    assert [record["status"] for record in last_records(service.records()).values()] == ["observed"] * 12 * len(TOWN)


@scenario
def a_feed_that_is_always_three_hours_late(service):
    start = NOW - 30
    service.set_time(start + 4)
    with service.worker() as worker:
        for count, hour in enumerate(range(start, start + 6), 1):
            service.set_time(hour + 4)
            service.send([hour])
            worker.wait_read(count * len(TOWN))
        worker.wait_closed(start + 4)
    assert not service.gaps()


@scenario
def fast_and_slow_providers_together(service):
    fast, slow = TOWN[:6], TOWN[6:]
    waiting = [reading(one, hour - 3 * (one in slow)) for hour in range(PAST, PAST + 12) for one in TOWN]
    service.broker.produce(f"{service.name}.readings", waiting)
    with service.worker() as worker:
        worker.wait_closed(PAST + 10)
        service.send(range(PAST + 9, PAST + 12), slow)
        service.send([PAST + 12], fast)
        worker.wait_closed(PAST + 11)
        worker.wait_read(len(waiting) + 24)
    assert service.gaps() == every(slow, [PAST + 9, PAST + 10])
    assert {record["status"] for record in last_records(service.records()).values()} == {"observed"}


@scenario
def a_network_of_two_stations_of_which_one_dies(service):
    service.send(range(PAST, PAST + 10), TOWN[:2])
    with service.worker() as worker:
        worker.wait_closed(PAST + 8)
        service.send(range(PAST + 10, PAST + 30), TOWN[:1])
        worker.wait_closed(PAST + 28)
    assert service.gaps() == every(TOWN[1:2], range(PAST + 10, PAST + 29))


@scenario
def stamps_from_1970_and_from_years_ahead(service):
    for hour in (0, NOW + 8760, NOW - 1):
        service.send([hour], TOWN[:1], partition=0)
    service.send(range(PAST, PAST + 10))
    with service.worker() as worker:
        worker.wait_closed(PAST + 8)
        for hour in (1, NOW + 8760, NOW - 2):
            service.send([hour], TOWN[1:2], partition=1)
        service.send(range(PAST + 10, PAST + 20))
        worker.wait_closed(PAST + 18)
        assert worker.closed() == [PAST + 18]
    assert service.gaps() <= {(TOWN[0], 1)}  # a restatement fills the one hour of 1970 that only the other reported
    assert [reject["reason"] for reject in service.broker.read(f"{service.name}.rejects")] == ["future"] * 2


@scenario
def ninety_days_of_history_and_then_live_data(service):
    with service.worker("--grace", 4, "--settle", 3) as worker:
        service.send(range(NOW - 90 * 24, NOW - 2))
        service.send([NOW - 2, NOW - 1], TOWN[1:])
        worker.wait_closed(NOW - 1)
    assert service.gaps() == every(TOWN[:1], [NOW - 2, NOW - 1])


@scenario
def a_day_close_that_outlasts_the_session_timeout(service):
    """aiokafka#848. The worker stays in its group and answers scrapes, and /healthz says that it is stuck."""
    (service.folder / "slow-day").write_text("8")
    with service.worker("--stuck-after", 4) as worker, service.worker() as standby:
        service.send(range(PAST, PAST + 40))
        worker.wait_until(lambda: not worker.get("/healthz"))
        assert worker.metric("airmend_recoveries_total") == 1
        worker.wait_closed(PAST + 38)
        worker.wait_until(lambda: worker.get("/healthz"))
        assert (worker.role, worker.metric("airmend_recoveries_total")) == ("active", 1)
        assert (standby.role, standby.metric("airmend_recoveries_total")) == ("standby", 0)


@pytest.fixture(scope="module")
def outcomes(request, broker, tmp_path_factory):
    chosen = [item.callspec.params["case"] for item in request.session.items if item.module is request.module]
    with ThreadPoolExecutor(3) as pool:
        services = {case: Service(broker, case.__name__, tmp_path_factory.mktemp("clock")) for case in chosen}
        yield {case: pool.submit(case, service) for case, service in services.items()}


@pytest.mark.parametrize("case", SCENARIOS, ids=lambda case: case.__name__)
def test_the_clock_neither_stalls_nor_runs_ahead(outcomes, case):
    outcomes[case].result()
