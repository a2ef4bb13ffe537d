"""A worker's CPU outside the model, beside stock Faust doing no work, on the same comments in the same run.

The model runs in Triton, so all of the worker's CPU counts: Kafka, JSON, normalising, gRPC, policy and metrics.
"""

import argparse
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from common import cold_comments, report
from textshield.schemas.settings import Settings
from textshield.workers.load import Load
from textshield.workers.processes import Child, interruptible
from textshield.workers.stack import Stack, environment
from textshield.workers.traffic import Traffic


def peer_seconds(peer: Child, traffic: Traffic, texts: Sequence[str], turn: int) -> float:
    before = peer.cpu_seconds()
    for _ in traffic.stream((f"{turn}-{number}", text) for number, text in enumerate(texts)):
        peer.check()
    return peer.cpu_seconds() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comments", type=int, default=30_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=3, help="the two take turns, and the median counts")
    args, settings = parser.parse_args(), Settings(broker=[])
    texts = cold_comments(settings, args.comments)
    ours, theirs = [], []
    with interruptible(), Load(settings, fetch_wait=settings.fetch_wait) as load, Stack.embedded(settings) as stack:
        command = [sys.executable, Path(__file__).with_name("stock_faust.py"), "worker"]
        env = environment(stack.settings.model_copy(update={"cache_dir": stack.folder}))
        peer, traffic = stack.enter_context(Child("Faust", command, stack.folder / "log", env)), stack.traffic()
        peer_seconds(peer, traffic, texts[:500], -1)
        for turn in range(args.rounds):
            ours.append(load.throughput(texts).worker_cpu / len(texts) * 1e6)
            theirs.append(peer_seconds(peer, traffic, texts, turn) / len(texts) * 1e6)
    report(
        {
            "characters a comment": statistics.fmean(map(len, texts)),
            "worker, CPU us a comment": statistics.median(ours),
            "stock Faust with no work, CPU us a comment": statistics.median(theirs),
            "times less": statistics.median(theirs) / statistics.median(ours),
        }
    )


if __name__ == "__main__":
    main()
