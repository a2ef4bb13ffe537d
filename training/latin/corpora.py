"""The public German and English data sets, as rows with fixed splits. They speak of abuse alone."""

import html
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import corpora, seed_data
from ..corpora import Labels, Reading, Row, Split, hash_split, read_lines, read_table

SEEDS = seed_data.FOLDER / "latin"


def _abuse(toxic: bool) -> Labels:
    return int(toxic), None, None


def _germeval2018(data: Path) -> Reading:
    for name in ("training", "test"):
        for line in read_lines(data / f"germeval2018/germeval2018.{name}.txt"):
            text, label, _ = line.rsplit("\t", 2)
            text = html.unescape(text).replace(" |LBR| ", "\n")
            yield text, _abuse(label == "OFFENSE"), "test" if name == "test" else hash_split(text)


def _germeval2021(data: Path) -> Reading:
    for name in ("Train", "Test"):
        for row in read_table(data / f"germeval2021/GermEval21_{name}Data.csv"):
            text = row["comment_text"]
            yield text, _abuse(row["Sub1_Toxic"] == "1"), "test" if name == "Test" else hash_split(text)


def _hasoc(data: Path) -> Reading:
    for name in ("training_data/german_dataset", "test_data_gold/german_data"):
        for row in read_table(data / f"hasoc2019-de/{name}.tsv", "\t"):
            text = html.unescape(row["text"])
            yield text, _abuse(row["task_1"] == "HOF"), "test" if name.startswith("test") else hash_split(text)


def _tweeteval(data: Path) -> Reading:
    folder = data / "tweeteval-offensive"
    splits: dict[str, Split] = {"train": "train", "val": "dev", "test": "test"}
    for name, split in splits.items():
        texts, labels = (read_lines(folder / f"{name}_{part}.txt") for part in ("text", "labels"))
        for text, label in zip(texts, labels, strict=True):
            yield html.unescape(text), _abuse(label.strip() == "1"), split


def _davidson(data: Path) -> Reading:
    for row in read_table(data / "davidson/labeled_data.csv"):
        text = re.sub(r'^[!" ]*(RT @\w+: )?', "", html.unescape(row["tweet"]))
        yield text, _abuse(row["class"] != "2"), hash_split(text)


def _surge(data: Path) -> Reading:
    for row in read_table(data / "surge-toxicity/toxicity_en.csv"):
        yield row["text"], _abuse(row["is_toxic"] == "Toxic"), hash_split(row["text"])


def _film_reviews(data: Path) -> Reading:
    """Harsh words about things, not people. Tokenised at the source, so the spaces before marks are taken out."""
    for name in ("pos", "neg"):
        for line in (data / f"rt-polarity/rt-polarity.{name}").read_text("utf-8", "replace").splitlines():
            text = re.sub(r" ([.,;:!?)])", r"\1", line)
            yield text, _abuse(False), hash_split(text)


def _seeds(lang: str, _: Path) -> Reading:
    for path in sorted(SEEDS.glob(f"{lang}-*.tsv")):
        for label, text in seed_data.rows(path):
            yield text, _abuse(label == "abuse"), hash_split(text)


GERMAN: dict[str, Callable[[Path], Reading]] = {
    "germeval2018": _germeval2018,
    "germeval2021": _germeval2021,
    "hasoc": _hasoc,
    "de-seeds": partial(_seeds, "de"),
}
ENGLISH: dict[str, Callable[[Path], Reading]] = {
    "tweeteval": _tweeteval,
    "davidson": _davidson,
    "surge": _surge,
    "film-reviews": _film_reviews,
    "en-seeds": partial(_seeds, "en"),
}
SOURCES = GERMAN | ENGLISH


def language(source: str) -> str:
    return "de" if source in GERMAN or source.startswith("de-") else "en"


def load(data: Path, sources: Iterable[str] = SOURCES) -> list[Row]:
    return corpora.load(data, sources, SOURCES)


@dataclass(frozen=True)
class Case:
    """One of HateCheck's functional tests. They are for the reported figures only."""

    text: str
    functionality: str
    hateful: bool
    plain: str | None  # of a spelling variant


def hatecheck(data: Path, lang: str) -> list[Case]:
    files = {"en": "hatecheck-en/test_suite_cases.csv", "de": "hatecheck-multilingual/hatecheck_cases_final_german.csv"}
    rows = read_table(data / files[lang])
    texts = {_number(row.get("case_id") or row["mhc_case_id"]): row["test_case"].strip() for row in rows}
    return [
        Case(
            row["test_case"].strip(),
            row["functionality"],
            row["label_gold"] == "hateful",
            texts.get(_number(row["ref_case_id"])) if row["functionality"].startswith("spell") else None,
        )
        for row in rows
    ]


def _number(case: str) -> str:
    """ "12" for 12, 12.0 and german-12."""
    return case.rpartition("-")[2].removesuffix(".0")
