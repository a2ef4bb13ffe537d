"""`textshield train`."""

import argparse
import shutil
from pathlib import Path

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.settings import Settings
from .comment_file import FILE_SETTINGS, add_file_arguments, read_labelled

SETTINGS = ("model_repo", "data_dir", "run_dir", *FILE_SETTINGS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="your labelled comments, to fine-tune --model-repo on")
    add("--epochs", type=float, metavar="N", help="passes over FILE (default: 8)")
    add("--recipe", help="without FILE: a TOML file, or a shipped recipe, to train on the public data (default: zh)")
    add_file_arguments(parser, labelled=True)


def _from_recipe(settings: Settings, name: str) -> None:
    from ..training.materials import Materials
    from ..training.pipeline import train, train_words
    from ..training.recipe import Recipe, load_recipe

    recipe = load_recipe(name)
    materials = Materials(settings.data_dir, recipe.without)
    if isinstance(recipe, Recipe):
        trained = train(recipe, materials, settings.run_dir)
    else:
        trained = train_words(recipe, materials.data, settings.run_dir)
    for label, thresholds in trained.summary.thresholds.items():
        print(f"{label}: review from {thresholds.review}, block from {thresholds.block}")


def _from_file(settings: Settings, args: argparse.Namespace) -> None:
    if (settings.run_dir / "recipe.json").exists():
        raise InputError(f"{settings.run_dir} holds the run of a recipe: give another --run-dir")
    moderator = Moderator(settings.model_repo)
    own = read_labelled(args.file, settings, args, moderator.labels)
    from ..training.trained import TUNED, Trained
    from ..training.tuning import FEWEST_ROWS, Tuning, held_out_figures, new_labels, tune

    groups: dict[str | None, list[int]] = {}  # by the first language of the model that reads them
    for i, lang in enumerate(moderator.languages_of(own.texts, own.langs)):
        reader = moderator.readers.get(lang)
        groups.setdefault(reader.ensemble.languages[0] if reader else None, []).append(i)
    if foreign := groups.pop(None, []):
        first = own.lines[foreign[0]]
        print(f"{len(foreign):,} rows are left out, as no model reads their language; the first is on line {first}.")
    for lang in [lang for lang, rows in groups.items() if len(rows) < FEWEST_ROWS]:
        name = moderator.repository.ensemble(lang).name
        print(f"{len(groups.pop(lang))} rows are left out: {name} reads them, and needs {FEWEST_ROWS} to learn from.")
    if not groups:
        raise InputError(f"{args.file} has too few rows: a model needs {FEWEST_ROWS} in its languages")

    tuning, results = Tuning(args.epochs) if args.epochs else Tuning(), {}
    bases = {lang: Trained.from_repository(moderator.repository, lang) for lang in groups}
    for lang, rows in groups.items():  # a refusal must not come after another model's training
        new_labels(bases[lang], own.select(rows))
    for lang, rows in groups.items():
        base = bases[lang]
        results[lang] = tuned = tune(base, own.select(rows), settings.run_dir, tuning)
        print(f"{' and '.join(base.summary.recipe.languages)}: {len(rows):,} rows, a tenth of them held out")
        for label, count, before, after in held_out_figures(base, tuned, own.select(rows)):
            was = "new" if before is None else f"{before:.3f} before"
            print(f"  {label}: macro-F1 {after:.3f} ({was}) on {count:,} held-out rows")
    for earlier in settings.run_dir.glob(f"{TUNED}*/"):
        shutil.rmtree(earlier)
    for lang, tuned in results.items():
        tuned.save(settings.run_dir / f"{TUNED}{lang}")


def run(settings: Settings, args: argparse.Namespace) -> None:
    if args.file and args.recipe:
        raise InputError("give FILE or --recipe, not both")
    if args.epochs is not None and not (args.file and 0 < args.epochs <= 100):
        raise InputError("--epochs goes with FILE, and is above 0 and at most 100")
    if args.file:
        _from_file(settings, args)
    else:
        _from_recipe(settings, args.recipe or "zh")
    print(f"To serve it: textshield export --run-dir {settings.run_dir} --model-repo {settings.model_repo or 'FOLDER'}")
