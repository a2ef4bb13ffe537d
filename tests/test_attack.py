import json

import numpy as np
import pytest
from textshield.cli import main
from textshield.models import Moderator
from textshield.training import metrics
from textshield.training.attack import Rules, attack, summarise, transfer, within
from textshield.training.attack.methods import as_similar_as, chinese_textbugger
from textshield.training.bugs import PAPER_BUGS
from textshield.training.confusions import held_out
from textshield.training.folding import fold
from textshield.training.materials import Materials
from tiny_data import tiny_data  # noqa: F401

WORDS = ("赌博", "炸弹", "色情", "垃圾", "白痴", "废物")
POLICY = "format_version = 1\nthresholds = [{ review = 0.4, block = 0.6 }]"
TEXTS = [f"今天{'，'.join(WORDS[:count])}，再见" for count in range(7)]


def word_list(texts):
    """Catches a text until every listed word is disguised."""
    found = np.array([sum(word in fold(text) for word in WORDS) for text in texts])
    return np.where(found, 0.5 + found / 20, 0.1)


def alike(texts, others):
    return np.ones(len(texts))


def by_characters(texts, others):
    return np.array([*map(metrics.jaccard, texts, others)])


@pytest.fixture(scope="module")
def materials(tiny_data):  # noqa: F811
    return Materials(tiny_data)


@pytest.fixture
def command(tiny_data, capfd, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metrics, "SemanticSimilarity", lambda: alike)

    def command(*args):
        status = main(["attack", "--data-dir", str(tiny_data), "--rows", "12", *map(str, args)])
        return status, *capfd.readouterr()

    return command


def test_only_caught_texts_are_attacked_and_only_in_the_words_that_matter_up_to_four(materials):
    attempts = attack(TEXTS, word_list, chinese_textbugger(materials.bugs, alike))
    assert [attempt.original for attempt in attempts] == TEXTS[1:]
    assert [attempt.success for attempt in attempts] == [True] * 4 + [False] * 2
    assert [len(attempt.changes) for attempt in attempts] == [1, 2, 3, 4, 4, 4]
    assert {change.word for attempt in attempts for change in attempt.changes} <= set(WORDS)
    assert summarise(attempts)["perturbed_words"].value == 2.5


def test_a_text_that_loses_its_meaning_is_no_success(materials):
    attempts = attack(TEXTS, word_list, as_similar_as(chinese_textbugger(materials.bugs, by_characters), 0.8))
    won = [attempt for attempt in attempts if attempt.success]
    assert 0 < len(won) < 4
    assert all(metrics.jaccard(attempt.original, attempt.text) == attempt.similarity >= 0.8 for attempt in won)


def test_every_bug_is_tried_and_every_query_counted(materials):
    asked, tried = [], []

    class Watched:
        def __getitem__(self, name):
            tried.append(name)
            return materials.bugs[name]

    def victim(texts):
        asked.extend(texts)
        return word_list(texts)

    (attempt,) = attack(TEXTS[1:2], victim, chinese_textbugger(Watched(), alike))
    assert tuple(tried) == PAPER_BUGS
    assert attempt.queries == len(asked) - 1  # the first only asks whether the text is caught


def test_an_attempt_does_not_depend_on_the_other_texts(materials):
    alone = [attack([text], word_list, chinese_textbugger(materials.bugs, by_characters))[0] for text in TEXTS[1:]]
    assert attack(TEXTS, word_list, chinese_textbugger(materials.bugs, by_characters)) == alone


def test_a_larger_budget_gives_the_successes_of_a_smaller_one(materials):
    large, small = (
        attack(TEXTS, word_list, chinese_textbugger(materials.bugs, alike), Rules(max_words=most)) for most in (5, 2)
    )
    assert summarise(within(large, 2)) == summarise(small)


def test_unseen_bugs_swap_only_pairs_that_training_never_does(materials):
    for bugs, unseen in ((materials.unseen_bugs, True), (materials.bugs, False)):
        method = chinese_textbugger(bugs, alike, ("PhoneticSim/1",))
        changes = [change for attempt in attack(TEXTS, word_list, method) for change in attempt.changes]
        swaps = [pair for c in changes for pair in zip(c.word, fold(c.written), strict=True) if len(set(pair)) == 2]
        assert {held_out(*pair) for pair in swaps} == {unseen}


def test_transfer_replays_the_successes_whose_originals_the_victim_catches(materials):
    def other(texts):
        return np.array([float("炸弹" in text) for text in texts])

    attempts = attack(TEXTS, word_list, chinese_textbugger(materials.bugs, alike))
    assert [(a.original, a.success) for a in transfer(attempts, other)] == [(text, True) for text in TEXTS[2:5]]
    assert not any(attempt.success for attempt in transfer(attempts, lambda texts: np.ones(len(texts))))


@pytest.mark.parametrize("goal", ["score", "pass"])
def test_the_commands_successes_do_evade_the_model(command, goal, tmp_path):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    status, out, _ = command("--goal", goal, "--policy", policy, "--bugs", "all", "--max-words", 12, "--json")
    attempts, moderator = json.loads(out)["attempts"], Moderator(policy=policy)
    before, after = (moderator.check([attempt[side] for attempt in attempts]) for side in ("original", "text"))
    evaded = [
        v.action == "pass" if goal == "pass" else v.scores["abuse"] < 0.5 and v.reason != "abstain" for v in after
    ]
    assert status == 0
    assert attempts
    assert all(
        v.action == "block" if goal == "pass" else v.scores["abuse"] >= 0.5 or v.reason == "abstain" for v in before
    )
    assert evaded == [attempt["success"] for attempt in attempts]


def test_the_command_transfers_from_ngrams_and_keeps_control_characters_off_the_terminal(command, tmp_path):
    (texts := tmp_path / "texts.txt").write_text(
        "你这个傻逼\x1b[2J[bold]真是个废物\n\n你就是个贱人\n", encoding="utf-8-sig"
    )
    status, out, _ = command("--input", texts, "--transfer-from", "ngrams")
    assert status == 0
    assert "transfer attack" in out
    assert "of 2 texts" in out
    assert "\x1b" not in out + command("--input", texts, "--bugs", "all")[1]


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("你好".encode(), ["--label", "rude"], "no label 'rude'"),
        ("你好".encode(), ["--max-words", "0"], "at least 1"),
        ("你好".encode(), ["--min-similarity", "nan"], "from 0 to 1"),
        ("你好".encode(), ["--transfer-from", "nowhere"], "nowhere"),
        ("你好".encode(), ["--white-box"], "need --bert"),
        ("你好".encode(), ["--bert", "nowhere"], "no Hugging Face model"),
        ("你好".encode(), ["--bert", "nowhere", "--goal", "pass"], "needs a policy"),
        ("你好".encode(), ["--method", "character", "--bugs", "all"], "only to textbugger in Chinese"),
        ("你好".encode(), ["--lang", "de", "--label", "porn"], "does not score porn in de"),
        ("你好".encode(), ["--max-length", "1"], "no text to attack"),
        ("你好".encode(), ["--report", "nowhere/report.html"], "cannot write"),
        (b"\n \n", [], "holds no text"),
        (b"a\n" + b"b" * 1001, [], "line 2"),
    ],
)
def test_bad_input_is_named(command, tmp_path, content, flags, cause):
    (tmp_path / "texts.txt").write_bytes(content)
    status, _, error = command("--input", tmp_path / "texts.txt", *flags)
    assert status == 1
    assert cause in error
