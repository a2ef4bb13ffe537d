"""Which column of a table, or key of a record, holds what."""

import argparse
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ...schemas.errors import InputError
from ...schemas.settings import Settings
from ..comment_file import Line

ROLES = ("id", "text", "lang", "scene")
_NAMES = {
    "id": "id commentid messageid postid 编号 序号 評論id 评论id 評論編號 评论编号 編號 序號 nr nummer kommentarid",
    "text": "text comment comments commenttext content message body tweet sentence 评论 评论内容 内容 文本 正文 留言 "
    "消息 弹幕 評論 評論內容 內容 kommentar kommentare kommentartext inhalt nachricht beitrag",
    "lang": "lang language 语言 语种 語言 sprache",
    "scene": "scene 场景 場景 szene",
    "label": "label labels class category 标签 标注 类别 分类 標籤 標註 類別 分類 kategorie klasse einstufung",
}
ROLE_OF = {name: role for role, names in _NAMES.items() for name in names.split()}
SHOWN_NAMES, SHOWN_CHARACTERS = 12, 30


class Batch(NamedTuple):
    lines: list[Line]
    records: Sequence[bytes | Mapping[str, Any]]  # all that each line holds: its JSON, or its cells by heading


@dataclass(frozen=True)
class Options:
    name: str
    named: dict[str, str]  # the field that the user gave for a role
    format: str | None
    encoding: str | None
    separator: str | None
    sheet: str | None
    header: bool
    labelled: bool

    @classmethod
    def of(cls, name: str, settings: Settings, args: argparse.Namespace) -> Self:
        named = {role: field for role in ROLES if (field := getattr(settings, f"{role}_field")) != role}
        return cls(
            name, named, args.format, args.encoding, args.separator, args.sheet, args.header, "label_field" in args
        )


def key(name: str) -> str:
    """The same for "Comment ID", "comment_id" and "ＣＯＭＭＥＮＴ－ＩＤ："."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def listed(names: Iterable[str]) -> str:
    """For a message. `repr` escapes what would steer a terminal."""
    names = list(names)
    shown = [repr(name[:SHOWN_CHARACTERS]) for name in names[:SHOWN_NAMES]]
    return ", ".join(shown + ["…"] * (len(names) > SHOWN_NAMES))


def matches(names: Sequence[str], role: str, given: str | None) -> list[str]:
    """The names that may hold the role: the one given or the role's own if it is there, else its synonyms."""
    wanted = given or role
    return (
        [name for name in names if name == wanted]
        or [name for name in names if key(name) == key(wanted) != ""]
        or [name for name in names if not given and ROLE_OF.get(key(name)) == role]
    )


def find(names: Sequence[str], role: str, given: str | None, file: str) -> str | None:
    if len(found := matches(names, role, given)) > 1:
        advice = f"name one with --{role}-field" if len(set(found)) > 1 else "rename one"
        raise InputError(f"{file} is ambiguous: the {role} could be in {listed(found)}; {advice}")
    return found[0] if found else None


def require(names: Sequence[str], role: str, given: str | None, file: str) -> str:
    if (found := find(names, role, given, file)) is None:
        wanted = f"column {given!r}" if given else f"{role} column"
        raise InputError(f"{file} has no {wanted} among {listed(filter(None, names))}: name it with --{role}-field")
    return found
