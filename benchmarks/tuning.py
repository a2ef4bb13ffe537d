"""What fine-tuning on a community's own comments gains and costs, through the commands that a user runs.

The community is ToxiCloakCN's plain text, which the shipped model never saw, split by hash for this alone.
The tuned repository is left in FOLDER for `textshield attack`. It must not be shipped: the set's terms forbid that.
"""

import argparse
import csv
import hashlib
import subprocess
import time
from pathlib import Path

from common import report
from textshield.models import Moderator
from textshield.schemas.settings import Settings
from textshield.training.bench_rows import real_rows
from textshield.training.corpora import read_table
from textshield.training.evaluation import macro_f1, scorer
from textshield.workers.stack import COMMAND

Rows = list[tuple[str, int]]


def split(data: Path) -> tuple[Rows, Rows]:
    """Four fifths to train on, and a fifth to test."""
    parts: tuple[Rows, Rows] = [], []
    for text, label in (row.values() for row in read_table(data / "toxicloakcn/base_data.tsv", "\t")):
        parts[hashlib.md5(text.encode()).digest()[0] % 5 == 0].append((text, int(label)))
    return parts


def tune(rows: Rows, folder: Path) -> float:
    """The seconds that `train` took."""
    folder.mkdir(parents=True)
    with (folder / "own.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    start, run = time.perf_counter(), ["--run-dir", folder / "run"]
    subprocess.run([*COMMAND, "train", folder / "own.csv", *run], check=True)
    seconds = time.perf_counter() - start
    subprocess.run([*COMMAND, "export", "--model-repo", folder / "repo", *run], check=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new one")
    folder, data = parser.parse_args().folder, Settings().data_dir
    own, test = split(data)
    cold = [(row.text, int(row.labels[0] == 1), row.split) for row in real_rows(data, "zh")]
    figures: dict[str, float] = {"rows to train on": len(own), "rows to test on": len(test)}
    figures["seconds to train on them"] = tune(own, folder)
    for name, rows in (("ToxiCloakCN", test), ("COLD test", [row[:2] for row in cold if row[2] == "test"])):
        texts, truth = zip(*rows, strict=True)
        for model, repository in (("shipped", None), ("tuned", folder / "repo")):
            flagged = scorer(Moderator(repository))(texts)[:, 0] >= 0.5
            figures[f"{name}, macro-F1 in percent, {model}"] = 100 * macro_f1(truth, flagged)
    large = [row[:2] for row in cold if row[2] == "train"][:10_000]
    figures["seconds to train on 10,000 rows of COLD"] = tune(large, folder / "large")
    report(figures)


if __name__ == "__main__":
    main()
