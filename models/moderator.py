"""Texts in, verdicts out. The worker, the command line, evaluation and the attacks all judge through this."""

import asyncio
import copy
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..schemas import Reason, Verdict
from ..schemas.errors import RepositoryError
from .decision import decide
from .engine import Engine, OnnxEngine
from .language import UNDETERMINED, languages, primary
from .normaliser import Normaliser, Tables
from .policy import Policy
from .reading import Steps, read
from .repository import Repository

if TYPE_CHECKING:
    from ..schemas.settings import Settings

MAX_CHARACTERS = 50_000
# A long list is judged in slices of about this many characters, which bounds the working memory.
SLICE_CHARACTERS = 100_000

Tags = Sequence[str | None] | None


class Moderator:
    """Judges comments with one model version and one policy. It never changes, so threads may share it.

    `triton` is the HOST:PORT of a Triton server that holds the same repository; without it, or an `engine`,
    the models run in this process.
    """

    def __init__(
        self,
        model_repo: Path | str | None = None,
        *,
        policy: Path | str | None = None,
        triton: str | None = None,
        threads: int = 1,
        engine: Engine | None = None,
    ) -> None:
        self.repository = Repository.open(model_repo)
        if len(self.repository.manifest.ensembles) > 1:
            raise RepositoryError(f"{self.repository.path} has several ensembles; this release serves one")
        self._ensemble = self.repository.manifest.ensembles[0]
        self.normaliser = Normaliser(Tables.load(self.repository.tables(self._ensemble.name)))
        self._policy = Policy.load(policy, self._ensemble, self.normaliser)
        if engine is None and triton is not None:
            from .triton import TritonEngine

            engine = TritonEngine(triton)
        self.engine: Engine = engine or OnnxEngine(self.repository, threads)

    @classmethod
    def from_settings(cls, settings: "Settings") -> Self:
        engine = None
        if settings.triton is not None:
            from .triton import TritonEngine

            engine = TritonEngine.from_settings(settings)
        return cls(settings.model_repo, policy=settings.policy, threads=settings.threads, engine=engine)

    @property
    def model(self) -> str:
        return self.repository.manifest.version

    @property
    def policy(self) -> str:
        return self._policy.stamp

    @property
    def labels(self) -> list[str]:
        return self._ensemble.labels

    def with_policy(self, policy: Path | str | None) -> Self:
        """The same model and engine under another policy file."""
        other = copy.copy(self)
        other._policy = Policy.load(policy, self._ensemble, self.normaliser)
        return other

    def check(
        self, texts: Iterable[str], *, ids: Sequence[str] | None = None, langs: Tags = None, scenes: Tags = None
    ) -> list[Verdict]:
        """One verdict for each text, in order. `ids` seed the audit sample; without them the texts do."""
        steps = self._steps(texts, ids, langs, scenes)
        try:
            requests = next(steps)
            while True:
                requests = steps.send([self.engine.infer(*request) for request in requests])
        except StopIteration as finished:
            return finished.value

    async def acheck(
        self, texts: Iterable[str], *, ids: Sequence[str] | None = None, langs: Tags = None, scenes: Tags = None
    ) -> list[Verdict]:
        """`check` for an event loop, which runs on while the engine works."""
        steps = self._steps(texts, ids, langs, scenes)
        try:
            requests = next(steps)
            while True:
                requests = steps.send([await self.engine.ainfer(*request) for request in requests])
                await asyncio.sleep(0)
        except StopIteration as finished:
            return finished.value

    def unjudged(self, reason: Reason, lang: str | None = None) -> Verdict:
        """The verdict for a comment that could not be judged. It is never a pass."""
        return Verdict("review", reason, None, {}, primary(lang or UNDETERMINED), [], [], self.model, self.policy, "")

    def _steps(
        self, texts: Iterable[str], ids: Sequence[str] | None, langs: Tags, scenes: Tags
    ) -> Steps[list[Verdict]]:
        texts = _as_list(texts)
        for name, values in (("ids", ids), ("langs", langs), ("scenes", scenes)):
            if values is not None and (isinstance(values, str) or len(values) != len(texts)):
                raise ValueError(f"{name} needs one value for each of the {len(texts)} texts")
        too_long = [i for i, text in enumerate(texts) if len(text) > MAX_CHARACTERS]
        for i in too_long:
            texts[i] = ""

        verdicts: list[Verdict] = []
        for part in _slices(texts):
            reading = yield from read(texts[part], self.normaliser, self._ensemble)
            verdicts += yield from decide(
                texts[part],
                reading,
                languages(reading, langs and langs[part], self._ensemble.languages[0]),
                list(scenes[part]) if scenes else None,
                (ids or texts)[part],
                normaliser=self.normaliser,
                ensemble=self._ensemble,
                policy=self._policy,
                model=self.model,
            )
        for i in too_long:
            verdicts[i] = self.unjudged("too_long", langs[i] if langs else None)
        return verdicts


def _as_list(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("check takes a list of texts; for one text, write check([text])")
    texts = list(texts)
    for i, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"text {i} is {type(text).__name__}, not str")
    return texts


def _slices(texts: list[str]) -> Iterator[slice]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text) + 1
        if size >= SLICE_CHARACTERS or end == len(texts):
            yield slice(start, end)
            start, size = end, 0
