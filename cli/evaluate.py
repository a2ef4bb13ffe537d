"""`textshield evaluate`."""

import argparse

from ..schemas.settings import TRITON_SETTINGS, Settings
from . import evaluate_public

SETTINGS = ("model_repo", "policy", *TRITON_SETTINGS, "threads", "data_dir")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    evaluate_public.add_arguments(parser)


def run(settings: Settings, args: argparse.Namespace) -> None:
    evaluate_public.run(settings, args)
