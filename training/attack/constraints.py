"""What a candidate must keep of the original: its meaning, and a replaced word's part of speech."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from .candidates import Candidate
from .words import Words, word_places

CONTEXT_WORDS = 3  # on each side of the word that is tagged
TAGGERS = {"de": "morphmodel_ger.pgz", "en": "morphmodel_en.pgz"}

Similarity = Callable[[Sequence[str], Sequence[str]], np.ndarray]  # one figure for each pair
Tagger = Callable[[list[str]], list[str]]  # one tag for each word
Allows = Callable[[Words, int, Candidate], bool]


@dataclass(frozen=True)
class Constraints:
    similarity: Similarity
    min_similarity: float = 0.0
    screen: bool = False  # hold every candidate to `min_similarity` before it is scored, not only one that evades
    allows: Allows = lambda *_: True


def same_part_of_speech(tag: Tagger) -> Allows:
    """An inserted word replaces none, so it may be of any kind."""

    def allows(words: Words, place: int, candidate: Candidate) -> bool:
        if candidate.bug != "Replace":
            return True
        before, after = ([side[i] for i in word_places(side)] for side in (words[:place], words[place + 1 :]))
        before, after = before[-CONTEXT_WORDS:], after[:CONTEXT_WORDS]
        old, new = (tag([*before, word, *after])[len(before)] for word in (words[place], candidate.written))
        return old == new

    return allows


@cache
def tagger(lang: str) -> Tagger:
    if lang == "zh":
        from jieba import posseg

        return lambda words: [posseg.lcut(word)[0].flag for word in words]
    from importlib.resources import files

    from HanTa.HanoverTagger import HanoverTagger

    # By its full path: HanTa would first unpickle a file of that name in the working directory.
    model = HanoverTagger(str(files("HanTa") / TAGGERS[lang]))
    return lambda words: model.tag_sent(words, taglevel=0)  # pyright: ignore[reportReturnType]
