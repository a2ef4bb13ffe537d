import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from textshield.cli import main
from textshield.training import metrics
from textshield.training.attack import language_models
from textshield.training.english import models, page
from textshield.training.english.lexicon import Lexicon, sentences
from textshield.training.paper.markdown import END
from tiny_papers import paper_data  # noqa: F401

PLAN = page.Plan(models.ClassifierPlan(16, 16, 0.01), models.NmtPlan(80, 16, 0.01, 16, 0.6), attack_rows=6)


@pytest.fixture(scope="module")
def rows(paper_data):  # noqa: F811
    return sentences(paper_data, "train")


@pytest.fixture(scope="module")
def lexicon(rows):
    return Lexicon(text for text, _ in rows)


@pytest.fixture(scope="module")
def folder(paper_data, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("english")
    (folder / "paper.md").write_text(f"Chinese results\n{END}\n{page.SECTION.start}\nstale\n{END}\nAfter\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "SemanticSimilarity", lambda: lambda texts, _: np.ones(len(texts)))
        patch.setattr(language_models, "neighbours", lambda lang: lambda word: [])
        patch.setattr(page, "Plan", partial(replace, PLAN))
        assert main(["reproduce", "--paper", "english", "--folder", str(folder), "--data-dir", str(paper_data)]) == 0
    return folder


def test_table_10_has_its_six_rows_beside_the_papers_and_keeps_the_rest_of_the_page(folder):
    text = (folder / "paper.md").read_text()
    assert re.findall(r"\n\| ([\w +]+) \| [\d.]+ \(.*?\) · \*", text) == list(page.MODELS)
    assert re.search(r"\| BiLSTM \+ IMF \+ NMT \|.*\*0\.763\*.*\*0\.285\*.*\*1\.26\*.*\*36\.1\*", text)
    assert (text.startswith(f"Chinese results\n{END}"), text.endswith("After\n"), "stale" in text) == (
        True,
        True,
        False,
    )


def test_the_corrector_undoes_each_misspelling_and_copies_the_rest(folder, rows, lexicon):
    correct = models.train_corrector(rows, lexicon, PLAN.nmt, next(folder.glob("nmt-*.pt")))
    written = [f"the film is {word}" for word in ("terrible", "ter rible", "terible", "terirble", "terr1ble")]
    assert correct([*written, ""]) == [written[0]] * 5 + [""]


def test_the_glyphs_tell_unknown_words_apart_and_batch_mates_change_nothing(folder, rows, lexicon):
    def classifier(fusion):
        checkpoint = next(folder.glob(f"bilstm-{fusion}-*.pt"))
        return models.train_classifier(rows, lexicon, ("bilstm", fusion), PLAN.classifier, checkpoint)

    texts = ["the film is terr1ble", "the film is w0nderful"]
    assert [len(set(np.round(classifier(fusion)(texts), 5))) for fusion in ("none", "emf", "imf")] == [1, 2, 2]
    assert classifier("imf")([*texts, "a film " * 20])[:2] == pytest.approx(classifier("imf")(texts), abs=1e-5)
