"""A real Triton server without Docker, from NVIDIA's `nvidia-pytriton` wheel."""

import hashlib
import os
import platform
import shutil
import socket
import sys
import sysconfig
import tempfile
import uuid
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path

import platformdirs
from filelock import FileLock

from ..models.repository import Repository
from ..schemas.errors import TextShieldError
from ..schemas.settings import Settings
from .processes import LOOPBACK, Child, ProcessError, free_port

WHEEL = "nvidia-pytriton==0.7.0"
GLIBC = (2, 35)
NEWEST_PYTHON = (3, 13)  # the wheel has a Python backend for each version up to this
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
BACKEND = Path(__file__).with_name("onnx_backend.py")
SERVER = Path("lib", f"python{PYTHON}", "site-packages", "pytriton", "tritonserver")


class TritonUnavailable(TextShieldError):
    """This Triton build cannot run here, or could not be installed."""


def unsupported() -> str | None:
    """Why this Triton build cannot run here, if it cannot."""
    library, release = platform.libc_ver()
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        return f"NVIDIA builds Triton for Linux on x86-64 and Arm, not for {platform.system()} on {platform.machine()}"
    if library != "glibc" or tuple(map(int, release.split(".")[:2])) < GLIBC:
        return f"NVIDIA's Triton build needs glibc {GLIBC[0]}.{GLIBC[1]} or newer"
    if sys.version_info[:2] > NEWEST_PYTHON:
        return f"NVIDIA's Triton build has no backend for Python {PYTHON}"
    return None


def _requirements() -> list[str]:
    # Under NumPy 2 the server reports ready and returns empty tensors. With our ONNX Runtime, the engines agree.
    return ["numpy>=1.26,<2", f"onnxruntime=={version('onnxruntime')}"]


def home(settings: Settings) -> Path:
    """The environment's folder. Its name covers all that goes into it, so a finished one never changes."""
    content = repr((WHEEL, _requirements(), sys.base_prefix, sys.version, BACKEND.read_bytes()))
    cache = settings.cache_dir or platformdirs.user_cache_path("textshield")
    return cache.absolute() / f"triton-{hashlib.sha256(content.encode()).hexdigest()[:12]}"


def installed(settings: Settings) -> bool:
    return (home(settings) / "complete").exists()


def install(settings: Settings) -> Path:
    """Install Triton unless it is there. Others wait for an install under way, and redo an interrupted one."""
    if reason := unsupported():
        raise TritonUnavailable(reason)
    folder = home(settings)
    if installed(settings):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")), tempfile.TemporaryDirectory() as scratch:
        if installed(settings):
            return folder
        print(f"Installing Triton into {folder} (once, about 400 MB)", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        pip = [folder / "bin" / "python", "-I", "-m", "pip", "install", "--disable-pip-version-check", "--quiet"]
        for command in ([sys.executable, "-m", "venv", folder], [*pip, *_requirements()], [*pip, "--no-deps", WHEEL]):
            with Child("the installer", command, Path(scratch, "log")) as step:
                if step.process.wait():
                    raise TritonUnavailable(f"cannot install Triton: {step.output().strip().splitlines()[-1:]}")
        backends = folder / SERVER / "backends"
        shutil.copy(
            folder / SERVER / "python_backend_stubs" / PYTHON / "triton_python_backend_stub", backends / "python"
        )
        (backends / "onnxruntime").mkdir()
        shutil.copy(BACKEND, backends / "onnxruntime" / "model.py")
        (folder / "complete").touch()
    return folder


class LocalTriton(Child):
    """Serves the model repository on loopback, and loads what is exported into it later."""

    def __init__(
        self,
        settings: Settings,
        log: Path | None = None,
        cores: Collection[int] | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        repository = Repository.open(settings.model_repo).path.absolute()
        self.port = settings.grpc_port or free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        if self._listening():
            raise ProcessError(f"{self.address} is in use; choose another port with --grpc-port")
        folder = install(settings)
        self._regions = f"textshield-{uuid.uuid4().hex}-"
        command = [
            folder / SERVER / "bin" / "tritonserver",
            f"--model-repository={repository}",
            f"--backend-directory={folder / SERVER / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={self._regions}",
            f"--grpc-address={LOOPBACK}",
            f"--grpc-port={self.port}",
            "--allow-http=false",
            "--allow-metrics=false",
            "--model-control-mode=poll",
            "--repository-poll-secs=1",
            "--disable-auto-complete-config",
            "--exit-timeout-secs=5",
            "--pinned-memory-pool-byte-size=0",
            "--log-info=false",
            *flags,
        ]
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        for name, first in (("PATH", folder / "bin"), ("LD_LIBRARY_PATH", sysconfig.get_config_var("LIBDIR"))):
            env[name] = os.pathsep.join(filter(None, [str(first), env.get(name)]))
        env |= {"TEXTSHIELD_THREADS": str(settings.threads), "PYTHONNOUSERSITE": "1", "OPENBLAS_NUM_THREADS": "1"}
        super().__init__("Triton", command, log, env, cores)

    def _listening(self) -> bool:
        try:
            socket.create_connection((LOOPBACK, self.port), timeout=1).close()
        except OSError:
            return False
        return True

    def wait_ready(self) -> None:
        """Triton opens its port once every model has loaded, and exits if one fails to."""
        self.wait_for(self._listening, "Triton to load its models")

    def kill(self) -> None:
        super().kill()
        for region in Path("/dev/shm").glob(f"{self._regions}*"):  # a killed server leaves its shared memory
            region.unlink(missing_ok=True)
