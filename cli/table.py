"""Verdicts as a table for people."""

import unicodedata
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..schemas import Verdict

SHOWN_CHARACTERS = 200
COLOURS = {"pass": "green", "review": "yellow", "block": "red"}


def _printable(text: str) -> Text:
    """A comment must not steer the terminal. One mark for each hidden character keeps the offsets true."""
    shown = "".join(
        " " if character.isspace() else "·" if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character
        for character in text[:SHOWN_CHARACTERS]
    )
    return Text(shown + "…" * (len(text) > SHOWN_CHARACTERS))


def print_table(texts: Sequence[str], verdicts: Sequence[Verdict]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("action", "why", "score"):
        table.add_column(heading, no_wrap=True)
    for heading in ("comment", "read as"):
        table.add_column(heading, overflow="fold")
    for text, verdict in zip(texts, verdicts, strict=True):
        comment = _printable(text)
        for start, end in verdict.spans:
            comment.stylize(f"underline {COLOURS[verdict.action]}", start, end)
        score = verdict.scores.get(verdict.label or "", max(verdict.scores.values(), default=None))
        table.add_row(
            Text(verdict.action, COLOURS[verdict.action]),
            Text((verdict.label or "") if verdict.reason == "score" else verdict.reason),
            "" if score is None else f"{score:.2f}",
            comment,
            _printable(verdict.corrected) if verdict.edits else "",
        )
    Console().print(table)
