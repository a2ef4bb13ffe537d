"""`textshield decisions`: reviewers' decisions and the review records, joined into a training file."""

import argparse
from collections import Counter
from pathlib import Path

from rich.console import Console

from ..schemas.errors import InputError
from ..schemas.records import encode
from ..schemas.settings import Settings
from ..workers.decisions import training_rows
from .table import printable
from .topic_command import ANY_TOPIC, READING_SETTINGS, add_topic_arguments, print_counts, print_json, running, window

SETTINGS = (*READING_SETTINGS, "decision_topic", "review_topic")
OUTCOMES = {
    "decisions": "decisions read",
    "written": "written as rows",
    "overruled": "overruled by a later decision",
    "withdrawn": "withdrawn by a tombstone",
    "no_review": "left out: no review record, or Kafka has deleted it",
    "ambiguous": "left out: the comment was edited, and the decision has no `source`",
    "truncated": "left out: the review has only part of the text (--keep-truncated)",
    "no_text": "left out: the review has no text",
    "unreadable": "left out: not a decision record",
    "reviews": "review records read",
    "undecided": "without a decision",
    "repeated_reviews": "repeats, used once",
    "unreadable_review": "not a review record",
    "tombstones": "tombstones on either topic",
    **ANY_TOPIC,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="the training file, as JSON Lines")
    parser.add_argument("--keep-truncated", action="store_true", help="also use texts that were cut to fit the topic")
    add_topic_arguments(parser, "decisions")


def run(settings: Settings, args: argparse.Namespace) -> None:
    labels: Counter[str] = Counter()
    clean = 0
    with running(settings, args, keep_empty=False) as (history, output):
        assert output is not None
        for row in training_rows(history, window(args), keep_truncated=args.keep_truncated):
            output.write(encode(row) + b"\n")
            labels.update(row["labels"])
            clean += not row["labels"]
    tally = history.tally
    if args.json:
        print_json(tally, OUTCOMES, clean=clean, labels=labels)
    else:
        print_counts(tally, OUTCOMES)
        if tally.counts["written"]:
            shares = ", ".join(f"{count:,} {name}" for name, count in [("clean", clean), *labels.most_common()])
            Console().print("", printable(f"Wrote {args.output}"), printable(shares), sep="\n")
    if not tally.counts["written"]:
        raise InputError(f"no decision gave a row, so {args.output} was not written")
