"""What `decisions` and `replay` share: the range flags, files that appear whole, progress and the count of outcomes."""

import argparse
import logging
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from ..schemas.errors import InputError
from ..schemas.records import SCHEMA_VERSION, encode
from ..schemas.settings import CLUSTER_SETTINGS, Settings
from ..workers.history import History, Offsets, Window
from ..workers.processes import interruptible
from ..workers.tally import Tally
from .new_file import new_file
from .table import printable

READING_SETTINGS = (*CLUSTER_SETTINGS, "broker_timeout")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_OFFSETS = re.compile(r"(?:(?:([\w.-]+)/)?(\d{1,9}):)?(\d{0,18})(-?)(\d{0,18})")
ANY_TOPIC = {"expired_range": "times that Kafka had deleted part of the range"}


def _moment(text: str) -> int:
    if age := re.fullmatch(r"(\d{1,9})([smhd])", text):
        seconds = time.time() - int(age[1]) * SECONDS[age[2]]
    else:
        try:
            seconds = datetime.fromisoformat(text).timestamp()
        except (ValueError, OverflowError) as error:
            raise argparse.ArgumentTypeError("give a time, 2026-05-01T08:00Z, or an age: 90m, 6h, 7d") from error
    return max(round(seconds * 1000), 0)


def _offsets(text: str) -> Offsets:
    if not text or not (match := _OFFSETS.fullmatch(text)) or (match[5] and not match[4]):
        raise argparse.ArgumentTypeError("give [[TOPIC/]PARTITION:]FIRST-LAST, such as 2:1000-1999")
    topic, partition, first, dash, last = match.groups()
    last = last if dash else first
    if first and last and int(first) > int(last):
        raise argparse.ArgumentTypeError("the first offset is above the last")
    start, stop = int(first) if first else None, int(last) + 1 if last else None
    return Offsets(topic, int(partition) if partition else None, start, stop)


def add_topic_arguments(parser: argparse.ArgumentParser, records: str) -> None:
    add = parser.add_argument_group("range", f"Of the {records}. By default, all that Kafka holds now.").add_argument
    add("--since", type=_moment, metavar="TIME", help="2026-05-01T08:00Z (local without a zone), or an age: 90m, 7d")
    add("--until", type=_moment, metavar="TIME", help="up to, and without, this time")
    add(
        "--offsets",
        type=_offsets,
        action="append",
        default=[],
        metavar="RANGE",
        help="[[TOPIC/]PARTITION:]FIRST-LAST, both included and either optional; repeat it for more partitions",
    )
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    parser.add_argument("--details", type=Path, metavar="FILE", help="list each record that was left out, and why")
    parser.add_argument("--force", action="store_true", help="replace output files that exist")


def window(args: argparse.Namespace) -> Window:
    if args.since is not None and args.until is not None and args.since >= args.until:
        raise InputError("--since must be before --until")
    return Window(args.since, args.until, args.offsets)


class Run(NamedTuple):
    history: History
    output: BinaryIO | None


@contextmanager
def running(settings: Settings, args: argparse.Namespace, *, keep_empty: bool = True) -> Iterator[Run]:
    """Without `keep_empty`, an output that nothing was written to does not appear, and replaces nothing."""
    files = [Path(name).resolve() for name in (args.output, args.details, getattr(args, "input", None)) if name]
    if len(set(files)) < len(files):
        raise InputError("one file is named twice")
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry; a lasting fault becomes our error
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with ExitStack() as exits:
        exits.enter_context(interruptible())
        details = args.details and exits.enter_context(new_file(args.details, force=args.force))
        output = args.output and exits.enter_context(new_file(args.output, force=args.force, keep_empty=keep_empty))
        bars = exits.enter_context(Progress(*columns, console=console, transient=True, disable=not console.is_terminal))
        tasks = {}

        def progress(name: str, done: int, total: int | None) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=total)
            bars.update(tasks[name], completed=done)

        yield Run(exits.enter_context(History(settings, Tally(details), progress)), output)


def print_json(tally: Tally, outcomes: Mapping[str, str], **more: Any) -> None:
    counts = {name: tally.counts[name] for name in outcomes}
    examples = {name: [{"where": w, "detail": d} for w, d in found] for name, found in tally.examples.items()}
    report = {"schema_version": SCHEMA_VERSION, "counts": counts, **more, "examples": examples}
    sys.stdout.buffer.write(encode(report) + b"\n")


def print_counts(tally: Tally, outcomes: Mapping[str, str]) -> None:
    """The first outcome, and each other one that occurred, with examples."""
    table = Table(box=None, pad_edge=False, show_header=False)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for number, (name, meaning) in enumerate(outcomes.items()):
        if tally.counts[name] or not number:
            table.add_row(f"{tally.counts[name]:,}", meaning)
            for where, detail in tally.examples.get(name, []):
                table.add_row("", printable(f"  {where}{detail and ': '}{detail}"), style="dim")
    Console().print(table)
