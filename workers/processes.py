"""Child processes that end with their owner."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

from ..schemas.errors import TextShieldError

LOOPBACK = "127.0.0.1"
STOP_SECONDS = 12
T = TypeVar("T")


class ProcessError(TextShieldError):
    """A child process did not do what was waited for."""


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise ProcessError(f"waited {seconds:g} s in vain for {what}")
        time.sleep(0.05)
    return result


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM and SIGHUP act like Ctrl-C, and only the first signal counts, so that cleaning up runs to its end."""
    numbers, earlier = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP), count()

    def interrupt(*_: Any) -> None:
        if not next(earlier):  # with SIG_IGN, Python would print a traceback for a signal that is already pending
            raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def pinned(cores: Collection[int] | None) -> Iterator[None]:
    """Threads and processes that are started inside inherit the cores. Only Linux can pin."""
    if not cores or not hasattr(os, "sched_setaffinity"):
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class Child:
    """A process in a group of its own, with its output in `log`, or on ours. Use it as a context manager."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log: Path | None = None,
        env: Mapping[str, str] | None = None,
        cores: Collection[int] | None = None,
    ) -> None:
        self.name, self.log = name, log
        self._killed = False
        # Where util-linux is installed, the kernel stops the child even if we are killed outright.
        guard = [setpriv, "--pdeathsig", "TERM"] if (setpriv := shutil.which("setpriv")) else []
        with pinned(cores), log.open("wb") if log else nullcontext() as output:
            self.process = subprocess.Popen(
                [*guard, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log else ""

    def check(self) -> None:
        """Raise if the process has ended."""
        if (status := self.process.poll()) is not None:
            last = self.output().strip().rpartition("\n")[2]
            raise ProcessError(f"{self.name} exited with status {status}{last and ': '}{last}")

    def wait_for(self, condition: Callable[[], T | None], what: str, seconds: float = 120) -> T:
        return wait_for(lambda: condition() or self.check(), what, seconds)

    def signal(self, number: int) -> None:
        """To the process and all that it started."""
        with suppress(ProcessLookupError, PermissionError):  # macOS reports a group of zombies as the latter
            os.killpg(self.process.pid, number)

    def stop(self) -> int:
        """Ask the process to end, then kill what is left of its group. Returns its status."""
        if self.process.returncode is None:
            self.process.terminate()
            self.signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(STOP_SECONDS)
        if not self._killed:  # also after a crash, which can leave children behind
            self.kill()
        return self.process.wait()

    def kill(self) -> None:
        self._killed = True
        self.signal(signal.SIGKILL)
        self.process.wait()

    def descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def _tree(self) -> list[psutil.Process]:
        return [psutil.Process(self.process.pid), *self.descendants()]

    def cpu_seconds(self) -> float:
        """User and system time so far, with that of its running children."""
        return sum(sum(process.cpu_times()[:2]) for process in self._tree())

    def resident_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self._tree())
