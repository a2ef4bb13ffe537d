"""Fixtures for tests of real workers. `TEXTSHIELD_TEST_BROKER` moves them from the embedded broker to a cluster."""

import os
import shutil
from contextlib import ExitStack

import pytest
from rig import add_version
from textshield.models import Moderator
from textshield.models.repository import SHIPPED, activate
from textshield.schemas.settings import Settings
from textshield.workers import local_triton
from textshield.workers.stack import Stack


@pytest.fixture
def open_stack():
    """Opens stacks with changed settings. The logs of their processes are shown when a test fails."""
    cluster = os.environ.get("TEXTSHIELD_TEST_BROKER")
    with ExitStack() as exits:

        def open_stack(**changes):
            settings = Settings(broker=cluster or [], model_repo=None, policy=None)
            start = Stack.on_cluster if cluster else Stack.embedded
            session = 6 if cluster else 4  # Kafka's shortest; the embedded broker's rebalances take about as long
            stack = exits.enter_context(start(settings, **{"session_timeout": session, "fetch_wait": 0.05} | changes))
            exits.callback(lambda: [print(log.read_text()[-6000:]) for log in sorted(stack.folder.glob("*.log"))])
            return stack

        yield open_stack


@pytest.fixture
def stack(open_stack):
    return open_stack()


@pytest.fixture
def real_kafka():
    if not os.environ.get("TEXTSHIELD_TEST_BROKER"):
        pytest.skip("the embedded broker cannot do this: set TEXTSHIELD_TEST_BROKER")


@pytest.fixture
def real_triton():
    if reason := local_triton.unsupported():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def reference():
    """The shipped model in this process: what every worker must agree with."""
    return Moderator()


@pytest.fixture
def repo_copy(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "repo", ignore=shutil.ignore_patterns("*.safetensors"))


@pytest.fixture
def renamed_repo(repo_copy, tmp_path):
    """The shipped models alone in a repository, as version `next`."""
    (repo := tmp_path / "renamed" / "repo").mkdir(parents=True)
    add_version(repo_copy, repo, "next")
    activate(repo, "next")
    return repo
