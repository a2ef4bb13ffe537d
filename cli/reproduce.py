"""`textshield reproduce`."""

import argparse
from pathlib import Path

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.settings import Settings

SETTINGS = ("model_repo", "threads", "data_dir")
RECIPES = ("paper-abuse", "paper-porn")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run again, it goes on from where it stopped, and measures only the models that have changed."
    add = parser.add_argument
    add("--folder", type=Path, default=Path("runs/paper"), help="for models and results (default: runs/paper)")
    add("--page", type=Path, metavar="FILE", help="the Markdown page to write or refresh (default: FOLDER/paper.md)")
    add("--recipe", action="append", help=f"a task's recipe; may be repeated (default: {' and '.join(RECIPES)})")
    add("--bert", type=Path, metavar="FOLDER", help="a fine-tuned BERT to compare: RUN_DIR/teacher")
    add("--rows", type=int, default=300, metavar="N", help="most rows of each class to detect (default: 300)")
    add("--pair-rows", type=int, default=100, metavar="N", help="most rows to disguise and correct (default: 100)")
    add("--attack-rows", type=int, default=50, metavar="N", help="most rows to attack (default: 50)")
    add("--bert-attack-rows", type=int, default=20, metavar="N", help="the same, for BERT (default: 20)")


def run(settings: Settings, args: argparse.Namespace) -> None:
    limits = (args.rows, args.pair_rows, args.attack_rows, args.bert_attack_rows)
    if min(limits) < 1:
        raise InputError("a sample needs at least one row")
    if args.bert and not (args.bert / "config.json").exists():
        raise InputError(f"{args.bert} holds no Hugging Face model")
    from ..training.materials import Materials
    from ..training.metrics import SemanticSimilarity
    from ..training.paper import experiments, page
    from ..training.paper.lineup import Lineup
    from ..training.paper.measures import Measures
    from ..training.paper.samples import Sizes
    from ..training.recipe import Recipe

    target = args.page or args.folder / "paper.md"
    page.surroundings(target)  # a page that cannot take the results should stop the run now
    recipes = [Recipe.load(name) for name in args.recipe or RECIPES]
    materials, sizes = Materials(settings.data_dir), Sizes(*limits)
    lineups = [Lineup(recipe, materials, args.folder, settings.threads) for recipe in recipes]
    if len({lineup.task for lineup in lineups}) < len(lineups):
        raise InputError("give one recipe for each task")
    shipped = Moderator(settings.model_repo, threads=settings.threads)
    peers = [experiments.ngram_peer(materials, sizes)]
    if args.bert:
        peers.append(experiments.bert_peer(args.bert, sizes, settings.threads))
    measures = Measures(materials, args.folder / "results", SemanticSimilarity())
    page.write(experiments.run(lineups, peers, shipped, measures, sizes), target)
    for lineup in lineups:
        print(f"TextCNN + IMF + NMT for {lineup.task}: --model-repo {lineup.best}")
    print(f"The tables and figures are in {target}")
