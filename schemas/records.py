"""The records that a worker writes. They are plain dictionaries, because one is made for every comment."""

import json
from base64 import b64encode
from typing import Any, Final, Literal

import orjson
from typing_extensions import TypedDict

from .comment import Comment, Fault
from .verdict import Action, Edit, Reason, Verdict

SCHEMA_VERSION: Final = 1

Cause = Literal[Fault, "too_long", "inference_failed", "output_refused"]


class Source(TypedDict):
    """The input record behind an output."""

    topic: str
    partition: int
    offset: int


def coordinates(source: Source) -> tuple[str, int, int]:
    return source["topic"], source["partition"], source["offset"]


class VerdictRecord(TypedDict):
    """What to do with one comment. Offsets count code points of its text."""

    schema_version: Literal[1]
    id: str
    action: Action
    reason: Reason
    label: str | None
    scores: dict[str, float]
    lang: str
    edits: list[Edit]
    spans: list[list[int]]
    model: str
    policy: str
    source: Source


class ReviewRecord(VerdictRecord):
    """A `review` verdict with all that a person needs. `truncated` says that the texts were cut to fit."""

    text: str
    corrected: str
    scene: str | None
    truncated: bool


class DeadLetter(TypedDict):
    """An input record that could not be handled. `truncated` says that only the start of its bytes fitted."""

    schema_version: Literal[1]
    id: str | None
    cause: Cause
    detail: str
    source: Source
    key_base64: str | None
    value_base64: str
    value_bytes: int
    truncated: bool


def verdict_record(id: str, verdict: Verdict, source: Source) -> VerdictRecord:
    return {
        "schema_version": SCHEMA_VERSION,
        "id": id,
        "action": verdict.action,
        "reason": verdict.reason,
        "label": verdict.label,
        "scores": verdict.scores,
        "lang": verdict.lang,
        "edits": verdict.edits,
        "spans": verdict.spans,
        "model": verdict.model,
        "policy": verdict.policy,
        "source": source,
    }


def review_record(comment: Comment, verdict: Verdict, source: Source, characters: int) -> ReviewRecord:
    """With what concerns the first so many characters."""
    record: ReviewRecord = {
        **verdict_record(comment.id, verdict, source),
        "text": comment.text,
        "corrected": verdict.corrected,
        "scene": comment.scene,
        "truncated": len(comment.text) > characters,
    }
    if record["truncated"]:
        record["text"], record["corrected"] = comment.text[:characters], verdict.corrected[:characters]
        record["edits"] = [edit for edit in verdict.edits if edit["end"] <= characters]
        record["spans"] = [[start, min(end, characters)] for start, end in verdict.spans if start < characters]
    return record


def dead_letter(
    id: str | None, cause: Cause, detail: str, source: Source, key: bytes | None, value: bytes, size: int
) -> DeadLetter:
    """With at most `size` bytes of the original's key, and of its value."""
    return {
        "schema_version": SCHEMA_VERSION,
        "id": id,
        "cause": cause,
        "detail": detail,
        "source": source,
        "key_base64": None if key is None else b64encode(key[:size]).decode(),
        "value_base64": b64encode(value[:size]).decode(),
        "value_bytes": len(value),
        "truncated": max(len(value), len(key or b"")) > size,
    }


def encode(record: Any) -> bytes:
    try:
        return orjson.dumps(record)
    except orjson.JSONEncodeError:  # a lone surrogate, which JSON can hold only as an escape
        return json.dumps(record, separators=(",", ":")).encode()
