"""Reports to keep: self-contained HTML without scripts, and CSV for spreadsheets. Comments stay text in both."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..schemas.errors import InputError
from ..training.scorecard import MISTAKES, Mistake
from .table import MEASURES, visible

SHOWN_CHARACTERS = 400
SHOWN_MISTAKES, SHOWN_ATTEMPTS = 20, 50
# Where a formula could start: in a cell, or in a piece of one, if the spreadsheet expects another separator.
_FORMULA = re.compile(r"""(^|[,;\t\r\n])(?=["\s]{0,64}[=+\-@＝＋－＠])""")

Spans = Iterable[Sequence[int]]


def check_output(path: Path, *inputs: Path | str | None) -> None:
    """Before the work, so that a slip costs neither the wait nor a file."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: give a file in a folder that exists")
    if path.resolve() in [Path(other).resolve() for other in inputs if other]:
        raise InputError(f"{path} is given twice, and would be overwritten")


def _pieces(text: str, spans: Spans = (), edits: Spans = ()) -> list[tuple[str, str]]:
    """Runs of the text's start, each with its CSS classes."""
    shown = visible(text, SHOWN_CHARACTERS)
    classes = [""] * len(shown)
    for name, ranges in (("span ", spans), ("edit", edits)):
        for i in {i for start, end in ranges for i in range(start, min(end, len(shown)))}:
            classes[i] += name
    runs = groupby(zip(shown, classes, strict=True), lambda pair: pair[1])
    return [("".join(character for character, _ in run), name.strip()) for name, run in runs]


def _changes(text: str, other: str) -> Spans:
    matcher = SequenceMatcher(None, text[:SHOWN_CHARACTERS], other[:SHOWN_CHARACTERS], autojunk=False)
    return [(start, end) for tag, start, end, _, _ in matcher.get_opcodes() if tag != "equal"]


def _write(path: Path, template: str, **values: Any) -> None:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.globals.update(pieces=_pieces, changes=_changes)
    pages.filters["zip"] = zip
    pages.filters["plain"] = lambda value: visible(str(value), SHOWN_CHARACTERS)
    path.write_text(pages.get_template(template).render(values), encoding="utf-8", errors="replace")


def write_evaluation_report(path: Path, figures: Mapping[str, Any], mistakes: Sequence[Mistake]) -> None:
    """`figures` are those of `evaluate --json`."""
    by_kind = {kind: [mistake for mistake in mistakes if mistake.kind == kind] for kind in MISTAKES}
    _write(path, "evaluation.html", **figures, by_kind=by_kind, shown=SHOWN_MISTAKES, measures=MEASURES)


def write_attack_report(
    path: Path,
    *,
    facts: Mapping[str, Any],
    figures: Mapping[str, Sequence[Any]],
    attempts: Sequence[Mapping[str, Any]],
) -> None:
    """`facts` head the page: the model, the goal, the rules. A figure is (value, low, high, n), as an Estimate is.

    An attempt is as `attack --json` prints it: `original`, `text`, `success`, `queries`, and `changes`, each of which
    has `word`, `written` and `bug`.
    """
    won = sorted((attempt for attempt in attempts if attempt["success"]), key=lambda attempt: len(attempt["changes"]))
    used = Counter(change["bug"] for attempt in won for change in attempt["changes"]).most_common()
    sizes = sorted(Counter(len(attempt["changes"]) for attempt in won).items())
    budgets = list(zip((size for size, _ in sizes), accumulate(count for _, count in sizes), strict=True))
    held = [attempt for attempt in attempts if not attempt["success"]]
    values = {"facts": facts, "figures": figures, "won": won, "held": held, "used": used, "budgets": budgets}
    _write(path, "attack.html", **values, shown=SHOWN_ATTEMPTS)


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """With a BOM, for Excel. An apostrophe goes before whatever a spreadsheet would run."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        cells = ([_FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
