"""`textshield train`."""

import argparse

from ..schemas.settings import Settings

SETTINGS = ("data_dir", "run_dir")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", default="zh", help="a TOML file, or the name of a shipped recipe (default: zh)")


def run(settings: Settings, args: argparse.Namespace) -> None:
    from ..training.materials import Materials
    from ..training.pipeline import train
    from ..training.recipe import Recipe

    recipe = Recipe.load(args.recipe)
    trained = train(recipe, Materials(settings.data_dir, recipe.without), settings.run_dir)
    for label, thresholds in trained.summary.thresholds.items():
        print(f"{label}: review from {thresholds.review}, block from {thresholds.block}")
    print(f"To serve it: textshield export --run-dir {settings.run_dir} --model-repo FOLDER")
