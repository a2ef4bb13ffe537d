"""JSON lines on standard error, for the worker and the libraries under it."""

import logging
import sys
import time

import structlog

from ..schemas.errors import TextShieldError

REPEAT_SECONDS = 10


def describe(error: Exception) -> str:
    """Only our own messages are repeated. Another's could quote the comment."""
    return str(error) if isinstance(error, TextShieldError) else type(error).__name__


class _Throttle(logging.Filter):
    """While a broker is away, aiokafka logs every retry, ten times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("textshield"):
            return True
        place, now = (record.pathname, record.lineno), time.monotonic()
        if now - self._last.get(place, -REPEAT_SECONDS) < REPEAT_SECONDS:
            return False
        self._last[place] = now
        return True


def configure(level: str) -> None:
    """The level is the worker's own. Libraries stay at warning, since their debug lines hold whole records."""
    common = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        [structlog.stdlib.filter_by_level, *common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler(sys.stderr)
    renderer = structlog.processors.JSONRenderer()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=common))
    handler.addFilter(_Throttle())
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, logging.getLevelNamesMapping()[level.upper()]))
    logging.getLogger("textshield").setLevel(level.upper())
    logging.captureWarnings(True)
