"""The speed of each interface that users call, as ratios to a peer that is timed in the same run."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import orjson
import psutil

from ..models import Moderator
from ..schemas.settings import Settings
from . import local_triton
from .load import Load, Throughput
from .processes import ProcessError, pinned
from .stack import COMMAND, environment

ROUNDS = 3  # the peer and TextShield take turns, and the median counts
LONG_CHARACTERS = 20_000
LOADS = (0.1, 0.25, 0.5, 0.75)  # shares of the peak rate
LATENCY_SECONDS = 8
LONE_RATE = 20  # comments a second, so that each is alone in its batch
IMPATIENT = 0.001  # the embedded broker sits out a whole fetch wait, where Kafka answers when a record arrives

Judge = Callable[[Sequence[str]], object]


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    unit: str
    times_peer: float | None = None


class LoadPoint(NamedTuple):
    rate: float
    p50: float  # milliseconds
    p99: float


class _Command(NamedTuple):
    seconds: float
    peak_megabytes: float


def _cpu_seconds(judge: Judge, texts: Sequence[str]) -> float:
    start = time.process_time()
    judge(texts)
    return time.process_time() - start


@dataclass
class Bench:
    """Each part is a method that yields results. `texts` are distinct comments in random order."""

    settings: Settings
    texts: list[str]
    peer: Judge | None = None
    peer_rows: int = 600
    lines: int = 100_000  # of the large file
    curve: list[LoadPoint] = field(default_factory=list)

    @cached_property
    def moderator(self) -> Moderator:
        return Moderator(self.settings.model_repo, policy=self.settings.policy)

    @cached_property
    def _cores(self) -> list[int]:
        return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))

    @cached_property
    def _rates(self) -> tuple[float, float | None]:
        """Comments a CPU-second of the Python API and of the peer, on one core."""
        ours, theirs = [], []
        with pinned(self._cores[:1]):
            for judge in filter(None, (self.moderator.check, self.peer)):
                judge(self.texts[:16])
            for turn in range(ROUNDS):
                ours.append(len(self.texts) / _cpu_seconds(self.moderator.check, self.texts))
                if self.peer:  # too slow for all the comments, so its sample is weighed by length
                    sample = self.texts[: self.peer_rows][turn::ROUNDS] or self.texts
                    theirs.append(sum(map(len, sample)) / self._mean_length / _cpu_seconds(self.peer, sample))
        return statistics.median(ours), statistics.median(theirs) if theirs else None

    @cached_property
    def _mean_length(self) -> float:
        return statistics.fmean(map(len, self.texts))

    def _rate(self, name: str, rate: float, unit: str = "comments/s", cores: int = 1) -> Result:
        peer = self._rates[1] if self.peer else None
        return Result(name, rate, unit, peer and rate / (peer * cores))

    def _some(self, count: float) -> list[str]:
        return list(islice(cycle(self.texts), max(int(count), 1)))

    def api(self) -> Iterator[Result]:
        ours, peer = self._rates
        yield Result("mean comment length", self._mean_length, "characters")
        if peer:
            yield self._rate("int8 BERT, one core", peer)
        yield self._rate("Moderator.check, one core", ours)
        few = self._some(500)
        alone = _cpu_seconds(lambda texts: [self.moderator.check([text]) for text in texts], few)
        yield Result("Moderator.check, one comment a call", alone / len(few) * 1000, "ms")

    def long(self) -> Iterator[Result]:
        usual = self._some(10 * LONG_CHARACTERS / self._mean_length)
        joined = "".join(usual)
        long = [joined[start : start + LONG_CHARACTERS] for start in range(0, len(joined), LONG_CHARACTERS)]
        check = self.moderator.check
        ratio = statistics.median(_cpu_seconds(check, long) / _cpu_seconds(check, usual) for _ in range(ROUNDS))
        yield Result(f"{LONG_CHARACTERS:,}-character comments, cost a character", ratio, "x usual")

    def _command(self, *arguments: str) -> _Command:
        """Run `textshield check` on one core."""
        settings = Settings.model_construct(model_repo=self.settings.model_repo, policy=self.settings.policy)
        command, start, peak = [*COMMAND, "check", *arguments], time.perf_counter(), 0
        with pinned(self._cores[:1]):
            child = psutil.Popen(command, stdout=subprocess.DEVNULL, env=environment(settings))
        with child:
            while child.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, child.memory_info().rss)
                time.sleep(0.005)
        if child.returncode:
            raise ProcessError(f"textshield check exited with status {child.returncode}")
        return _Command(time.perf_counter() - start, peak / 1e6)

    def command(self) -> Iterator[Result]:
        text = self.texts[0].replace("\0", "")[:100]
        yield Result("check TEXT, cold start", statistics.median(self._command("--", text)[0] for _ in range(5)), "s")
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "comments.jsonl")
            for count in sorted({len(self.texts), self.lines}):
                with file.open("wb") as output:
                    for number, text in enumerate(islice(cycle(self.texts), count)):
                        output.write(orjson.dumps({"id": number, "text": text}) + b"\n")
                seconds, megabytes = self._command("--input", str(file), "--json")
                yield self._rate(f"check --input, {count:,} lines, start included", count / seconds)
                yield Result(f"check --input, {count:,} lines, peak memory", megabytes, "MB")

    def load(self, settings: Settings | None = None, fetch_wait: float = 0.02) -> Load:
        """Through Triton wherever it can run."""
        return Load(settings or self.settings, triton=not local_triton.unsupported(), fetch_wait=fetch_wait)

    def _median(self, load: Load) -> Throughput:
        return sorted((load.throughput(self.texts) for _ in range(ROUNDS)), key=lambda run: run.seconds)[ROUNDS // 2]

    @cached_property
    def _peak(self) -> Throughput:
        with self.load() as load:
            return self._median(load)

    def kafka(self) -> Iterator[Result]:
        run, cores = self._peak, len(self._cores)
        path = "Kafka to Kafka, " + ("in process" if local_triton.unsupported() else "through Triton")
        yield self._rate(f"{path}, {cores} cores in all", run.per_second, cores=cores)
        yield self._rate(f"{path}, CPU of the service", run.per_cpu_second, "comments/CPU-s")
        for name, seconds in (
            ("worker", run.worker_cpu),
            ("Triton", run.triton_cpu),
            ("broker, client", run.driver_cpu),
        ):
            yield Result(f"  CPU of {name}", seconds / len(run.verdicts) * 1e6, "µs/comment")

    def rival(self, repository: Path, rows: int = 1500) -> Iterator[Result]:
        """Another model repository, served the same way."""
        with self.load(self.settings.model_copy(update={"model_repo": repository, "policy": None})) as load:
            rate = load.throughput(self.texts[:rows]).per_cpu_second
        yield self._rate(f"{Moderator(repository).model}, served the same way", rate, "comments/CPU-s")
        yield Result(f"{self.moderator.model} against it", self._peak.per_cpu_second / rate, "x")

    def latency(self) -> Iterator[Result]:
        peak = self._peak.per_second
        with self.load(fetch_wait=IMPATIENT) as load:
            for share in (0, *LOADS):
                rate = share * peak or LONE_RATE
                run = load.latency(self._some(rate * LATENCY_SECONDS), rate)
                self.curve.append(point := LoadPoint(rate, *(run.percentile(p) * 1000 for p in (50, 99))))
                name = f"latency at {share:.0%} of the peak rate" if share else "latency of a lone comment"
                yield Result(f"{name}, p50", point.p50, "ms")
                yield Result(f"{name}, p99", point.p99, "ms")

    def scaling(self) -> Iterator[Result]:
        """The broker and the client get no core of their own, so that both runs carry the same burden."""
        rates = []
        for count in (1, 2):
            cores = self._cores[:count]
            each = [[core] for core in islice(cycle(cores), count)]
            with Load(self.settings, triton=False, workers=count, worker_cores=each, driver_cores=cores) as load:
                rates.append(self._median(load).per_second)
            yield self._rate(f"{count} in-process worker{'s' * (count > 1)}, a core each", rates[-1], cores=len(cores))
        yield Result("2 workers against 1", rates[1] / rates[0], "x")
