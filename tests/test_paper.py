import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from textshield.cli import main
from textshield.models import Moderator
from textshield.schemas.settings import Settings
from textshield.training import alphabet, metrics, pipeline, seed_data
from textshield.training.confusions import Confusions
from textshield.training.materials import Materials
from textshield.training.paper import markdown, measures, page, real_bugs
from textshield.training.paper.lineup import Lineup
from textshield.training.recipe import Recipe
from textshield.workers.local_triton import LocalTriton
from tiny_data import tiny_data  # noqa: F401

RECIPE = """
extends = "paper-abuse"
name = "tiny"
dev_rows = 120
alphabet = { characters = 1500, glyph_steps = 2, rare_planes = false }
corrector = { steps = 24, batch_rows = 8, learning_rate = 0.01, shape = { width = 16, written = 200 } }
"""
CLASSIFIER = "classifier = { steps = 16, batch_rows = 16%s }"
SAMPLE = [seed_data.as_written(text) for _, text in seed_data.comments()[::200]] + ["", "\u200b", "你这个sha bi，" * 30]


@pytest.fixture(scope="module", autouse=True)
def small_and_offline():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alphabet, "DRAWN", (range(0x21, 0x7F), range(0x4E00, 0x5200)))
        patch.setattr(metrics, "SemanticSimilarity", lambda: lambda *sides: np.array([*map(metrics.jaccard, *sides)]))
        yield


def reproduce(folder, data, *flags):
    sizes = ["--rows", "20", "--pair-rows", "6", "--attack-rows", "4"]
    places = ["--folder", folder, "--recipe", folder / "tiny.toml", "--data-dir", data]
    return main(["reproduce", *sizes, *map(str, [*places, *flags])])


