"""`textshield bench`."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from random import Random

from ..models.language import CHINESE, primary
from ..schemas.errors import InputError
from ..schemas.settings import Settings
from ..training.bench_rows import PEERS, real_rows
from ..workers.bench import Bench, Judge, Result
from ..workers.processes import interruptible
from ..workers.stack import CLUSTER_SETTINGS
from .comment_file import FILE_SETTINGS, add_file_arguments, every_comment

SETTINGS = ("model_repo", "policy", "data_dir", "cache_dir", "batch_size", *CLUSTER_SETTINGS, *FILE_SETTINGS)
SERVING_PARTS = ("api", "long", "command", "kafka", "latency", "scaling")
PARTS = (*SERVING_PARTS, "quality", "matrix")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With --broker it uses that cluster, on topics of its own; otherwise the embedded broker."
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"what to measure (default: all): {', '.join(PARTS)}")
    add("--input", type=Path, metavar="FILE", help="your own comments, as `check` reads them (default: public ones)")
    add("--rows", type=int, default=20_000, metavar="N", help="most comments to use (default: 20000)")
    add("--lines", type=int, default=100_000, metavar="N", help="of the large file (default: 100000)")
    add("--bert", metavar="MODEL", help="the peer: a name or a folder (default: a BERT-base for --lang)")
    add("--no-peer", action="store_true", help="measure TextShield alone, which needs no `train` extra")
    add("--rival", type=Path, metavar="FOLDER", help="another model repository, to be served the same way")
    add("--plot", type=Path, metavar="FILE", help="draw throughput and latency into this PNG or SVG file")
    add("--json", action="store_true", help="print one JSON object")
    add_file_arguments(parser)


def _peer(model: str, settings: Settings) -> Judge:
    from ..training.peers import cached_bert

    return cached_bert(model, settings.cache_dir).scores


def _show(result: Result) -> str:
    value = f"{result.value:,.0f}" if result.value >= 100 else f"{result.value:.3g}"
    ratio = "" if result.times_peer is None else f"{result.times_peer:6.1f}x BERT"
    return f"{result.name:<54}{value:>9} {result.unit:<15}{ratio}".rstrip()


def run(settings: Settings, args: argparse.Namespace) -> None:
    if unknown := set(args.parts) - set(PARTS):
        raise InputError(f"there is no part {min(unknown)!r}; the parts are: {', '.join(PARTS)}")
    if min(args.rows, args.lines) < 1:
        raise InputError("--rows and --lines must be at least 1")
    if args.plot and (args.plot.suffix.lower() not in (".png", ".svg") or not args.plot.parent.is_dir()):
        raise InputError("--plot needs a .png or .svg file in a folder that exists")
    if (lang := primary(args.lang or CHINESE)) not in PEERS:
        raise InputError(f"--lang chooses the public comments and the peer, and is one of: {', '.join(PEERS)}")
    usual = SERVING_PARTS if args.no_peer else [part for part in PARTS if not (args.input and part == "quality")]
    chosen = args.parts or usual
    public = real_rows(settings.data_dir, lang) if not args.input or "quality" in chosen else []
    rows = (comment for _, comment in every_comment(args.input, settings, args)) if args.input else public
    texts = list(filter(None, dict.fromkeys(row.text.encode(errors="replace").decode() for row in rows)))
    if not texts:
        raise InputError(f"{args.input} holds no comments")
    texts = Random(0).sample(texts, min(args.rows, len(texts)))

    bench = Bench(
        settings, texts, None if args.no_peer else _peer(args.bert or PEERS[lang], settings), lines=args.lines
    )
    parts: dict[str, Callable[[], Iterator[Result]]] = {name: getattr(bench, name) for name in SERVING_PARTS}
    if args.plot or not set(chosen) <= set(parts):
        from ..training import bench_extras

        parts["quality"] = lambda: bench_extras.quality(bench, [row for row in public if row.split == "test"])
        parts["matrix"] = lambda: bench_extras.matrix_rate(bench)
    steps = [parts[name] for name in chosen] + [lambda: bench.rival(args.rival)] * bool(args.rival)
    results: list[Result] = []
    with interruptible():
        for result in (result for step in steps for result in step()):
            results.append(result)
            print(_show(result), file=sys.stderr if args.json else sys.stdout, flush=True)
    if args.json:
        print(json.dumps({"model": bench.moderator.model, "rows": len(texts), "results": [*map(asdict, results)]}))
    if args.plot:
        from ..training.bench_extras import plot

        plot(results, bench.curve, args.plot)
