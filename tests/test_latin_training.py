"""The German and English recipe, on a miniature data folder made up from the seed comments."""

import csv
import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from textshield.cli import main
from textshield.models import Moderator
from textshield.training.latin import corpora, meanings

RECIPE = """
format_version = 1
name = "tiny"
tokenisation = "words"
without = ["davidson", "surge", "film-reviews"]
calibrated_on = ["germeval2018", "tweeteval"]
thresholds = { everyday = ["germeval2018", "tweeteval"] }
vocabulary = { core = [500, 500], listed = [2000, 2000], buckets = 100003 }
corrector = { steps = 100, shares = { de-seeds = 1, en-seeds = 1, en-terms = 1, scraps = 0.1 } }
classifier = { steps = 150, batch_rows = 64, shares = { germeval2018 = 1, tweeteval = 1, en-seeds = 2, de-terms = 1 } }
abstain = { texts = 300, steps = 20 }
"""


def seeds(lang):
    rows = [(row.text, row.labels[0]) for row in corpora.load(Path(), [f"{lang}-seeds"]) if '"' not in row.text]
    return Random(0).sample(rows, 600)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, german, english = tmp_path_factory.mktemp("data"), seeds("de"), seeds("en")

    def write(name, rows, delimiter="\t"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)

    for name, rows in (("training", german[:400]), ("test", german[400:450])):
        write(f"germeval2018/germeval2018.{name}.txt", [(t, "OFFENSE" if y else "OTHER", "-") for t, y in rows])
    for name, rows in (("Train", german[450:480]), ("Test", german[480:520])):
        write(f"germeval2021/GermEval21_{name}Data.csv", [("comment_text", "Sub1_Toxic"), *rows], ",")
    for name, rows in (("training_data/german_dataset", german[520:560]), ("test_data_gold/german_data", german[560:])):
        write(f"hasoc2019-de/{name}.tsv", [("text", "task_1"), *((t, "HOF" if y else "NOT") for t, y in rows)])
    for name, rows in (("train", english[:400]), ("val", english[400:500]), ("test", english[500:])):
        for part, column in zip(("text", "labels"), zip(*rows, strict=True), strict=True):
            write(f"tweeteval-offensive/{name}_{part}.txt", zip(column))
    cases = [
        ("case_id", "functionality", "test_case", "label_gold", "ref_case_id"),
        (1, "slur_h", "you stupid idiots", "hateful", ""),
        (2, "spell_leet_h", "you stup1d id1ots", "hateful", "1.0"),
        (3, "ident_pos_nh", "you lovely people", "non-hateful", ""),
    ]
    write("hatecheck-en/test_suite_cases.csv", cases, ",")
    return folder


def test_a_recipe_trains_and_exports_a_model_that_corrects_and_classifies(data, tmp_path, monkeypatch):
    monkeypatch.setattr(meanings, "_embed", lambda words: np.random.default_rng(0).normal(size=(len(words), 64)))
    (tmp_path / "tiny.toml").write_text(RECIPE)
    run = ["--run-dir", str(tmp_path / "run")]
    assert main(["train", "--recipe", str(tmp_path / "tiny.toml"), "--data-dir", str(data), *run]) == 0
    assert main(["export", "--alone", "--model-repo", str(tmp_path / "repo"), *run]) == 0
    moderator = Moderator(tmp_path / "repo")
    rude, kind, chinese = moderator.check(["you stup1d b1tch", "thanks for the nice photo", "今天天气不错"])
    assert rude.corrected == "you stupid bitch" and rude.scores["abuse"] > kind.scores["abuse"] + 0.15
    assert (chinese.lang, chinese.reason) == ("zh", "unsupported_language")


def test_evaluate_reports_the_english_measures(data, capfd):
    assert main(["evaluate", "--lang", "en", "--data-dir", str(data), "--json"]) == 0
    figures = {figure["name"]: figure for figure in json.loads(capfd.readouterr().out)["figures"]}
    assert figures["TweetEval offensive, macro-F1"]["rows"] == 100
    assert figures["TweetEval offensive, macro-F1"]["value"] > 0.8  # seed comments, which the model knows
    assert figures["HateCheck, still caught, leetspeak"] | {"name": ""} == {"name": "", "value": 1, "rows": 1}
