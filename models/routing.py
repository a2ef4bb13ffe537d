"""Which languages a comment holds, by its scripts and by the words that are typical of each language."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from .language import CHINESE, HAN, UNDETERMINED
from .lexicon import LANGUAGES, Lexicon
from .readers import CharacterReader, WordReader

COMMON = 36  # the zipf, in tenths, from which a word speaks for its language
LEAN = 12  # and by how much it must be commoner there, to speak for German against English
LONGEST_PINYIN = 24

_ENCLOSED = "\u249c-\u24e9\U0001f110-\U0001f189\U0001f1e6-\U0001f1ff"
# Text without a match has no letter but Han, which is all that most Chinese comments need to be asked.
_ALPHABETIC = re.compile(rf"[^\W\d_{HAN}]|[{_ENCLOSED}]")
_LATIN = "a-zA-Z\xaa-\u036f\u1d00-\u1eff\u2070-\u218f\uff21-\uff5a\U0001d400-\U0001d7ff"
_OTHER_SCRIPT = re.compile(rf"(?<![{_LATIN}])[^\W\d_{HAN}{_LATIN}]{{2,}}+(?![{_LATIN}])")
_HAN, _NOT_HAN = re.compile(f"[{HAN}]"), re.compile(f"[^{HAN}]+")
_NAMES = re.compile(r"(?:https?://|www\.)[!-~]+|(?<!\S)[@#]\w+")
_WORDS, _ASCII_WORDS = re.compile(r"[a-zäöü]+(?:'[a-z]+)?"), re.compile("[A-Za-z]+")
_WHOLE_WORDS = re.compile(r"(?<![\w*@$#])(?<!\w[!|.-])[a-zäöü]++(?![\w*@$#]|[!|.-]\w)")
_MASKED = re.compile(r"[a-z][*@$]|[*@$][a-z]|\b[a-z]\d\d\b")
_INITIALS = re.compile("[b-df-hj-np-tw-z]{2,6}")


class Route(NamedTuple):
    lang: str  # the comment's main language, which reads all of it
    also: Sequence[tuple[str, str]] = ()  # each other language in it, and the text with the rest blanked out
    foreign: bool = False  # some of it is in a language that is not known here
    guessed: bool = False  # nothing speaks for `lang`, so a language in `also` that finds something names it instead


class _Votes(NamedTuple):
    native: int  # common German or English words
    german: int
    english: int
    lean: int  # towards German
    foreign: int  # the most words that are typical of one other language
    strange: int  # words that no language lists


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


class Router:
    """`words` tells German, English and other languages apart. `default` is for text of no language."""

    def __init__(self, default: str, characters: CharacterReader | None, words: WordReader | None) -> None:
        self._plain, self._characters, self._words = Route(default), characters, words

    @cached_property
    def _syllables(self) -> re.Pattern[str]:
        syllables = self._characters.normaliser.tables.syllables.tolist() if self._characters else []
        return re.compile(f"(?:{'|'.join(s for s in syllables if set(s) & set('aeiouv')) or '(?!)'})+")

    def _is_pinyin(self, word: str) -> bool:
        return len(word) <= LONGEST_PINYIN and self._syllables.fullmatch(word.replace("ü", "v")) is not None

    def _fold(self, text: str) -> str:
        if text.isascii() and text.isprintable():
            return text.lower()
        reader = self._words or self._characters
        return reader.normaliser.fold(text) if reader else text

    def route(self, text: str, tag: str | None) -> Route:
        """`tag` is the language that the comment gives, if that one is served."""
        if not _ALPHABETIC.search(text):
            if tag == CHINESE or (tag is None and self._plain.lang == CHINESE):
                return self._plain if self._plain.lang == CHINESE else Route(CHINESE)
            if not _HAN.search(text):
                return Route(tag or self._plain.lang)
            return Route(tag, [(CHINESE, text)]) if tag else Route(CHINESE)
        han = 0 if text.isascii() else len(_HAN.findall(text))
        latin = _NOT_HAN.sub(self._unless_chinese, text) if han else text
        words = _WORDS.findall(_NAMES.sub(" ", self._fold(_HAN.sub(" ", latin) if han else text)))
        if not han:
            return self._alphabetic(text, words, tag)
        judged = bool(_ALPHABETIC.search(latin))
        votes = self._votes(words if judged else [])
        foreign = self._other_script(text, han + 4 * votes.native) or (not tag and votes.foreign >= 3)
        lang, others = self._western(votes, latin)
        if tag == CHINESE or (not tag and han >= votes.native):
            return Route(CHINESE, [(lang, latin), *others] if judged else (), foreign)
        others = [(lang, latin), *others] if tag and tag != lang else others
        return Route(tag or lang, [*others, (CHINESE, _ASCII_WORDS.sub(self._unless_western, text))], foreign)

    def _alphabetic(self, text: str, words: list[str], tag: str | None) -> Route:
        votes = self._votes(words)
        lang, others = self._western(votes, text)
        pinyin = bool(words) and all(self._is_pinyin(word) or _INITIALS.fullmatch(word) for word in words)
        if self._words is None:  # no lexicon: a few letters are usually Chinese slang, a name or a number
            stray = sum(len(word) for word in words if not self._is_pinyin(word))
            foreign = self._other_script(text, 0) or (not tag and stray >= 16)
            return Route(tag or (UNDETERMINED if foreign else CHINESE), (), foreign)
        script = not text.isascii() and self._other_script(text, 4 * votes.native)
        spoken = (votes.foreign > 0 or votes.strange > 3) and self._is_foreign(text, votes.native)
        chinese = pinyin and 2 * votes.native <= len(words)
        foreign = script or (spoken and not tag and not chinese)
        if tag == CHINESE or (chinese and not tag):
            return Route(CHINESE, [(lang, text), *others], foreign, not tag)
        if tag and tag != lang:
            others = [*others, (lang, text)]
        if foreign and votes.native <= max(2 * votes.foreign, votes.strange, script):
            return Route(tag or UNDETERMINED, others, foreign)
        # Pinyin and its initials, among other words.
        if votes.native < len(words) and any(self._is_slang(word) or (pinyin and len(words) > 1) for word in words):
            others = [*others, (CHINESE, text if pinyin else _ASCII_WORDS.sub(self._unless_western, text))]
        return Route(tag or lang, others, foreign, not tag and not votes.native)

    def _is_foreign(self, text: str, native: int) -> bool:
        """By whole words alone: the fragments of a disguised word are typical of any language."""
        words = _WHOLE_WORDS.findall(_NAMES.sub(" ", self._fold(text)))
        votes, lexicon = self._votes(words), self._lexicon()
        if votes.foreign >= 3 or (votes.foreign == 2 and native <= 2):
            return True
        if votes.foreign == len(words) == 1:
            return len(words[0]) > 4 and not self._could_be_meant(words[0])
        if lexicon is None or votes.strange < max(4, native):
            return False
        strange = [word for word in words if len(word) > 3 and word not in lexicon.ids][:20]
        return sum(not self._could_be_meant(word) for word in strange) >= max(3, len(strange) / 2)

    def holds(self, lang: str, part: str) -> bool:
        """Whether a part from `Route.also` is enough of its language to need a model for it."""
        if lang == CHINESE:
            return len(_HAN.findall(part)) > 1
        words = _WORDS.findall(_NAMES.sub(" ", self._fold(_HAN.sub(" ", part))))
        votes = self._votes(words)
        return (votes.german if lang == LANGUAGES[0] else votes.english) > 2

    def _lexicon(self) -> Lexicon | None:
        return self._words.lexicon if self._words else None

    def _is_slang(self, word: str) -> bool:
        lexicon = self._lexicon()
        if lexicon is None or ((id := lexicon.ids.get(word)) is not None and (id < lexicon.core or len(word) > 5)):
            return False
        return self._is_pinyin(word) or bool(_INITIALS.fullmatch(word))

    def _could_be_meant(self, word: str) -> bool:
        """Is it a slip away from a German or English word?"""
        return self._words is not None and self._words.could_be_meant(word)

    def _unless_western(self, match: re.Match[str]) -> str:
        return match[0] if self._is_slang(match[0].lower()) else _blank(match)

    def _unless_chinese(self, match: re.Match[str]) -> str:
        """A stretch between Han characters is blanked out if it is pinyin, or too short to be a word."""
        if not _ALPHABETIC.search(match[0]):
            return _blank(match)
        plain = self._fold(match[0])
        words = _WORDS.findall(plain)
        western = not all(map(self._is_pinyin, words)) and (sum(map(len, words)) > 2 or _MASKED.search(plain))
        return match[0] if western else _blank(match)

    def _other_script(self, text: str, readable: int) -> bool:
        """Words in a script that no model reads. Faces such as (ノಠ益ಠ)ノ and words of look-alikes are neither."""
        letters = 0
        for run in _OTHER_SCRIPT.findall(text):
            lexicon = self._lexicon()
            id = lexicon.ids.get(self._fold(run)) if lexicon else None
            if len(set(run)) > 1 and (lexicon is None or id is None or id >= lexicon.core):
                letters += len(run)
        return letters >= (min(max(4, readable / 3), 12) if readable else 2)

    def _votes(self, words: list[str]) -> _Votes:
        if not words or (lexicon := self._lexicon()) is None:
            return _Votes(0, 0, 0, 0, 0, 0)
        ids, zipf, leans, masks = lexicon.ids, lexicon.zipf, lexicon.leans, lexicon.foreign_masks
        native = german = english = lean = strange = 0
        foreign: set[int] = set()
        for word in words:
            if (id := ids.get(word)) is None:
                strange += len(word) > 3
                lean += 0 if word.isascii() else LEAN
            elif len(word) > 1:
                lean += (towards := leans[id])
                if masks[id]:
                    foreign.add(id)
                elif zipf[id] >= COMMON or (id < lexicon.core and lexicon.rude[id]):
                    native, german, english = native + 1, german + (towards >= LEAN), english + (towards <= -LEAN)
        bits = Counter(bit for id in foreign for bit in range(masks[id].bit_length()) if masks[id] >> bit & 1)
        return _Votes(native, german, english, lean, max(bits.values(), default=0), strange)

    def _western(self, votes: _Votes, text: str) -> tuple[str, list[tuple[str, str]]]:
        """The likelier of German and English, and the other if it is there too."""
        german, english = LANGUAGES
        lang, other, count = (german, english, votes.english) if votes.lean > 0 else (english, german, votes.german)
        return lang, [(other, text)] if count > 1 else []
