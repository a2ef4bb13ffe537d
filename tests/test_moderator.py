import asyncio
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textshield.models import MAX_CHARACTERS, Moderator
from textshield.models.repository import SHIPPED
from textshield.schemas.errors import RepositoryError
from textshield.training import seed_data
from textshield.training.latin import corpora as latin
from textshield.training.latin.reader import hide_some

INSULT = "你这个溅&人"
FILLER = "今天的天气很好，我们一起去公园散步，顺便买了些水果。"
CHINESE = [INSULT, "sha bi", "火乍弓单", "ﬁ", "…", "\u200b", "\ud83d", "🐴", "表脸", " ", FILLER * 9]
WESTERN = [" you b1tch ", "f u c k", " Arschl0ch", "idоit", "ß", "@", "*", "'", "https://a.de/x", " das ist gut" * 50]
pieces = st.sampled_from(CHINESE + WESTERN)
texts = st.lists(pieces | st.text(st.characters(exclude_categories=()), max_size=4), max_size=8).map("".join)


@pytest.fixture(scope="module")
def moderator():
    return Moderator()


def test_a_disguised_insult_is_corrected_and_blocked(moderator):
    [verdict] = moderator.check([INSULT])
    assert (verdict.action, verdict.reason, verdict.label) == ("block", "score", "abuse")
    assert verdict.corrected == "你这个贱人"
    assert verdict.edits == [{"start": 3, "end": 5, "text": "贱"}]
    assert any(start <= 3 and end >= 5 for start, end in verdict.spans)


@pytest.mark.parametrize(
    "text", ["", " ", "\x00", "\u200b" * 5, "😀👍", "\ud83d", "？？？", "...", "。", "666", FILLER]
)
def test_odd_and_harmless_texts_pass(moderator, text):
    [verdict] = moderator.check([text])
    assert (verdict.action, verdict.spans, list(verdict.scores)) == ("pass", [], ["abuse", "porn", "spam"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(texts, max_size=4))
def test_edits_turn_the_original_into_the_corrected_text_and_spans_lie_inside_it(moderator, batch):
    for text, verdict in zip(batch, moderator.check(batch), strict=True):
        edited, limit = text, len(text)
        for edit in reversed(verdict.edits):
            assert 0 <= edit["start"] < edit["end"] <= limit
            edited, limit = edited[: edit["start"]] + edit["text"] + edited[edit["end"] :], edit["start"]
        assert verdict.corrected in [reader.normaliser.fold(edited) for reader in moderator.readers.values()]
        bounds = [offset for span in verdict.spans for offset in span]
        assert bounds == sorted(set(bounds)) and all(0 <= offset <= len(text) for offset in bounds)
        assert bool(verdict.spans) == (verdict.action != "pass")


def test_a_verdict_does_not_depend_on_batch_mates_order_or_threads(moderator):
    batch = [seed_data.as_written(text) for _, text in seed_data.comments()[::12]] + ["", "&", FILLER * 30]
    batch += [hide_some(row.text, random.Random(0)).text for row in latin.load(Path(), ["de-seeds", "en-seeds"])[::25]]
    alone = {text: moderator.check([text])[0] for text in batch}
    random.Random(0).shuffle(batch)
    expected = [alone[text] for text in batch]
    assert moderator.check(batch) == expected
    assert asyncio.run(Moderator(threads=2).acheck(batch)) == expected


@pytest.mark.parametrize("before", [0, 7, 8, 9, 10, 15, 400, 799])
def test_an_insult_anywhere_in_a_long_comment_is_found_at_its_own_offset(moderator, before):
    insult = "你这个溅&人，傻逼东西去死吧。"
    [verdict] = moderator.check([FILLER * before + insult + FILLER * (799 - before)])
    start = before * len(FILLER)
    assert verdict.action != "pass"
    assert verdict.edits == [{"start": start + 3, "end": start + 5, "text": "贱"}]
    assert all(start - 3 <= first and last <= start + len(insult) + 3 for first, last in verdict.spans)


def test_a_comment_past_the_limit_goes_to_review_and_its_batch_mates_are_judged(moderator):
    at_limit, past, other = moderator.check([" " * MAX_CHARACTERS, " " * (MAX_CHARACTERS + 1), INSULT])
    assert (at_limit.reason, past.action, past.reason, other.action) == ("score", "review", "too_long", "block")


def test_a_language_without_a_model_is_not_passed(moderator):
    given_tag, guessed, regional = moderator.check(
        ["你好", "Il fait vraiment très beau aujourd'hui", "你好"], langs=["fr", None, "zh-Hant"]
    )
    assert [(v.action, v.reason) for v in (given_tag, guessed)] == [("review", "unsupported_language")] * 2
    assert (regional.action, regional.lang) == ("pass", "zh")


def test_wrong_arguments_are_named(moderator):
    with pytest.raises(TypeError, match="list of texts"):
        moderator.check("你好")
    with pytest.raises(TypeError, match="text 1 is NoneType"):
        moderator.check(["你好", None])
    with pytest.raises(ValueError, match="langs"):
        moderator.check(["你好"], langs=["zh", "zh"])


@pytest.mark.parametrize(
    ("pattern", "content", "cause"),
    [
        ("manifest.json", b'{"format_version": 2}', "has format 2"),
        ("manifest.json", b"{", "not JSON"),
        ("*/1/tables.npz", b"PK", "tables.npz"),
        ("*-corrector/1/model.onnx", b"broken", "model.onnx"),
    ],
)
def test_a_damaged_repository_is_refused_with_the_cause(tmp_path, pattern, content, cause):
    copy = shutil.copytree(SHIPPED, tmp_path / "models", ignore=shutil.ignore_patterns("*.safetensors"))
    for file in copy.glob(pattern):
        file.write_bytes(content)
    with pytest.raises(RepositoryError, match=cause):
        Moderator(copy)


def test_serving_imports_no_training_library():
    code = "import sys; from textshield.cli import main; main(['check', '你好']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in loaded
    assert not {"torch", "pypinyin", "opencc", "PIL", "sklearn", "faust"} & set(loaded)
