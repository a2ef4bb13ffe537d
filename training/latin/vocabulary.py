"""Build the lexicon from word frequencies, the training text and the seed terms."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import wordfreq
from confusable_homoglyphs.confusables import confusables_data

from ...models import spelling
from ...models.lexicon import CHINESE_SLANG, KINDS, LANGUAGES, MILD, SPECIAL, Lexicon, pack_lines
from .. import seed_data
from ..folding import fold_arrays, folds
from .corpora import SEEDS

OTHER_LANGUAGES = "ca cs da es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi"
FOREIGN_WORDS = 3000  # of each
TYPICAL = 13  # a word is typical of a language where its zipf, in tenths, is this far above the served ones'
BUCKET_WORDS = 8
TERM_ZIPF = 28  # no seed term counts as rarer
# Look-alikes that people use and Unicode's list of confusables lacks, and quotation marks.
_ALSO = dict(
    zip(
        "вгзикмнптцчшьяёєабεηικμπρτυχωβδøłđħŧƒıƈɗɛɦɨƙɱɲƥɾʂƭʋƴʐðþ’‘´`“”„",
        "brenkmhntuywbreeabenikunptuxwbdoldhtficdehikmnprstuyzdp''''\"\"\"",
        strict=True,
    )
)
_WORD = re.compile("[a-zäöü]+(?:'[a-z]{1,2})?")


@dataclass(frozen=True)
class VocabularyRecipe:
    core: tuple[int, int] = (33_000, 25_000)  # the commonest German and English words get an id
    listed: tuple[int, int] = (120_000, 70_000)  # and this many are known to exist
    buckets: int = 1 << 21


@dataclass(frozen=True)
class Term:
    forms: list[str]
    kind: str
    stand_ins: list[str]


def _latin(character: str) -> str | None:
    if character.isascii() or character.lower() in "äöü":
        return None
    base = unicodedata.normalize("NFD", character)[0]
    if base.isascii() and base.isalpha():
        return base.lower()
    twins = [twin["c"] for twin in confusables_data.get(character, ())] if character.isalpha() else []
    if twin := next((twin for twin in twins if len(twin) == 1 and twin.isascii() and twin.isalpha()), None):
        return "i" if twin == "l" and character.isupper() else twin.lower()
    return _ALSO.get(character.lower()) or (_latin(base) if base != character else None)


@cache
def latin_folds() -> dict[int, str]:
    """The usual folds, then accents and other scripts' look-alikes to Latin letters. Umlauts stay."""
    usual = folds()
    codes = [code for code in range(0x80, 0x20000) if not 0x2E80 <= code < 0xA000 and not 0xAC00 <= code < 0xE000]
    twins = {code: twin for code in codes if (twin := _latin(chr(code)))} | {ord("ß"): "ss", ord("æ"): "ae"}
    # A capital Greek or Cyrillic letter need not look like its small one.
    capitals = {code: twin for code, twin in twins.items() if code < 0x530 and code in usual}
    return twins | {code: new.translate(twins) for code, new in usual.items()} | capitals


def fold(text: str) -> str:
    return text.translate(latin_folds())


@cache
def terms(lang: str) -> list[Term]:
    return [
        Term(forms.split("|"), kind, [word for word in stand_ins.split("|") if word])
        for forms, kind, stand_ins in seed_data.rows(SEEDS / f"terms-{lang}.tsv")
    ]


def _zipfs(lang: str, count: int | None = None) -> dict[str, int]:
    """Commonest first, in tenths."""
    found: dict[str, int] = {}
    for centibels, words in enumerate(wordfreq.get_frequency_list(lang, "small" if count else "best")):
        for word in map(fold, words):
            if _WORD.fullmatch(word):
                found.setdefault(word, round(90 - centibels / 10))
        if len(found) >= (count or np.inf):
            break
    return found


def _signs(counts: Counter[str]) -> list[str]:
    return [token for token, count in counts.most_common() if count > 2 and not token[0].isalpha()]


