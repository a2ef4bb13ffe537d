"""Labels as people write them: a yes or no, names, or a column for each label."""

import argparse
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...schemas.comment import Comment
from ...schemas.errors import InputError
from ...training.labelled import ANY, Labelled
from . import records
from .columns import ROLE_OF, Batch, find, key, listed, require

MOST_ROWS, MOST_LABELS, SHOWN_FAULTS = 1_000_000, 32, 20
_YES = "1 true yes y t wahr ja 是 对 真 有"
_NO = "0 false no n f falsch nein 否 不是 假 无"
_ANSWERS: dict[str, int] = {word: answer for answer, words in enumerate((_NO, _YES)) for word in words.split()}
_SYNONYMS = {
    "": "clean ok okay normal none safe harmless benign neutral good fine pass ham nontoxic nottoxic nonoffensive "
    "notoffensive 正常 无害 安全 合规 不违规 通过 無害 harmlos sauber keine unbedenklich",
    "abuse": "abuse abusive toxic offensive insult 辱骂 谩骂 冒犯 辱罵 beleidigung beleidigend",
    "porn": "porn porno pornography 色情 涉黄 低俗色情 pornografie",
    "spam": "spam 广告 垃圾广告 廣告 werbung",
    ANY: "any harmful flagged bad 有害 违规 違規 schädlich",
}
_MEANING = {name: meaning for meaning, names in _SYNONYMS.items() for name in names.split()}
_BETWEEN_NAMES = re.compile(r"[,;|/+&，；、\n]")
_NAME = re.compile(r"[^\W\d][\w-]{0,39}")


class _BadLabel(ValueError):
    """Its message quotes no cell, which could be a comment in the wrong column."""


def _meaning(name: str, known: Sequence[str]) -> str:
    """The model's label, "" for clean, ANY, or a new label."""
    short = key(name)
    new = "_".join(name.casefold().split())
    return next((label for label in known if key(label) == short), _MEANING.get(short, new))


def _answer(value: Any) -> int | None:
    """1 or 0 for a yes or no."""
    if isinstance(value, str):
        return _ANSWERS.get(re.sub(r"(?<=^[01])[.,]0+$", "", value.strip().casefold()))
    return int(value) if isinstance(value, int | float) and value in (0, 1) else None


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _names(value: Any, known: Sequence[str]) -> set[str]:
    if isinstance(value, str):  # a list in a cell may be JSON's or Python's
        value = [name.strip(" []'\"") for name in _BETWEEN_NAMES.split(value)]
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise _BadLabel("the label is not 0, 1, true, false or a name")
    names = {_meaning(name, known) for name in value if name.strip()}
    if not all(_NAME.fullmatch(name) for name in names - {"", *known}):
        raise _BadLabel("the label is not 0, 1, true, false or a name of up to 40 letters, digits and hyphens")
    if "" in names and len(names) > 1:
        raise _BadLabel("the labels say both clean and harmful")
    return names - {""}


def _field(record: Mapping[str, Any], path: str) -> Any:
    if path in record:
        return record[path]
    name, dot, rest = path.partition(".")
    return _field(record[name], rest) if dot and isinstance(record.get(name), dict) else None


def _columns(names: list[str], known: Sequence[str], args: argparse.Namespace, file: str) -> dict[str, str | None]:
    """The label that each column is named after. None for the one column that says which label a row has."""
    if given := args.label_field:
        fields = [given] if given in names else [field.strip() for field in given.split(",")]
        found = [f if f.partition(".")[0] in names else require(names, "label", f, file) for f in fields]
        own = {name: _meaning(name.rpartition(".")[2], known) for name in found}
        if "" in own.values():
            raise InputError("--label-field takes columns in which 1 means harmful, not one in which it means clean")
        return {**own} if len(found) > 1 or own[found[0]] in (*known, ANY) else {found[0]: None}
    own = {name: meaning for name in names if (meaning := _meaning(name, known)) in (*known, ANY)}
    general = find(names, "label", None, file)
    if (general and own) or len(set(own.values())) < len(own):
        rivals = listed(filter(None, [general, *own]))
        raise InputError(
            f"{file} is ambiguous: the labels could be in {rivals}; name the right ones with --label-field"
        )
    return {**own} or {require(names, "label", None, file): None}


def _read(record: Mapping[str, Any], columns: dict[str, str | None], known: Sequence[str], yes: str | None) -> Any:
    """A set of names, which says all that the row is, or the answer for each label that it speaks of."""
    values = {name: value for name in columns if not _is_blank(value := _field(record, name))}
    if not values:
        raise _BadLabel("it has no label")
    answers = {}
    for name, value in values.items():
        if (answer := _answer(value)) is None:
            if len(columns) == 1:
                return _names(value, known)
            raise _BadLabel(f"{listed([name])} is not 0, 1, true, false, yes or no")
        answers[(yes if len(columns) == 1 else None) or columns[name] or "abuse"] = answer
    return answers


