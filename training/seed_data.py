"""The model-written, model-labelled examples in `seeds/`."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent / "seeds"
MARK = re.compile(r"\{([^{}|]*)\|([^{}|]*)\}")  # {as written|plain}


@dataclass(frozen=True)
class Term:
    plain: str
    kind: str  # noun, adj and curse are insults; then porn, spam, and harmless slang
    stand_ins: list[str]


def rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n") if line]


@cache
def emoji_readings() -> dict[str, str]:
    return {symbol[0]: word for symbol, word in rows(FOLDER / "emoji.tsv")}


@cache
def terms() -> list[Term]:
    return [Term(plain, kind, stand_ins.split("|")) for plain, kind, stand_ins in rows(FOLDER / "terms.tsv")]


@cache
def comments() -> list[tuple[str, str]]:
    """(label or "clean", comment with its disguises marked)."""
    return [(label, text) for path in sorted(FOLDER.glob("*-*.tsv")) for label, text in rows(path)]


def plain(comment: str) -> str:
    return MARK.sub(r"\2", comment)


def as_written(comment: str) -> str:
    return MARK.sub(r"\1", comment)
