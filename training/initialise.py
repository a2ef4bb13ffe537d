"""Starting values that give a small network what it has no time to learn: meanings, near sounds and shapes."""

import string
import zlib

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from ..models import ragged
from ..models.networks.encoder import CHARACTER_WIDTH, GLYPH_WIDTH, PINYIN_WIDTH, Encoder
from .alphabet import Alphabet
from .sounds import near_syllables, split_syllable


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
