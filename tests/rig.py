"""What the tests of real workers share: a reader of outputs, a stricter broker, certificates and altered models."""

import asyncio
import json
import shutil
import signal
import ssl
import subprocess
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from io import BytesIO
from pathlib import Path

import psutil
import pytest
from aiokafka.protocol import admin, produce
from aiokafka.protocol.types import Int16, Int32, String
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from jsonschema import Draft202012Validator
from textshield.cli.demo import SAMPLES
from textshield.models.normaliser import Tables
from textshield.models.repository import Repository, version_manifest
from textshield.schemas.json_schemas import FOLDER
from textshield.workers.cluster import security_protocol
from textshield.workers.processes import wait_for
from textshield.workers.relay import Relay

TEXTS = [*SAMPLES, "", "🙂", "This comment is in English.", "Этот комментарий написан по-русски, а такой модели нет."]
HARMLESS = SAMPLES[0]
POISON = "龘"
PRODUCE, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 0, 17, 18, 36
MESSAGE_TOO_LARGE, SASL_AUTHENTICATION_FAILED = 10, 58


@cache
def validator(name):
    return Draft202012Validator(json.loads((FOLDER / f"{name}.json").read_text()))


def assert_gone(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    assert processes
    wait_for(lambda: not any(map(running, processes)), "every process to end", 30)


def freeze(child):
    """The process alone, since Triton aborts on finding that a backend stood still. SIGSTOP takes a moment."""
    child.process.send_signal(signal.SIGSTOP)
    child.wait_for(lambda: psutil.Process(child.process.pid).status() == psutil.STATUS_STOPPED, "the process to stop")


class Topics:
    """Writes raw records, and reads outputs, each of which must fit its published JSON Schema."""

    def __init__(self, stack, **producer):
        self.traffic, settings = stack.traffic(**producer), stack.settings
        self._kinds = {
            settings.verdict_topic: "verdict",
            settings.review_topic: "review",
            settings.dead_letter_topic: "dead-letter",
        }
        self.records, self.messages = defaultdict(list), defaultdict(list)

    def write(self, value, key=None, topic=0, **options):
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        self.traffic.producer.produce(self.traffic.settings.topics[topic], value, key, **options)

    def flush(self):
        """Until the broker has what was written. A new producer's first write can take a second."""
        assert self.traffic.producer.flush(60) == 0

    def _read(self):
        for message in self.traffic.receive(0.05):
            kind, record = self._kinds[message.topic()], json.loads(message.value())
            validator(kind).validate(record)
            self.records[kind].append(record)
            self.messages[kind].append(message)
        return sum(map(len, self.records.values()))

    def settle(self, worker):
        """Until the worker has committed all input, and all its output is read."""
        self.flush()
        worker.wait_for(lambda: not self.traffic.uncommitted(), "a commit")
        written = self.traffic.written()
        wait_for(lambda: self._read() >= written, "the outputs")

    def by_id(self, kind):
        return {record["id"]: record for record in self.records[kind]}


class StrictBroker(Relay):
    """Adds what the embedded broker lacks: TLS, SASL PLAIN and size limits. It can also swallow writes."""

    def __init__(self, stack, tls=None, login=None):
        if security_protocol(stack.settings) != "PLAINTEXT":
            pytest.skip("this test stands between the worker and the broker, so it needs a plaintext listener")
        super().__init__(stack.traffic(), tls)
        stack.enter_context(self)
        self.limits, self.swallowing, self.swallowed = {}, False, 0
        self._stack, self._login, self._authenticated = stack, login, set()

    def limit(self, topic, size):
        """A real broker enforces it itself."""
        if self._stack.admin is None:
            self.limits[topic] = size
        else:
            configure(self._stack, topic, {"max.message.bytes": size})

    async def answer(self, request, ask_broker):
        body = BytesIO(request)
        key, version, _ = Int16.decode(body), Int16.decode(body), Int32.decode(body)
        String().decode(body)
        header, number = request[: body.tell()], request[4:8]
        if self._login and ask_broker not in self._authenticated:
            return number + (await self._authenticate(key, version, body, request, ask_broker)).encode()
        if key == PRODUCE and self.swallowing:
            self.swallowed += 1
            await asyncio.Future()
        if key == PRODUCE and self.limits:
            return number + (await self._limit(version, header, body, ask_broker)).encode()
        return await super().answer(request, ask_broker)

    async def _authenticate(self, key, version, body, request, ask_broker):
        if key == API_VERSIONS:
            answer = getattr(admin, f"ApiVersionResponse_v{version}").decode((await ask_broker(request))[4:])
            answer.api_versions += [(SASL_HANDSHAKE, 1, 1), (SASL_AUTHENTICATE, 0, 0)]
            return answer
        if key == SASL_HANDSHAKE:
            return admin.SaslHandShakeResponse_v1(0, ["PLAIN"])
        if key != SASL_AUTHENTICATE:
            raise ConnectionError
        if tuple(admin.SaslAuthenticateRequest_v0.decode(body).sasl_auth_bytes.decode().split("\0")[1:]) != self._login:
            return admin.SaslAuthenticateResponse_v0(SASL_AUTHENTICATION_FAILED, "Authentication failed", b"")
        self._authenticated.add(ask_broker)
        return admin.SaslAuthenticateResponse_v0(0, None, b"")

    async def _limit(self, version, header, body, ask_broker):
        request = getattr(produce, f"ProduceRequest_v{version}").decode(body)
        refused = []
        for topic, batches in request.topics:
            for batch in [batch for batch in batches if len(batch[1]) > self.limits.get(topic, len(batch[1]))]:
                batches.remove(batch)
                refused.append((topic, [(batch[0], MESSAGE_TOO_LARGE, -1, -1, -1)]))
        answer = (await ask_broker(header + request.encode()))[4:]
        answer = getattr(produce, f"ProduceResponse_v{version}").decode(answer)
        answer.topics += refused
        return answer


def configure(stack, topic, values):
    entries = [
        ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET) for name, value in values.items()
    ]
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
    stack.admin.incremental_alter_configs([resource])[resource].result()


def certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    if shutil.which("openssl") is None:
        pytest.skip("making certificates needs the openssl command")
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


def server_tls(server, client_ca=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*server)
    if client_ca:
        context.load_verify_locations(client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def add_version(source: Path, target: Path, version):
    """Copy the models of `source` into `target`, the first under another name, without making them current."""
    manifest = Repository.open(source).manifest
    ensemble, *others = manifest.ensembles
    for folder in (folder for other in others for folder in source.glob(f"{other.name}*/")):
        if not (target / folder.name).exists():
            shutil.copytree(folder, target / folder.name)
    for suffix in ("-corrector", "-classifier", ""):
        copy = shutil.copytree(source / f"{ensemble.name}{suffix}", target.parent / f"{version}{suffix}")
        config = copy / "config.pbtxt"
        config.write_text(config.read_text().replace(ensemble.name, version))
        copy.rename(target / copy.name)
    changes = {"version": version, "ensembles": [ensemble.model_copy(update={"name": version}), *others]}
    version_manifest(target, version).write_text(manifest.model_copy(update=changes).model_dump_json())


def alter_ids(repo, ensemble, character, ids):
    """Give a character other ids in one ensemble's tables."""
    path = Repository.open(repo).tables(ensemble)
    tables = Tables.load(path)
    altered = tables.ids.astype("int32")
    altered[ord(character)] = ids(altered)
    replace(tables, ids=altered).save(path)


def poison(repo):
    """Make the graphs fail on any batch that holds POISON: its ids are beyond their tables."""
    alter_ids(repo, Repository.open(repo).manifest.ensembles[0].name, POISON, lambda _: 10_000_000)
