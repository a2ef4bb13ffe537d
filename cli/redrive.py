"""`textshield replay --redrive`: send dead letters' records to the workers again."""

import argparse
from typing import get_args

from ..schemas.records import Cause
from ..schemas.settings import Settings
from .topic_command import ANY_TOPIC, print_counts, print_json, running, window

FLAGS = ("cause", "dry_run", "again", "expired")
OUTCOMES = {
    "letters": "dead letters read",
    "sent": "sent",
    "would_send": "would be sent, without --dry-run",
    "refused": "refused by the broker",
    "already_sent": "sent by an earlier run",
    "failed_again": "not sent: redriven before, and failed again (--again)",
    "would_fail": "not sent: would fail with these field settings (--again)",
    "source_gone": "not sent: Kafka has deleted the record, so it may have been redriven or edited since (--expired)",
    "replaced": "not sent: the comment was sent again, edited or deleted since",
    "incomplete": "not sent: truncated, and Kafka has deleted the record",
    "other_topic": "not sent: not from a partition of --topics",
    "other_cause": "of another cause",
    "repeated": "repeats of another dead letter",
    "unreadable": "not a dead letter",
    **ANY_TOPIC,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("dead letters").add_argument
    add("--redrive", action="store_true", help="write dead letters' records back to their input topic, once each")
    add("--dry-run", action="store_true", help="report what would be sent, and write nothing to Kafka")
    add("--cause", action="append", default=[], choices=get_args(Cause), metavar="CAUSE", help="only: %(choices)s")
    add("--again", action="store_true", help="also those that failed after a redrive, or look bound to fail")
    add("--expired", action="store_true", help="also those whose record is no longer on the input topic")


def run(settings: Settings, args: argparse.Namespace) -> int:
    from ..workers.redrive import Redrive

    with running(settings, args) as (history, _):
        Redrive(history, args.cause, again=args.again, expired=args.expired).run(window(args), dry_run=args.dry_run)
    (print_json if args.json else print_counts)(history.tally, OUTCOMES)
    return int(history.tally.counts["refused"] > 0)
