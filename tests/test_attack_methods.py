import json
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from rapidfuzz.distance import DamerauLevenshtein
from textshield.cli import attack as attack_command
from textshield.cli import main
from textshield.training import metrics
from textshield.training.attack import Rules, attack, language_models, methods
from textshield.training.attack.bert import Bert
from textshield.training.attack.candidates import MASK, Candidate
from textshield.training.attack.constraints import same_part_of_speech, tagger
from textshield.training.attack.words import cut_latin
from tiny_papers import RUDE, paper_data, write_bert, write_classifier  # noqa: F401
from transformers import pipeline

TEXT = "Du bist wirklich ein Idiot, mein Lieber"


def word_list(texts):
    return np.array([0.9 if set(cut_latin(text)) & set(RUDE) else 0.1 for text in texts])


def alike(texts, others):
    return np.ones(len(texts))


def fill(texts):
    return [["Idiot", "laufen", "Mensch", "Baum"] for _ in texts]


def looking_at(word):
    return lambda text: np.array([text.index(word) <= i < text.index(word) + len(word) for i in range(len(text))]) * 1.0


class FakeModerator:
    """Catches the listed words, and with `wary` abstains on any text that has lost its own."""

    model, policy, labels, wary = "fake", "none", ("abuse",), False
    repository = SimpleNamespace(manifest=SimpleNamespace(ensembles=[SimpleNamespace(languages=["de"], labels=labels)]))

    def __init__(self, *_, **__):
        pass

    def check(self, texts):
        low = ("review", "abstain") if self.wary else ("pass", "score")
        outcomes = [(("block", "score") if score > 0.5 else low, score) for score in word_list(texts)]
        return [SimpleNamespace(action=a, reason=r, scores={"abuse": score}) for (a, r), score in outcomes]


@pytest.fixture
def command(paper_data, capfd, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metrics, "SemanticSimilarity", lambda: alike)
    monkeypatch.setattr(attack_command, "Moderator", FakeModerator)

    def command(*args):
        assert main(["attack", "--data-dir", str(paper_data), "--lang", "de", "--json", *map(str, args)]) == 0
        return json.loads(capfd.readouterr().out)

    return command


def test_a_character_candidate_is_one_edit_inside_the_word():
    offered = methods.character("de", alike, draws=20).candidates(["Trottel"], 0, Random(0))
    assert {bug for _, bug in offered} == {"Swap", "Insert", "Delete"}
    assert {(word[0], word[-1]) for word, _ in offered} == {("T", "l")}
    assert max(DamerauLevenshtein.distance(word, "Trottel") for word, _ in offered) == 1


def test_textbugger_offers_its_five_bugs():
    method = methods.textbugger("de", lambda word: {"trottel": ["depp"]}[word], alike)
    offered = {bug: word for word, bug in method.candidates(["Trottel"], 0, Random(1))}
    assert list(offered) == ["Insert", "Delete", "Swap", "Sub-C", "Sub-W"]
    assert (offered["Insert"].replace(" ", ""), offered["Sub-W"]) == ("Trottel", "Depp")


def test_attention_ranks_the_words_without_a_query():
    method = methods.character("de", alike, draws=1)
    (black,) = attack([TEXT], word_list, method)
    (white,) = attack([TEXT], word_list, methods.white_box(method, looking_at("Idiot")))
    (misled,) = attack([TEXT], word_list, methods.white_box(method, looking_at("Lieber")), Rules(max_tries=1))
    assert (black.success, white.text, misled.success) == (True, black.text, False)
    assert black.queries - white.queries == len(TEXT.split())


def test_the_victim_is_not_asked_past_the_limit_of_queries():
    asked = []
    method = methods.white_box(methods.character("de", alike), looking_at("Idiot"))
    (attempt,) = attack([TEXT], lambda texts: asked.extend(texts) or np.ones(len(texts)), method, Rules(max_queries=12))
    assert attempt.queries == len(asked) - 1 == 12


def test_the_word_attack_replaces_and_inserts_on_both_sides():
    asked = []
    method = methods.word("de", lambda texts: asked.extend(texts) or fill(texts), alike, draws=1)
    offered = method.candidates(cut_latin("ein Idiot!"), 2, Random(0))
    assert asked == [f"ein {MASK}!", f"ein {MASK} Idiot!", f"ein Idiot {MASK}!"]
    assert [word for word, _ in offered] == ["laufen", "laufen Idiot", "Idiot laufen"]


