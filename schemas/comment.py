"""The input record, and how it is read from bytes that nobody has checked."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, Self

import orjson
from pydantic import Field
from typing_extensions import TypedDict

if TYPE_CHECKING:
    from .settings import Settings

MAX_ID_CHARACTERS = 512
MAX_TAG_CHARACTERS = 128

Fault = Literal["invalid_utf8", "invalid_json", "too_deep", "missing_field", "wrong_type"]
Tag = Annotated[str, Field(max_length=MAX_TAG_CHARACTERS)]


class CommentRecord(TypedDict):
    """A comment, with the default field names. Other fields are ignored. Without an id, the record's key is used."""

    id: NotRequired[Annotated[str, Field(max_length=MAX_ID_CHARACTERS)] | int | None]
    text: str
    lang: NotRequired[Tag | None]
    scene: NotRequired[Tag | None]


@dataclass(slots=True)
class Comment:
    id: str
    text: str
    lang: str | None
    scene: str | None


def columns(comments: Sequence[Comment]) -> dict[str, Any]:
    """As the arguments of `Moderator.check`."""
    return {
        "texts": [comment.text for comment in comments],
        "ids": [comment.id for comment in comments],
        "langs": [comment.lang for comment in comments],
        "scenes": [comment.scene for comment in comments],
    }


@dataclass(slots=True)
class Unreadable:
    cause: Fault
    detail: str  # names fields and places, never content
    id: str | None


def _getter(path: str) -> Callable[[dict[str, Any]], Any]:
    names = path.split(".")

    def nested(value: Any) -> Any:
        for name in names:
            value = value.get(name) if type(value) is dict else None
        return value

    return nested if len(names) > 1 else methodcaller("get", path)


def _as_id(value: Any) -> str | None:
    """An id becomes a Kafka key, so it must have a UTF-8 form."""
    if type(value) is int:
        value = str(value)
    if type(value) is not str or not 0 < len(value) <= MAX_ID_CHARACTERS:
        return None
    return value if value.isascii() or not any("\ud800" <= character <= "\udfff" for character in value) else None


class CommentReader:
    """Reads comments whose fields are at the given dotted paths."""

    def __init__(
        self, id: str = "id", text: str = "text", lang: str = "lang", scene: str = "scene", *, key_as_id: bool = True
    ) -> None:
        self._paths = id, text, lang, scene
        self._id, self._text, self._lang, self._scene = map(_getter, self._paths)
        self._key_as_id = key_as_id

    @classmethod
    def from_settings(cls, settings: "Settings") -> Self:
        paths = settings.id_field, settings.text_field, settings.lang_field, settings.scene_field
        return cls(*paths, key_as_id=settings.key_as_id)

    def read(self, value: bytes, key: bytes | None = None) -> Comment | Unreadable:
        try:
            content = orjson.loads(value)
        except orjson.JSONDecodeError:
            return self._read_slowly(value, key)
        if type(content) is dict and type(self._id(content)) is float:  # orjson rounds integers beyond 64 bits
            return self._read_slowly(value, key)
        return self._pick(content, key)

    def _read_slowly(self, value: bytes, key: bytes | None) -> Comment | Unreadable:
        """The standard parser takes lone surrogates, which JavaScript writes when it cuts an emoji in half."""
        try:
            result = self._pick(json.loads(value.decode("utf-8-sig", "surrogateescape"), strict=False), key)
        except RecursionError:
            result = Unreadable("too_deep", "the value is nested too deeply", self._key(key))
        except json.JSONDecodeError as error:
            result = Unreadable("invalid_json", f"{error.msg}: character {error.pos}", self._key(key))
        except ValueError:
            result = Unreadable("invalid_json", "a number has too many digits", self._key(key))
        try:
            value.decode()
        except UnicodeDecodeError as error:
            return Unreadable("invalid_utf8", f"not UTF-8 at byte {error.start}", result.id)
        return result

    def _key(self, key: bytes | None) -> str | None:
        return _as_id(key.decode("utf-8", "surrogateescape")) if key and self._key_as_id else None

    def _pick(self, content: Any, key: bytes | None) -> Comment | Unreadable:
        if type(content) is not dict:
            return Unreadable("wrong_type", "the value is not a JSON object", self._key(key))
        given = self._id(content)
        if (id := _as_id(given)) is None:
            id = self._key(key)
            if given is not None and given != "":
                expected = f"an integer or a well-formed string of at most {MAX_ID_CHARACTERS} characters"
                return Unreadable("wrong_type", f"{self._paths[0]} is not {expected}", id)
            if id is None:
                return Unreadable("missing_field", f"{self._paths[0]} is missing", None)
        text, lang, scene = self._text(content), self._lang(content), self._scene(content)
        if text is None:
            return Unreadable("missing_field", f"{self._paths[1]} is missing", id)
        if type(text) is not str:
            return Unreadable("wrong_type", f"{self._paths[1]} is not a string", id)
        if lang is not None or scene is not None:
            for path, tag in zip(self._paths[2:], (lang, scene), strict=True):
                if tag is not None and (type(tag) is not str or len(tag) > MAX_TAG_CHARACTERS):
                    expected = f"a string of at most {MAX_TAG_CHARACTERS} characters"
                    return Unreadable("wrong_type", f"{path} is not {expected}", id)
        return Comment(id, text, lang, scene)
