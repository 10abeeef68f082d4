"""What operators see of restatements. The page's part is in test_page.py."""

import pytest
from pages import series
from replays import START, readings
from watches import Watch

from airmend.engine.corrections import Span
from airmend.outputs.monitoring import api
from airmend.outputs.monitoring.metrics import Metrics


@pytest.fixture
def shards():
    watches = [Watch(engine={"shard": shard, "shards": 2}) for shard in range(2)]
    for watch in watches:
        watch.hours(3, 5)
    return watches


@pytest.fixture
def metrics(shards):
    return Metrics(lambda: [watch.pipeline for watch in shards])


def test_an_old_reading_is_pending_from_when_it_is_accepted(shards, metrics):
    assert not any(api.status(metrics)["restatements"].values())
    for watch in shards:
        watch.engine.accept(readings(("a", -1000, 5), ("b", -1000, 6)), watch.now)
    assert api.status(metrics)["restatements"]["pending_readings"] == 2
    assert series(metrics, "restatement_pending", "kind") == {"readings": 2, "spans": 0}


def test_a_reason_to_wait_is_shown_only_while_work_is_pending(shards, metrics):
    shards[1].pipeline.restated.waiting_for = "another shard"
    assert api.status(metrics)["restatements"]["waiting_for"] is None
    shards[1].engine.state.corrections.add_spans([Span("a", START - 900, START - 800)])
    assert {"pending_spans": 1, "waiting_for": "another shard"}.items() <= api.status(metrics)["restatements"].items()


def test_what_is_done_is_counted_by_shard_and_summed_for_the_worker(shards, metrics):
    assert series(metrics, "restatement_failures_total", "shard") == {"0": 0, "1": 0}
    for watch, records in zip(shards, (70, 30), strict=True):
        vars(watch.pipeline.restated).update(passes=1, records=records, daily_means=3, not_done=4, finished_at=records)
    assert series(metrics, "restated_records_total", "shard") == {"0": 70, "1": 30}
    assert series(metrics, "restatement_finished_timestamp_seconds", "shard") == {"0": 70, "1": 30}
    done = {"passes": 2, "records": 100, "daily_means": 6, "not_done": 8, "finished_at": "1970-01-01T00:01:10Z"}
    assert done.items() <= api.status(metrics)["restatements"].items()
