"""`textshield export`."""

import argparse
from pathlib import Path

from ..models.repository import Repository, activate
from ..schemas.errors import InputError
from ..schemas.settings import Settings

SETTINGS = ("run_dir", "model_repo")
DEFAULT_REPOSITORY = Path("triton_repo")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The run is written to --model-repo, by default ./{DEFAULT_REPOSITORY}."
    parser.add_argument("--gpu-repo", type=Path, metavar="FOLDER", help="also write the float variant, for a GPU, here")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--gpu-only", action="store_true", help="make --gpu-repo from --model-repo; needs no run")
    instead.add_argument("--activate", metavar="VERSION", help="export nothing: switch to a version that is there")


def run(settings: Settings, args: argparse.Namespace) -> None:
    target = settings.model_repo or DEFAULT_REPOSITORY
    if args.activate:
        activate(target, args.activate)
        print(f"{target} now serves {args.activate}")
        return
    if args.gpu_only and not args.gpu_repo:
        raise InputError("--gpu-only needs --gpu-repo FOLDER")
    from ..training.export import export
    from ..training.trained import Trained

    if args.gpu_only:
        trained = Trained.from_repository(Repository.open(settings.model_repo))
    else:
        trained = Trained.from_run(settings.run_dir)
        print(f"{target} now serves {export(trained, target)}")
    if args.gpu_repo:
        print(f"{args.gpu_repo} now serves {export(trained, args.gpu_repo, gpu=True)}")
