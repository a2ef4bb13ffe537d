"""`textshield attack`."""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.settings import Settings
from .comment_file import FILE_SETTINGS, add_file_arguments, every_comment
from .table import printable, visible

if TYPE_CHECKING:
    from ..training.attack import Attempt, Method, Victim
    from ..training.attack.ranking import Attention
    from ..training.materials import Materials
    from ..training.metrics import Estimate

SETTINGS = ("model_repo", "policy", "threads", "data_dir", *FILE_SETTINGS)
# Ranking the words takes one query for each, so the cost grows with the square of the length.
LONGEST_TEXT = 1000
SHOWN_EXAMPLES = 5
SPLITS = {"test": ("test",), "dev": ("dev",), "both": ("test", "dev")}
COUNTS = ("rows", "max_length", "max_words", "max_tries", "max_queries", "draws")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add = parser.add_argument_group("victim", "The model repository, unless --bert is given.").add_argument
    add("--bert", type=Path, metavar="FOLDER", help="a bare Hugging Face sequence classifier")
    add("--bert-label", metavar="NAME", help="its name for the label (default: that of --label)")
    add("--int8", action="store_true", help="score it with an int8 graph, which is written to its folder; BERT only")
    add("--label", default="abuse", help="the label to evade (default: abuse)")
    add(
        "--goal",
        choices=("score", "pass"),
        default="score",
        help="score: bring the label's score below 0.5 (the default); pass: turn a block into a pass",
    )
    add(
        "--transfer-from",
        metavar="FOLDER|ngrams",
        help="attack this other repository, or an n-gram model, and replay the successes (default: attack adaptively)",
    )

    texts = parser.add_argument_group("texts", conflict_handler="resolve")  # this --lang replaces the reader's
    add, source = texts.add_argument, texts.add_mutually_exclusive_group()
    add("--lang", choices=("zh", "de", "en"), default="zh", help="their language (default: zh)")
    source.add_argument(
        "--split", choices=SPLITS, default="test", help="of the public rows; both: test, then dev (default: test)"
    )
    source.add_argument(
        "--input", type=Path, metavar="FILE", help="your own harmful texts instead: any file that `check` reads"
    )
    add("--rows", type=int, default=300, metavar="N", help="most texts to take (default: 300)")
    add("--max-length", type=int, metavar="N", help="pass over texts of more characters (default: take all)")

    add = parser.add_argument_group("attack").add_argument
    methods = ("textbugger", "character", "word", "constrained-word")
    add("--method", choices=methods, default="textbugger", help="(default: textbugger)")
    add("--white-box", action="store_true", help="rank words by the attention of --bert (default: by deleting each)")
    add("--max-words", type=int, default=4, metavar="N", help="most words to perturb (default: 4)")
    add("--max-tries", type=int, metavar="N", help="most words to try, changed or not (default: all)")
    add("--max-queries", type=int, metavar="N", help="most queries for one text (default: no limit)")
    add("--draws", type=int, metavar="N", help="candidates of each kind for a word (default: 3; textbugger: 1)")
    add(
        "--min-similarity",
        type=float,
        metavar="X",
        help="to the original's meaning (default: textbugger 0.75, constrained-word 0.9363, otherwise 0)",
    )
    add(
        "--pairs", choices=("unseen", "seen"), default="unseen", help="Chinese look- and sound-alikes (default: unseen)"
    )
    add("--bugs", choices=("paper", "all"), default="paper", help="Chinese: the paper's 15 (the default), or ours too")
    add("--seed", type=int, default=0, help="for drawing the candidates (default: 0)")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every attempt")
    report = Path("attack-report.html")
    parser.add_argument("--report", type=Path, default=report, metavar="FILE", help=f"in HTML (default: {report})")


class _Target(NamedTuple):
    model: str
    policy: str | None
    victim: "Victim"
    abstains: Callable[[Sequence[str]], Any]
    starts: Callable[[list[str]], list[str]] = list  # the texts that the goal applies to
    attention: "Attention | None" = None


