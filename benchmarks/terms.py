"""What a policy of 100,000 terms costs `Moderator.check` in process, where no Kafka or gRPC work dilutes it."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from random import Random

import psutil
from common import cold_comments, report
from textshield.models import Moderator
from textshield.schemas.settings import Settings

BATCH = 1000
ALLOWED_SHARE = 0.05


def make_terms(texts: list[str], count: int) -> list[str]:
    """Three to six characters, as frequent as in the comments, so that the search often goes deep and some match."""
    chance, characters = Random(0), [character for character in "".join(texts) if "一" <= character <= "龥"]
    terms: dict[str, None] = {}
    while len(terms) < count:
        terms["".join(chance.choices(characters, k=chance.randint(3, 6)))] = None
    return list(terms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--terms", type=int, default=100_000)
    parser.add_argument("--comments", type=int, default=30_000)
    args, settings = parser.parse_args(), Settings()
    texts, plain = cold_comments(settings, args.comments), Moderator(settings.model_repo)
    terms, allowed = make_terms(texts, args.terms), int(args.terms * ALLOWED_SHARE)
    allow, deny = (json.dumps(part, ensure_ascii=False) for part in (terms[:allowed], terms[allowed:]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.toml")
        path.write_text(f"format_version = 1\nallow = {allow}\n[[deny]]\nterms = {deny}\n", encoding="utf-8")
        start, memory = time.process_time(), psutil.Process().memory_info().rss
        listed = plain.with_policy(path)
        loading, memory = time.process_time() - start, psutil.Process().memory_info().rss - memory

    plain.check(texts[:BATCH])
    seconds, hits = {plain: [], listed: []}, 0
    for turn, first in enumerate(range(0, len(texts), BATCH)):
        for moderator in (plain, listed) if turn % 2 else (listed, plain):
            start = time.process_time()
            verdicts = moderator.check(texts[first : first + BATCH])
            seconds[moderator].append(time.process_time() - start)
            hits += sum(verdict.reason == "deny_term" for verdict in verdicts)
    kept = statistics.median(without / with_terms for without, with_terms in zip(*seconds.values(), strict=True))
    report(
        {
            "no terms, CPU us a comment": sum(seconds[plain]) / len(texts) * 1e6,
            f"{args.terms:,} terms, CPU us a comment": sum(seconds[listed]) / len(texts) * 1e6,
            "throughput lost, % (median of the batches)": (1 - kept) * 100,
            "comments with a denied term, %": hits / len(texts) * 100,
            "loading, CPU s": loading,
            "memory, MB": memory / 1e6,
        }
    )


if __name__ == "__main__":
    main()
