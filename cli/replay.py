"""`textshield replay`: which verdicts another model or policy would change. With `--redrive`, see redrive.py."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..models import Moderator
from ..schemas import Action
from ..schemas.comment import Unreadable
from ..schemas.errors import InputError
from ..schemas.records import encode
from ..schemas.settings import TRITON_SETTINGS, Settings
from ..workers.history import History
from ..workers.replay import Case, Comparison, published_cases, topic_cases
from . import redrive
from .comment_file import FILE_SETTINGS, add_file_arguments, read_comments
from .table import COLOURS, printable
from .topic_command import ANY_TOPIC, READING_SETTINGS, add_topic_arguments, print_counts, print_json, running, window

SETTINGS = (
    *("model_repo", "policy", "threads", *TRITON_SETTINGS),
    *(*READING_SETTINGS, "topics", "verdict_topic", "dead_letter_topic", *FILE_SETTINGS, "key_as_id"),
)
OUTCOMES = {
    "records": "records read",
    "changed": "verdicts would change",
    "unchanged": "would stay",
    "no_verdict": "not compared: no published verdict (--against baseline)",
    "unreadable": "not compared: unreadable",
    "tombstones": "tombstones",
    "unreadable_verdict": "records of the verdict topic are not verdicts",
    **ANY_TOPIC,
}
Change = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", metavar="FILE", help="read comments from a file, not from --topics")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write every change, as JSON Lines")
    parser.add_argument("--examples", type=int, default=3, metavar="N", help="to show of each change (default: 3)")
    add = parser.add_argument_group("what to compare", "--model-repo and --policy name the candidate.").add_argument
    add("--against", choices=("published", "baseline"), help="default: published, for a topic without --baseline-*")
    add("--baseline-model-repo", type=Path, metavar="FOLDER", help="default: the shipped one")
    add("--baseline-policy", type=Path, metavar="FILE", help="default: that model's own thresholds")
    add_topic_arguments(parser, "comments, or the dead letters")
    redrive.add_arguments(parser)
    add_file_arguments(parser)


def run(settings: Settings, args: argparse.Namespace) -> int:
    comparing = ("input", "output", "against", "baseline_model_repo", "baseline_policy", "model_repo", "policy")
    if args.redrive:
        _refuse(args, comparing, "does not go with --redrive: the running workers judge what it sends")
        return redrive.run(settings, args)
    _refuse(args, redrive.FLAGS, "needs --redrive")
    if args.input:
        _refuse(args, ("since", "until", "offsets"), "is for a topic, not for --input")
    elif not settings.broker:
        raise InputError("name a Kafka broker with --broker HOST:PORT, or a file with --input")
    else:
        _refuse(args, ("format", "encoding", "separator", "sheet", "lang", "scene"), "needs --input")

    examples: defaultdict[tuple[str, str], list[Change]] = defaultdict(list)
    with running(settings, args) as (history, output):
        candidate = Moderator.from_settings(settings)
        comparison = Comparison(candidate, _baseline(candidate, settings, args), history.tally)
        if args.input:
            cases = _file_cases(history, args)
        else:
            comments = history.extent(settings.topics, window(args))
            cases = (topic_cases if comparison.baseline else published_cases)(history, comments)
        for change in comparison.changes(cases):
            if output:
                output.write(encode(change) + b"\n")
            if len(shown := examples[change["before"]["action"], change["after"]["action"]]) < args.examples:
                shown.append(change)
    if args.json:
        print_json(history.tally, OUTCOMES, **_summary(comparison))
    else:
        print_counts(history.tally, OUTCOMES)
        _print_comparison(comparison, examples)
    if not comparison.after:  # which must not read as "nothing would change"
        raise InputError("no comment could be compared")
    return int(bool(args.input and history.tally.counts["unreadable"]))


def _refuse(args: argparse.Namespace, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if (value := getattr(args, name, None)) is not None and value is not False and value != []:
            raise InputError(f"--{name.replace('_', '-')} {why}")


def _baseline(candidate: Moderator, settings: Settings, args: argparse.Namespace) -> Moderator | None:
    needed = ("input", "baseline_model_repo", "baseline_policy")
    if args.against == "published":
        _refuse(args, needed, "does not go with --against published")
    if args.against != "baseline" and not any(getattr(args, name) for name in needed):
        return None
    baseline = Moderator(args.baseline_model_repo, policy=args.baseline_policy, threads=settings.threads)
    if (baseline.model, baseline.policy) == (candidate.model, candidate.policy):
        raise InputError("the candidate is the baseline: give --model-repo or --policy, or a --baseline-* flag")
    return baseline


def _file_cases(history: History, args: argparse.Namespace) -> Iterator[list[Case]]:
    tally = history.tally
    for lines in read_comments(args.input, history.settings, args):
        tally.counts["records"] += len(lines)
        cases = []
        for number, item in lines:
            if isinstance(item, Unreadable):
                tally.note("unreadable", f"line {number}", item.detail)
            else:
                cases.append(Case(f"line {number}", item))
        yield cases
        history.progress("rows", tally.counts["records"], None)


def _summary(comparison: Comparison) -> dict[str, Any]:
    def side(counts: dict[str, int]) -> dict[str, int]:
        return {action: counts[action] for action in get_args(Action)}

    return {
        "candidate": {"model": comparison.candidate.model, "policy": comparison.candidate.policy},
        "against": "baseline" if comparison.baseline else "published",
        "versions": [{"model": m, "policy": p, "count": count} for (m, p), count in comparison.versions.most_common()],
        "before": side(comparison.before),
        "after": side(comparison.after),
        "transitions": [{"before": b, "after": a, "count": n} for (b, a), n in comparison.transitions.most_common()],
    }


def _why(judgement: dict[str, Any]) -> str:
    label, scores = judgement["label"], judgement["scores"]
    if judgement["reason"] != "score" or not scores:
        return judgement["reason"]
    label = label if label in scores else max(scores, key=scores.get)
    return f"{label} {scores[label]:.2f}"


def _print_comparison(comparison: Comparison, examples: dict[tuple[str, str], list[Change]]) -> None:
    if not comparison.after:
        return
    console, summary = Console(), _summary(comparison)
    totals = Table("", "model", "policy", box=None, pad_edge=False)
    for action in get_args(Action):
        totals.add_column(action, justify="right")
    for name, side, versions in (
        (summary["against"], "before", summary["versions"]),
        ("candidate", "after", [summary["candidate"]]),
    ):
        names = (printable(", ".join(dict.fromkeys(each[key] for each in versions))) for key in ("model", "policy"))
        totals.add_row(name, *names, *(f"{count:,}" for count in summary[side].values()))
    console.print("", totals)
    for (before, after), count in comparison.transitions.most_common():
        title = Text.assemble((before, COLOURS[before]), " → ", (after, COLOURS[after]))
        console.print("", title + ", under another label" * (before == after) + f": {count:,}", sep="\n")
        table = Table(box=None, pad_edge=False)
        for heading in ("where", "before", "after", "comment"):
            table.add_column(heading, overflow="fold")
        for change in examples[before, after]:
            cells = change["where"], _why(change["before"]), _why(change["after"]), change["text"]
            table.add_row(*map(printable, cells))
        if table.rows:
            console.print(table)
