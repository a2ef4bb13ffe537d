"""A broker, Triton and workers on this machine, as real processes: for the demo, the tests and the benchmarks."""

import json
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Self

from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr

from ..schemas.settings import Settings
from .cluster import output_topics
from .local_triton import LocalTriton
from .processes import LOOPBACK, Child
from .traffic import Traffic

# Settings that describe the model, and so are kept when a stack replaces the user's cluster with its own.
MODEL_SETTINGS = ("model_repo", "policy", "threads", "cache_dir", "batch_size")
COMMAND = [sys.executable, "-P", "-c", "import sys; from textshield.cli import main; sys.exit(main())"]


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
        """With four partitions."""
        self._owner.list_topics(name, timeout=30)

    def close(self) -> None:
        self._owner.close()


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
    def __init__(
        self, settings: Settings, log: Path, cores: Collection[int] | None = None, command: Sequence[str] = COMMAND
    ) -> None:
        super().__init__("the worker", [*command, "worker"], log, environment(settings), cores)

    def events(self, name: str) -> list[dict[str, Any]]:
        """Its log lines for one event."""
        lines = [json.loads(line) for line in self.output().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == name]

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
        self._logs = 0

    @classmethod
    def embedded(cls, settings: Settings, **changes: Any) -> Self:
        """On a new embedded broker. Of `settings` only the model's count, so no real cluster is ever touched."""
        broker = EmbeddedBroker()
        kept = {name: getattr(settings, name) for name in MODEL_SETTINGS}
        stack = cls(Settings.model_construct(**kept | {"broker": [broker.address], "grpc_port": 0} | changes))
        stack.callback(broker.close)
        for topic in (*stack.settings.topics, *output_topics(stack.settings)):
            broker.create_topic(topic)
        return stack

    def _log(self) -> Path:
        self._logs += 1
        return self.folder / f"{self._logs}.log"

    def triton(self, cores: Collection[int] | None = None, flags: Sequence[str] = ()) -> LocalTriton:
        """Start Triton. Workers started from now on use it, and a later Triton takes the same port."""
        triton = self.enter_context(LocalTriton(self.settings, self._log(), cores, flags))
        self.settings = self.settings.model_copy(update={"triton": triton.address, "grpc_port": triton.port})
        return triton

    def worker(
        self, cores: Collection[int] | None = None, command: Sequence[str] = COMMAND, **changes: Any
    ) -> WorkerProcess:
        return self.enter_context(WorkerProcess(self.settings.model_copy(update=changes), self._log(), cores, command))

    def traffic(self, **producer: Any) -> Traffic:
        traffic = Traffic(self.settings, **producer)
        self.callback(traffic.close)
        return traffic
