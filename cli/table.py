"""Verdicts and figures as tables for people."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..schemas import Verdict

SHOWN_CHARACTERS = 200
COLOURS = {"pass": "green", "review": "yellow", "block": "red"}
MEASURES = {
    "block_precision": "block precision",
    "harmful_blocked": "harmful blocked",
    "harmful_flagged": "harmful flagged",
    "harmless_flagged": "harmless flagged",
    "review_load": "review load",
}


def visible(text: str, most: int = 10_000) -> str:
    """A comment must not steer a terminal or a page. One mark for each hidden character keeps the offsets true."""
    shown = "".join(
        " " if character.isspace() else "·" if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character
        for character in text[:most]
    )
    return shown + "…" * (len(text) > most)


def printable(text: str) -> Text:
    return Text(visible(text, SHOWN_CHARACTERS))


def print_figures(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    def cell(value: Any) -> Text:
        form = ".3f" if isinstance(value, float) else "," if isinstance(value, int) else ""
        return printable("–" if value is None else format(value, form))

    if rows:
        table = Table(box=None, pad_edge=False)
        for i, heading in enumerate(headings):
            table.add_column(printable(heading), justify="right" if i else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(cell, row))
        Console().print("", table)


def print_table(texts: Sequence[str], verdicts: Sequence[Verdict]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("action", "why", "score"):
        table.add_column(heading, no_wrap=True)
    for heading in ("comment", "read as"):
        table.add_column(heading, overflow="fold")
    for text, verdict in zip(texts, verdicts, strict=True):
        comment = printable(text)
        for start, end in verdict.spans:
            comment.stylize(f"underline {COLOURS[verdict.action]}", start, end)
        score = verdict.scores.get(verdict.label or "", max(verdict.scores.values(), default=None))
        table.add_row(
            Text(verdict.action, COLOURS[verdict.action]),
            Text((verdict.label or "") if verdict.reason == "score" else verdict.reason),
            "" if score is None else f"{score:.2f}",
            comment,
            printable(verdict.corrected) if verdict.edits else "",
        )
    Console().print(table)
