"""Whether a worker is alive and ready, and the HTTP endpoints that say so."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from ..schemas.errors import InputError

log = structlog.get_logger(__name__)


class Health:
    def __init__(self, stall_timeout: float) -> None:
        self.problems = {"engine": "starting", "group": "starting"}  # the worker is ready when there are none
        self._stall_timeout = stall_timeout
        self._beat = time.monotonic()

    def beat(self) -> None:
        """Work moved on, there was none, or it was tried again: a restart would not cure an outage elsewhere."""
        self._beat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._beat < self._stall_timeout

    def fail(self, part: str, problem: str) -> None:
        if self.problems.get(part) in (None, "starting"):
            log.warning("not ready", part=part, problem=problem)
        self.problems[part] = problem

    def recover(self, part: str) -> None:
        if self.problems.pop(part, None) and not self.problems:
            log.info("ready")


@asynccontextmanager
async def serve_http(health: Health, registry: CollectorRegistry, host: str, port: int) -> AsyncIterator[int]:
    """Yields the port. It runs on the worker's own event loop, so a blocked loop fails every probe."""

    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"alive": health.alive}, status=200 if health.alive else 503)

    async def readyz(_: web.Request) -> web.Response:
        ready = not health.problems
        return web.json_response({"ready": ready, "problems": health.problems}, status=200 if ready else 503)

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", make_aiohttp_handler(registry))]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}, see --http-port: {error.strerror}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
