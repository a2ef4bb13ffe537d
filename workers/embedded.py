"""A broker that needs no install, for the demo, the tests and the benchmarks."""

import time
from typing import Any

from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from confluent_kafka import Producer

LEADER_SECONDS = 0.5
PRELUDE = f"import {__name__} as embedded; embedded.slow_the_leader()"


class EmbeddedBroker:
    """librdkafka's test cluster, on a thread of this process and a free loopback port.

    It speaks Kafka's protocol, with groups and commits, but keeps only the newest 5 MB or so of each partition, in
    memory. It also answers an empty fetch only when the whole fetch wait is over.
    """

    def __init__(self) -> None:
        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 2})
        (broker,) = self._owner.list_topics(timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def create_topic(self, name: str) -> None:
        self._owner.list_topics(name, timeout=30)

    def close(self) -> None:
        self._owner.close()


def slow_the_leader() -> None:
    """For workers on this broker. Unlike Kafka, it fails a rebalance whose leader syncs before another member."""
    assignor: Any = RoundRobinPartitionAssignor
    assign = assignor.assign

    def assign_late(cluster: Any, members: dict[str, Any]) -> Any:
        if len(members) > 1:
            time.sleep(LEADER_SECONDS)
        return assign(cluster, members)

    assignor.assign = assign_late
