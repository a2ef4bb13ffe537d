"""What a reviewer decided about a comment."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from .comment import MAX_ID_CHARACTERS
from .records import Source

MAX_LABELS = 32
Label = Annotated[str, Field(min_length=1, max_length=40)]


class DecisionRecord(TypedDict):
    """Every label that applies to a comment; none if it is clean. `source` is copied from its review record."""

    schema_version: Literal[1]
    id: Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARACTERS)] | int
    labels: Annotated[list[Label], Field(max_length=MAX_LABELS)]
    source: NotRequired[Source | None]
