"""A Moderator for a process that never stops: it waits out outages, isolates bad comments and follows its files."""

import asyncio
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import structlog

from ..models import Moderator
from ..models.repository import MANIFEST, SHIPPED
from ..models.triton import ModelMissing, TritonEngine
from ..schemas import Verdict
from ..schemas.comment import Comment, columns
from ..schemas.errors import EngineUnavailable, InferenceError, TextShieldError
from ..schemas.settings import Settings
from .health import Health
from .logs import describe
from .metrics import Metrics

log = structlog.get_logger(__name__)

# A user's BERT on a CPU would take minutes over a full batch, which looks like a stall and holds up a stop.
SHIELD_BATCH_SIZE = 16
SMALLEST_HALF = 10  # below this, a second request costs more than it saves
RETRY_SECONDS = 0.5
WATCH_SECONDS = 1.0
RELOAD_TURNS = 5
# At start-up, how long a running Triton may take to load a model that was exported just now.
LOAD_SECONDS = 10


@dataclass(slots=True)
class Failure:
    """This comment fails on an engine that answers for others."""

    detail: str


class _Watched:
    """A file that is read again once it has changed and then held still, so never while it is half written."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._seen = self._used = self._state()

    def _state(self) -> tuple[int, ...] | None:
        try:
            status = self._path and self._path.stat()
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def changed(self) -> bool:
        previous, self._seen = self._seen, self._state()
        if self._seen != previous or self._seen == self._used:
            return False
        self._used = self._seen
        return True


class Judge:
    def __init__(self, settings: Settings, health: Health, metrics: Metrics) -> None:
        self._settings, self._health, self._metrics = settings, health, metrics
        self._triton = TritonEngine.from_settings(settings)
        self._policy = _Watched(settings.policy)
        self._manifest = _Watched((settings.model_repo or SHIPPED) / MANIFEST)
        self._next: Moderator | None = None  # a new model for which the engine does not answer yet
        self._faults: dict[str, str] = {}
        self._answered = 0.0
        self.moderator = self._load()

    def _load(self) -> Moderator:
        settings = self._settings
        return Moderator(settings.model_repo, policy=settings.policy, threads=settings.threads, engine=self._triton)

    def batch_size(self) -> int:
        slow = any(ensemble.classifier_batch_size == 1 for ensemble in self.moderator.repository.manifest.ensembles)
        return min(self._settings.batch_size, SHIELD_BATCH_SIZE) if slow else self._settings.batch_size

    async def start(self) -> None:
        """Wait for an absent engine. One that is there and cannot run this model is an error."""
        deadline = time.monotonic() + LOAD_SECONDS
        while True:
            self._health.beat()
            try:
                await self.moderator.probe()
                break
            except ModelMissing:
                if time.monotonic() > deadline:
                    raise
            except EngineUnavailable as error:
                self._health.fail("engine", str(error))
                deadline = time.monotonic() + LOAD_SECONDS
            await asyncio.sleep(RETRY_SECONDS)
        self._use(self.moderator)
        self._health.recover("engine")

    async def judge(self, comments: list[Comment]) -> list[Verdict | Failure]:
        """A result for each comment. While the engine is away, this waits."""
        strikes = 0
        while comments:
            try:
                verdicts = await self._check(comments)
            except Exception as error:  # a bug that one comment sets off must not stop the stream either
                self._health.beat()
                self._metrics.retries.labels("engine").inc()
                if isinstance(error, EngineUnavailable):
                    self._health.fail("engine", str(error))
                elif await self._probe():
                    if len(comments) > 1:
                        half = len(comments) // 2
                        return await self.judge(comments[:half]) + await self.judge(comments[half:])
                    # The engine may have come back just before the probe: blame the comment only the second time.
                    if (strikes := strikes + 1) == 2:
                        return [Failure(describe(error))]
                    continue
                strikes = 0
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._note_answer()
                return list(verdicts)
        return []

    async def _check(self, comments: list[Comment]) -> list[Verdict]:
        """Triton gets two halves at once, so that its classifier has one while its corrector has the other.

        Two chunks in flight do that only when both are full: otherwise a small one trails each large one.
        """
        half = len(comments) // 2
        halved = self._triton is not None and half >= SMALLEST_HALF and len(comments) < self.batch_size()
        parts = [comments[:half], comments[half:]] if halved else [comments]
        verdicts = []
        for result in await asyncio.gather(
            *(self.moderator.acheck(**columns(part)) for part in parts), return_exceptions=True
        ):
            if isinstance(result, BaseException):
                raise result
            verdicts += result
        return verdicts

    def _note_answer(self) -> None:
        self._answered = time.monotonic()
        self._health.recover("engine")

    async def _probe(self) -> bool:
        """Triton goes on reporting itself ready after a backend has died. Only a real inference tells."""
        try:
            await self.moderator.probe()
        except (EngineUnavailable, InferenceError) as error:
            self._health.fail("engine", str(error))
            return False
        self._note_answer()
        return True

    async def watch(self) -> None:
        """For ever: put a changed policy or model to use, and probe an idle engine."""
        for turn in count():
            await asyncio.sleep(WATCH_SECONDS)
            if new_policy := self._policy.changed():
                await self._reload_policy()
            # A model that would not load is tried again: its files may have been on their way.
            again = "model" in self._faults and (new_policy or (self._next is None and turn % RELOAD_TURNS == 0))
            if self._manifest.changed() or again:
                await self._load_next()
            if self._next is not None:
                await self._try_next(self._next)
            if time.monotonic() - self._answered > WATCH_SECONDS:
                await self._probe()

    async def _reload_policy(self) -> None:
        try:
            self._use(await asyncio.to_thread(self.moderator.with_policy, self._settings.policy))
            self._report("policy", None)
        except TextShieldError as error:
            self._report("policy", error)

    async def _load_next(self) -> None:
        self._next = None
        try:
            self._next = await asyncio.to_thread(self._load)
        except TextShieldError as error:
            self._report("model", error)

    async def _try_next(self, moderator: Moderator) -> None:
        try:
            await moderator.probe()
        except TextShieldError as error:
            self._report("model", error)
            return
        self._next = None
        self._use(moderator)
        self._report("model", None)
        self._report("policy", None)  # the new model was loaded with the policy file as it is now

    def _use(self, moderator: Moderator) -> None:
        self.moderator = moderator
        self._metrics.serving.info({"model": moderator.model, "policy": moderator.policy})
        log.info("serving", model=moderator.model, policy=moderator.policy)

    def _report(self, file: str, error: TextShieldError | None) -> None:
        self._metrics.reload_failing.labels(file).set(error is not None)
        if error is None:
            self._faults.pop(file, None)
        elif self._faults.get(file) != str(error):
            self._faults[file] = str(error)
            log.error(f"keeping the old {file}", problem=str(error))
