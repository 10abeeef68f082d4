"""How fast `airmend sink postgres` copies records, on a real Kafka and a real PostgreSQL. Needs Linux.

python benchmarks/sink.py [--records COUNT] [STATIONS...]

For each size of network it times a run with --once over new rows, and another over a higher revision of each.
What a run with nothing to copy costs is taken off, and given as the start-up.
"""

import argparse
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd
from brokers import Broker
from databases import Postgres, Sink

from airmend.engine.batches import HOUR_S
from airmend.outputs.records import time_text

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


def copy(broker, database, name):
    """The time of a whole run, start-up included, and the CPU time of the sink and of the database."""
    database.stop(signal.SIGINT)
    database.start()
    started, before = time.monotonic(), ended_children_cpu_s()
    sink = Sink(broker, name, database.dsn(), "--once")
    assert sink.process.wait() == 0, sink.log
    seconds, after_sink = time.monotonic() - started, ended_children_cpu_s()
    database.stop(signal.SIGINT)  # only then is its time counted, with that of its last checkpoint
    costs = np.array([seconds, after_sink - before, ended_children_cpu_s() - after_sink])
    database.start()
    return costs


def measure(broker, database, stations, hours):
    name, count = f"timed{stations}", stations * hours
    broker.create(f"{name}.records", PARTITIONS)
    start_up = copy(broker, database, name)
    figures = {"records": count, "start-up, CPU s": start_up[1]}
    for revision, what in enumerate(("new", "revised"), START_S * 10**6):
        broker.produce(f"{name}.records", records(stations, hours, revision))
        seconds, sink_s, database_s = copy(broker, database, name) - start_up
        found = database.run(f"SELECT count(*) FROM {name}.records WHERE revision = {revision}")
        assert found == [{"count": count}], found
        figures |= {
            f"{what}: records a second": count / seconds,
            f"{what}: records a CPU second of both": count / (sink_s + database_s),
            f"{what}: the sink, CPU µs a record": 1e6 * sink_s / count,
            f"{what}: PostgreSQL, CPU µs a record": 1e6 * database_s / count,
        }
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stations", nargs="*", type=int, default=[36, 5000, 100_000])
    parser.add_argument("--records", type=int, default=300_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker, Postgres() as database:
        figures = {size: measure(broker, database, size, max(1, options.records // size)) for size in options.stations}
    print(pd.DataFrame(figures).round(1).to_string())


if __name__ == "__main__":
    main()
