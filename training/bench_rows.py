"""The real comments that speed is measured on, and the BERT that is the peer for them."""

from pathlib import Path

from ..schemas.errors import InputError
from . import corpora
from .corpora import Row
from .latin import corpora as latin

# By language: the source, its folder and its name.
SETS = {
    "zh": ("cold", "cold", "COLD"),
    "de": ("germeval2018", "germeval2018", "GermEval 2018"),
    "en": ("tweeteval", "tweeteval-offensive", "TweetEval"),
}
PEERS = {"zh": "google-bert/bert-base-chinese", "de": "deepset/gbert-base", "en": "unitary/toxic-bert"}


def real_rows(data: Path, lang: str) -> list[Row]:
    source, folder, name = SETS[lang]
    if not (data / folder).is_dir():
        raise InputError(f"{name} is not in {data}: run `textshield data`, or give --data-dir")
    return corpora.load(data, [source], corpora.SOURCES | latin.SOURCES)
