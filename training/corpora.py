"""The public Chinese data sets as one kind of row, with fixed train, dev and test splits."""

import csv
import hashlib
import io
import json
import random
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import seed_data

Split = Literal["train", "dev", "test"]
Labels = tuple[float | None, ...]

LABELS = ("abuse", "porn", "spam")
CLEAN: Labels = (0, 0, 0)
# Microblogs are not screened for swearing, so they say nothing about abuse.
UNSCREENED: Labels = (None, 0, 0)
UNKNOWN: Labels = (None, None, None)


@dataclass(frozen=True, slots=True)
class Row:
    text: str
    labels: Labels  # one per LABELS; None where the source does not say
    source: str
    split: Split


Reading = Iterator[tuple[str, Labels, Split]]


def hash_split(text: str, *, test: bool = False) -> Split:
    """80/10/10 by text hash, or 90/10 for a source that has no test part."""
    bucket = int(hashlib.sha256(text.encode()).hexdigest(), 16) % 10
    return "dev" if bucket == 8 else "test" if test and bucket == 9 else "train"


def read_table(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def read_lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def _unsegment(text: str) -> str:
    """Drop the single spaces that a word segmenter added; a wider gap was a real space."""
    return re.sub(r" +", lambda gap: " " if len(gap[0]) > 1 else "", text.strip())


def _cold(data: Path) -> Reading:
    for split in ("train", "dev", "test"):
        for row in read_table(data / f"cold/{split}.csv"):
            yield row["TEXT"], (int(row["label"]), None, None), split


def _chineseharm(data: Path) -> Reading:
    kinds: dict[str, Labels] = {"不违规": CLEAN, "谩骂引战": (1, 0, 0), "低俗色情": (0, 1, 0)}
    for row in json.loads((data / "chineseharm-bench/bench.json").read_bytes()):
        yield row["文本"], kinds.get(row["标签"], (0, 0, 1)), hash_split(row["文本"], test=True)


def _insults(data: Path) -> Reading:
    for text in map(_unsegment, read_lines(data / "stoneskipping/spam_train.txt")):
        yield text, (1, None, None), hash_split(text)


def _illegal_text(data: Path) -> Reading:
    # The published splits overlap, so the rows are split again by hash.
    for name in ("train", "dev"):
        for line in read_lines(data / f"illegal-text-detection/{name}_original.txt"):
            label, _, text = line.partition("\t")
            text = _unsegment(text)
            yield text, (int(label[-1]), None, None), hash_split(text)


def _swsr(data: Path) -> Reading:
    # "Not sexist" does not mean "not abusive".
    for row in read_table(data / "swsr/SWSR/SexComment.csv"):
        yield row["comment_text"], (1, None, None) if row["label"] == "1" else UNKNOWN, hash_split(row["comment_text"])


def _fbs_sms(data: Path) -> Reading:
    rng = random.Random(0)

    def unmask(mask: re.Match[str]) -> str:
        if mask[0] == "URL":
            return "".join(rng.choices("abcdefghkmnpstwxy0123589", k=6)) + rng.choice((".com", ".cn", ".cc", ".net"))
        digits = {"NAME": 0, "PLACE": 0, "DIGIT": rng.randint(1, 4)}.get(mask[0], rng.randint(8, 11))
        return "".join(rng.choices("0123456789", k=digits))

    for path in sorted((data / "fbs-sms").iterdir()):
        labels: Labels = (None, None, 0)  # lawful advertising
        if path.name.startswith(("FR_", "IL_")):
            labels = (None, 1 if "Escort" in path.name else None, 1)
        elif path.name in ("AD_Loan", "AD_Other"):
            labels = UNKNOWN
        for line in map(_unsegment, read_lines(path)):
            text = re.sub(r"URL|NAME|PLACE|DIGIT|CELLPHONE|PHONE|HOTLINE|BANK|QQ(?=$)", unmask, line)
            yield text, labels, hash_split(line)


def _reviews(data: Path) -> Reading:
    texts = [row["review"] for row in read_table(data / "chinese-nlp-corpus/waimai_10k/waimai_10k.csv")]
    with zipfile.ZipFile(data / "chinese-nlp-corpus/online_shopping_10_cats/online_shopping_10_cats.zip") as archive:
        table = io.StringIO(archive.read("online_shopping_10_cats.csv").decode("utf-8-sig"), newline="")
    texts += [row["review"] for row in csv.DictReader(table)]
    texts += map(_unsegment, read_lines(data / "stoneskipping/ham_train.txt"))
    for text in texts:
        yield text, CLEAN, hash_split(text)


def _microblogs(data: Path) -> Reading:
    texts = [line.split(",", 2)[-1] for line in read_lines(data / "weibo2018/train.txt")]
    for name in ("virus_train", "virus_eval_labeled", "usual_eval_labeled"):
        texts += [row["content"] for row in json.loads((data / f"smp2020-ewect/{name}.txt").read_bytes())]
    # Only the ham: this source's spam is lawful advertising with its digits masked.
    for name in ("correct_negative", "sample3"):
        texts += [row["content"] for row in read_table(data / f"sms-spam-subset/{name}.csv") if row["label"] == "0"]
    for text in texts:
        text = re.sub(r"\{%|%\}", "", text)
        yield text, UNSCREENED, hash_split(text)


def _dev_and_test(folder: str) -> Callable[[Path], Reading]:
    def read(data: Path) -> Reading:
        for name in ("dev", "test"):
            for line in read_lines(data / folder / f"{name}.txt"):
                text = line.rpartition("\t")[0].removeprefix(".")
                yield text, CLEAN, "test" if name == "test" else hash_split(text)

    return read


def _variant_sms(data: Path) -> Reading:
    for row in read_table(data / "variant-sms/train_data.csv"):
        yield row["right_data"], UNKNOWN, hash_split(row["right_data"])


def _seeds(_: Path) -> Reading:
    for label, comment in seed_data.comments():
        text = seed_data.plain(comment)
        yield text, tuple(float(label == name) for name in LABELS), hash_split(text)


SOURCES: dict[str, Callable[[Path], Reading]] = {
    "cold": _cold,
    "chineseharm": _chineseharm,
    "insults": _insults,
    "illegal-text": _illegal_text,
    "swsr": _swsr,
    "fbs-sms": _fbs_sms,
    "variant-sms": _variant_sms,
    "reviews": _reviews,
    "microblogs": _microblogs,
    "douban": _dev_and_test("douban-traditional"),
    "news": _dev_and_test("thucnews-titles"),
    "seeds": _seeds,
}


def load(
    data: Path, sources: Iterable[str] = SOURCES, readers: Mapping[str, Callable[[Path], Reading]] = SOURCES
) -> list[Row]:
    """Read the named sources. Test splits stay whole; any other text stands once, in its most held-out split."""
    rows = [
        Row(text.strip(), labels, source, split)
        for source in sources
        for text, labels, split in readers[source](data)
        if text.strip()
    ]
    seen: set[str] = set()
    kept = []
    for row in sorted(rows, key=lambda row: ("test", "dev", "train").index(row.split)):
        key = re.sub(r"\W", "", row.text)
        if row.split == "test" or key not in seen:
            kept.append(row)
        seen.add(key)
    return kept


def sample(rows: list[Row], counts: dict[str, int], seed: int = 0) -> list[Row]:
    """Draw `counts[source]` training rows from each source, going round again where a source is smaller."""
    drawn = []
    for source, count in counts.items():
        pool = [row for row in rows if row.source == source and row.split == "train"]
        random.Random(seed).shuffle(pool)
        drawn += [pool[i % len(pool)] for i in range(count)] if pool else []
    return drawn
