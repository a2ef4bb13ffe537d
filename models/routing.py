"""Which languages a comment holds, by its scripts and by the words that are typical of each language."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from .language import CHINESE, HAN, UNDETERMINED
from .lexicon import CHINESE_SLANG, LANGUAGES, MILD
from .readers import CharacterReader, WordReader

COMMON = 36  # the zipf, in tenths, from which a word speaks for its language
LEAN = 12  # and by how much it must be commoner there, to speak for German against English
LONGEST_PINYIN = 24

_ENCLOSED = "\u249c-\u24e9\U0001f110-\U0001f189\U0001f1e6-\U0001f1ff"
# Text without a match has no letter but Han, which is all that most Chinese comments need to be asked.
_ALPHABETIC = re.compile(rf"[^\W\d_{HAN}]|[{_ENCLOSED}]")
_FLAGS = re.compile("[\U0001f1e6-\U0001f1ff]{2,}")
_LATIN = "a-zA-Z\xaa-\u036f\u1d00-\u1eff\u2070-\u218f\uff21-\uff5a\U0001d400-\U0001d7ff"
_OTHER_LETTER = rf"(?:[^\W\d_{HAN}{_LATIN}]|[\u0900-\u0e7f\u1000-\u109f\u1780-\u17ff])"  # with their vowel signs
_OTHER_SCRIPT = re.compile(rf"(?<![{_LATIN}])(?<!{_OTHER_LETTER}){_OTHER_LETTER}{{2,}}+(?![{_LATIN}])")
_HIRAGANA, _HANGUL = re.compile("[\u3041-\u3096]"), re.compile("[\uac00-\ud7a3]{2}")
_ACCENTED = re.compile("[ãõåæøñðþ\u0100-\u01b0\u1ea0-\u1ef9]")  # in no German or English word
_HAN, _NOT_HAN = re.compile(f"[{HAN}]"), re.compile(f"[^{HAN}]+")
_NAMES = re.compile(r"(?:https?://|www\.)[!-~]+|(?<!\S)[@#]\w+")
_WORDS, _ASCII_RUNS = re.compile(r"[a-zäöü]+(?:'[a-z]+)?"), re.compile("[A-Za-z]+(?: [A-Za-z]+)*")
_WHOLE_WORDS = re.compile(r"(?<![\w*@$#])(?<!\w[!|.-])[^\W\d_]++(?![\w*@$#]|[!|.-]\w)")
_HIDDEN = re.compile(r"[a-z][*$]|\b[a-z](?:[ ._-][a-z]\b){3}")  # masked or spaced
_LEET = re.compile(r"\b[a-z]\d\d\b")
_INITIALS = re.compile("[b-df-hj-np-tw-z]{3,6}")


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


def _letters_of(text: str) -> str:
    """Without its Han characters, which would only be folded and passed over."""
    return text if text.isascii() else " ".join(part.strip() for part in _NOT_HAN.findall(text))


class Router:
    """`words` tells German, English and other languages apart. `default` is for text of no language."""

    def __init__(self, default: str, characters: CharacterReader | None, words: WordReader | None) -> None:
        self._plain, self._characters, self._words = Route(default), characters, words

    @cached_property
    def _syllables(self) -> frozenset[str]:
        syllables = self._characters.normaliser.tables.syllables.tolist() if self._characters else []
        return frozenset(syllable for syllable in syllables if set(syllable) & set("aeiouv"))

    @cached_property
    def _pinyin(self) -> re.Pattern[str]:
        return re.compile(f"(?:{'|'.join(sorted(self._syllables)) or '(?!)'})+")

    def _is_pinyin(self, word: str) -> bool:
        return len(word) <= LONGEST_PINYIN and self._pinyin.fullmatch(word.replace("ü", "v")) is not None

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
        han = 0
        if not text.isascii():
            text, han = _FLAGS.sub(_blank, text), len(_NOT_HAN.sub("", text))
        if not han:
            return self._alphabetic(text, tag)
        latin = _NOT_HAN.sub(self._unless_chinese, text)
        judged = bool(_ALPHABETIC.search(latin))
        votes = self._votes(self._words_of(latin) if judged else [])
        kana = len(set(_HIRAGANA.findall(text)))
        foreign = kana >= min(3, max(2, han / 2)) or self._other_script(text, alone=False)
        foreign |= not tag and votes.foreign >= 3 and self._is_foreign(latin, 3)
        lang, others = self._western(votes, latin)
        if tag == CHINESE or (not tag and han >= votes.native):
            main = UNDETERMINED if not tag and foreign and 3 * kana >= han else CHINESE
            return Route(main, [(lang, latin), *others] if judged else (), foreign)
        others = [(lang, latin), *others] if tag and tag != lang else others
        return Route(tag or lang, [*others, (CHINESE, self._chinese_part(text))], foreign)

    def _words_of(self, text: str) -> list[str]:
        return _WORDS.findall(_NAMES.sub(" ", self._fold(_letters_of(text))))

    def _alphabetic(self, text: str, tag: str | None) -> Route:
        words = self._words_of(text)
        if self._words is None:  # no lexicon: a few letters are usually Chinese slang, a name or a number
            stray = sum(len(word) for word in words if not self._is_pinyin(word))
            foreign = self._other_script(text, alone=True) or (not tag and stray >= 16)
            return Route(tag or (UNDETERMINED if foreign else CHINESE), (), foreign)
        votes = self._votes(words)
        lang, others = self._western(votes, text)
        script = not text.isascii() and self._other_script(text, alone=not votes.native)
        pinyin = bool(words) and self._is_mostly_pinyin(words)
        chinese = pinyin and 2 * votes.native < len(words)
        maybe = votes.foreign or votes.strange > 3 or (not text.isascii() and _ACCENTED.search(text))
        foreign = script or bool(maybe and not tag and not chinese and self._is_foreign(text, votes.native))
        if tag == CHINESE or (chinese and not tag):
            return Route(CHINESE, [(lang, text), *others], foreign, not tag)
        if tag and tag != lang and votes.lean:
            others = [*others, (lang, text)]
        if foreign and votes.native <= max(2 * votes.foreign, votes.strange, 1):
            return Route(tag or UNDETERMINED, others, foreign)
        if votes.native < len(words) and (pinyin or self._has_pinyin(words)):
            others = [*others, (CHINESE, text if pinyin else self._chinese_part(text))]
        return Route(tag or lang, others, foreign, not tag and not votes.native)

    def _is_foreign(self, text: str, native: int) -> bool:
        """By whole words alone, as the fragments of a disguised word are typical of any language, and not by names."""
        written = [word for word in _WHOLE_WORDS.findall(_NAMES.sub(" ", text)) if not word.istitle()]
        words = [self._fold(word) for word in written]
        votes = self._votes(words)
        accented = sum(bool(_ACCENTED.search(word)) and not self._is_core(self._fold(word)) for word in written)
        if votes.foreign >= 3 or (votes.foreign == 2 and native <= 2) or accented >= max(native, 1):
            return True
        if votes.foreign == len(words) == 1 > native:
            return len(words[0]) > 4 and not self._could_be_meant(words[0])
        strange = [word for word in words if len(word) > 3 and self._id(word) is None]
        if len(strange) < max(4, native):
            return False
        return sum(not self._could_be_meant(word) for word in strange[:20]) >= max(3, len(strange[:20]) / 2)

    def holds(self, lang: str, part: str) -> bool:
        """Whether a part from `Route.also` is enough of its language to count as that, and not as a name or a brand."""
        if lang == CHINESE:
            return len(_HAN.findall(part)) > 1
        votes = self._votes(self._words_of(part))
        return (votes.german if lang == LANGUAGES[0] else votes.english) > 1

    def has_insult(self, text: str, *, perhaps: bool = False) -> bool:
        """`perhaps` also counts what the corrector could turn into one."""
        return self._words is not None and self._words.has_insult(_letters_of(text), perhaps=perhaps)

    def is_hidden(self, part: str) -> bool:
        return _HIDDEN.search(self._fold(_letters_of(part))) is not None

    def _id(self, word: str) -> int | None:
        return self._words.lexicon.ids.get(word) if self._words else None

    def _is_core(self, word: str) -> bool:
        return self._words is not None and (id := self._id(word)) is not None and id < self._words.lexicon.core

    def _is_slang(self, word: str) -> bool:
        id = self._id(word)
        return self._words is not None and id is not None and self._words.lexicon.foreign_masks[id] == CHINESE_SLANG

    def _is_chinese(self, word: str) -> bool:
        """Among German or English words."""
        if self._id(word) is not None:
            return self._is_slang(word)
        return self._is_pinyin(word) or _INITIALS.fullmatch(word) is not None

    def _is_mostly_pinyin(self, words: list[str]) -> bool:
        """Up to a third may be misspelt, if those are no words of their own."""
        others = 0
        for word in words:
            if not (self._is_pinyin(word) or self._is_slang(word)):
                others += 1
                if 3 * others > len(words) or (len(word) > 3 and self._is_core(word)):
                    return False
        return True

    def _has_pinyin(self, words: list[str]) -> bool:
        syllables = self._syllables
        spelt = (pair for pair in pairwise(words) if pair[0] in syllables and pair[1] in syllables)
        return any(map(self._is_chinese, words)) or any(self._votes([*pair]).native < 2 for pair in spelt)

    def _could_be_meant(self, word: str) -> bool:
        """Is it a slip away from a German or English word?"""
        return self._words is not None and self._words.could_be_meant(word)

    def _chinese_part(self, text: str) -> str:
        """Without its German and English words."""

        def keep(run: re.Match[str]) -> str:
            words = run[0].lower().split()
            spelt = [False, *(word in self._syllables for word in words), False]
            return " ".join(
                written if self._is_chinese(word) or (spelt[i + 1] and (spelt[i] or spelt[i + 2])) else " " * len(word)
                for i, (word, written) in enumerate(zip(words, run[0].split(), strict=True))
            )

        return _ASCII_RUNS.sub(keep, text)

    def _unless_chinese(self, match: re.Match[str]) -> str:
        """A stretch between Han characters is blanked out if it is pinyin, or too short to be a word."""
        if len(match[0]) < 2 or not _ALPHABETIC.search(match[0]):
            return _blank(match)
        plain = self._fold(match[0])
        words = _WORDS.findall(plain)
        if all(map(self._is_pinyin, words)):  # an insult of several syllables is unlikely to be meant as pinyin
            western = "$" in plain or any(
                self._is_insult(word) for word in words if len(word) > 3 and word not in self._syllables
            )
        else:
            western = sum(map(len, words)) > 2 or _HIDDEN.search(plain) or _LEET.search(plain)
        return match[0] if western else _blank(match)

    def _is_insult(self, word: str) -> bool:
        return bool(self._words and self._is_core(word) and self._words.lexicon.kinds[self._id(word)] > MILD)

    def _other_script(self, text: str, *, alone: bool) -> bool:
        """Words in a script that no model reads. Faces such as (ノಠ益ಠ)ノ and words of look-alikes are neither."""
        runs = [run for run in _OTHER_SCRIPT.findall(text) if len(set(run)) > 1 and not self._is_core(self._fold(run))]
        return bool(runs) and (
            alone or sum(map(len, runs)) > 5 or any(len(set(run)) > 3 or _HANGUL.search(run) for run in runs)
        )

    def _votes(self, words: list[str]) -> _Votes:
        if not words or self._words is None:
            return _Votes(0, 0, 0, 0, 0, 0)
        lexicon = self._words.lexicon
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
                    foreign.update([id] * (masks[id] != CHINESE_SLANG))
                elif zipf[id] >= COMMON or (id < lexicon.core and lexicon.kinds[id]):
                    native, german, english = native + 1, german + (towards >= LEAN), english + (towards <= -LEAN)
        bits = Counter(bit for id in foreign for bit in range(masks[id].bit_length()) if masks[id] >> bit & 1)
        return _Votes(native, german, english, lean, max(bits.values(), default=0), strange)

    def _western(self, votes: _Votes, text: str) -> tuple[str, list[tuple[str, str]]]:
        """The likelier of German and English, and the other if it is there too."""
        german, english = LANGUAGES
        lang, other, count = (german, english, votes.english) if votes.lean > 0 else (english, german, votes.german)
        return lang, [(other, text)] if count > 1 else []
