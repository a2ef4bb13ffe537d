"""The classifier for German and English: word vectors, convolutions and detectors, and a branch that abstains."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..lexicon import RIVAL, SHAPE, STATE, UNKNOWN, WORD
from ..repository import ABSTAIN, EVIDENCE, SCORES
from .classifier import Detectors, exactly
from .encoder import Block, Dense, pair_bucket
from .packing import Tokens, adjacent, pack, take, unpacking
from .word_corrector import STATES, Digits

STEP = 1 / 16  # of the fixed word vectors
ABUSE_COLUMNS = 9  # the first ones of a word's vector: the teachers' scores and its kind


@dataclass(frozen=True)
class WordClassifierShape:
    meaning_width: int = 64
    width: int = 96
    hops: tuple[int, ...] = (1, 2)
    detectors: int = 192
    word_buckets: int = 12_007
    pair_buckets: int = 16_381


class WordClassifier(Detectors):
    outputs = (SCORES, EVIDENCE, ABSTAIN)
    example = torch.tensor([7, 1, 9, 2], dtype=torch.int32).repeat(3, 7, 1)

    def __init__(self, sizes: tuple[int, int, int], shape: WordClassifierShape, labels: int) -> None:
        super().__init__(shape.width, shape.detectors, labels)
        self.shape = shape
        self.meanings = nn.Buffer(torch.zeros(sizes[0], shape.meaning_width, dtype=torch.int8))
        self.words, self.pairs = nn.Embedding(shape.word_buckets, 16), nn.Embedding(shape.pair_buckets, 16)
        nn.init.zeros_(self.words.weight)
        nn.init.zeros_(self.pairs.weight)
        self.looks = nn.Embedding(4, 4)
        self.fuse = Dense(shape.meaning_width + ABUSE_COLUMNS + 16 + 16 + 4, shape.width)
        self.blocks = nn.ModuleList(Block(shape.width) for _ in shape.hops)
        self.abstainer = _Abstainer()

    def fold(self) -> None:
        super().fold()
        self.abstainer.states.fold()

    def find(self, tokens: Tokens, dropout: float = 0.0) -> Tensor:
        own = torch.arange(tokens.row.shape[0], device=tokens.row.device)
        neighbours = {hop: adjacent(tokens.row, own, hop) for hop in {1, *self.shape.hops}}
        words = tokens.ids[:, WORD]
        pairs = pair_bucket(words, take(words, neighbours[1][:, 2]), self.shape.pair_buckets)
        # Ids go by frequency, and only the words that training saw often enough have a vector of their own.
        learnt = [self.words(words * (words < self.shape.word_buckets)), self.pairs(pairs)]
        if dropout:
            learnt = [part * (torch.rand(len(part), 1, device=part.device) > 2 * dropout) for part in learnt]
        meanings = nn.functional.dropout(take(self.meanings, words).float() * STEP, dropout / 2, bool(dropout))
        # Where the corrector is in doubt, its other reading counts in part.
        doubt = (tokens.ids[:, STATE] // STATES[0] % STATES[1]).float()[:, None] / (STATES[1] - 1)
        rival = take(self.meanings, tokens.ids[:, RIVAL])[:, :ABUSE_COLUMNS].float() * STEP * doubt
        states = self.fuse(torch.cat([meanings, rival, *learnt, self.looks(tokens.ids[:, SHAPE])], 1))
        for block, hop in zip(self.blocks, self.shape.hops, strict=True):
            states = block(states, neighbours[hop])
        return self.detect(states)

    def suspect(self, tokens: Tokens, width: int, scores: Tensor) -> Tensor:
        """The logit of abstaining, [rows, 1]."""
        readings = take(self.meanings, tokens.ids[:, [WORD, RIVAL]])[:, :, :ABUSE_COLUMNS].flatten(1).float() * STEP
        return self.abstainer(tokens, readings, unpacking(tokens.lengths, width), scores)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The classifier's outputs, as the repository names them."""
        tokens = pack(ids)
        found = self.find(tokens)
        scores, votes = self.pool(found, tokens, ids.shape[1])
        abstain = self.suspect(tokens, ids.shape[1], scores).sigmoid() * (tokens.lengths > 0)[:, None]
        return scores, take(votes, unpacking(tokens.lengths, ids.shape[1])), abstain


class _Abstainer(nn.Module):
    """Is this abuse that a disguise has brought under the threshold? It reads the corrector's doubts, and the score."""

    def __init__(self) -> None:
        super().__init__()
        self.states = Digits(STATES, 12)
        self.unknown = nn.Embedding(4, 4)
        self.notice, self.mix = Dense(2 * ABUSE_COLUMNS + 12 + 4, 32), Dense(32, 24)
        self.weigh, self.decide = nn.Linear(24 + 3, 24), nn.Linear(24, 1)

    def forward(self, tokens: Tokens, readings: Tensor, places: Tensor, scores: Tensor) -> Tensor:
        unknown = (tokens.ids[:, WORD] == UNKNOWN).long() + 2 * (tokens.ids[:, RIVAL] == UNKNOWN).long()
        noticed = self.notice(torch.cat([readings, self.states(tokens.ids[:, STATE]), self.unknown(unknown)], 1))
        noticed = self.mix(noticed, rectify=True)
        pooled = take(noticed, torch.maximum(places, places[:, :1])).amax(1).relu()
        score = scores.amax(1, keepdim=True).clamp(max=0.5)  # what is caught anyway gave it nothing to learn from
        changed = take((tokens.ids[:, STATE] > 0).long(), places).sum(1, keepdim=True).clamp(max=4)
        figures = [pooled, 8 * score - 2, changed.float() / 2, tokens.lengths[:, None].clamp(max=40).float() / 20]
        return exactly(self.decide, exactly(self.weigh, torch.cat(figures, 1)).relu())
