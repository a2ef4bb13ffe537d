"""The real Triton server, and the engine that asks it."""

import asyncio
import random
import signal
from pathlib import Path

import pytest
from rig import TEXTS, assert_gone, certificate
from textshield.models import Moderator
from textshield.models.triton import TritonEngine
from textshield.schemas.errors import EngineUnavailable, InputError
from textshield.schemas.settings import Settings
from textshield.workers.load import Load
from textshield.workers.local_triton import LocalTriton
from textshield.workers.processes import LOOPBACK, Child, ProcessError, free_port
from textshield.workers.stack import command


def test_serve_listens_on_loopback_and_gives_the_in_process_verdicts_in_any_order(real_triton, reference, tmp_path):
    chance, port = random.Random(0), free_port()
    texts = [
        *TEXTS,
        "\ud83d",
        "Du Vollid1ot",
        "thanks a lot",
        "你好 you b!tch",
        *("".join(chance.choices(TEXTS, k=chance.choice([1, 2, 3, 40]))) for _ in range(60)),
    ]
    alone = {text: reference.check([text])[0] for text in texts}
    with Child("serve", command("serve", "--grpc-port", str(port)), tmp_path / "log") as serve:
        serve.wait_for(lambda: f"--triton {LOOPBACK}:{port}" in serve.output(), "Triton", 600)
        moderator, processes = Moderator(triton=f"{LOOPBACK}:{port}"), serve.descendants()
        for size in (1, 7, len(texts)):
            batch = chance.sample(texts, size)
            assert moderator.check(batch) == asyncio.run(moderator.acheck(batch)) == [alone[text] for text in batch]
        sockets = [found for process in processes for found in process.net_connections() if found.status == "LISTEN"]
        assert {found.laddr.ip.removeprefix("::ffff:") for found in sockets} == {LOOPBACK}
        with pytest.raises(ProcessError, match="is in use"):
            LocalTriton(Settings(grpc_port=port))
        serve.signal(signal.SIGINT)
        assert serve.process.wait(60) == 0
    assert_gone(processes)
    with pytest.raises(EngineUnavailable, match="is unavailable"):
        moderator.check(["你好"])


def test_mutual_tls_to_triton(real_triton, stack, reference, tmp_path):
    server, client = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    flags = {
        "use-ssl": 1,
        "use-ssl-mutual": 1,
        "server-cert": server[0],
        "server-key": server[1],
        "root-cert": client[0],
    }
    stack.triton(flags=[f"--grpc-{name}={value}" for name, value in flags.items()]).wait_ready()

    def check(**files):
        engine = TritonEngine.from_settings(stack.settings.model_copy(update=files))
        return asyncio.run(Moderator(engine=engine).acheck(TEXTS))

    identity = {"triton_cert": client[0], "triton_key": client[1]}
    assert check(triton_ca=server[0], **identity) == reference.check(TEXTS)
    for wrong in ({}, {"triton_ca": server[0]}, {"triton_ca": client[0], **identity}):
        with pytest.raises(EngineUnavailable):
            check(**wrong)


def test_a_crashed_triton_leaves_no_backend_or_shared_memory(real_triton, tmp_path):
    with LocalTriton(Settings(grpc_port=0), tmp_path / "log") as triton:
        triton.wait_ready()
        backends = triton.descendants()
        regions = [Path(area.path) for area in backends[0].memory_maps() if area.path.startswith("/dev/shm/")]
        triton.process.kill()
        triton.process.wait()
    assert_gone(backends)
    assert regions and not any(region.exists() for region in regions)


def test_a_url_is_not_an_address():
    with pytest.raises(InputError, match="HOST:PORT"):
        TritonEngine(f"http://{LOOPBACK}:8001")


def test_a_load_returns_each_verdict_with_its_cost_and_latency(real_triton, reference):
    texts = TEXTS * 300  # enough for many ticks of the CPU clocks
    with Load(Settings(broker=[])) as load:
        result, latency = load.throughput(texts), load.latency(TEXTS, rate=100)
    assert [verdict["scores"] for verdict in result.verdicts] == [verdict.scores for verdict in reference.check(texts)]
    assert result.worker_cpu > 0 and result.triton_cpu > 0
    assert len(latency.seconds) == len(TEXTS) and latency.seconds.min() > 0
