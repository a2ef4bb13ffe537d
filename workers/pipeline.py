"""From a chunk of input records to acknowledged verdicts, reviews and dead letters."""

import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
import structlog
from aiokafka import ConsumerRecord

from ..models import MAX_CHARACTERS
from ..schemas import Reason, Verdict
from ..schemas.comment import Comment, CommentReader, Unreadable
from ..schemas.records import Cause, Source, dead_letter, encode, review_record, verdict_record
from ..schemas.settings import Settings
from .chunks import Chunk
from .cluster import ClusterError
from .delivery import Delivery, Output
from .judge import Failure, Judge
from .metrics import Metrics

log = structlog.get_logger(__name__)

# In base64, this much of the original fits Kafka's default limit of 1 MiB. A topic with a lower limit gets less.
DEAD_LETTER_BYTES = 750_000


@dataclass(slots=True)
class _Case:
    """One input record on its way through. Without a comment, not even its id could be read."""

    record: ConsumerRecord
    comment: Comment | None = None
    verdict: Verdict | None = None
    fault: tuple[Cause, str] | None = None
    review_characters: int = MAX_CHARACTERS
    letter_bytes: int = DEAD_LETTER_BYTES
    bare: bool = False  # an output was refused, so the headers are no longer copied


def _source(record: ConsumerRecord) -> Source:
    return {"topic": record.topic, "partition": record.partition, "offset": record.offset}


class Pipeline:
    def __init__(self, settings: Settings, judge: Judge, delivery: Delivery, metrics: Metrics) -> None:
        self._settings, self._judge, self._delivery, self._metrics = settings, judge, delivery, metrics
        self._reader = CommentReader.from_settings(settings)
        self._copied = {name.lower() for name in settings.headers}

    async def process(self, chunk: Chunk) -> None:
        # 1. Read and judge, alongside other chunks.
        cases, readable, comments = self._read(chunk.records)
        for case, result in zip(readable, await self._judge.judge(comments), strict=True):
            if isinstance(result, Failure):
                self._give_up(case, "error", "inference_failed", result.detail)
            else:
                case.verdict = result
                if result.reason == "too_long":
                    case.fault = "too_long", f"the text has more than {MAX_CHARACTERS} characters"
        outputs = self._outputs(cases)
        # 2. Deliver after the earlier chunks, which keeps each id's verdicts in order.
        await chunk.oldest.wait()
        await self._delivery.send(outputs, self._replace)
        # 3. Count only what was acknowledged. Returning lets the offsets be committed.
        self._count(chunk, cases)

    def _read(self, records: list[ConsumerRecord]) -> tuple[list[_Case], list[_Case], list[Comment]]:
        """A case for each record but tombstones; those that can be judged; and their comments."""
        cases, readable, comments = [], [], []
        read = self._reader.read
        for record in records:
            if record.value is None:
                continue
            comment = read(record.value, record.key)
            if isinstance(comment, Unreadable):
                case = _Case(record, None if comment.id is None else Comment(comment.id, "", None, None))
                self._give_up(case, "unreadable", comment.cause, comment.detail)
            else:
                case = _Case(record, comment)
                readable.append(case)
                comments.append(comment)
            cases.append(case)
        return cases, readable, comments

    def _give_up(self, case: _Case, reason: Reason, cause: Cause, detail: str) -> None:
        """A comment with an id still goes to review, so that breaking the worker is no way around moderation."""
        case.fault = cause, detail
        if case.comment is not None:
            case.verdict = self._judge.moderator.unjudged(reason, case.comment.lang)

    def _outputs(self, cases: list[_Case]) -> list[Output]:
        outputs = []
        topic = self._settings.verdict_topic
        for case in cases:
            comment, verdict = case.comment, case.verdict
            if comment is not None and verdict is not None:
                value = encode(verdict_record(comment.id, verdict, _source(case.record)))
                outputs.append(Output(topic, comment.id.encode(), value, self._headers(case), case))
                if verdict.action == "review":
                    outputs.append(self._review(case, comment, verdict))
            if case.fault is not None:
                outputs.append(self._dead_letter(case, *case.fault))
        return outputs

    def _headers(self, case: _Case) -> list[tuple[str, bytes]]:
        if not case.record.headers or case.bare:
            return []
        return [header for header in case.record.headers if header[0].lower() in self._copied]

    def _review(self, case: _Case, comment: Comment, verdict: Verdict) -> Output:
        value = encode(review_record(comment, verdict, _source(case.record), case.review_characters))
        return Output(self._settings.review_topic, comment.id.encode(), value, self._headers(case), case)

    def _dead_letter(self, case: _Case, cause: Cause, detail: str) -> Output:
        record, id = case.record, case.comment and case.comment.id
        letter = dead_letter(id, cause, detail, _source(record), record.key, record.value or b"", case.letter_bytes)
        key = id or f"{record.topic}/{record.partition}/{record.offset}"
        return Output(self._settings.dead_letter_topic, key.encode(), encode(letter), self._headers(case), case)

    def _replace(self, refused: Output, why: str) -> list[Output]:
        """Something smaller for a refused output. If even the smallest is refused, the topic is at fault."""
        settings, case = self._settings, refused.origin
        was_bare, case.bare = case.bare, True
        fault: tuple[Cause, str] = "output_refused", f"{refused.topic} refused {len(refused.value)} bytes: {why}"
        if refused.topic == settings.verdict_topic:
            if case.verdict.scores or refused.headers:
                had_review = case.verdict.action == "review"
                self._give_up(case, "error", *fault)
                outputs = self._outputs([case])
                return [output for output in outputs if not had_review or output.topic != settings.review_topic]
        elif refused.topic == settings.review_topic:
            if (characters := min(case.review_characters, len(case.comment.text))) or refused.headers:
                case.review_characters = characters // 2
                letters = [] if case.fault else [self._dead_letter(case, *fault)]
                case.fault = case.fault or fault
                return [self._review(case, case.comment, case.verdict), *letters]
        elif size := min(case.letter_bytes, max(len(case.record.value), len(case.record.key or b""), not was_bare)):
            case.letter_bytes = size // 2
            return [self._dead_letter(case, *case.fault)]
        raise ClusterError(f"{refused.topic} refuses even a record of {len(refused.value)} bytes: {why}")

    def _count(self, chunk: Chunk, cases: list[_Case]) -> None:
        metrics = self._metrics
        metrics.batch_size.observe(len(chunk.records))
        metrics.tombstones.inc(len(chunk.records) - len(cases))
        verdicts = Counter([(verdict.action, verdict.label) for case in cases if (verdict := case.verdict)])
        for (action, label), count in verdicts.items():
            metrics.verdicts.labels(action, label or "").inc(count)
        stamps = np.array([case.record.timestamp for case in cases], np.float64)
        metrics.latency.observe(np.maximum(time.time() - stamps[stamps > 0] / 1000, 0))
        if faults := [(case.fault[0], case.record) for case in cases if case.fault]:
            causes = Counter(cause for cause, _ in faults)
            for cause, count in causes.items():
                metrics.dead_letters.labels(cause).inc(count)
            log.warning("dead letters", causes=dict(causes), first=_source(faults[0][1]))
