"""What moderation says about one text."""

from dataclasses import dataclass
from typing import Literal

from typing_extensions import TypedDict  # pydantic reads only this one before Python 3.12

Action = Literal["pass", "review", "block"]
Reason = Literal[
    "score", "deny_term", "disguised", "abstain", "unsupported_language", "audit", "too_long", "unreadable", "error"
]


class Edit(TypedDict):
    """The corrector read code points [start, end) of the original text as `text`."""

    start: int
    end: int
    text: str


@dataclass(slots=True)
class Verdict:
    action: Action
    reason: Reason
    label: str | None  # the label behind the action; None for a pass, and where no label is the cause
    scores: dict[str, float]  # empty when the text could not be judged
    lang: str
    edits: list[Edit]
    spans: list[list[int]]  # [start, end) in code points of the original text
    model: str
    policy: str
    corrected: str  # the text that the classifier read
