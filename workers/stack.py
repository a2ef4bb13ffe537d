"""A broker, Triton and workers on this machine, as real processes: for the demo, the tests and the benchmarks."""

import json
import os
import sys
import tempfile
import uuid
from collections.abc import Collection, Sequence
from concurrent import futures
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Self

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr

from ..schemas.settings import CLUSTER_SETTINGS, Settings
from .cluster import output_topics
from .embedded import PRELUDE, EmbeddedBroker
from .local_triton import LocalTriton
from .processes import LOOPBACK, Child, wait_for
from .traffic import Traffic, librdkafka_options

# Settings that describe the model, and so are kept when a stack replaces the user's cluster with its own.
MODEL_SETTINGS = ("model_repo", "policy", "threads", "cache_dir", "batch_size")
PARTITIONS = 4  # the embedded broker's fixed number


def command(*arguments: str, prelude: str = "") -> list[str]:
    """`textshield` with these arguments, in this interpreter, after the Python statements in `prelude`."""
    code = f"{prelude}\nimport sys; from textshield.cli import main; sys.exit(main())"
    return [sys.executable, "-P", "-c", code, *arguments]


COMMAND = command()


def environment(settings: Settings) -> dict[str, str]:
    """Ours, with exactly these settings as its TEXTSHIELD_ variables."""
    env = {name: value for name, value in os.environ.items() if not name.upper().startswith("TEXTSHIELD_")}
    for name, value in settings:
        if isinstance(value, SecretStr):
            value = value.get_secret_value()
        if value is not None:
            env[f"TEXTSHIELD_{name.upper()}"] = ",".join(value) or "," if isinstance(value, list) else str(value)
    return env


class WorkerProcess(Child):
    def __init__(self, settings: Settings, log: Path, cores: Collection[int] | None = None, prelude: str = "") -> None:
        super().__init__("the worker", command("worker", prelude=prelude), log, environment(settings), cores)

    def events(self, name: str) -> list[dict[str, Any]]:
        """Its log lines for one event."""
        lines = [json.loads(line) for line in self.output().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == name]

    def partitions(self) -> set[str]:
        """Its latest assignment."""
        return {partition for event in self.events("assigned")[-1:] for partition in event["partitions"]}

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of one of its HTTP endpoints; status 0 when it does not answer."""
        for event in self.events("listening"):
            connection = HTTPConnection(LOOPBACK, event["port"], timeout=30)
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
            except (OSError, HTTPException):
                break
            finally:
                connection.close()
        return 0, ""

    def ready(self) -> bool:
        return self.get("/readyz")[0] == 200

    def wait_ready(self) -> None:
        self.wait_for(self.ready, "the worker to be ready")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have this name and these labels."""
        samples = [
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        ]
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )


class Stack(ExitStack):
    """Stops all that it started when its `with` block ends."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="textshield-")))
        self.admin: AdminClient | None = None  # the embedded broker has no admin API
        self._logs = 0

    @classmethod
    def embedded(cls, settings: Settings, **changes: Any) -> Self:
        """On a new embedded broker. Of `settings` only the model's count, so no real cluster is ever touched."""
        broker = EmbeddedBroker()
        stack = cls._new(settings, MODEL_SETTINGS, {"broker": [broker.address]} | changes)
        stack.callback(broker.close)
        for topic in stack.topics:
            broker.create_topic(topic)
        return stack

    @classmethod
    def on_cluster(cls, settings: Settings, **changes: Any) -> Self:
        """On the cluster that `settings` name, with a new group and new topics, which are deleted afterwards."""
        stack = cls._new(settings, MODEL_SETTINGS + CLUSTER_SETTINGS, changes)
        own, prefix = stack.settings, f"textshield-test-{uuid.uuid4().hex[:8]}"
        own.group, own.topics = prefix, [f"{prefix}-{topic}" for topic in own.topics]
        own.verdict_topic, own.review_topic, own.dead_letter_topic = (f"{prefix}-{t}" for t in output_topics(own))
        own.decision_topic = f"{prefix}-{own.decision_topic}"
        admin = stack.admin = AdminClient(librdkafka_options(own))
        topics = stack.topics
        stack.callback(lambda: futures.wait(admin.delete_topics(topics).values(), 30))
        for creation in admin.create_topics([NewTopic(topic, PARTITIONS) for topic in topics]).values():
            creation.result()
        wait_for(lambda: admin.list_topics(timeout=30).topics.keys() >= set(topics), "the new topics")
        return stack

    @classmethod
    def _new(cls, settings: Settings, kept: Sequence[str], changes: dict[str, Any]) -> Self:
        values: dict[str, Any] = {name: getattr(settings, name) for name in kept} | {"grpc_port": 0} | changes
        return cls(Settings.model_construct(**values))  # the constructor would read the environment again

    @property
    def topics(self) -> list[str]:
        return [*self.settings.topics, *output_topics(self.settings), self.settings.decision_topic]

    def wait_balanced(self, workers: Sequence[WorkerProcess]) -> None:
        """Until these workers are ready and share all the partitions evenly."""

        def balanced() -> bool:
            for worker in workers:
                worker.check()
            shares = [worker.partitions() for worker in workers]
            total = PARTITIONS * len(self.settings.topics)
            even = max(map(len, shares)) - min(map(len, shares)) <= 1
            return even and sum(map(len, shares)) == len(set().union(*shares)) == total

        wait_for(
            lambda: balanced() and all(worker.ready() for worker in workers), "the workers to share the partitions"
        )

    def _log(self) -> Path:
        self._logs += 1
        return self.folder / f"{self._logs}.log"

    def triton(self, cores: Collection[int] | None = None, flags: Sequence[str] = ()) -> LocalTriton:
        """Start Triton. Workers started from now on use it, and a later Triton takes the same port."""
        triton = self.enter_context(LocalTriton(self.settings, self._log(), cores, flags))
        self.settings = self.settings.model_copy(update={"triton": triton.address, "grpc_port": triton.port})
        return triton

    def worker(self, cores: Collection[int] | None = None, prelude: str = "", **changes: Any) -> WorkerProcess:
        prelude = prelude if self.admin is not None else f"{PRELUDE}\n{prelude}"
        return self.enter_context(WorkerProcess(self.settings.model_copy(update=changes), self._log(), cores, prelude))

    def traffic(self, **producer: Any) -> Traffic:
        traffic = Traffic(self.settings, **producer)
        self.callback(traffic.close)
        return traffic