def _truth(marks: list[Any], known: Sequence[str], file: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    named = sorted({name for mark in marks for name in mark} - {ANY})
    labels = list(dict.fromkeys([*known, *named]))
    if len(labels) > MOST_LABELS:
        raise InputError(f"{file} names {len(named)} labels, and {MOST_LABELS} is the most: is --label-field right?")
    truth, harmful = np.full((len(marks), len(labels)), np.nan, np.float32), np.zeros(len(marks), bool)
    in_file = [labels.index(name) for name in named]
    for row, mark in enumerate(marks):
        answers = dict.fromkeys(mark, 1) if isinstance(mark, set) else mark
        if not answers or answers.get(ANY) == 0:
            truth[row] = 0
        elif isinstance(mark, set) and ANY not in mark:
            truth[row, in_file] = 0  # of a label that the file never uses, a harmful row says nothing
        for name, answer in answers.items():
            if name != ANY:
                truth[row, labels.index(name)] = answer
        harmful[row] = any(answers.values())
    return labels, truth, harmful


def _other_answers(rows: list[tuple[int, Comment, dict[str, Any]]], names: list[str], used: Iterable[str]) -> list[str]:
    unused = (name for name in names if name not in used and key(name) not in ROLE_OF)
    return [name for name in unused if all(_answer(record.get(name)) is not None for *_, record in rows)]


def _report(faults: list[tuple[int, str]], file: str, *, skip: bool) -> None:
    for number, detail in sorted(faults)[: None if skip else SHOWN_FAULTS]:
        print(f"textshield: line {number}: {detail}", file=sys.stderr)
    if faults and not skip:
        rows = "1 bad row" if len(faults) == 1 else f"{len(faults):,} bad rows"
        raise InputError(f"{file} has {rows}: mend the file, or give --skip-bad-rows")


def collect(batches: Iterable[Batch], known: Sequence[str], args: argparse.Namespace, file: str) -> Labelled:
    yes = args.label and _meaning(args.label, known)
    if args.label and not (yes in known or _NAME.fullmatch(yes)):
        raise InputError(f"--label takes the name of a harmful label, or {ANY}")
    rows: list[tuple[int, Comment, dict[str, Any]]] = []
    faults: list[tuple[int, str]] = []
    for batch in batches:
        for (number, item), record in zip(batch.lines, batch.records, strict=True):
            if isinstance(item, Comment):
                fields = records.parse(record) if isinstance(record, bytes) else record
                rows.append((number, item, fields if isinstance(fields, dict) else {}))
            else:
                faults.append((number, item.detail))
        if len(rows) + len(faults) > MOST_ROWS:
            raise InputError(f"{file} has more than {MOST_ROWS:,} rows: give a random sample of it")
    names = list(dict.fromkeys(name for *_, record in rows for name in record))
    columns = _columns(names, known, args, file) if names else {}
    if rows and not columns:
        raise InputError(f"{file} has no labels: it needs a column or key of them, beside the text")
    if any(columns.values()) and not args.label_field and (others := _other_answers(rows, names, columns)):
        print(f"textshield: to read {listed(others)} as labels too, list them all in --label-field", file=sys.stderr)
    kept, marks = [], []
    for number, comment, record in rows:
        try:
            marks.append(_read(record, columns, known, yes))
            kept.append((number, comment))
        except _BadLabel as error:
            faults.append((number, str(error)))
    # Among answers, a name is a slip such as "maybe" or a repeated header, and must not become a new label.
    if 2 * sum(isinstance(mark, dict) for mark in marks) > len(marks):
        stray = {i for i, mark in enumerate(marks) if isinstance(mark, set) and not mark <= {*known, ANY}}
        faults += [(kept[i][0], "the label is not 0, 1, true, false, yes or no, as the others are") for i in stray]
        kept, marks = ([value for i, value in enumerate(values) if i not in stray] for values in (kept, marks))
    _report(faults, file, skip=args.skip_bad_rows)
    if not kept:
        raise InputError(f"{file} holds no labelled comments")
    comments: list[Comment] = [comment for _, comment in kept]
    return Labelled(
        [comment.id for comment in comments],
        [comment.text for comment in comments],
        [comment.lang or args.lang for comment in comments],
        [comment.scene or args.scene for comment in comments],
        [number for number, _ in kept],
        *_truth(marks, known, file),
        skipped=len(faults),
    )
