"""The encoder that the corrector and the classifier each have: fused embeddings, then residual convolutions."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..normaliser import CHARACTER, GLYPH, PINYIN
from .packing import take

CHARACTER_WIDTH, PINYIN_WIDTH, GLYPH_WIDTH = 64, 32, 32
FEATURE_WIDTH = CHARACTER_WIDTH + PINYIN_WIDTH + GLYPH_WIDTH
PAIR_WIDTH = 32


@dataclass(frozen=True)
class EncoderShape:
    hops: tuple[int, ...]  # one block for each; see Tokens.neighbours
    width: int = 128
    sound_pairs: int = 16381  # hash buckets


def pair_bucket(first: Tensor, second: Tensor, buckets: int) -> Tensor:
    return (first * 15_485_863 + second * 32_452_843) % buckets


class Dense(nn.Linear):
    """The layer that export turns into int8. With `index`, [outputs, k], it reads k rows side by side."""

    def forward(self, input: Tensor, index: Tensor | None = None, rectify: bool = False) -> Tensor:
        input = input.relu() if rectify else input
        return super().forward(input if index is None else take(input, index).flatten(1))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = Dense(3 * width, width)
        self.write = Dense(width, width)
        nn.init.zeros_(self.write.weight)

    def forward(self, states: Tensor, neighbours: Tensor) -> Tensor:
        return states + self.write(self.read(states, neighbours), rectify=True)


class Encoder(nn.Module):
    def __init__(self, sizes: tuple[int, int, int], shape: EncoderShape, extra_width: int) -> None:
        super().__init__()
        self.shape = shape
        self.characters = nn.Embedding(sizes[CHARACTER], CHARACTER_WIDTH)
        self.sounds = nn.Embedding(sizes[PINYIN], PINYIN_WIDTH)
        self.glyphs = nn.Embedding(sizes[GLYPH], GLYPH_WIDTH).requires_grad_(False)  # the g-CNN, folded
        self.sound_pairs = nn.Embedding(shape.sound_pairs, PAIR_WIDTH)
        nn.init.zeros_(self.sound_pairs.weight)
        self.fuse = Dense(FEATURE_WIDTH + PAIR_WIDTH + extra_width, shape.width)
        self.blocks = nn.ModuleList(Block(shape.width) for _ in shape.hops)

    def features(self, ids: Tensor) -> Tensor:
        """Meaning, sound and shape side by side: [tokens, 3] -> [tokens, FEATURE_WIDTH]."""
        return torch.cat([table(column) for table, column in zip(self._tables(), ids.unbind(1), strict=True)], 1)

    def _tables(self) -> tuple[nn.Module, ...]:
        return self.characters, self.sounds, self.glyphs

    def forward(self, ids: Tensor, neighbours: dict[int, Tensor], extra: Tensor) -> Tensor:
        sounds = ids[:, PINYIN]
        pairs = self.sound_pairs(pair_bucket(sounds, take(sounds, neighbours[1][:, 2]), self.shape.sound_pairs))
        states = self.fuse(torch.cat([self.features(ids), pairs, extra], 1))
        for block, hop in zip(self.blocks, self.shape.hops, strict=True):
            states = block(states, neighbours[hop])
        return states
