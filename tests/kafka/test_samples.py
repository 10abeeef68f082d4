"""Sub-hourly samples through Kafka."""

import json
import subprocess
from datetime import UTC, datetime

import numpy as np
from brokers import AIRMEND, QUICK, last_records

FIRST_HOUR, HOURS = 400_008, 29  # the last hour closes the first day


def samples():
    """Four stations every 10 minutes, from 00:20. A tenth are lost, and some come twice, late or out of order."""
    rng, sent = np.random.default_rng(7), []
    for minute in range(20, 60 * HOURS, 10):
        for number in range(4):
            time = datetime.fromtimestamp(FIRST_HOUR * 3600 + 60 * minute, UTC).isoformat()
            pm25 = round(20 + number + 8 * np.sin(minute / 150) + rng.normal(), 1)
            sample = {"station": f"s{number}", "time": time, "pm25": pm25, "latitude": 50 + number / 50, "longitude": 1}
            untidy = 120 < minute < 60 * 22
            copies = rng.choice([0, 1, 2], p=[0.1, 0.8, 0.1]) if untidy else 1
            sent += [(minute + untidy * (rng.random() < 0.2) * rng.integers(200), sample) for _ in range(copies)]
    return [sample for _, sample in sorted(sent, key=lambda pair: pair[0])]


def test_samples_end_as_fill_makes_them_through_a_kill(broker, name, tmp_path):
    messages, topic = samples(), f"{name}.readings"
    broker.create(topic, 2)
    cut = len(messages) // 2 + 7  # within an hour
    broker.produce(topic, messages[:cut])
    with broker.worker(name, *QUICK) as first:
        first.wait_read(cut)
        first.kill()
    broker.produce(topic, messages[cut:])
    with broker.worker(name, *QUICK) as second:
        second.wait_closed(FIRST_HOUR + HOURS - 2)
        assert second.stop() == 0

    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, messages)))
    subprocess.run([AIRMEND, "fill", tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl"], check=True)
    expected = last_records(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert {record["status"] for record in expected.values()} == {"observed", "filled"}
    assert last_records(broker.read(f"{name}.records")) == expected
    assert not broker.read(f"{name}.rejects")
