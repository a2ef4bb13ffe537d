"""Fine-tuning the shipped model on a user's file, with no public data."""

import csv
from pathlib import Path
from random import Random

import numpy as np
import pytest
from textshield.cli import main
from textshield.models import Moderator
from textshield.training import seed_data
from textshield.training.latin import corpora as latin

CHINESE = [(label, seed_data.plain(text)) for label, text in Random(0).sample(seed_data.comments(), 500)]
ENGLISH = [("abuse" if row.labels[0] else "clean", row.text) for row in latin.load(Path(), ["en-seeds"])[::8]]


def write(path, rows):
    with path.open("w", encoding="gb18030", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Label", "Text"), *rows])
    return str(path)


def with_word(rows, word):
    return [f"{text} {word}" for label, text in rows if label == "clean"]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """This community bans spoilers in Chinese, and takes "pineapple" for an insult."""
    folder = tmp_path_factory.mktemp("tuning")
    rows = CHINESE[:300] + [("spoiler", text) for text in with_word(CHINESE[:300], "结局是他死了")]
    rows += ENGLISH[::2] + [("abuse", text) for text in with_word(ENGLISH[::2], "pineapple")]
    run = ["--run-dir", str(folder / "run")]
    assert main(["train", write(folder / "own.csv", rows), "--data-dir", str(folder / "none"), *run]) == 0
    assert main(["export", "--model-repo", str(folder / "repo"), *run]) == 0
    return Moderator(folder / "repo")


def share(moderator, texts, label):
    return np.mean([verdict.scores.get(label, 0) >= 0.5 for verdict in moderator.check(texts)])


def test_it_learns_a_new_label(tuned):
    assert share(tuned, with_word(CHINESE[300:], "结局是他死了"), "spoiler") > 0.8
    assert share(tuned, [text for _, text in CHINESE[300:]], "spoiler") < 0.1


def test_it_learns_a_communitys_own_insult_in_another_language(tuned, reference):
    texts = with_word(ENGLISH[1::2], "pineapple")
    assert share(reference, texts, "abuse") < 0.2 < 0.8 < share(tuned, texts, "abuse")


def test_it_keeps_what_it_knew(tuned):
    verdicts = tuned.check(["你这个溅&人", "加微信领彩金，线上赌场", "Du Arschl0ch", "谢谢分享"])
    assert [verdict.label for verdict in verdicts] == ["abuse", "spam", "abuse", None]


def test_a_tuned_model_can_be_tuned_again_and_the_other_language_stays(tuned, tmp_path):
    flags = ["--run-dir", str(tmp_path / "run"), "--model-repo", str(tuned.repository.path)]
    assert main(["train", write(tmp_path / "more.csv", CHINESE[300:400]), "--epochs", "1", *flags]) == 0
    assert main(["export", *flags]) == 0
    again = Moderator(tuned.repository.path)
    assert again.labels == tuned.labels and again.repository.ensemble("zh") != tuned.repository.ensemble("zh")
    assert again.repository.ensemble("en") == tuned.repository.ensemble("en")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (CHINESE[:20], "too few rows"),
        ([row for row in CHINESE if row[0] == "clean"], "both harmful and clean"),
        ([*CHINESE[:100], ("spoiler", "结局是他死了")], "new label 'spoiler' needs 10 rows"),
        ([*CHINESE[:100], *ENGLISH[::4], ("spam", "Buy cheap followers now")], "in de and en, the new label 'spam'"),
    ],
)
def test_a_file_that_cannot_teach_is_refused_with_the_cause(tmp_path, capfd, rows, cause):
    assert main(["train", write(tmp_path / "own.csv", rows), "--run-dir", str(tmp_path / "run")]) == 1
    assert cause in capfd.readouterr().err and not (tmp_path / "run").exists()  # before any training
