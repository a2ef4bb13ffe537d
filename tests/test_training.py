import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from textshield.cli import main
from textshield.models import Moderator
from textshield.models.repository import SHIPPED
from textshield.schemas.errors import InputError
from textshield.training import loop, seed_data
from textshield.training.corpora import LABELS
from textshield.training.recipe import FOLDER, Recipe, load_recipe
from textshield.training.trained import Summary
from tiny_data import tiny_data  # noqa: F401

RECIPE = """
format_version = 1
name = "tiny"
alphabet = { glyph_steps = 3, rare_planes = false }
corrector = { kind = "one-pass", steps = 20, batch_characters = 600, shares = { cold = 1, seeds = 1 } }

[classifier]
kind = "fusion"
pretraining_steps = 3
hardening_steps = 3
steps = 80
batch_rows = 48
shares = { cold = 3, chineseharm = 1, seeds = 1, terms = 1, news = 1 }
"""
SAMPLE = [seed_data.as_written(text) for _, text in seed_data.comments()[::15]]
SAMPLE += ["Du bist ein Id1ot", "schönes Wetter heute", "what a d u m b idea", "see you at the station"]


def scores(repository, texts=SAMPLE):
    return np.array([[v.scores.get(label, 0) for label in LABELS] for v in Moderator(repository).check(texts)])


@pytest.fixture(scope="module")
def folder(tiny_data, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("training")
    (folder / "tiny.toml").write_text(RECIPE)
    run = ["--run-dir", str(folder / "run")]
    assert main(["train", "--recipe", str(folder / "tiny.toml"), "--data-dir", str(tiny_data), *run]) == 0
    assert main(["export", "--model-repo", str(folder / "models"), *run]) == 0
    return folder


def test_a_trained_and_exported_model_has_learnt_something(folder):
    labels, texts = zip(*seed_data.comments()[:400], strict=True)
    abuse, abusive = scores(folder / "models", map(seed_data.plain, texts))[:, 0], np.array(labels) == "abuse"
    assert abuse[abusive].mean() > abuse[~abusive].mean() + 0.1


def test_export_adds_a_version_that_can_be_rolled_back(folder, tmp_path):
    models, shipped = shutil.copytree(SHIPPED, tmp_path / "models"), Moderator().model
    assert main(["export", "--run-dir", str(folder / "run"), "--model-repo", str(models)]) == 0
    assert Moderator(models).model == Moderator(folder / "models").model != shipped
    assert main(["export", "--model-repo", str(models), "--activate", shipped]) == 0
    assert Moderator(models).model == shipped


def test_an_interrupted_export_leaves_the_old_version_serving(folder, tmp_path, monkeypatch):
    models, rename = shutil.copytree(SHIPPED, tmp_path / "models"), Path.rename

    def rename_only_the_corrector(path, target):
        if not path.name.endswith("corrector"):
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_only_the_corrector)
    assert main(["export", "--run-dir", str(folder / "run"), "--model-repo", str(models)]) == 130
    assert np.array_equal(scores(models), scores(None))
    assert all((model / "config.pbtxt").exists() for model in models.iterdir() if model.is_dir())


def test_the_float_variant_of_the_shipped_model_agrees_with_it_and_batches(tmp_path):
    assert main(["export", "--gpu-only", "--gpu-repo", str(tmp_path / "gpu")]) == 0
    difference = np.abs(scores(tmp_path / "gpu") - scores(None))
    assert 0 < difference.mean() < 0.01
    assert "dynamic_batching" in next(tmp_path.glob("gpu/*-classifier/config.pbtxt")).read_text()


def test_evaluate_reports_every_measure(tiny_data, capfd):  # noqa: F811
    assert main(["evaluate", "--data-dir", str(tiny_data), "--json"]) == 0
    figures = {figure["name"]: figure for figure in json.loads(capfd.readouterr().out)["figures"]}
    assert figures["COLD, macro-F1"]["rows"] == 60
    assert figures["COLD, macro-F1"]["value"] > 0.8  # the miniature sets are seed comments, which the model knows
    assert figures["WER removed, the paper's bugs"]["value"] > 0.5


def test_a_run_folder_refuses_another_recipe(folder, tiny_data, capfd):  # noqa: F811
    assert main(["train", "--data-dir", str(tiny_data), "--run-dir", str(folder / "run")]) == 1
    assert "different recipe" in capfd.readouterr().err


def test_interrupted_training_ends_where_unbroken_training_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def train(name, stop=None):
        torch.manual_seed(0)
        model, steps = torch.nn.Linear(32, 32), []

        def loss(step):
            if step == stop:
                raise KeyboardInterrupt
            steps.append(step)
            return (model(torch.full((1, 32), step / 10)).float() - 1).square().mean()

        loop.fit(model, loss, 10, 0.01, tmp_path / name, muon=True)
        return model.weight, steps

    with pytest.raises(KeyboardInterrupt):
        train("broken", stop=6)
    resumed, steps = train("broken")
    assert steps == [6, 7, 8, 9]
    assert torch.equal(resumed, train("whole")[0])


@pytest.mark.parametrize("name", ["zh", "de-en"])
def test_the_shipped_models_were_trained_with_the_committed_recipes(name):
    summary = Summary.model_validate_json(next(SHIPPED.glob(f"{name}-*/1/training.json")).read_bytes())
    assert summary.recipe == load_recipe(name)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.toml")), ids=lambda file: file.stem)
def test_every_shipped_recipe_loads_under_its_own_name(file):
    assert load_recipe(file.stem) == load_recipe(file)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('extends = "zh"\n[classifier]\nstepz = 3', "stepz"),
        ('extends = "zh"\n[classifier]\nshares = { colt = 1 }', "colt"),
        ('extends = "nothing"', "no recipe nothing"),
        ("name = ", "line 1|end of document"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, content, cause):
    (tmp_path / "recipe.toml").write_text(content)
    with pytest.raises(InputError, match=cause):
        Recipe.load(tmp_path / "recipe.toml")