@pytest.fixture(scope="module")
def folder(small_and_offline, tiny_data, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("paper")
    (folder / "tiny.toml").write_text(RECIPE + CLASSIFIER % "")
    assert reproduce(folder, tiny_data) == 0
    return folder


@pytest.fixture(scope="module")
def lineup(folder, tiny_data):  # noqa: F811
    return Lineup(Recipe.load(folder / "tiny.toml"), Materials(tiny_data), folder, 1)


@pytest.fixture(scope="module")
def exported(folder, tiny_data):  # noqa: F811
    """BiLSTM + EMF + NMT, through the ordinary commands."""
    (recipe := folder / "lstm.toml").write_text(RECIPE + CLASSIFIER % ', backbone = "bilstm", fusion = "emf"')
    run = ["--run-dir", str(shutil.copytree(folder / "shared", folder / "run"))]
    assert main(["train", "--recipe", str(recipe), "--data-dir", str(tiny_data), *run]) == 0
    assert main(["export", "--model-repo", str(folder / "models"), *run]) == 0
    return folder / "models"


def assert_agree(verdicts, expected):
    assert [(v.corrected, v.edits) for v in verdicts] == [(v.corrected, v.edits) for v in expected]
    assert [v.scores["abuse"] for v in verdicts] == pytest.approx([v.scores["abuse"] for v in expected], abs=2e-4)


def test_all_twelve_combinations_serve_and_ignore_batch_mates(lineup):
    members, scores = lineup.members(), set()
    for member in members:
        verdicts = member.moderator.check(SAMPLE)
        assert_agree(verdicts[::4], [member.moderator.check([text])[0] for text in SAMPLE[::4]])
        assert any(verdict.edits for verdict in verdicts) == member.name.endswith("NMT")
        scores.add(tuple(verdict.scores["abuse"] for verdict in verdicts))
    assert len(scores) == len({member.name for member in members}) == 12


def test_the_shared_corrector_answers_as_the_exported_ensemble_does(lineup):
    (member,) = (member for member in lineup.members() if member.name == "TextCNN + IMF + NMT")
    for texts in (SAMPLE[:9], SAMPLE):
        assert_agree(member.moderator.check(texts), Moderator(lineup.best).check(texts))


def test_a_recipe_that_names_the_nmt_is_served_with_it(exported, capfd):
    assert main(["check", "--model-repo", str(exported), "--json", *SAMPLE[:20]]) == 0
    verdicts = [json.loads(line) for line in capfd.readouterr().out.splitlines() if line.startswith("{")]
    assert [list(verdict["scores"]) for verdict in verdicts] == [["abuse"]] * 20
    assert b"Loop" in next(exported.glob("tiny-*-corrector/1/model.onnx")).read_bytes()


def test_triton_serves_the_beam_search(real_triton, exported):
    with LocalTriton(Settings(model_repo=exported, grpc_port=0)) as triton:
        triton.wait_ready()
        assert_agree(Moderator(exported, triton=triton.address).check(SAMPLE), Moderator(exported).check(SAMPLE))


def test_the_page_has_every_table_and_figure_beside_the_papers(folder):
    text = (folder / "paper.md").read_text()
    assert re.findall(r"### Table (\d)", text) == list("2345678")
    assert re.search(r"\| TextCNN \+ IMF \+ NMT \|.* · \*0\.219\*", text)
    assert re.search(r"accuracy \(n = 40\).*\n.*\n\| TextCNN \| [\d.]+ \([\d.]+–[\d.]+\) · \*0\.88\*", text)
    images = re.findall(r"]\((figures/.*)\)", text)
    assert ["<svg" in (folder / image).read_text() for image in images] == [True] * 4


def test_a_second_run_measures_only_the_changed_model_and_keeps_the_prose(folder, exported, tiny_data, monkeypatch):  # noqa: F811
    attacks, attack = [], measures.attack
    monkeypatch.setattr(measures, "attack", lambda *args: attacks.append(args) or attack(*args))
    monkeypatch.delattr(pipeline, "train")
    (own := folder / "own.md").write_text(f"Before\n{page.SECTION.start}\nstale\n{markdown.END}\nAfter\n")
    assert reproduce(folder, tiny_data, "--page", own, "--model-repo", exported) == 0
    text = own.read_text()
    assert len(attacks) == 1
    assert (text[:7], text[-6:], "stale" in text) == ("Before\n", "After\n", False)
    old, new = (re.findall(r"\| (?:TextCNN|BiLSTM).*?\)", t) for t in ((folder / "paper.md").read_text(), text))
    assert old[:12] == new[:12]
    assert Moderator(exported).model in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--recipe", "zh"], 'corrector.kind = "nmt"'),
        (["--recipe", "paper-abuse"], "one recipe for each task"),
        (["--rows", "0"], "at least one row"),
        (["--bert", "nowhere"], "no Hugging Face model"),
        (["--page", __file__.replace("test_paper", "conftest")], "no place for the results"),
    ],
)
def test_bad_input_is_named_before_any_training(tmp_path, tiny_data, capfd, flags, cause):  # noqa: F811
    (tmp_path / "tiny.toml").write_text(RECIPE)
    assert reproduce(tmp_path, tiny_data, *flags) == 1
    assert cause in capfd.readouterr().err
    assert not (tmp_path / "shared").exists()


def test_real_bugs_are_sorted_by_kind_and_checked_one_by_one(tiny_data):  # noqa: F811
    written, plain = "快来领&取火乍弹看se情的裸體还有赌傅网占", "快来领取炸弹看色情的裸体还有赌博网站"
    tables = [Confusions.load(tiny_data, Counter(plain), unseen=unseen) for unseen in (False, True)]
    bugs = list(real_bugs.find(written, plain, tables))
    assert [bug.kind for bug in bugs] == ["Sim2Trad", "Insert", "Split", "PyConvert", "GlyphSim", "PhoneticSim"]
    corrected = "快来领&取炸弹看色情的裸体还有赌博网占"
    assert [real_bugs.undone(bug, corrected, plain) for bug in bugs] == [True, False, True, True, True, False]
