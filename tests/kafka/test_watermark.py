"""The partitions' say in the clock, with time in our hands."""

import numpy as np

from airmend.kafka.reader import Fetched
from airmend.kafka.watermark import Watermark, wanted_by

SETTLE_S = 3
STATIONS = 7_500  # for which reading runs 10 hours ahead


class Topic:
    """Two partitions, polled as a shard would poll them."""

    def __init__(self):
        self.watermark, self.positions, self.closed = Watermark(SETTLE_S, 0), [0, 0], 0

    def poll(self, now, due, first=(), second=(), backlogs=(0, 0), uncommitted=0):
        for partition, hours in enumerate((first, second)):
            start = self.positions[partition]
            position = self.positions[partition] = start + len(hours)
            readable = position + backlogs[partition]
            fetched = Fetched(partition, [], start, position, readable, readable + uncommitted, now)
            self.watermark.note(fetched, np.array(hours, int), due, self.closed, now)
        return min(due, self.watermark.through([0, 1], due, self.closed, STATIONS))


def test_an_hour_closes_at_once_when_every_partition_is_past_it_but_for_one_stamp():
    assert Topic().poll(0, 4, [5] * 8, [5] * 7 + [2]) == 4
    assert Topic().poll(0, 4, [5] * 8, [3] * 7 + [9000]) == 2


def test_a_partition_that_has_long_been_idle_still_gets_time_for_its_part_of_a_burst():
    topic = Topic()
    topic.poll(50, 0)
    assert topic.poll(100, 9, [10] * 8) < 0
    assert topic.poll(102, 9) < 0
    assert topic.poll(103, 9) == 9


def test_an_idle_partition_holds_up_a_backlog_only_once():
    topic = Topic()
    topic.poll(0, 99, [100] * 8, backlogs=(1000, 0))
    assert topic.poll(3, 199, [200] * 8, backlogs=(992, 0)) == 189
    assert topic.poll(3.1, 299, [300] * 8, backlogs=(984, 0)) == 289


def test_a_partition_that_is_catching_up_is_waited_for_and_a_trickle_is_not():
    catching_up, trickling = Topic(), Topic()
    for topic in (catching_up, trickling):
        topic.poll(0, 99, [100] * 8)
    for now in range(1, 31):
        assert catching_up.poll(now, 99, second=[now] * 8) == now - 1
        assert trickling.poll(now, 99, second=[7] * 8) == (6 if now < 1 + 4 * SETTLE_S else 99)


def test_an_open_transaction_is_waited_for_but_an_endless_series_of_them_is_not():
    topic = Topic()
    topic.poll(0, 9, [10] * 8, uncommitted=1)
    assert topic.poll(60, 9, uncommitted=1) < 0
    for now in (61, 62):
        through = topic.poll(now, 9, second=[0], uncommitted=1)
    assert through == 9


def test_a_partition_far_ahead_of_a_backlog_is_left_unread_until_that_has_caught_up():
    topic = Topic()
    topic.poll(0, 499, [500] * 8, [100] * 8, backlogs=(1000, 1000))
    assert topic.watermark.to_read([0, 1], busy=False) == [1]
    topic.poll(1, 499, second=[495] * 8, backlogs=(1000, 992))
    assert topic.watermark.to_read([0, 1], busy=False) == [0, 1]
    assert topic.watermark.to_read([0, 1], busy=True) == []


def test_pollutants_that_wait_for_different_partitions_get_both_and_one_that_is_not_sent_has_no_say():
    first, second, unsent = Topic(), Topic(), Topic()
    first.poll(0, 499, [500] * 8, [100] * 8, backlogs=(1000, 1000))
    second.poll(0, 499, [100] * 8, [500] * 8, backlogs=(1000, 1000))
    unsent.poll(0, 0, backlogs=(1000, 1000))
    assert wanted_by({first.watermark: False, second.watermark: False}, [0, 1]) == [0, 1]
    assert wanted_by({first.watermark: False, unsent.watermark: False}, [0, 1]) == [1]
    assert wanted_by({unsent.watermark: False}, [0, 1]) == [0, 1]
    assert wanted_by({first.watermark: True, second.watermark: False}, [0, 1]) == []
