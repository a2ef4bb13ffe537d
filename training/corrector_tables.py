"""Fill the tables that the corrector consults: counts of character pairs, by character, by sound and by family."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase

import jieba
import numpy as np
import torch

from ..models.networks.corrector import FAMILIES, LEVELS, MEMBERS, MEMBERSHIPS, Corrector
from ..models.networks.encoder import pair_bucket
from ..models.normaliser import CHARACTER, GLYPH, PINYIN, UNKNOWN, Normaliser, Tables
from .confusions import cores
from .folding import fold
from .materials import Materials
from .sounds import HAN

DICTIONARY_SCALE = 10  # jieba's word counts come from a corpus this many times the size of ours
FAMILY_LEVEL = 5  # nearly any two families make some rarer pair, so those say nothing
RARE = 1000  # fewer uses of a character than this are too few to tell what it goes with


def _counts(texts: list[str], normaliser: Normaliser) -> np.ndarray:
    """[characters, characters], from the texts and jieba's dictionary."""
    lines = map(str.split, (Path(jieba.__file__).parent / "dict.txt").read_text(encoding="utf-8").splitlines())
    words = {fold(word): int(count) / DICTIONARY_SCALE for word, count, _ in lines if len(word) > 1}
    batch = normaliser.normalise([*texts, *words])
    ids = normaliser.tables.ids[:, CHARACTER].take(batch.code_points, mode="clip").astype(np.int64)
    weights = np.repeat([*[1.0] * len(texts), *words.values()], np.diff(batch.bounds))
    weights[batch.bounds[1:] - 1] = 0  # no pair spans two texts
    size = len(normaliser.tables.characters)
    counts = np.bincount(ids[:-1] * size + ids[1:], weights[:-1], size * size)
    starts, ends = batch.bounds[: len(texts)], batch.bounds[1 : len(texts) + 1]
    np.add.at(counts, np.append(ids[starts], ids[ends - 1] * size), 1)  # beside the blank
    return counts.reshape(size, size)


def _group(corrector: Corrector, splits: dict[str, list[str]], tables: Tables) -> None:
    """A family is a component and the characters built on it: 戋, 贱, 溅 and 践."""

    def glyph_of(character: str) -> int:
        plain = fold(character)
        return int(tables.ids.take(ord(plain), axis=0, mode="clip")[GLYPH]) if len(plain) == 1 else 0

    heads: dict[int, list[int]] = {}  # by glyph id, since a rare character has no other
    for character, parts in sorted(cores(splits).items(), reverse=True):  # a borrowed glyph's owner comes last
        if fold(character) == character:
            heads[glyph_of(character)] = [head for head in map(glyph_of, parts) if head][: MEMBERSHIPS - 1]
    heads.pop(0, None)
    members = defaultdict(list)
    components = {head for found in heads.values() for head in found}
    for id, glyph in enumerate(corrector.spellings[:, GLYPH].tolist()):
        for head in {*heads.get(glyph, ()), *components & {glyph}}:
            members[head].append(id)
    numbers = {head: n for n, head in enumerate(sorted(members, key=lambda head: members[head])[: FAMILIES - 1], 1)}
    for head, number in numbers.items():
        corrector.members[number, : len(members[head])] = torch.tensor(members[head][:MEMBERS])
        corrector.families[head, 0] = corrector.families[head, -1] = number
    for glyph, found in heads.items():
        for column, number in enumerate(dict.fromkeys(numbers[head] for head in found if head in numbers)):
            corrector.families[glyph, column] = number


@torch.no_grad()
def fill(corrector: Corrector, materials: Materials, normaliser: Normaliser) -> None:
    tables = normaliser.tables
    spellings = tables.ids[tables.characters].astype(np.int64)
    spellings[: UNKNOWN + 1] = 0
    corrector.spellings.copy_(torch.from_numpy(spellings[: len(corrector.spellings)]))
    for sound, spelt in enumerate([*ascii_lowercase, *tables.syllables.tolist()], 1):
        corrector.letters[sound] = torch.tensor([*map(spelt.count, ascii_lowercase)])
    _group(corrector, materials.confusions.splits, tables)

    counts = _counts([text for text in materials.texts if text], normaliser)
    uses = np.log2(np.maximum(counts.sum(1), RARE))
    corrector.commonness.copy_(torch.from_numpy(0.4 * (uses - np.log2(counts.sum() + RARE) / 2)))
    keys = np.zeros(counts.shape, bool)
    for word in materials.key_words:
        for pair in pairwise(tables.ids.take([*map(ord, word)], axis=0, mode="clip")[:, CHARACTER].tolist()):
            keys[pair] = min(pair) > UNKNOWN
    first, second = np.nonzero((counts >= 2) | keys)
    order = np.argsort(counts[first, second], kind="stable")  # the commonest is written last, and so wins its place
    first, second = first[order], second[order]
    # Level 0 is a count below 2, and each doubling adds one.
    levels = np.log2(np.maximum(counts[first, second], 1)).clip(max=LEVELS - 1).astype(np.uint8)
    levels += keys[first, second] * np.uint8(LEVELS)
    corrector.pair_levels.numpy()[pair_bucket(first, second, len(corrector.pair_levels))] = levels  # pyright: ignore

    han = np.array([bool(HAN.match(chr(code))) for code in tables.characters])
    both = han[first] & han[second]
    first, second, levels = first[both], second[both], levels[both]
    # Each sound also counts under its first letter, so that 傻b and sb find a word too.
    initials = [*range(27), *(ord(syllable[0]) - ord("a") + 1 for syllable in tables.syllables)]
    sounds = np.stack([spellings[:, PINYIN], np.array(initials)[spellings[:, PINYIN]]], 1)
    places = (sounds[first][:, :, None] * corrector.syllables + sounds[second][:, None, :]).ravel()
    corrector.words.numpy()[places] = np.repeat(np.stack([first, second], 1), 4, axis=0)
    corrector.word_levels.numpy()[places] = np.repeat(levels, 4)

    families = corrector.families.long()[spellings[:, GLYPH]]
    left, right = families[first][:, :, None], families[second][:, None, :]
    common = (left > 0) & (right > 0) & torch.from_numpy(levels >= FAMILY_LEVEL)[:, None, None]
    places = pair_bucket(left, right, len(corrector.family_levels))[common].numpy()
    np.maximum.at(corrector.family_levels.numpy(), places, np.repeat(levels, common.sum((1, 2)).numpy()))
