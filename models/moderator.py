"""Texts in, verdicts out. The worker, the command line, evaluation and the attacks all judge through this."""

import asyncio
import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..schemas import Reason, Verdict
from .decision import Item, decide, escalate, merge
from .engine import Engine, OnnxEngine
from .language import CHINESE, UNDETERMINED, primary
from .policy import Policy
from .readers import CharacterReader, Reader, WordReader, open_reader
from .repository import Repository
from .routing import Router
from .windows import Steps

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
        correctors = [open_reader(self.repository, ensemble) for ensemble in self.repository.manifest.ensembles]
        self.readers: dict[str, Reader] = {}  # by language
        for reader in correctors:
            if reader.ensemble.classifier_batch_size:
                from .shield import Shield

                reader = Shield(self.repository, reader)
            self.readers.update(dict.fromkeys(reader.ensemble.languages, reader))
        self._router = Router(
            self.languages[0],
            next((reader for reader in correctors if isinstance(reader, CharacterReader)), None),
            next((reader for reader in correctors if isinstance(reader, WordReader)), None),
        )
        self._policy = Policy.load(policy, self.readers.values())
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
    def languages(self) -> list[str]:
        return list(self.readers)

    @property
    def labels(self) -> list[str]:
        """Of all languages together. A verdict has scores for those of the languages in its comment."""
        return list(dict.fromkeys(label for reader in self.readers.values() for label in reader.ensemble.labels))

    def with_policy(self, policy: Path | str | None) -> Self:
        """The same model and engine under another policy file."""
        other = copy.copy(self)
        other._policy = Policy.load(policy, self.readers.values())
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

    def languages_of(self, texts: Sequence[str], langs: Sequence[str | None]) -> list[str]:
        """Each text's main language, without judging it."""
        tags = [tag and primary(tag) for tag in langs]
        return [tag or self._router.route(text, None).lang for text, tag in zip(texts, tags, strict=True)]

    async def probe(self) -> None:
        """Run every ensemble once. Raises what `acheck` would."""
        await self.acheck(["ok"] * len(self.languages), langs=self.languages)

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
            blank = [None] * len(texts[part])
            found = yield from self._judge(
                texts[part], (langs and langs[part]) or blank, (scenes and scenes[part]) or blank
            )
            verdicts += found
        if self._policy.rules.audit_rate:
            for verdict, key in zip(verdicts, ids or texts, strict=True):
                if verdict.action == "pass" and self._policy.audits(key):
                    verdict.action, verdict.reason = "review", "audit"
        for i in too_long:
            verdicts[i] = self.unjudged("too_long", langs[i] if langs else None)
        return verdicts

    def _judge(
        self, texts: list[str], tags: Sequence[str | None], scenes: Sequence[str | None]
    ) -> Steps[list[Verdict]]:
        readers, router, default = self.readers, self._router, self.readers[self.languages[0]]
        work: dict[Reader, list[Item]] = defaultdict(list)
        unsupported: dict[int, bool] = {}  # and whether no model can read the main language
        guessed, seconds = set(), set()
        for i, (text, tag, scene) in enumerate(zip(texts, tags, scenes, strict=True)):
            tag = (tag and primary(tag)) or None
            lang, also, foreign, unsure = router.route(text, tag if tag in readers else None)
            # What is in no served language is still read by the nearest model, for the policy's terms and a score.
            reader = readers.get(lang) or (readers.get("en", default) if lang == UNDETERMINED else default)
            langs, asked = (tag or lang,), set()
            for other, part in also:
                second = readers.get(other)
                if second is None:
                    foreign |= router.holds(other, part)
                elif second is reader:
                    langs += (other,) * router.holds(other, part)
                elif second not in asked:
                    asked.add(second)
                    wary = other != CHINESE and (router.holds(other, part) or router.is_hidden(part))
                    if wary or other == CHINESE or router.has_insult(part, perhaps=True):
                        work[second].append((i, part, (other,), scene, wary))
                        seconds.add((i, second))
            work[reader].append((i, text, langs, scene, True))
            if foreign or langs[0] not in readers:
                unsupported[i] = lang not in readers
            elif unsure and not tag:
                guessed.add(i)

        verdicts: list[Verdict] = [self.unjudged("error")] * len(texts)
        additions = []
        for reader, items in work.items():
            found = yield from decide(items, reader, self._policy, self.model)
            for item, verdict in zip(items, found, strict=True):
                if not seconds or (item[0], reader) not in seconds:
                    verdicts[item[0]] = verdict
                elif item[4] or verdict.lang == CHINESE or self._is_more_than_stray_letters(verdict):
                    additions.append((item[0], verdict, reader))
        for i, unreadable in unsupported.items():
            # A model takes foreign words for disguises of its own, so its opinion of them does not count.
            if unreadable and verdicts[i].reason != "deny_term":
                verdicts[i].action, verdicts[i].reason, verdicts[i].label, verdicts[i].spans = "pass", "score", None, []
        for i, verdict, reader in sorted(additions, key=lambda addition: (addition[0], addition[1].lang)):
            merge(verdicts[i], verdict, texts[i], reader.normaliser, i in guessed)
        for i in unsupported:
            escalate(verdicts[i], self._policy.rules.unsupported_language, "unsupported_language", texts[i])
        return verdicts

    def _is_more_than_stray_letters(self, verdict: Verdict) -> bool:
        """A Latin word or two in another language's comment is usually a name or misspelt pinyin."""
        return verdict.action != "pass" and (
            verdict.reason == "deny_term" or self._router.has_insult(verdict.corrected)
        )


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
