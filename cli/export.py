"""`textshield export`."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..models.language import primary
from ..models.repository import Repository, activate
from ..schemas.errors import InputError
from ..schemas.settings import Settings

if TYPE_CHECKING:
    from ..training.export import Bundle

SETTINGS = ("run_dir", "model_repo")
DEFAULT_REPOSITORY = Path("triton_repo")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"The model is written to --model-repo, by default ./{DEFAULT_REPOSITORY}. Other languages keep the models "
        "that are there; a new repository gets the shipped ones."
    )
    parser.add_argument("--gpu-repo", type=Path, metavar="FOLDER", help="also write the float variant, for a GPU, here")
    parser.add_argument("--alone", action="store_true", help="give a new repository no shipped models")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--gpu-only", action="store_true", help="make --gpu-repo from --model-repo; needs no run")
    instead.add_argument("--activate", metavar="VERSION", help="export nothing: switch to a version that is there")
    instead.add_argument(
        "--shield", metavar="NAME|FOLDER", help="export this Hugging Face classifier, behind our corrector"
    )
    add = parser.add_argument_group("with --shield").add_argument
    add("--lang", help="what it reads: zh, de, en or de,en")
    add("--labels", metavar="OURS=ITS,...", help="such as abuse=toxic+insult,spam=LABEL_2; numbers will do")
    add("--activation", choices=("softmax", "sigmoid"), help="on its logits (default: as its configuration says)")
    add("--int8", action="store_true", help="quantise it: about twice as quick on a CPU, with slightly other scores")


def _labels(text: str) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for part in text.split(","):
        if not (match := re.fullmatch(r"\s*(\w[\w-]*)\s*=(.+)", part)):
            raise InputError(f"--labels takes OURS=ITS, such as abuse=toxic, not {part!r}")
        labels.setdefault(match[1], []).extend(name.strip() for name in match[2].split("+"))
    return labels


def _shielded(args: argparse.Namespace, *, gpu: bool) -> "Bundle":
    if not args.lang or not args.labels:
        raise InputError("--shield needs --lang and --labels")
    languages, labels = list(dict.fromkeys(map(primary, args.lang.split(",")))), _labels(args.labels)
    shipped = Repository.open()
    if len({shipped.ensemble(lang).name for lang in languages}) > 1:
        raise InputError("Chinese has a corrector of its own: export once for zh, and once for the other languages")
    from ..training.export import bundle
    from ..training.shielding import Classifier, shield
    from ..training.trained import Trained

    ours = bundle(Trained.from_repository(shipped, languages[0]), gpu=gpu)
    return shield(ours, Classifier(args.shield, labels, args.activation), languages, int8=args.int8 and not gpu)


def _floats(repository: Repository, taken: list[str]) -> list["Bundle"]:
    """The GPU variant of each of our models, for the languages that it serves and that are not taken."""
    from ..training.export import bundle
    from ..training.trained import Trained

    wanted = [[lang for lang in one.languages if lang not in taken] for one in repository.manifest.ensembles]
    return [
        bundle(Trained.from_repository(repository, langs[0]), gpu=True, languages=langs) for langs in wanted if langs
    ]


def run(settings: Settings, args: argparse.Namespace) -> None:
    target = settings.model_repo or DEFAULT_REPOSITORY
    if args.activate:
        activate(target, args.activate)
        print(f"{target} now serves {args.activate}")
        return
    if args.gpu_only and not args.gpu_repo:
        raise InputError("--gpu-only needs --gpu-repo FOLDER")
    if not args.shield and (args.lang or args.labels or args.activation or args.int8):
        raise InputError("--lang, --labels, --activation and --int8 go with --shield")
    if args.gpu_repo and args.gpu_repo.resolve() == target.resolve():
        raise InputError("--gpu-repo must be a folder of its own")
    from ..training.export import bundle, write
    from ..training.trained import Trained

    if not args.gpu_only:
        new = [_shielded(args, gpu=False)] if args.shield else [bundle(one) for one in Trained.of_run(settings.run_dir)]
        print(f"{target} now serves {write(new, target, None if args.alone else Repository.open())}")
    if args.gpu_repo:
        new = [_shielded(args, gpu=True)] if args.shield else []
        taken = [lang for one in new for lang in one.ensemble.languages]
        floats = _floats(Repository.open(settings.model_repo if args.gpu_only else target), taken)
        print(f"{args.gpu_repo} now serves {write([*floats, *new], args.gpu_repo)}")
