import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from textshield.cli import main
from textshield.training import metrics, teacher
from textshield.training.attack import Rules
from textshield.training.german import plan, speller, study
from textshield.training.teacher import TeacherRecipe
from tiny_papers import FILLERS, KIND, RUDE, paper_data, write_bert  # noqa: F401


def alike(texts, others):
    return np.ones(len(texts))


@pytest.fixture(scope="module")
def bench(paper_data, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("german")
    recipe = TeacherRecipe(str(write_bert(folder / "base")), False, 0, 0.005, 8)
    sizes = {"abstain_rows": 150, "encoder_steps": 60, "vocabulary_words": 300, "attack_rows": 6, "attribution_rows": 3}
    small = plan.Plan(recipe, {"hasoc": (400, 400)}, replace(recipe, batch_rows=2), rules=Rules(max_tries=4), **sizes)
    return study.Workbench(small, paper_data, folder, alike, 1)


@pytest.fixture(scope="module")
def reproduce(bench):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "SemanticSimilarity", lambda: alike)
        patch.setattr(plan, "Plan", partial(replace, bench.plan))
        places = ["--folder", str(bench.folder), "--data-dir", str(bench.data)]
        yield lambda *flags: main(["reproduce", "--paper", "german", *places, *map(str, flags)])


@pytest.fixture(scope="module")
def page(bench, reproduce):
    assert reproduce() == 0
    return (bench.folder / "paper.md").read_text()


def test_the_page_has_every_table_and_figure_beside_the_papers(page):
    assert re.findall(r"### (?:Table|Figures?) ([\d to]+):", page) == ["2", "3", "4", "1", "3 to 6", "7"]
    assert re.search(r"\| HASOC 2019, undefended \| 1\.000 \([\d.]+–1\.000\) · \*0\.84\*", page)
    assert re.search(r"\| HASOC 2019, character level \|.* · \*0\.731\*", page)
    assert "Rerun against the defended model" in page


def test_the_abstaining_model_abstains_on_attacked_text_and_not_on_clean(page, bench):
    hasoc = study.Study("hasoc", bench)
    won, model = hasoc.successes(), hasoc.abstaining
    assert model.bert.labels == ["other", "abuse", "abstain"]
    assert set(model.answers([attempt.text for attempt in won])) == {2}
    assert 2 not in model.answers([attempt.original for attempt in won])
    assert not any(attempt.success for attempt in hasoc.replayed(model))


def test_a_second_run_trains_and_attacks_nothing(page, bench, reproduce, monkeypatch):
    for module, name in ((teacher, "fit"), (study, "attack"), (study, "transfer")):
        monkeypatch.delattr(module, name)
    assert reproduce("--page", bench.folder / "again.md") == 0
    assert (bench.folder / "again.md").read_text() == page


def test_the_speller_restores_near_words_and_leaves_known_and_far_ones(bench):
    corrector = speller.Speller(bench.encoder, [*RUDE, *KIND, *FILLERS, "schön"])
    written = "Du VERSAGGER, wirklch ein Dumkopf! xyzzyq 12 你好 schon"
    assert corrector.correct([written, ""]) == ["Du VERSAGER, wirklich ein Dummkopf! xyzzyq 12 你好 schon", ""]


def test_a_valid_word_is_damaged_only_where_the_vocabulary_lacks_it(bench):
    small, full = (speller.Speller(bench.encoder, words) for words in (["nachbar"], ["nachbar", "nachbarn"]))
    assert (small.correct(["Nachbarn"]), full.correct(["Nachbarn"])) == (["Nachbar"], ["Nachbarn"])
    assert full.nearest(["nachbarn"], unseen=True) == ["nachbar"]


def test_macro_f1_counts_an_abstention_as_a_miss():
    assert metrics.macro_f1([0, 0, 1, 1], [0, 2, 1, 0]).value == pytest.approx((2 / 4 + 2 / 3) / 2)


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--recipe", "zh"], "does not apply"), (["--page", __file__], "no place for the results")]
)
def test_bad_input_is_named(reproduce, capfd, flags, cause):
    assert reproduce(*flags) == 1
    assert cause in capfd.readouterr().err
