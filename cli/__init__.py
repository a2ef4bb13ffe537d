"""The `textshield` command. Each subcommand is a module, imported only when it is the one called.

A module has `SETTINGS` (the Settings fields that it takes as flags), `run(settings, args)`, which may return an
exit status, and optionally `add_arguments(parser)`.
"""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module

from pydantic import ValidationError

from ..schemas.errors import InputError, TextShieldError, describe
from ..schemas.settings import Settings

COMMANDS = {
    "demo": "run a broker, Triton and a worker, and show verdicts for sample comments",
    "check": "moderate texts without Kafka",
    "worker": "moderate comments from Kafka",
    "serve": "run Triton on the model repository",
    "decisions": "join reviewers' decisions with the review records into a training file",
    "replay": "find the verdicts that another model or policy would change, or redrive dead letters",
    "bench": "measure throughput and latency, beside BERT",
    "data": "download and check the public data sets",
    "train": "fine-tune the model on your labelled comments, or train one from a recipe",
    "export": "add a trained run or your own BERT to a model repository, or switch its version",
    "evaluate": "measure a model on your labelled comments, or on the public data sets",
    "calibrate": "write a policy for a block precision and a review budget",
    "attack": "audit a local model with character-level and word-level attacks",
    "reproduce": "rebuild the tables and figures of the two papers",
}
TRAINING_PACKAGES = {  # the `train` extra, by the names that are imported
    *("confusable_homoglyphs", "emoji", "fontTools", "gensim", "HanTa", "jieba", "matplotlib", "onnx", "opencc", "PIL"),
    *("pypinyin", "sacrebleu", "safetensors", "scipy", "sklearn", "torch", "tqdm", "transformers", "wordfreq"),
}


def _add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    group = parser.add_argument_group("settings", "Each is also a variable: --model-repo is TEXTSHIELD_MODEL_REPO.")
    for name in names:
        field = Settings.model_fields[name]
        default = ",".join(field.default) if isinstance(field.default, list | tuple) else field.default
        shown = "" if default in (None, "") else f" (default: {default})"
        group.add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=f"{field.description}{shown}".replace("%", "%%"),
            action=argparse.BooleanOptionalAction if field.annotation is bool else "store",
        )


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="textshield", description="Comment moderation that reads through disguises.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: commands.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    command = parser.parse_args(argv[:1]).command
    module = import_module(f"{__name__}.{command}")
    if hasattr(module, "add_arguments"):
        module.add_arguments(parsers[command])
    _add_settings(parsers[command], module.SETTINGS)
    args = parsers[command].parse_intermixed_args(argv[1:])
    try:
        settings = Settings(**{name: value for name, value in vars(args).items() if name in module.SETTINGS})
    except ValidationError as error:
        raise InputError(f"bad setting: {describe(error)}") from error
    return module.run(settings, args) or 0


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except TextShieldError as error:
        message = str(error)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in TRAINING_PACKAGES:
            raise
        message = f"this command needs {error.name}: install TextShield with its `train` extra"
    except BrokenPipeError:  # the reader has seen enough, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    print(f"textshield: {message}", file=sys.stderr)
    return 1
