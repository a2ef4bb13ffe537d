"""The one reader of comment files: JSON Lines, JSON, CSV, TSV, xlsx and plain text, as people save them.

A command adds `FILE_SETTINGS` to its settings, calls `add_file_arguments`, and then one of the two `read_` functions.
"""

import argparse
import codecs
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ..schemas.comment import Comment, Unreadable
from ..schemas.errors import InputError
from ..schemas.settings import Settings

if TYPE_CHECKING:
    from ..training.labelled import Labelled
    from .files.columns import Batch

FILE_SETTINGS = ("id_field", "text_field", "lang_field", "scene_field")

Line = tuple[int, Comment | Unreadable]  # its number, and what it holds


def _encoding(name: str) -> str:
    try:
        "\n".encode(name)  # refuses codecs that are not for text, too
    except (LookupError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding") from error
    return codecs.lookup(name).name


def _separator(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError("give one character, or tab")
    return text


def add_file_arguments(parser: argparse.ArgumentParser, *, labelled: bool = False) -> None:
    """`labelled` adds the flags that `read_labelled` needs."""
    add = parser.add_argument_group(
        "reading the file", "Format, encoding, separator and sheet are detected."
    ).add_argument
    add("--format", choices=("jsonl", "json", "csv", "tsv", "xlsx", "text"), help="of the file")
    add("--encoding", type=_encoding, metavar="NAME", help="such as gb18030, big5 or cp1252")
    add("--separator", type=_separator, metavar="CHAR", help="between cells: a character, or tab")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--no-header", dest="header", action="store_false", help="the columns have no names: give their numbers")
    add("--lang", help="language of the comments that name none")
    add("--scene", help="scene of the comments that name none")
    if labelled:
        add("--label-field", metavar="NAME[,NAME]", help="the column of labels, or a 0/1 column for each label")
        add("--label", metavar="NAME", help="what 1 or true means: a label, or any for harmful at all (default: abuse)")
        add("--skip-bad-rows", action="store_true", help="report bad rows and go on without them")


def _name(path: Path | str) -> str:
    return "standard input" if str(path) == "-" else str(path)


def _batches(path: Path | str, settings: Settings, args: argparse.Namespace) -> Iterator["Batch"]:
    from .files.columns import Options
    from .files.formats import read

    with nullcontext(cast(BufferedIOBase, sys.stdin.buffer)) if str(path) == "-" else open(path, "rb") as file:
        yield from read(file, Options.of(_name(path), settings, args))


def read_comments(path: Path | str, settings: Settings, args: argparse.Namespace) -> Iterator[list[Line]]:
    """Batches of every row that is not empty, as they arrive. The path - is standard input."""
    for lines, _ in _batches(path, settings, args):
        if args.lang or args.scene:
            for _, item in lines:
                if isinstance(item, Comment):
                    item.lang, item.scene = item.lang or args.lang, item.scene or args.scene
        if lines:
            yield lines


def every_comment(path: Path | str, settings: Settings, args: argparse.Namespace) -> Iterator[tuple[int, Comment]]:
    """`read_comments`, one at a time, for a command that stops at a bad row."""
    for lines in read_comments(path, settings, args):
        for number, item in lines:
            if isinstance(item, Unreadable):
                raise InputError(f"{_name(path)}, line {number}: {item.detail}")
            yield number, item


def read_labelled(path: Path | str, settings: Settings, args: argparse.Namespace, labels: Sequence[str]) -> "Labelled":
    """The whole file. `labels` are the model's: they come first in the result, and new ones after them."""
    from .files.labels import collect

    return collect(_batches(path, settings, args), labels, args, _name(path))