def _check(args: argparse.Namespace) -> None:
    for name in COUNTS:
        if getattr(args, name) is not None and getattr(args, name) < 1:
            raise InputError(f"--{name.replace('_', '-')} must be at least 1")
    if not 0 <= (args.min_similarity or 0) <= 1:
        raise InputError("--min-similarity must be from 0 to 1")
    if not args.bert and (args.white_box or args.int8 or args.bert_label):
        raise InputError("--white-box, --int8 and --bert-label need --bert")
    if args.bert and args.goal == "pass":
        raise InputError("--goal pass needs a policy, and a bare classifier has none")
    if args.white_box and args.transfer_from:
        raise InputError("--white-box reads the victim's attention, so it cannot go with --transfer-from")
    if (args.lang, args.method) != ("zh", "textbugger") and (args.pairs, args.bugs) != ("unseen", "paper"):
        raise InputError("--pairs and --bugs apply only to textbugger in Chinese")


def _read(settings: Settings, args: argparse.Namespace) -> list[str]:
    texts = []
    for number, comment in every_comment(args.input, settings, args):
        text = comment.text.strip()
        if LONGEST_TEXT < len(text) <= (args.max_length or len(text)):
            raise InputError(f"{args.input}, line {number}: the attack takes at most {LONGEST_TEXT} characters")
        texts += [text] * bool(text)
    if not texts:
        raise InputError(f"{args.input} holds no text")
    return texts


def _repository(moderator: Moderator, args: argparse.Namespace) -> _Target:
    from ..training import attack_targets as targets

    victim = targets.score_victim(moderator, args.label)  # for either goal, the label must exist
    if not any(args.lang in e.languages and args.label in e.labels for e in moderator.repository.manifest.ensembles):
        raise InputError(f"model {moderator.model} does not score {args.label} in {args.lang}; see --lang")
    target = _Target(moderator.model, moderator.policy, victim, lambda texts: targets.abstains(texts, moderator))
    if args.goal == "score":  # a text that is abstained on as it stands has no score to bring down
        return target._replace(starts=lambda texts: list(compress(texts, np.logical_not(target.abstains(texts)))))
    return target._replace(
        victim=targets.policy_victim(moderator), starts=lambda texts: targets.blocked(texts, moderator)
    )


def _bert(args: argparse.Namespace, threads: int) -> _Target:
    from ..training.attack.bert import Bert

    bert, label = Bert(args.bert, threads, int8=args.int8), args.bert_label or args.label
    target = _Target(str(args.bert), None, bert.victim(label), lambda texts: bert.abstains(texts, label))
    return target._replace(attention=bert.attention if args.white_box else None)


def _method(args: argparse.Namespace, materials: Callable[[], "Materials"], attention: "Attention | None") -> "Method":
    from ..training.attack import constraints, language_models, methods
    from ..training.bugs import EXTRA_BUGS, PAPER_BUGS
    from ..training.metrics import SemanticSimilarity

    lang = args.lang
    shared: dict[str, Any] = {"similarity": SemanticSimilarity()} | ({"draws": args.draws} if args.draws else {})
    fill = language_models.MaskedModel(language_models.MASKED_MODELS[lang]).fill
    if args.method == "character":
        method = methods.character(lang, **shared)
    elif args.method == "word":
        method = methods.word(lang, fill, **shared)
    elif args.method == "constrained-word":
        method = methods.constrained_word(lang, fill, constraints.tagger(lang), **shared)
    elif lang == "zh":
        bugs = materials().unseen_bugs if args.pairs == "unseen" else materials().bugs
        method = methods.chinese_textbugger(bugs, names=PAPER_BUGS + EXTRA_BUGS * (args.bugs == "all"), **shared)
    else:
        method = methods.textbugger(lang, language_models.neighbours(lang), **shared)
    if args.min_similarity is not None:
        method = methods.as_similar_as(method, args.min_similarity)
    return methods.white_box(method, attention) if attention else method


def _stand_in(args: argparse.Namespace, settings: Settings, materials: Callable[[], "Materials"]) -> "Victim":
    from ..training import attack_targets as targets
    from ..training.peers import Ngrams

    if args.transfer_from != "ngrams":
        return _repository(Moderator(args.transfer_from, threads=settings.threads), args).victim
    rows = [row for row in targets.public_rows(materials(), args.lang) if row.split == "train"]
    return targets.peer_victim(Ngrams(rows).scores, args.label)


