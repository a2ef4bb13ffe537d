"""`textshield evaluate` without a file: the public benchmark."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("without FILE", "The public benchmark.").add_argument
    add("--split", choices=("dev", "test"), default="test", help="tune on dev only (default: test)")
    add("--sample", type=int, default=2000, help="rows for each synthetic disguise (default: 2000)")
    add("--bert", type=Path, metavar="FOLDER", help="a fine-tuned BERT to compare: RUN_DIR/teacher")
    add("--bert-sample", type=int, default=80, help="BERT's; 8 times that of ToxiCloakCN (default: 80)")


def run(settings: Settings, args: argparse.Namespace) -> None:
    from ..training.evaluation import Evaluation
    from ..training.materials import Materials
    from ..training.peers import Int8Bert, quantise_bert, remembering

    if min(args.sample, args.bert_sample) < 1:
        raise InputError("a sample needs at least one row")
    if args.bert and not (args.bert / "config.json").exists():
        raise InputError(f"{args.bert} holds no Hugging Face model")
    moderator = Moderator.from_settings(settings)
    materials = Materials(settings.data_dir)
    figures, bert = list(Evaluation(materials, args.split, args.sample).of_moderator(moderator)), []
    if args.bert:
        quantise_bert(args.bert, args.bert)
        scores = remembering(Int8Bert(args.bert, settings.threads).scores, args.bert / "int8.scores.npz")
        bert = list(Evaluation(materials, args.split, args.bert_sample, 8 * args.bert_sample).of_scores(scores))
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
