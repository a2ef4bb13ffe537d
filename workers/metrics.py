"""Prometheus metrics. They are updated once a chunk, never once a comment."""

from collections.abc import Iterator
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from ..schemas import Action
from ..schemas.records import Cause
from .health import Health

LATENCY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0)


class Latencies(Collector):
    """A histogram that takes an array at a time. `Histogram.observe` would cost as much as encoding the verdict."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(LATENCY_BUCKETS) + 1, np.int64)
        self._sum = 0.0

    def observe(self, seconds: np.ndarray) -> None:
        self._counts += np.bincount(np.searchsorted(LATENCY_BUCKETS, seconds), minlength=len(self._counts))
        self._sum += float(seconds.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = zip([*map(str, LATENCY_BUCKETS), "+Inf"], self._counts.cumsum().tolist(), strict=True)
        yield HistogramMetricFamily(
            "textshield_latency_seconds",
            "From a record's timestamp to its acknowledged outputs",
            list(buckets),
            self._sum,
        )


class Metrics:
    def __init__(self, health: Health) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"textshield_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"textshield_{name}", meaning, labels, registry=registry)

        self.verdicts = counter("verdicts", "Verdicts acknowledged by the broker", "action", "label")
        self.dead_letters = counter("dead_letters", "Dead letters acknowledged by the broker", "cause")
        self.tombstones = counter("tombstones", "Input records without a value, which are skipped")
        self.retries = counter("retries", "Failed attempts that were made again", "target")
        self.lag = gauge(
            "lag", "Offsets between the last delivered record and the partition's end", "topic", "partition"
        )
        self.reload_failing = gauge("reload_failing", "1 while a changed file cannot be put to use", "file")
        gauge("ready", "1 while /readyz passes").set_function(lambda: not health.problems)
        self.serving = Info("textshield_serving", "The model and policy in use", registry=registry)
        sizes = [4**power for power in range(8)]
        self.batch_size = Histogram(
            "textshield_batch_size", "Records judged together", buckets=sizes, registry=registry
        )
        self.latency = Latencies()
        registry.register(self.latency)

        # `increase` misses a series' first events unless it was there at zero.
        for action in get_args(Action):
            self.verdicts.labels(action, "")
        for cause in get_args(Cause):
            self.dead_letters.labels(cause)
        for target in ("engine", "broker"):
            self.retries.labels(target)
        for file in ("model", "policy"):
            self.reload_failing.labels(file)
