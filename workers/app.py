"""One worker process, from start-up checks to a clean exit."""

import asyncio
import gc
import os
import signal
import threading
from contextlib import suppress

import structlog

from ..schemas.settings import Settings
from . import logs
from .chunks import DRAIN_SECONDS, LAST_COMMIT_SECONDS, ChunkApp
from .cluster import check_cluster
from .delivery import Delivery
from .health import Health, serve_http
from .judge import Judge
from .metrics import Metrics
from .pipeline import Pipeline

log = structlog.get_logger(__name__)

LEAVE_SECONDS = DRAIN_SECONDS + LAST_COMMIT_SECONDS + 0.5
EXIT_SECONDS = 9  # Docker waits ten after SIGTERM


def run_worker(settings: Settings) -> None:
    """Moderate until SIGTERM or SIGINT."""
    logs.configure(settings.log_level)
    asyncio.run(_run(settings))


async def _run(settings: Settings) -> None:
    work = asyncio.create_task(_work(settings))

    def stop() -> None:
        if not work.cancelling():
            log.info("stopping")
            work.cancel()
            # Nothing is committed early, so leaving abruptly is safe when a broker or an engine will not let go.
            deadline = threading.Timer(EXIT_SECONDS, os._exit, [0])
            deadline.daemon = True
            deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await work


async def _work(settings: Settings) -> None:
    health = Health(settings.stall_timeout)
    metrics = Metrics(health)
    judge = Judge(settings, health, metrics)
    await check_cluster(settings)
    async with serve_http(health, metrics.registry, settings.http_host, settings.http_port) as port:
        log.info("listening", host=settings.http_host, port=port)
        await judge.start()  # before joining the group: a worker that cannot judge takes no partitions
        delivery = Delivery(settings, health, metrics)
        app = ChunkApp(settings, health, metrics, Pipeline(settings, judge, delivery, metrics).process)
        # A chunk makes tens of thousands of objects without cycles, which the collector would scan again and again.
        gc.freeze()
        gc.set_threshold(100_000)
        tasks = [asyncio.create_task(app.start()), asyncio.create_task(judge.watch())]
        try:
            done, _ = await asyncio.wait([*tasks, app.failure], return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
        finally:
            health.problems["worker"] = "stopping"
            with suppress(TimeoutError):
                async with asyncio.timeout(LEAVE_SECONDS):
                    await app.chunks.leave()
                    await app.stop()
            await delivery.close()
