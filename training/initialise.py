"""Starting values that give a small network what it has no time to learn: meanings, near sounds, word counts."""

import string
import zlib
from pathlib import Path

import jieba
import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from ..models import ragged
from ..models.networks.corrector import LEVELS, Corrector
from ..models.networks.encoder import CHARACTER_WIDTH, GLYPH_WIDTH, PINYIN_WIDTH, Encoder, pair_bucket
from ..models.normaliser import CHARACTER, PINYIN, UNKNOWN, Normaliser
from .alphabet import Alphabet
from .folding import fold
from .sounds import HAN, near_syllables, split_syllable

# jieba's word counts come from a corpus this many times the size of ours.
DICTIONARY_SCALE = 10


def _meanings(characters: np.ndarray, model: str) -> torch.Tensor:
    """The main components of BERT's embeddings of our characters."""
    numbers = AutoTokenizer.from_pretrained(model).convert_tokens_to_ids(list(ragged.to_text(characters)))
    vectors = AutoModel.from_pretrained(model).get_input_embeddings().weight.detach()[numbers]
    vectors = vectors - vectors[:3000].mean(0)
    axes = torch.linalg.svd(vectors[:3000], full_matrices=False).Vh[:CHARACTER_WIDTH]
    return torch.nn.functional.normalize(vectors @ axes.T) * CHARACTER_WIDTH**0.5


def _sounds(syllables: list[str]) -> torch.Tensor:
    """Sums of random vectors for a syllable's parts, so that near sounds, and a letter and its words, start close."""

    def vector(*parts: str) -> np.ndarray:
        return sum(np.random.default_rng(zlib.crc32(part.encode())).normal(size=PINYIN_WIDTH) for part in parts)  # pyright: ignore

    rows = [np.zeros(PINYIN_WIDTH)] + [vector(letter, f"{letter} alone") for letter in string.ascii_lowercase]
    for syllable in syllables:
        final = split_syllable(syllable)[1]
        near = [f"={other}" for other in near_syllables(syllable) if other in syllables]
        rows.append(vector(syllable[0], f"-{final.rstrip('g')}", f"={syllable}") + 0.3 * vector("", *near))
    return torch.nn.functional.normalize(torch.tensor(np.array(rows), dtype=torch.float32)) * PINYIN_WIDTH**0.5


@torch.no_grad()
def start_encoder(encoder: Encoder, alphabet: Alphabet, model: str | None) -> None:
    if model:
        encoder.characters.weight.copy_(_meanings(alphabet.tables.characters, model))
    encoder.sounds.weight.copy_(_sounds(alphabet.tables.syllables.tolist()))
    encoder.glyphs.weight.copy_(torch.from_numpy(alphabet.shapes) * GLYPH_WIDTH**0.5)


def _level(counts: np.ndarray) -> torch.Tensor:
    """0 below a count of 2, then one level for each doubling."""
    return torch.from_numpy(np.log2(np.maximum(counts, 1)).clip(max=LEVELS - 1).astype(np.uint8))


@torch.no_grad()
def count_pairs(corrector: Corrector, texts: list[str], normaliser: Normaliser) -> None:
    """Fill the corrector's tables from the training texts and jieba's dictionary."""
    lines = map(str.split, (Path(jieba.__file__).parent / "dict.txt").read_text(encoding="utf-8").splitlines())
    words = {fold(word): int(count) / DICTIONARY_SCALE for word, count, _ in lines if len(word) > 1}
    batch = normaliser.normalise([*texts, *words])
    ids = normaliser.tables.ids.take(batch.code_points, axis=0, mode="clip").astype(np.int64)
    weights = np.repeat([*[1.0] * len(texts), *words.values()], np.diff(batch.bounds))
    weights[batch.bounds[1:] - 1] = 0  # no pair spans two texts
    size = len(normaliser.tables.characters)
    counts = np.bincount(ids[:-1, CHARACTER] * size + ids[1:, CHARACTER], weights[:-1], size * size)
    starts, ends = batch.bounds[: len(texts)], batch.bounds[1 : len(texts) + 1]
    np.add.at(counts, np.append(ids[starts, CHARACTER], ids[ends - 1, CHARACTER] * size), 1)  # beside the blank

    pairs = np.flatnonzero(counts >= 2)
    pairs = pairs[np.argsort(counts[pairs], kind="stable")]  # the commonest is written last, and so wins its place
    first, second, levels = pairs // size, pairs % size, _level(counts[pairs]).numpy()
    buckets = pair_bucket(torch.from_numpy(first), torch.from_numpy(second), len(corrector.pair_levels))
    corrector.pair_levels.numpy()[buckets.numpy()] = levels

    spellings = normaliser.tables.ids[normaliser.tables.characters].astype(np.int64)
    spellings[: UNKNOWN + 1] = 0
    corrector.spellings.copy_(torch.from_numpy(spellings[: len(corrector.spellings)]))
    han = np.array([bool(HAN.match(chr(code))) for code in normaliser.tables.characters])
    both = han[first] & han[second]
    first, second, levels = first[both], second[both], levels[both]
    # Each sound also counts under its first letter, so that 傻b and sb find a word too.
    initials = [*range(27), *(ord(syllable[0]) - ord("a") + 1 for syllable in normaliser.tables.syllables)]
    sounds = np.stack([spellings[:, PINYIN], np.array(initials)[spellings[:, PINYIN]]], 1)
    places = (sounds[first][:, :, None] * corrector.syllables + sounds[second][:, None, :]).ravel()
    corrector.words.numpy()[places] = np.repeat(np.stack([first, second], 1), 4, axis=0)
    corrector.word_levels.numpy()[places] = np.repeat(levels, 4)