def build(texts: Iterable[str], recipe: VocabularyRecipe) -> Lexicon:
    counts = Counter(match[0] for text in texts for match in re.finditer(rf"{_WORD.pattern}|([^\w ])\1?", fold(text)))
    zipfs = [_zipfs(lang) for lang in LANGUAGES]
    kinds: dict[str, int] = {}
    for lang, known in zip(LANGUAGES, zipfs, strict=True):
        for term in terms(lang):
            for word in filter(_WORD.fullmatch, map(fold, term.forms)):
                kinds[word] = max(kinds.get(word, 0), KINDS.index(term.kind))
                known[word] = max(known.get(word, 0), TERM_ZIPF)

    def zipf(word: str) -> int:
        return max(known.get(word, 0) for known in zipfs)

    # Evasive spellings are common enough to be in the frequency lists.
    evasive = {
        word: fold(term.forms[0])
        for lang in LANGUAGES
        for term in terms(lang)
        for word in map(fold, term.stand_ins)
        if word not in kinds and zipf(word) < 35
    }

    def is_word(word: str) -> bool:
        """Nearly every string of a few letters is some abbreviation, and would hide a misspelling."""
        rare = zipf(word) < (40, 40, 34, 29, 0)[min(len(word), 5) - 1] and counts[word] < 8
        return word in kinds or not (rare or word in evasive or re.search(r"([aeiouäöü])\1\1|(.)\2\2$", word))

    def commonest(sizes: tuple[int, int]) -> list[str]:
        return [word for known, size in zip(zipfs, sizes, strict=True) for word in list(known)[:size]]

    seen = [word for word, count in counts.items() if count > 2 and zipf(word) >= 15]
    core = {*filter(is_word, [*commonest(recipe.core), *kinds, *seen]), *"abcdefghijklmnopqrstuvwxyz"}
    core = [*SPECIAL, *sorted(core | {*_signs(counts)}, key=lambda word: (-counts[word], -zipf(word), word))]
    if len(core) > spelling.WORD_IDS:
        raise ValueError(f"{len(core):,} core words are more than the {spelling.WORD_IDS:,} that have an id")

    foreign: dict[str, int] = defaultdict(int)
    for bit, lang in enumerate(OTHER_LANGUAGES.split()):
        for word, there in _zipfs(lang, FOREIGN_WORDS).items():
            if len(word) > 1 and there >= zipf(word) + TYPICAL and word not in kinds and word not in evasive:
                foreign[word] |= 1 << bit
    for word in (fold(word) for term in seed_data.terms() for word in (term.plain, *term.stand_ins)):
        if re.fullmatch("[b-df-hj-np-tv-z]{2,}", word) and zipf(word) < 42 and kinds.get(word, 0) < MILD:
            foreign[word] = CHINESE_SLANG
    words = [*core, *sorted({*commonest(recipe.listed), *foreign} - {*core, *evasive})]
    ids = {word: id for id, word in enumerate(core)}
    meant = {spelling.outline(word): ids[plain] for word, plain in evasive.items() if plain in ids and "*" not in word}

    outlines = [spelling.outline(word) if word[0].isalpha() else "" for word in core]
    entries: dict[str, list[int]] = defaultdict(list)
    for id in sorted(range(len(core)), key=lambda id: -zipf(core[id]) - 15 * (kinds.get(core[id], 0) >= MILD)):
        for key in spelling.keys(outlines[id]) if len(core[id]) > 1 else ():
            if len(entries[key]) < BUCKET_WORDS or key == outlines[id]:
                entries[key].append(id)
    pairs = np.array(sorted((spelling.bucket(key, recipe.buckets), id) for key in entries for id in entries[key]))
    lexicon = Lexicon(
        *fold_arrays(latin_folds()),
        spellings=pack_lines(words),
        zipfs=np.array([[known.get(word, 0) for known in zipfs] for word in words], np.uint8),
        foreign=np.array([foreign.get(word, 0) for word in words], np.uint32),
        kinds=np.array([kinds.get(word, 0) for word in core], np.uint8),
        outlines=pack_lines(outlines),
        bucket_sizes=np.bincount(pairs[:, 0], minlength=recipe.buckets).astype(np.uint8),
        bucket_words=pairs[:, 1].astype(np.uint16),
        stand_ins=pack_lines(list(meant)),
        stood_for=np.array(list(meant.values()), np.uint16),
        near=np.zeros((len(core), spelling.OPTIONS), np.int32),
    )
    return replace(lexicon, near=_near(lexicon))


def _near(lexicon: Lexicon) -> np.ndarray:
    """A misspelling can be a word itself. Each word is offered the neighbours that are far commoner, or rude."""
    speller, near = spelling.Speller(lexicon), lexicon.near.copy()
    zipfs = lexicon.zipfs[: lexicon.core].astype(int)
    weight = np.where(zipfs >= TERM_ZIPF, zipfs + np.array([0, 10, 10, 0, 25, 25, 25, 25])[lexicon.kinds, None], 0)
    for id, word in enumerate(lexicon.words[: lexicon.core]):
        if word[0].isalpha() and len(word) > 1 and lexicon.kinds[id] <= MILD:
            options = [
                option
                for option in speller.options(word)
                if (weight[option % spelling.WORD_IDS] >= zipfs[id] + 12).any() and spelling.changes(option) <= 1
            ]
            near[id, : len(options)] = options
    return near
