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
            _exit_in_time(0)

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await work


def _exit_in_time(status: int) -> None:
    """Nothing is committed early, so leaving abruptly is safe when a broker or an engine will not let go."""
    deadline = threading.Timer(EXIT_SECONDS, os._exit, [status])
    deadline.daemon = True
    deadline.start()


async def _work(settings: Settings) -> None:
    health = Health(settings.stall_timeout)
    metrics = Metrics(health)
    judge = Judge(settings, health, metrics)
    await check_cluster(settings)
    async with serve_http(health, metrics.registry, settings.http_host, settings.http_port) as port:
        log.info("listening", host=settings.http_host, port=port)
        await judge.start()  # before joining the group: a worker that cannot judge takes no partitions
        delivery = Delivery(settings, health, metrics)
        app = ChunkApp(
            settings, health, metrics, Pipeline(settings, judge, delivery, metrics).process, judge.batch_size
        )
        # A chunk makes tens of thousands of objects without cycles, which the collector would scan again and again.
        gc.freeze()
        gc.set_threshold(100_000)
        tasks = [asyncio.create_task(app.start()), asyncio.create_task(judge.watch())]
        try:
            done, _ = await asyncio.wait([*tasks, app.failure], return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
        except Exception as error:
            log.error("failed", problem=logs.describe(error))
            _exit_in_time(1)
            raise
        finally:
            health.problems["worker"] = "stopping"
            # In a task, because aiokafka lets the CancelledError of its own tasks out, which would hide a failure.
            await asyncio.wait([asyncio.create_task(app.chunks.leave())], timeout=LEAVE_SECONDS)
            await app.stop()
            await delivery.close()
