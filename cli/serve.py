"""`textshield serve`: Triton on the model repository, without Docker, on loopback."""

import time
from argparse import Namespace
from contextlib import suppress

from ..schemas.settings import Settings

SETTINGS = ("model_repo", "grpc_port", "threads", "cache_dir")


def run(settings: Settings, args: Namespace) -> None:
    from ..workers.local_triton import LocalTriton
    from ..workers.processes import interruptible

    with suppress(KeyboardInterrupt), interruptible(), LocalTriton(settings) as triton:
        triton.wait_ready()
        print(f"Triton is ready. Use it with --triton {triton.address}; stop it with Ctrl-C.", flush=True)
        while True:
            triton.check()
            time.sleep(1)
