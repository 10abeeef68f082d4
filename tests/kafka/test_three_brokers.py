"""A cluster that loses brokers while readings flow."""

from brokers import ThreeBrokers, by_pollutant, wait_for
from faults import FaultRun

from airmend.cli.demo.network import SimulatedNetwork
from airmend.kafka.cluster import ROLES


class BrokerFaults(FaultRun):
    def _kill_leader(self, topic):
        for worker in self.workers:
            worker.wait_ready()
        wait_for(lambda: all(len(partition.isrs) == 3 for partition in self.broker.partitions(topic)))
        node = self.broker.nodes[self.broker.partitions(topic)[0].leader]
        self._victim()
        node.kill()
        self._wait_for_output()
        return node

    def _wait_for_output(self):
        def published():
            return sum(worker.metric("airmend_records_total") for worker in self.workers)

        before = published()
        self._feed(0.5)
        wait_for(lambda: published() > before)

    def _state_leader(self):
        self._kill_leader("faults.state").start()

    def _coordinator_and_then_another(self):
        """With one broker left, nothing can be committed, and the workers must say so."""
        first = self._kill_leader("__transaction_state")
        second = next(node for node in self.broker.nodes[1:] if node.alive)
        owner = self._victim()
        second.kill()
        owner.wait_until(lambda: owner.get("/healthz") is None, timeout_s=25)
        owner.wait_until(lambda: "has too few of its brokers up" in owner.log)
        assert "transaction.state.log" not in owner.log
        first.start()
        self._wait_for_output()
        owner.wait_until(lambda: owner.get("/healthz"))


def test_topics_get_three_replicas_and_losing_leaders_loses_and_doubles_nothing(tmp_path):
    network = SimulatedNetwork(24, seed=1)
    with ThreeBrokers(tmp_path / "kafka") as cluster:
        options = "--profile", "paper", "--stuck-after", 5
        run = BrokerFaults(cluster, tmp_path, network.stations(), by_pollutant(network.take(8 * 24)), 1, *options)
        run.run(["state_leader", "coordinator_and_then_another"], shuffled=False)
        for topic in (f"faults.{role}" for role in ROLES if role != "readings"):
            assert {len(partition.replicas) for partition in cluster.partitions(topic)} == {3}
            assert cluster.settings(topic)["min.insync.replicas"] == "2"