def test_the_constrained_attack_scores_only_similar_candidates_of_the_same_part_of_speech():
    def similarity(texts, others):
        return np.array([0.936 if "Baum" in other else 0.937 for other in others])

    asked, method = [], methods.constrained_word("de", fill, tagger("de"), similarity)
    (attempt,) = attack([TEXT], lambda texts: asked.extend(texts) or word_list(texts), method)
    assert attempt.text == TEXT.replace("Idiot", "Mensch")
    assert not any("Baum" in text or "ein laufen," in text for text in asked)


def test_parts_of_speech_are_read_in_english_too():
    allows, words = same_part_of_speech(tagger("en")), cut_latin("you are a stupid man")
    assert [allows(words, 6, Candidate(new, "Replace")) for new in ("foolish", "because")] == [True, False]


def test_a_masked_model_proposes_whole_words_whatever_the_text_holds(tmp_path):
    model = language_models.MaskedModel(str(write_bert(tmp_path)))
    proposals = model.fill([f"du [MASK] {MASK}", "ein " * 500 + MASK])
    assert [len(words) for words in proposals] == [language_models.LIKELIEST] * 2
    assert all(word.isalpha() for words in proposals for word in words)


@pytest.mark.parametrize("problem", ["single_label_classification", "multi_label_classification"])
def test_a_bare_classifier_scores_as_its_pipeline_does(tmp_path, problem):
    folder = write_classifier(tmp_path, ["fine", "rude"], problem_type=problem)
    texts = [TEXT, "du", "heute wieder hier"]
    answers = pipeline("text-classification", str(folder), top_k=None)(texts)
    expected = [each["score"] for answer in answers for each in answer if each["label"] == "rude"]
    assert Bert(folder).victim("rude")(texts) == pytest.approx(expected, abs=1e-5)
    attention = Bert(folder).attention(TEXT)
    assert [weight > 0 for weight in attention] == [character != " " for character in TEXT]


@pytest.mark.parametrize("goal", ["score", "pass"])
def test_an_abstention_is_a_failed_attack_and_is_counted(command, monkeypatch, goal):
    open_ = command("--method", "character", "--goal", goal)
    monkeypatch.setattr(FakeModerator, "wary", True)
    wary = command("--method", "character", "--goal", goal)
    figures = [(run["success_rate"]["value"], run["abstention_rate"]["value"]) for run in (open_, wary)]
    assert figures == [(1, 0), (0, 1)]
    assert wary["success_rate"]["n"] == 12


@pytest.mark.parametrize("method", ["textbugger", "character", "word", "constrained-word"])
def test_every_method_attacks_a_bare_classifier_on_the_rows_of_a_repository(command, tmp_path, monkeypatch, method):
    monkeypatch.setitem(language_models.MASKED_MODELS, "de", str(write_bert(tmp_path / "masked")))
    monkeypatch.setattr(language_models, "neighbours", lambda lang: lambda word: ["hier"])
    folder = write_classifier(tmp_path / "bert", ["fine", "rude"])
    flags = ["--method", method, "--rows", 4, "--max-length", 30]
    rows = [attempt["original"] for attempt in command(*flags)["attempts"]]
    runs = {name: command(*flags, "--bert", folder, "--bert-label", name, "--white-box") for name in ("fine", "rude")}
    assert sorted(attempt["original"] for run in runs.values() for attempt in run["attempts"]) == sorted(rows)
    for name, run in runs.items():
        scores = Bert(folder).victim(name)([attempt["text"] for attempt in run["attempts"]])
        assert list(scores < 0.5) == [attempt["success"] for attempt in run["attempts"]]


def test_a_table_goes_in_and_a_report_comes_out_without_a_data_folder(command, tmp_path):
    (table := tmp_path / "own.csv").write_text("id;text\n1;<script> du Idiot\n2;schön hier\n", encoding="utf-16")
    places = ["--input", table, "--report", tmp_path / "report.html", "--data-dir", tmp_path / "none"]
    run = command("--method", "character", *places)
    page = (tmp_path / "report.html").read_text()
    assert (run["texts"], len(run["attempts"])) == (2, 1)
    assert "&lt;script&gt;" in page
    assert "<script" not in page
