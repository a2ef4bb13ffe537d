"""Throughput and latency from Kafka to Kafka, measured on real processes.

with Load(Settings(), triton=True) as load:
    result = load.throughput(texts)
"""

import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, cycle, islice
from typing import Any, Self

import numpy as np
import orjson

from ..schemas.records import VerdictRecord
from ..schemas.settings import Settings
from .processes import ProcessError, pinned
from .stack import Stack

WARM_UP = 512
PATIENCE_SECONDS = 120
TICK_SECONDS = 0.01  # of another process's CPU clock, which a short run may not move
Cores = Collection[int] | None


@dataclass(frozen=True)
class Throughput:
    verdicts: list[VerdictRecord]  # one for each text, in order
    seconds: float  # from the first write to the last verdict read
    worker_cpu: float  # CPU-seconds of all workers
    triton_cpu: float  # of Triton and its backends; 0 in process
    driver_cpu: float  # of this process: the producer, the reader and the embedded broker

    @property
    def per_second(self) -> float:
        return len(self.verdicts) / self.seconds

    @property
    def per_cpu_second(self) -> float:
        return len(self.verdicts) / max(self.worker_cpu + self.triton_cpu, TICK_SECONDS)


@dataclass(frozen=True)
class Latency:
    seconds: np.ndarray  # for each text, from the moment that it was due to be written until its verdict was read

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.seconds, percent))


class Load:
    """Starts a broker, Triton and workers, and keeps them for any number of measurements.

    `settings` give the model repository, policy, threads and batch size. With `settings.broker`, that cluster is used,
    on topics of its own; otherwise the embedded broker. That one holds an empty fetch for the whole of `fetch_wait`
    even if records arrive meanwhile: pass 0.001 to measure latency on it, at the price of idle polling.
    `worker_cores` has one set of cores for each worker. `changes` replace settings of the workers.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        triton: bool = True,
        workers: int = 1,
        worker_cores: Sequence[Cores] | None = None,
        triton_cores: Cores = None,
        driver_cores: Cores = None,
        fetch_wait: float = 0.02,
        **changes: Any,
    ) -> None:
        with ExitStack() as exits:
            with pinned(driver_cores):
                start = Stack.on_cluster if settings.broker else Stack.embedded
                self.stack = exits.enter_context(start(settings, fetch_wait=fetch_wait, **changes))
                self._traffic = self.stack.traffic()
            self.triton = self.stack.triton(triton_cores) if triton else None
            if self.triton:
                self.triton.wait_ready()
            self.workers = [self.stack.worker(worker_cores[i] if worker_cores else None) for i in range(workers)]
            self.stack.wait_balanced(self.workers)
            self._exits = exits.pop_all()
        self._driver_cores = driver_cores
        self._runs = count()
        self._warm = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _ids(self, texts: Sequence[str]) -> list[str]:
        """New ids for the texts, after a first run to open connections and fill caches."""
        if not self._warm:
            self._warm = True
            self.throughput(list(islice(cycle(texts), WARM_UP)))
        run = next(self._runs)
        return [f"{run}-{number}" for number in range(len(texts))]

    def _cpu(self) -> np.ndarray:
        workers = sum(worker.cpu_seconds() for worker in self.workers)
        return np.array([workers, self.triton.cpu_seconds() if self.triton else 0, time.process_time()])

    def throughput(self, texts: Sequence[str]) -> Throughput:
        """Closed loop: the workers always have a backlog."""
        ids, messages = self._ids(texts), []
        with pinned(self._driver_cores):
            cpu, start = self._cpu(), time.perf_counter()
            for arrived in self._traffic.stream(zip(ids, texts, strict=True), PATIENCE_SECONDS):
                messages += arrived
                self._check()
            seconds, cpu = time.perf_counter() - start, self._cpu() - cpu
        topic = self.stack.settings.verdict_topic
        verdicts = {message.key(): message.value() for message in messages if message.topic() == topic}
        return Throughput([orjson.loads(verdicts[id.encode()]) for id in ids], seconds, *cpu.tolist())

    def latency(self, texts: Sequence[str], rate: float, linger: float = 0.005) -> Latency:
        """Open loop: so many comments a second, evenly spaced, whether or not the workers keep up.

        Like a real producer, it writes at most once in `linger` seconds. That wait counts towards the latency.
        """
        ids = self._ids(texts)
        numbers = {id.encode(): number for number, id in enumerate(ids)}
        seconds, sent, next_write = np.zeros(len(texts)), 0, 0.0
        topic = self.stack.settings.verdict_topic
        with pinned(self._driver_cores):
            start = time.perf_counter()
            while numbers:
                elapsed = time.perf_counter() - start
                if elapsed > len(texts) / rate + PATIENCE_SECONDS:
                    raise ProcessError(f"{len(numbers)} comments got no verdict at {rate:g} a second")
                if elapsed >= next_write:
                    due = min(int(elapsed * rate) + 1, len(texts))
                    self._traffic.send_batch(zip(ids[sent:due], texts[sent:due], strict=True))
                    sent, next_write = due, max(due / rate, elapsed + linger)
                messages = self._traffic.receive(max(next_write - elapsed, 0.001))
                elapsed = time.perf_counter() - start
                for message in messages:
                    if message.topic() == topic and (number := numbers.pop(message.key() or b"", None)) is not None:
                        seconds[number] = elapsed - number / rate
                self._check()
        return Latency(seconds)

    def _check(self) -> None:
        for child in filter(None, [self.triton, *self.workers]):
            child.check()
