"""`textshield reproduce`."""

import argparse
from pathlib import Path
from typing import Any

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.settings import Settings

SETTINGS = ("model_repo", "threads", "data_dir")
RECIPES = ("paper-abuse", "paper-porn")
FOLDERS = {"textshield": "runs/paper", "english": "runs/english", "german": "runs/german"}
CHINESE_SIZES = {"rows": 300, "pair_rows": 100, "attack_rows": 50, "bert_attack_rows": 20}
CHINESE_ONLY = ("recipe", "bert", "pair_rows", "bert_attack_rows")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run again, it goes on from where it stopped, and measures only the models that have changed."
    add = parser.add_argument
    add(
        "--paper",
        choices=FOLDERS,
        default="textshield",
        help="textshield: its Chinese experiments (the default); english: its Table 10; german: the attacks on GBERT",
    )
    add("--folder", type=Path, help=f"for models and results (default: {', '.join(FOLDERS.values())})")
    add("--page", type=Path, metavar="FILE", help="the Markdown page to write or refresh (default: FOLDER/paper.md)")
    add("--rows", type=int, metavar="N", help="most test rows (default: 300 of each class; english, german: all)")
    add("--attack-rows", type=int, metavar="N", help="most rows to attack (default: 50; english: 150; german: 30)")
    add = parser.add_argument_group("the Chinese experiments").add_argument
    add("--recipe", action="append", help=f"a task's recipe; may be repeated (default: {' and '.join(RECIPES)})")
    add("--bert", type=Path, metavar="FOLDER", help="a fine-tuned BERT to compare: RUN_DIR/teacher")
    add("--pair-rows", type=int, metavar="N", help="most rows to disguise and correct (default: 100)")
    add("--bert-attack-rows", type=int, metavar="N", help="most rows to attack BERT with (default: 20)")


def run(settings: Settings, args: argparse.Namespace) -> None:
    limits = {name: getattr(args, name) for name in CHINESE_SIZES if getattr(args, name) is not None}
    if min(limits.values(), default=1) < 1:
        raise InputError("a sample needs at least one row")
    for name in CHINESE_ONLY if args.paper != "textshield" else ():
        if getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} does not apply to --paper {args.paper}")
    args.folder = args.folder or Path(FOLDERS[args.paper])
    args.page = args.page or args.folder / "paper.md"
    {"textshield": _chinese, "english": _english, "german": _german}[args.paper](settings, args, limits)
    print(f"The results are in {args.page}")


def _english(settings: Settings, args: argparse.Namespace, limits: dict[str, Any]) -> None:
    from ..training.attack import language_models
    from ..training.english import page
    from ..training.materials import Materials
    from ..training.metrics import SemanticSimilarity

    data, neighbours = Materials(settings.data_dir).data, language_models.neighbours("en")
    page.SECTION.write(args.page, page.blocks(page.Plan(**limits), data, args.folder, neighbours, SemanticSimilarity()))


def _german(settings: Settings, args: argparse.Namespace, limits: dict[str, Any]) -> None:
    from ..training.german import page, plan, study
    from ..training.materials import Materials
    from ..training.metrics import SemanticSimilarity

    data = Materials(settings.data_dir).data
    bench = study.Workbench(plan.Plan(**limits), data, args.folder, SemanticSimilarity(), settings.threads)
    page.SECTION.write(args.page, page.blocks(bench))


def _chinese(settings: Settings, args: argparse.Namespace, limits: dict[str, Any]) -> None:
    if args.bert and not (args.bert / "config.json").exists():
        raise InputError(f"{args.bert} holds no Hugging Face model")
    from ..training.materials import Materials
    from ..training.metrics import SemanticSimilarity
    from ..training.paper import experiments, page
    from ..training.paper.lineup import Lineup
    from ..training.paper.measures import Measures
    from ..training.paper.samples import Sizes
    from ..training.recipe import Recipe

    page.SECTION.surroundings(args.page)  # a page that cannot take the results should stop the run now
    recipes = [Recipe.load(name) for name in args.recipe or RECIPES]
    materials, sizes = Materials(settings.data_dir), Sizes(**CHINESE_SIZES | limits)
    lineups = [Lineup(recipe, materials, args.folder, settings.threads) for recipe in recipes]
    if len({lineup.task for lineup in lineups}) < len(lineups):
        raise InputError("give one recipe for each task")
    shipped = Moderator(settings.model_repo, threads=settings.threads)
    peers = [experiments.ngram_peer(materials, sizes)]
    if args.bert:
        peers.append(experiments.bert_peer(args.bert, sizes, settings.threads))
    measures = Measures(materials, args.folder / "results", SemanticSimilarity())
    page.write(experiments.run(lineups, peers, shipped, measures, sizes), args.page)
    for lineup in lineups:
        print(f"TextCNN + IMF + NMT for {lineup.task}: --model-repo {lineup.best}")
