"""The attacks of the two papers, put together from their parts. Each is black box until it is given attention."""

from collections.abc import Sequence
from dataclasses import replace

from ..bugs import PAPER_BUGS, Bugs
from . import candidates
from .candidates import Candidates, Fill, Neighbours
from .constraints import Constraints, Similarity, Tagger, same_part_of_speech
from .ranking import Attention, by_attention, by_deletion
from .search import Method
from .words import cut_chinese, cut_latin

TEXTBUGGER_SIMILARITY, DOCUMENT_SIMILARITY = 0.75, 0.9363
DRAWS = 3  # of each kind of candidate for a word. TextBugger draws one.


def _method(lang: str, offered: Candidates, constraints: Constraints) -> Method:
    return Method(cut_chinese if lang == "zh" else cut_latin, by_deletion(), offered, constraints)


def chinese_textbugger(bugs: Bugs, similarity: Similarity, names: Sequence[str] = PAPER_BUGS, draws: int = 1) -> Method:
    return _method("zh", candidates.chinese(bugs, names, draws), Constraints(similarity, TEXTBUGGER_SIMILARITY))


def textbugger(lang: str, neighbours: Neighbours, similarity: Similarity, draws: int = 1) -> Method:
    bugs = candidates.spelling_bugs(lang) | {"Sub-W": candidates.similar_word(neighbours)}
    return _method(lang, candidates.drawn_from(bugs, draws), Constraints(similarity, TEXTBUGGER_SIMILARITY))


def character(lang: str, similarity: Similarity, draws: int = DRAWS) -> Method:
    return _method(lang, candidates.drawn_from(candidates.CHARACTER_BUGS, draws), Constraints(similarity))


def word(lang: str, fill: Fill, similarity: Similarity, draws: int = DRAWS) -> Method:
    return _method(lang, candidates.masked(fill, draws, " " * (lang != "zh")), Constraints(similarity))


def constrained_word(lang: str, fill: Fill, tag: Tagger, similarity: Similarity, draws: int = DRAWS) -> Method:
    constraints = Constraints(similarity, DOCUMENT_SIMILARITY, screen=True, allows=same_part_of_speech(tag))
    return replace(word(lang, fill, similarity, draws), constraints=constraints)


def white_box(method: Method, attention: Attention) -> Method:
    return replace(method, ranking=by_attention(attention))


def as_similar_as(method: Method, least: float) -> Method:
    return replace(method, constraints=replace(method.constraints, min_similarity=least))
