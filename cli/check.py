"""`textshield check`."""

import argparse
import gc
import sys
from collections.abc import Iterable

from ..models import Moderator
from ..schemas import Verdict
from ..schemas.comment import Comment, Unreadable, columns
from ..schemas.errors import InputError
from ..schemas.records import SCHEMA_VERSION, encode
from ..schemas.settings import TRITON_SETTINGS, Settings
from .comment_file import FILE_SETTINGS, Line, add_file_arguments, read_comments

SETTINGS = ("model_repo", "policy", *TRITON_SETTINGS, "threads", *FILE_SETTINGS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="comments; without any, standard input is read")
    parser.add_argument("--input", metavar="FILE", help="JSON Lines, JSON, CSV, TSV, xlsx or text; - is standard input")
    parser.add_argument("--json", action="store_true", help="print one JSON verdict a line, in input order")
    add_file_arguments(parser)


def _record(id: str | None, verdict: Verdict) -> bytes:
    return encode(
        {
            "schema_version": SCHEMA_VERSION,
            "id": id,
            **{name: getattr(verdict, name) for name in Verdict.__slots__},
        }
    )


def _judge(moderator: Moderator, batches: Iterable[list[Line]], args: argparse.Namespace) -> int:
    """A line that cannot be read gets a `review`, so that verdicts stay in step with the input."""
    status = 0
    for lines in batches:
        comments = [item for _, item in lines if type(item) is Comment]
        verdicts = moderator.check(**columns(comments))
        if len(comments) < len(lines):
            status, judged, verdicts = 1, iter(verdicts), []
            for number, item in lines:
                if isinstance(item, Unreadable):
                    print(f"textshield: line {number}: {item.detail}", file=sys.stderr)
                verdicts.append(next(judged) if isinstance(item, Comment) else moderator.unjudged("unreadable"))
        if args.json:
            records = [_record(item.id, verdict) for (_, item), verdict in zip(lines, verdicts, strict=True)]
            sys.stdout.buffer.write(b"\n".join([*records, b""]))
            sys.stdout.buffer.flush()
        else:
            from .table import print_table

            print_table([item.text if isinstance(item, Comment) else f"(line {n})" for n, item in lines], verdicts)
    return status


def run(settings: Settings, args: argparse.Namespace) -> int:
    if args.texts and args.input:
        raise InputError("give texts or --input, not both")
    if not args.texts and not args.input and sys.stdin.isatty():
        raise InputError("give a text, --input FILE, or comments on standard input")
    moderator = Moderator.from_settings(settings)
    gc.freeze()  # a batch makes thousands of small objects, and each collection would walk all the modules again
    if args.texts:
        lines: list[Line] = [(n, Comment(str(n), t, args.lang, args.scene)) for n, t in enumerate(args.texts, 1)]
        return _judge(moderator, [lines], args)
    return _judge(moderator, read_comments(args.input or "-", settings, args), args)
