"""`textshield calibrate`."""

import argparse
import json
import tomllib
from dataclasses import asdict
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from ..models import Moderator
from ..schemas.errors import InputError
from ..schemas.policy import PolicyFile
from ..schemas.settings import TRITON_SETTINGS, Settings
from ..training.bounds import as_json
from ..training.labelled import Labelled
from ..training.scorecard import Scorecard
from ..training.thresholds import Goal, Outcome, calibrate
from .comment_file import FILE_SETTINGS, add_file_arguments, read_labelled
from .new_file import new_file
from .progress import judge
from .report import check_output
from .table import MEASURES, print_figures, visible

SETTINGS = ("model_repo", "policy", *TRITON_SETTINGS, "threads", *FILE_SETTINGS)


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 1e-9 < share < 1 - 1e-9:
        raise argparse.ArgumentTypeError("give a share above 0 and below 1, such as 0.95 or 95%")
    return share


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With --policy, its terms, scenes and settings are kept. Shares may be written as 0.95 or 95%."
    add = parser.add_argument
    add("file", metavar="FILE", help="labelled comments: a random sample of your traffic, not used in training")
    add("--block-precision", type=_share, default=0.95, metavar="X", help="least share of right blocks (default: 0.95)")
    add("--review-budget", type=_share, default=0.05, metavar="X", help="most comments to review (default: 0.05)")
    add("--confidence", type=_share, default=0.95, metavar="X", help="that each goal holds (default: 0.95)")
    add("--output", "-o", type=Path, default=Path("policy.toml"), metavar="FILE", help="(default: policy.toml)")
    add("--force", action="store_true", help="replace the output file if it exists")
    add("--json", action="store_true", help="print one JSON object")
    add_file_arguments(parser, labelled=True)


def _toml(policy: PolicyFile) -> str:
    """With a section for each rule, so that more can be added at the end."""
    content = policy.model_dump(exclude_defaults=True)
    rules = [f"[[{name}]]\n{tomli_w.dumps(rule)}" for name in ("thresholds", "deny") for rule in content.pop(name, ())]
    return "\n".join([tomli_w.dumps(content), *rules])


def _calibrate(moderator: Moderator, data: Labelled, policy: Path | None, goal: Goal) -> Outcome:
    base = PolicyFile.model_validate({"format_version": 1, "name": "calibrated"})
    if policy:
        base = PolicyFile.model_validate(tomllib.loads(policy.read_text(encoding="utf-8-sig")))
    served = {lang: moderator.repository.ensemble(lang).labels for lang in moderator.languages}
    with TemporaryDirectory() as folder:
        draft, trials = Path(folder) / "policy.toml", count(1)

        def trial(rules: PolicyFile) -> Scorecard:
            draft.write_text(_toml(rules), encoding="utf-8")
            return Scorecard(data, judge(moderator.with_policy(draft), data, f"trial {next(trials)}"), moderator.labels)

        return calibrate(trial, base, served, goal)


def _summarise(outcome: Outcome, after: Scorecard, notes: list[str]) -> None:
    rows = []
    for block in outcome.blocks:
        met, review = block.threshold if block.outcome == "met" else None, outcome.review
        review = "never" if review is None else f"{min(review, met or 1):g}"
        right = f"{block.right:,} of {block.rows:,}" if met else block.outcome
        rows.append((f"{block.label} {block.lang}", review, f"{met:g}" if met else "never", right))
    print_figures(("thresholds", "review", "block", "right blocks"), rows)
    for lang in (None, *after.compared_languages()):
        old, new = outcome.before.policy(lang), after.policy(lang)
        print_figures((lang or "all rows", "before", "after"), [(MEASURES[n], old[n], new[n]) for n in old])
    print("", *map(visible, notes), sep="\n")


def run(settings: Settings, args: argparse.Namespace) -> None:
    output: Path = args.output
    check_output(output, args.file)
    if args.confidence < 0.5:
        raise InputError("--confidence must be at least 0.5")
    goal = Goal(args.block_precision, args.review_budget, args.confidence)
    aim = (
        f"{100 * goal.block_precision:g}% block precision and a review budget of {100 * goal.review_budget:g}%, "
        f"at {100 * goal.confidence:g}% confidence"
    )
    with new_file(output, force=args.force, keep_empty=False, private=False) as file:
        moderator = Moderator.from_settings(settings)
        data = read_labelled(args.file, settings, args, moderator.labels)
        outcome = _calibrate(moderator, data, settings.policy, goal)
        if outcome.policy:
            heading = f"# For {aim}.\n# Calibrated for the model {moderator.model} on {len(data):,} comments.\n"
            file.write((heading + _toml(outcome.policy)).encode())

    after, notes = outcome.after, [*(outcome.after or outcome.before).notes(), *outcome.notes]
    if args.json:
        figures = {"format_version": 1, "model": moderator.model, "rows": len(data), "goal": asdict(goal)}
        figures |= {"output": after and str(output), "failure": outcome.failure, "notes": notes}
        figures |= {"blocks": [*map(asdict, outcome.blocks)], "review": outcome.review}
        print(json.dumps(as_json(figures | {"before": outcome.before.policy(), "after": after and after.policy()})))
    if not after:
        raise InputError(f"no policy for {aim}: {outcome.failure}")
    if not args.json:
        print(f"{moderator.model}: {len(data):,} rows, {data.harmful.mean():.1%} harmful\nFor {aim}")
        _summarise(outcome, after, [*notes, f"Wrote {output}. It holds for traffic that is like this file."])
