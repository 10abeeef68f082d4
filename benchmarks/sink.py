"""How fast `airmend sink postgres` copies records, on a real Kafka and a real PostgreSQL. Needs Linux.

python benchmarks/sink.py [STATIONS [HOURS]]

docs/database.md explains the figures.
"""

import json
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from brokers import Broker
from databases import Postgres, Sink

from airmend.engine.batches import HOUR_S
from airmend.outputs.records import time_text

TARGET = 50_000  # records a second
PARTITIONS = 3
START_S = 490_000 * HOUR_S
OBSERVED = {"pm25": 12.4, "lower": None, "upper": None, "status": "observed", "stage": "live", "method": None}
OBSERVED |= {"flags": [], "raw": None, "gap_hours": None, "neighbours": None, "model": None, "reason": None}
FILLED = OBSERVED | {"lower": 9.1, "upper": 16.8, "status": "filled", "method": "ses-idw+kriging+lstm"}
FILLED |= {"gap_hours": 3, "neighbours": 16, "model": "learned-1a9a3c78"}


def records(stations, hours, revision):
    """Hour by hour, as a worker publishes them. One in ten is a fill."""
    for hour in range(hours):
        for number in range(stations):
            key = {"station": f"station-{number:05}", "time": time_text(START_S + hour * HOUR_S)}
            yield key | (OBSERVED if (number + hour) % 10 else FILLED) | {"revision": revision}


def ended_children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def copy(broker, database):
    """The time of a whole run, start-up included, and the CPU time of the sink and of the database."""
    database.start()
    started, before = time.monotonic(), ended_children_cpu_s()
    sink = Sink(broker, "timed", database.dsn(), "--once")
    assert sink.process.wait() == 0, sink.log
    seconds, after_sink = time.monotonic() - started, ended_children_cpu_s()
    database.stop(signal.SIGINT)  # only then is its time counted, with that of its last checkpoint
    return seconds, after_sink - before, ended_children_cpu_s() - after_sink


def main(stations=5000, hours=200):
    count = stations * hours
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker, Postgres() as database:
        broker.create("timed.records", PARTITIONS)
        for revision, what in enumerate(("new rows", "higher revisions"), START_S * 10**6):
            database.stop(signal.SIGINT)
            broker.produce("timed.records", records(stations, hours, revision))
            seconds, sink_s, database_s = copy(broker, database)
            database.start()
            found = database.run(f"SELECT count(*) FROM timed.records WHERE revision = {revision}")
            assert found == [{"count": count}], found
            figures = {"records": count, "a second": round(count / seconds), "target": TARGET}
            costs = {"sink": sink_s, "PostgreSQL": database_s}
            figures |= {f"{who} CPU µs a record": round(1e6 * cpu_s / count, 1) for who, cpu_s in costs.items()}
            print(what, json.dumps(figures, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
