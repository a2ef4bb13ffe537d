"""`textshield evaluate` without a file: the public benchmark."""

import argparse
import json
from dataclasses import asdict

from rich.console import Console
from rich.table import Column, Table

from ..models import Moderator
from ..models.language import CHINESE, primary
from ..schemas.errors import InputError
from ..schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("without FILE", "The public benchmark, by --lang (default: zh).").add_argument
    add("--split", choices=("dev", "test"), default="test", help="tune on dev only (default: test)")
    add("--sample", type=int, default=2000, help="rows for each synthetic disguise (default: 2000)")
    add("--bert", metavar="NAME|FOLDER", help="a BERT classifier to compare, such as RUN_DIR/teacher")
    add("--bert-sample", type=int, default=80, help="BERT's; 8 times that of a whole set (default: 80)")


def run(settings: Settings, args: argparse.Namespace) -> None:
    from ..training import evaluation
    from ..training.latin import evaluation as latin
    from ..training.materials import Materials
    from ..training.peers import cached_bert, remembering

    lang = primary(args.lang or CHINESE)
    if lang not in (CHINESE, *latin.SETS):
        raise InputError(f"there is no public benchmark for {lang!r}; give zh, de or en")
    if min(args.sample, args.bert_sample) < 1:
        raise InputError("a sample needs at least one row")
    moderator, materials = Moderator.from_settings(settings), Materials(settings.data_dir)

    def measures(sample: int, most_rows: int | None = None) -> evaluation.Evaluation | latin.Evaluation:
        if lang == CHINESE:
            return evaluation.Evaluation(materials, args.split, sample, most_rows)
        return latin.Evaluation(materials.data, lang, args.split, sample, most_rows)

    peer = args.bert and cached_bert(args.bert, settings.cache_dir, settings.threads)
    figures, bert = list(measures(args.sample).of_moderator(moderator)), []
    if peer:
        scores = remembering(peer.scores, peer.folder / "int8.scores.npz")
        bert = list(measures(args.bert_sample, 8 * args.bert_sample).of_scores(scores))
    if args.json:
        lists = {"figures": [*map(asdict, figures)], "bert": [*map(asdict, bert)]}
        print(json.dumps({"model": moderator.model, "split": args.split, **lists}))
        return
    headings = (moderator.model, "rows", *(("BERT", "rows") if bert else ()))
    table = Table(f"{args.split} split", *(Column(heading, justify="right") for heading in headings), box=None)
    for figure in figures:
        shown = [figure, *(peer for peer in bert if peer.name == figure.name)]
        table.add_row(figure.name, *(cell for one in shown for cell in (f"{one.value:.4f}", f"{one.rows:,}")))
    Console(width=100).print(table)
