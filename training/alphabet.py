"""Build the normaliser's tables: a character id, a sound and a shape for every code point."""

import string
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from ..models.networks.glyph import GlyphCNN
from ..models.normaliser import CHARACTER, GLYPH, LETTERS, PINYIN, UNKNOWN, Tables
from ..models.repository import TABLES
from . import glyphs
from .folding import fold, fold_arrays, folds
from .seed_data import emoji_readings, terms
from .sounds import HAN, SIGNS, emoji_words, readings

LAST_HAN = 0x323AF
# These have a glyph id each: Latin, Greek, Cyrillic, symbols, kana, the Han characters of the first plane, emoji.
DRAWN = (range(0x21, 0x530), range(0x2010, 0x2C00), range(0x2E80, 0xA000), range(0x1F300, 0x1FB00))
# These borrow the glyph id of the drawn character that looks most like them, which keeps the model small.
BORROWING = range(0x20000, LAST_HAN + 1)
_RADICAL_FORMS = (range(0x2E80, 0x2F00), range(0x31C0, 0x31F0))


@dataclass(frozen=True)
class AlphabetRecipe:
    characters: int = 5000  # how many of the commonest get a character id
    glyph_steps: int = 1500
    rare_planes: bool = True  # without it, Han beyond U+FFFF has a sound but no shape


@dataclass(frozen=True)
class Alphabet:
    tables: Tables
    images: np.ndarray  # uint8 [glyph ids, 24, 24]
    shapes: np.ndarray  # [glyph ids, width]: the pretrained g-CNN's vector for each image

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.tables.save(folder / TABLES)
        np.savez(partial := folder / "glyphs.partial.npz", images=self.images, shapes=self.shapes)
        partial.replace(folder / "glyphs.npz")

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "glyphs.npz") as arrays:
            return cls(Tables.load(folder / TABLES), arrays["images"], arrays["shapes"])


def _vocabulary(counts: Counter[str], size: int) -> list[str]:
    """Most useful first, because the corrector writes only the first ids."""
    required = string.digits + string.ascii_lowercase + string.punctuation + " "
    required += fold("".join(term.plain for term in terms()))
    common = [character for character, _ in counts.most_common(size) if not _base_letter(character)]
    disguises = fold("".join(emoji_readings()) + "".join(word for term in terms() for word in term.stand_ins))
    return list(dict.fromkeys([*required, *common, *disguises]))


def _base_letter(character: str) -> str | None:
    """The a of ǎ. Pinyin's ü is spelt v."""
    base, *marks = unicodedata.normalize("NFD", character)
    return ("v" if base == "u" and "\u0308" in marks else base) if marks and base in string.ascii_lowercase else None


def _nearest(vectors: torch.Tensor, among: torch.Tensor) -> np.ndarray:
    return torch.cat([(part @ among.T).argmax(1) for part in vectors.split(256)]).numpy()


def build(counts: Counter[str], network: GlyphCNN, recipe: AlphabetRecipe) -> Alphabet:
    """`counts` are of normalised characters."""
    ids = np.zeros((LAST_HAN + 2, 3), np.int32)
    ids[:, CHARACTER] = UNKNOWN
    characters = [code for code in map(ord, _vocabulary(counts, recipe.characters)) if code <= LAST_HAN]
    ids[characters, CHARACTER] = np.arange(len(characters)) + UNKNOWN + 1

    syllables = sorted({spelt[0] for spelt in readings().values()})
    number = {syllable: i for i, syllable in enumerate(syllables, 1 + LETTERS)}
    words = {character: character for character in readings()} | emoji_words() | SIGNS
    for character, word in words.items():
        if ord(character) <= LAST_HAN and word[0] in readings():
            ids[ord(character), PINYIN] = number[readings()[word[0]][0]]
    ids[ord("a") : ord("z") + 1, PINYIN] = np.arange(1, 1 + LETTERS)
    for code in range(0xC0, 0x250):
        if base := _base_letter(chr(code)):
            ids[code] = ids[ord(base)]

    def wanted(codes: range) -> list[int]:
        return [code for code in codes if code not in folds() and glyphs.drawable(chr(code))]

    drawn = np.array([code for codes in DRAWN for code in wanted(codes)])
    images = glyphs.render([" ", *map(chr, drawn)])
    shapes = glyphs.embed(network, images)
    ids[drawn, GLYPH] = np.arange(len(drawn)) + 1
    spoken = np.array([code for code in drawn if HAN.match(chr(code)) and ids[code, PINYIN]])
    spoken_shapes = shapes[ids[spoken, GLYPH]]
    if recipe.rare_planes:
        # Some simplified forms are too new for the fonts. They are drawn in their traditional form.
        rare = {ord(new): chr(old) for old, new in folds().items() if len(new) == 1 and ord(new) in BORROWING}
        rare |= {code: chr(code) for code in wanted(BORROWING)}
        twins = _nearest(glyphs.embed(network, glyphs.render([*rare.values()])), spoken_shapes)
        ids[list(rare), GLYPH] = ids[spoken[twins], GLYPH]
    # A Han character with no recorded reading is read like its look-alike, as a person would guess it.
    han = [code for codes in (*_RADICAL_FORMS, range(0x3400, 0xA000), BORROWING) for code in codes]
    mute = [code for code in han if ids[code, GLYPH] and not ids[code, PINYIN]]
    ids[mute, PINYIN] = ids[spoken[_nearest(shapes[ids[mute, GLYPH]], spoken_shapes)], PINYIN]

    tables = Tables(
        *fold_arrays(folds()),
        ids=ids.astype(np.uint16),
        characters=np.array([ord(" "), 0xFFFD, *characters], np.int32),
        syllables=np.array(syllables),
    )
    shapes[0] = 0
    return Alphabet(tables, images, shapes.numpy())