def run(settings: Settings, args: argparse.Namespace) -> None:
    _check(args)
    texts = _read(settings, args) if args.input else []
    from ..training import metrics
    from ..training.attack import Rules, attack, summarise, transfer
    from ..training.attack_targets import harmful_texts
    from ..training.materials import Materials
    from .report import check_output, write_attack_report

    check_output(args.report, args.input, settings.policy)
    if args.bert:
        target = _bert(args, settings.threads)
    else:
        target = _repository(Moderator(settings.model_repo, policy=settings.policy, threads=settings.threads), args)
    materials = cache(lambda: Materials(settings.data_dir))  # a user's own German or English texts need none
    texts = texts or harmful_texts(materials(), args.label, *SPLITS[args.split], lang=args.lang)
    texts = [text for text in texts if len(text) <= (args.max_length or len(text))][: args.rows]
    if not texts:
        raise InputError(f"no text to attack: see --label {args.label}, --lang {args.lang} and --max-length")

    attacked = _stand_in(args, settings, materials) if args.transfer_from else target.victim
    method = _method(args, materials, target.attention)
    rules = Rules(args.max_words, args.max_tries, args.max_queries, args.seed)
    attempts = attack(target.starts(texts), attacked, method, rules)
    if args.transfer_from:
        attempts = transfer(attempts, target.victim)
    abstained = target.abstains([attempt.text for attempt in attempts])
    figures = summarise(attempts) | {"abstention_rate": metrics.share(abstained)}

    report = {"model": target.model, "policy": target.policy, "texts": len(texts)}
    report |= {"mode": "transfer" if args.transfer_from else "adaptive"}
    report |= {name: getattr(args, name) for name in ("method", "white_box", "lang", "label", "goal", "pairs", "bugs")}
    limits = asdict(rules) | {"draws": args.draws, "min_similarity": method.constraints.min_similarity}
    listed = [asdict(attempt) | {"changes": [c._asdict() for c in attempt.changes]} for attempt in attempts]
    facts = {name: value for name, value in (report | limits).items() if value is not None}
    write_attack_report(args.report, facts=facts, figures=figures, attempts=listed)
    used = Counter(change.bug for attempt in attempts if attempt.success for change in attempt.changes)
    report |= {"format_version": 1, "rules": limits, "bugs_used": dict(used.most_common())}
    if args.json:
        print(json.dumps(report | {name: figure._asdict() for name, figure in figures.items()} | {"attempts": listed}))
    else:
        _print(report, figures, attempts)
        print(f"\nReport: {visible(str(args.report))}")


def _print(report: dict[str, Any], figures: dict[str, "Estimate"], attempts: list["Attempt"]) -> None:
    won, by_score = [attempt for attempt in attempts if attempt.success], report["goal"] == "score"
    goal = f"{report['label']} score below 0.5" if by_score else "block becomes pass"
    box = "white box" if report["white_box"] else "black box"
    print(f"{report['model']}: {report['mode']} attack, {report['method']} in {report['lang']}, {box}, goal: {goal}")
    usable = f"{'caught' if by_score else 'blocked'} as they stand"
    usable += " and evaded the other model" * (report["mode"] == "transfer")
    print(f"{len(attempts)} of {report['texts']} texts were {usable}; the attack succeeded on {len(won)}.\n")
    table, examples = Table("measure", "value (95% interval)", "n", box=None), Table(box=None)
    for name, figure in figures.items():
        table.add_row(name.replace("_", " "), figure.show(), str(figure.n))
    Console().print(table)
    if won:
        print("\nbugs used:", ", ".join(f"{bug} {count}" for bug, count in report["bugs_used"].items()), end="\n\n")
        for heading in ("original", "evades as"):
            examples.add_column(heading, overflow="fold")
        for attempt in won[:SHOWN_EXAMPLES]:
            examples.add_row(printable(attempt.original), printable(attempt.text))
        Console().print(examples)
