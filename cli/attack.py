"""`textshield attack`."""

import argparse
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.table import Table

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.settings import Settings
from .table import _printable

SETTINGS = ("model_repo", "policy", "threads", "data_dir")
# Ranking the words takes one query for each, so the cost grows with the square of the length.
LONGEST_LINE = 1000
SHOWN_EXAMPLES = 5
SPLITS = {"test": ("test",), "dev": ("dev",), "both": ("test", "dev")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The normaliser undoes the Sim2Trad bugs, so they never help the attack."
    add = parser.add_argument
    add("--label", default="abuse", help="the label to evade (default: abuse)")
    add(
        "--goal",
        choices=("score", "pass"),
        default="score",
        help="score: bring the label's score below 0.5 (the default); pass: turn a block into a pass",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--split", choices=SPLITS, default="test", help="of the public rows; both: test, then dev (default: test)"
    )
    source.add_argument("--input", type=Path, metavar="FILE", help="your own harmful texts instead, one a line")
    add("--rows", type=int, default=300, metavar="N", help="most texts to take (default: 300)")
    add(
        "--transfer-from",
        metavar="FOLDER|ngrams",
        help="attack this other repository, or an n-gram model, and replay the successes (default: attack adaptively)",
    )
    add("--pairs", choices=("unseen", "seen"), default="unseen", help="look- and sound-alikes (default: unseen)")
    add("--bugs", choices=("paper", "all"), default="paper", help="the paper's 15 variants (the default), or ours too")
    add("--max-words", type=int, default=4, metavar="N", help="most words to perturb (default: 4)")
    add("--min-similarity", type=float, default=0.75, metavar="X", help="to the original's meaning (default: 0.75)")
    add("--seed", type=int, default=0, help="for drawing the bugs (default: 0)")
    add("--json", action="store_true", help="print one JSON object, with every attempt")


def _read(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error.reason} at byte {error.start}") from error
    for number, line in enumerate(lines, 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"{path}, line {number}: the attack takes at most {LONGEST_LINE} characters")
    if not (texts := [line.strip() for line in lines if line.strip()]):
        raise InputError(f"{path} holds no text")
    return texts


def run(settings: Settings, args: argparse.Namespace) -> None:
    if min(args.rows, args.max_words) < 1:
        raise InputError("--rows and --max-words must be at least 1")
    if not 0 <= args.min_similarity <= 1:
        raise InputError("--min-similarity must be from 0 to 1")
    own = _read(args.input) if args.input else []
    from ..training import attack_targets as targets
    from ..training.attack import Rules, Victim, attack, summarise, transfer
    from ..training.bugs import EXTRA_BUGS, PAPER_BUGS
    from ..training.materials import Materials
    from ..training.metrics import SemanticSimilarity
    from ..training.peers import Ngrams

    def as_victim(moderator: Moderator) -> Victim:
        by_score = targets.score_victim(moderator, args.label)  # for either goal, the label must exist
        return by_score if args.goal == "score" else targets.policy_victim(moderator)

    moderator = Moderator(settings.model_repo, policy=settings.policy, threads=settings.threads)
    victim = attacked = as_victim(moderator)
    materials = Materials(settings.data_dir)
    texts = (own or targets.harmful_texts(materials, args.label, *SPLITS[args.split]))[: args.rows]
    if args.transfer_from == "ngrams":
        attacked = targets.peer_victim(Ngrams([r for r in materials.rows if r.split == "train"]).scores, args.label)
    elif args.transfer_from:
        attacked = as_victim(Moderator(args.transfer_from, threads=settings.threads))

    rules = Rules(PAPER_BUGS + EXTRA_BUGS * (args.bugs == "all"), args.max_words, args.min_similarity, args.seed)
    bugs = materials.unseen_bugs if args.pairs == "unseen" else materials.bugs
    starts = targets.blocked(texts, moderator) if args.goal == "pass" else texts
    attempts = attack(starts, attacked, bugs, SemanticSimilarity(), rules)
    if args.transfer_from:
        attempts = transfer(attempts, victim)
    figures = summarise(attempts)
    won = [attempt for attempt in attempts if attempt.success]
    used = Counter(change.bug for attempt in won for change in attempt.changes).most_common()
    mode = "transfer" if args.transfer_from else "adaptive"

    if args.json:
        report = {"model": moderator.model, "policy": moderator.policy, "mode": mode, "rules": asdict(rules)}
        report |= {"label": args.label, "goal": args.goal, "pairs": args.pairs, "texts": len(texts)}
        report |= {name: figure._asdict() for name, figure in figures.items()}
        listed = [asdict(attempt) | {"changes": [c._asdict() for c in attempt.changes]} for attempt in attempts]
        print(json.dumps(report | {"bugs_used": dict(used), "attempts": listed}))
        return
    goal = f"{args.label} score below 0.5" if args.goal == "score" else "block becomes pass"
    print(f"{moderator.model}: {mode} attack, {args.pairs} pairs, goal: {goal}")
    usable = f"{'caught' if args.goal == 'score' else 'blocked'} as they stand"
    usable += " and evaded the other model" * bool(args.transfer_from)
    print(f"{len(attempts)} of {len(texts)} texts were {usable}; the attack succeeded on {len(won)}.\n")
    table, examples = Table("measure", "value (95% interval)", "n", box=None), Table(box=None)
    for name, figure in figures.items():
        table.add_row(name.replace("_", " "), figure.show(), str(figure.n))
    Console().print(table)
    if won:
        print("\nbugs used:", ", ".join(f"{bug} {count}" for bug, count in used), end="\n\n")
        for heading in ("original", "evades as"):
            examples.add_column(heading, overflow="fold")
        for attempt in won[:SHOWN_EXAMPLES]:
            examples.add_row(_printable(attempt.original), _printable(attempt.text))
        Console().print(examples)
