"""`textshield demo`, as a user runs it."""

import json
import re
import signal

import pytest
from confluent_kafka import Producer
from rig import assert_gone
from textshield.cli.demo import SAMPLES
from textshield.workers.processes import Child
from textshield.workers.stack import command

ON_MACOS = "import platform; platform.machine = lambda: 'arm64'; platform.system = lambda: 'Darwin'"


@pytest.fixture
def demo(tmp_path, monkeypatch, request):
    """Starts the demo. Afterwards it must have left no file."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("COLUMNS", "200")

    def demo(*flags, prelude=""):
        child = Child("the demo", command("demo", *flags, prelude=prelude), tmp_path / "log")
        request.addfinalizer(child.stop)
        return child

    yield demo
    assert not list(scratch.glob("textshield-*"))


def started(child):
    child.wait_for(lambda: "Starting a worker" in child.output(), "the worker", 600)
    return child.descendants()


def test_the_demo_shows_each_verdict_from_triton_and_leaves_no_process(real_triton, demo):
    processes = started(child := demo())
    assert child.process.wait(120) == 0
    assert_gone(processes)
    output = child.output()
    assert "Triton at 127.0.0.1:" in output and len(processes) >= 4
    assert all(re.search(rf"^(pass|review|block) .*{re.escape(text)}", output, re.MULTILINE) for text in SAMPLES)
    assert re.search(r"^(review|block) .*你这个溅&人.*你这个贱人", output, re.MULTILINE)


def test_ctrl_c_twice_while_it_starts_leaves_no_process(real_triton, demo):
    processes = started(child := demo())
    for _ in range(2):
        child.signal(signal.SIGINT)
    assert child.process.wait(120) == 130
    assert_gone(processes)
    assert "Traceback" not in child.output()


def test_without_triton_it_says_so_and_keep_serves_the_users_producer_until_ctrl_c(demo):
    processes = started(child := demo("--keep", prelude=ON_MACOS))
    child.wait_for(lambda: "Stop with Ctrl-C" in child.output(), "the samples")
    assert re.search("in the worker's process, without Triton: .* not for Darwin", child.output())
    producer = Producer({"bootstrap.servers": re.search(r"broker at (\S+)", child.output())[1]})
    id = "mine\x1b[2J\x9b\u202e"
    producer.produce("comments", json.dumps({"id": id, "text": "你这个溅&人"}))
    assert producer.flush(60) == 0
    line = child.wait_for(lambda: re.search(r"^(\{.*mine.*\})\n", child.output(), re.MULTILINE), "the verdict")[1]
    assert line.isprintable()
    assert json.loads(line)["id"] == id and json.loads(line)["action"] != "pass"
    child.signal(signal.SIGINT)
    assert child.process.wait(120) == 0
    assert_gone(processes)
