"""Reading comments from arbitrary bytes, and the published JSON Schemas."""

import json
from base64 import b64decode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import validator
from textshield.schemas.comment import Comment, CommentReader, Unreadable
from textshield.schemas.json_schemas import FOLDER, RECORDS, render
from textshield.schemas.records import dead_letter, encode

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
read = CommentReader().read
SOURCE = {"topic": "comments", "partition": 0, "offset": 0}

texts = st.lists(st.text(max_size=5) | st.sampled_from(["\ud83d", "\x00", "\u2028"]), max_size=4).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2))
objects = st.fixed_dictionaries({}, optional=dict.fromkeys(("id", "text", "lang", "scene"), texts | scalars | values))
documents = objects.map(lambda content: json.dumps(content).encode())
damaged = st.builds(
    lambda data, at, junk: data[:at] + junk + data[at + 1 :], documents, st.integers(0, 40), st.binary()
)


@seeded
@given(documents | damaged | st.binary(), st.none() | st.binary(max_size=8))
def test_any_bytes_become_a_comment_or_a_dead_letter_that_holds_them(value, key):
    result = read(value, key)
    assert result.id is None or result.id.encode()
    if isinstance(result, Comment):
        validator("comment").validate(
            {"id": result.id, "text": result.text, "lang": result.lang, "scene": result.scene}
        )
    else:
        letter = json.loads(encode(dead_letter(result.id, result.cause, result.detail, SOURCE, key, value, 10_000)))
        validator("dead-letter").validate(letter)
        assert b64decode(letter["value_base64"]) == value


@seeded
@given(st.text(min_size=1, max_size=9) | st.integers() | st.integers(min_value=2**64), texts, values)
def test_a_valid_comment_is_read_exactly_whatever_its_other_fields(id, text, other):
    assert read(json.dumps({"other": other, "id": id, "text": text}).encode()) == Comment(str(id), text, None, None)
    assert read(encode({"id": id, "text": text})) == Comment(str(id), text, None, None)


@pytest.mark.parametrize(
    ("value", "key", "cause", "id"),
    [
        (b'"secret"', None, "wrong_type", None),
        (b'{"id": true, "text": "secret"}', b"k", "wrong_type", "k"),
        (b'{"id": 1.5, "text": "secret"}', None, "wrong_type", None),
        (b'{"id": "\\ud83d", "text": "secret"}', None, "wrong_type", None),
        (b'{"id": "%s", "text": "secret"}' % (b"x" * 513), None, "wrong_type", None),
        (b'{"id": 1, "text": "secret", "lang": 5}', None, "wrong_type", "1"),
        (b'{"id": 1, "text": null}', None, "missing_field", "1"),
        (b'{"id": "", "text": "secret"}', b"\xff", "missing_field", None),
        (b'{"id": %s, "text": "secret"}' % (b"9" * 5000), None, "invalid_json", None),
        ('{"id": 1, "text": "secret"}'.encode("utf-16"), None, "invalid_utf8", None),
        (b'{"a":' * 5000, b"k", "too_deep", "k"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_fault_is_named_without_quoting_the_comment(value, key, cause, id):
    result = read(value, key)
    assert (result.cause, result.id) == (cause, id)
    assert result.detail and "secret" not in result.detail


def test_a_byte_order_mark_and_a_raw_line_break_are_accepted():
    assert read(b'\xef\xbb\xbf{"id": 1, "text": "a\nb"}') == Comment("1", "a\nb", None, None)


def test_a_nested_path_through_the_wrong_type_is_a_missing_field():
    result = CommentReader(text="body.text").read(b'{"id": 1, "body": "flat"}')
    assert result == Unreadable("missing_field", "body.text is missing", "1")


def test_the_key_stands_in_for_the_id_unless_that_is_turned_off():
    assert read(b'{"text": ""}', b"k").id == "k"
    assert CommentReader(key_as_id=False).read(b'{"text": ""}', b"k").cause == "missing_field"


@pytest.mark.parametrize("name", RECORDS)
def test_the_published_schema_is_current(name):
    assert (FOLDER / f"{name}.json").read_text() == render(name), "run: python -m textshield.schemas.json_schemas"
