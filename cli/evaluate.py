"""`textshield evaluate`."""

import argparse
import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.settings import TRITON_SETTINGS, Settings
from ..training.bounds import as_json
from ..training.scorecard import MISTAKES, Mistake, Scorecard
from . import TRAINING_PACKAGES, evaluate_public
from .comment_file import FILE_SETTINGS, add_file_arguments, read_labelled
from .progress import judge
from .report import check_output, write_csv, write_evaluation_report
from .table import MEASURES, print_figures, visible

SETTINGS = ("model_repo", "policy", *TRITON_SETTINGS, "threads", "data_dir", "cache_dir", *FILE_SETTINGS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="your labelled comments; without it, the public benchmark is run")
    add("--report", type=Path, metavar="FILE", help="the HTML report (default: FILE's name with -report.html, here)")
    add("--mistakes", type=Path, metavar="FILE", help="also write every mistake to this CSV file")
    add("--disguise-rows", type=int, default=200, metavar="N", help="of each class to disguise; 0 skips (default: 200)")
    add("--json", action="store_true", help="print one JSON object")
    add_file_arguments(parser, labelled=True)
    evaluate_public.add_arguments(parser)


def _disguises(card: Scorecard, moderator: Moderator, rows: int, notes: list[str]) -> list[dict[str, Any]]:
    if not rows:
        return []
    try:
        from ..training.robustness import by_disguise

        return list(by_disguise(card, partial(judge, moderator), rows))
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_PACKAGES:
            raise
        notes.append("Results under disguise are left out: they need TextShield's `train` extra.")
        return []


def _write_mistakes(path: Path, mistakes: list[Mistake]) -> None:
    rows: list[tuple] = [("line", "id", "text", "labels", "mistake", "reason", "why", "score", "read as", "spans")]
    for m in mistakes:
        spans = " | ".join(m.text[start:end] for start, end in m.verdict.spans)
        judged = (m.verdict.reason, m.verdict.label, m.score, m.verdict.corrected if m.verdict.edits else "", spans)
        rows.append((m.line, m.id, m.text, ",".join(m.labels), m.kind, *judged))
    write_csv(path, rows)


def _summarise(figures: dict[str, Any]) -> None:
    print(f"{figures['model']}, policy {figures['policy']}: {figures['rows']:,} rows, {figures['harmful']:,} harmful")
    print_figures(
        ("score of 0.5", "positives", "precision", "recall", "macro-F1"),
        [
            (f"{r['label']} {r['lang'] or ''}", r["positives"], r["precision"], r["recall"], r["macro_f1"])
            for r in figures["labels"]
        ],
    )
    print_figures(
        ("policy", "share (95% interval)", "of"), [(MEASURES[n], r, r.n) for n, r in figures["actions"].items()]
    )
    print_figures(("reviewed for", "rows"), list(figures["review_reasons"].items()))
    print_figures(
        ("disguise", "harmful, still flagged", "harmless, newly flagged"),
        [(f"{r['lang']}: {r['kind']}", r["still_flagged"], r["newly_flagged"]) for r in figures["disguises"]],
    )
    print("", *map(visible, figures["notes"]), f"Report: {visible(figures['report'])}", sep="\n")


def run(settings: Settings, args: argparse.Namespace) -> int | None:
    if args.file is None:
        if args.report or args.mistakes:
            raise InputError("--report and --mistakes need a FILE of labelled comments")
        return evaluate_public.run(settings, args)
    if args.disguise_rows < 0:
        raise InputError("--disguise-rows cannot be negative")
    report = args.report or Path(f"{Path(args.file).stem.lstrip('-') or 'evaluation'}-report.html")
    check_output(report, args.file, settings.policy)
    if args.mistakes:
        check_output(args.mistakes, args.file, settings.policy, report)
    moderator = Moderator.from_settings(settings)
    data = read_labelled(args.file, settings, args, moderator.labels)
    card = Scorecard(data, judge(moderator, data, "judging"), moderator.labels)
    mistakes, notes = list(card.mistakes()), list(card.notes())
    figures = {
        "format_version": 1,
        "file": Path(args.file).name,
        "model": moderator.model,
        "policy": moderator.policy,
        "rows": len(data),
        "harmful": int(data.harmful.sum()),
        "actions": card.policy(),
        "languages": {lang: card.policy(lang) for lang in card.compared_languages()},
        "review_reasons": card.review_reasons(),
        "labels": list(card.quality()),
        "calibration": list(card.calibration()),
        "review_curve": list(card.review_curve()),
        "disguises": _disguises(card, moderator, args.disguise_rows, notes),
        "mistakes": dict.fromkeys(MISTAKES, 0) | Counter(mistake.kind for mistake in mistakes),
        "notes": notes,
        "report": str(report),
    }
    write_evaluation_report(report, figures, mistakes)
    if args.mistakes:
        _write_mistakes(args.mistakes, mistakes)
    if args.json:
        print(json.dumps(as_json(figures)))
    else:
        _summarise(figures)
