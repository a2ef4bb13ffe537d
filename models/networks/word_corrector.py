"""The corrector for German and English: it weighs each token's options against the token as written, in context."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

import torch
from torch import Tensor, nn

from ..lexicon import FIRST_OPTION, SHAPE, UNKNOWN, WORD
from ..spelling import DIFFERENCES, OPTIONS, WORD_IDS
from ..words import AT, CAPITALS, COLUMNS, CORE, FOLLOWS, SHAPES
from .corrector import AS_WRITTEN, FIRST_CHOICE, LEVELS, NONE_OF_THESE
from .encoder import Dense, pair_bucket
from .packing import Tokens, adjacent, pack, per_row, take, unpacking, where

DOUBTS = 6  # levels of the chance that a word is still wrong, each half of the one above
STATES = (2, DOUBTS, 4)  # whether it was replaced; that level; as written: core, listed, made of words, or none
SURE = 0.55  # how likely a replacement must be
SURE_OF_WORD = 0.9  # if what stands there is a word too


@dataclass(frozen=True)
class WordCorrectorShape:
    width: int = 48
    common_words: int = 2048  # these have a vector as context
    pair_buckets: int = 399_989


class Digits(nn.Module):
    """An embedding for each digit of a packed number, summed."""

    def __init__(self, bases: Sequence[int], width: int) -> None:
        super().__init__()
        *places, count = accumulate(bases, mul, initial=1)
        digits = torch.arange(count)[:, None] // torch.tensor(places) % torch.tensor(bases)
        self.rows = nn.Buffer(digits + torch.tensor([0, *accumulate(bases)][:-1]), persistent=False)
        self.table = nn.Parameter(torch.randn(sum(bases), width) * 0.3)
        self.sums: nn.Module | None = None

    def fold(self) -> None:
        self.sums = nn.Embedding.from_pretrained(self.table[self.rows].sum(1))

    def forward(self, numbers: Tensor) -> Tensor:
        return self.table[self.rows[numbers]].sum(-2) if self.sums is None else self.sums(numbers)


class WordCorrector(nn.Module):
    example = torch.arange(5, 5 + 3 * 7, dtype=torch.int32).reshape(3, 7, 1).repeat(1, 1, COLUMNS)

    def __init__(self, sizes: tuple[int, int, int], shape: WordCorrectorShape) -> None:
        super().__init__()
        self.shape = shape
        self.facts = nn.Buffer(torch.zeros(sizes[0], 3, dtype=torch.uint8))  # German zipf, English zipf, kind
        self.pair_levels = nn.Buffer(torch.zeros(shape.pair_buckets, dtype=torch.uint8))
        self.levels, self.kinds = nn.Embedding(LEVELS, 4), nn.Embedding(sizes[2], 4)
        self.common = nn.Embedding(shape.common_words, 12)
        nn.init.normal_(self.common.weight, std=0.1)
        self.shapes, self.differences = Digits(SHAPES, 12), Digits(DIFFERENCES, 12)
        self.context = Dense(3 * (12 + 12 + 2) + 2 + 15, shape.width)
        self.summary = Dense(shape.width, 16)
        self.doubt = Dense(shape.width, FIRST_CHOICE)
        self.evidence = Dense(16 + 12 + 12 + 15, shape.width)
        self.judge = Dense(shape.width, 1)

    def fold(self) -> None:
        self.shapes.fold()
        self.differences.fold()

    def _common(self, words: Tensor) -> Tensor:
        return self.common(words * (words < self.shape.common_words))

    def _level(self, first: Tensor, second: Tensor) -> Tensor:
        levels = take(self.pair_levels, pair_bucket(first, second, self.shape.pair_buckets)).long()
        if self.training:  # the counts include the training text itself, which flatters its rarer pairs
            levels = levels * (torch.rand(levels.shape, device=levels.device) > 0.5**levels)
        return self.levels(levels)

    def weigh(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens that are in question, their readings, and a logit for each: as written, none, or an option."""
        shapes = tokens.ids[:, SHAPE]
        follows = shapes // FOLLOWS % 2
        heads = where(follows == 0)
        ids, row = take(tokens.ids, heads), take(tokens.row, heads)
        marked = ids[:, SHAPE] >= FOLLOWS
        asked = where(marked | (ids[:, FIRST_OPTION] > 0) | (row < 0))
        near = take(ids[:, :FIRST_OPTION], adjacent(row, asked))  # [asked, 3, 2]
        own, owner = take(ids, asked), take(row, asked).clamp(min=0)

        zipfs = take(self.facts, tokens.ids[:, WORD]).long()
        counts = torch.stack([(zipfs[:, 0] - zipfs[:, 1]).clamp(-20, 20), (shapes >= FOLLOWS) * (1 - follows)], 1)
        totals = per_row(counts, tokens.lengths).float() / (tokens.lengths.float()[:, None] + 2)
        german, odd = take(totals, owner).unbind(1)
        german = (german / 8).clamp(-1, 1)

        options = own[:, FIRST_OPTION:]
        readings = torch.cat([own[:, :1], options % WORD_IDS], 1)  # [asked, 1 + OPTIONS]
        facts = take(self.facts, readings).long()
        frequency = facts[:, :, :2].float() / 20 - 2
        here = frequency[:, :, :1] * (1 + german[:, None, None]) + frequency[:, :, 1:] * (1 - german[:, None, None])
        pairs = self._level(near[:, :1, WORD], readings), self._level(readings, near[:, 2:, WORD])
        about = torch.cat([frequency, here / 2, self.kinds(facts[:, :, 2]), *pairs], 2)

        beside = take(self.facts, near[:, :, WORD])[:, :, :2].float() / 20 - 2
        around = torch.cat([self._common(near[:, :, WORD]), self.shapes(near[:, :, SHAPE]), beside], 2).flatten(1)
        hidden = self.context(torch.cat([around, german[:, None], 4 * odd[:, None], about[:, 0]], 1))
        shared = self.summary(hidden, rectify=True)[:, None].expand(-1, OPTIONS, -1)
        evidence = [shared, self.differences(options // WORD_IDS), self._common(readings[:, 1:]), about[:, 1:]]
        support = self.judge(self.evidence(torch.cat(evidence, 2).flatten(0, 1)), rectify=True).reshape(-1, OPTIONS)
        logits = torch.cat([self.doubt(hidden, rectify=True), support - 50.0 * (options == 0)], 1).float()
        return take(heads, asked), readings, logits

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The corrector's outputs, as the repository names them."""
        tokens = pack(ids)
        asked, readings, logits = self.weigh(tokens)
        beliefs = logits.softmax(1)
        chances, best = beliefs[:, FIRST_CHOICE:].topk(2)
        choices = readings[:, 1:].gather(1, best)
        words, shapes = tokens.ids[:, WORD], tokens.ids[:, SHAPE]
        is_word = take(shapes, asked) < FOLLOWS
        # A token that is no word loses little by a wrong guess, so its options count together.
        any_option = beliefs[:, FIRST_CHOICE:].double().sum(1).float()
        sure = (torch.where(is_word, chances[:, 0] - SURE_OF_WORD, any_option - SURE) > 0) & (asked > 0)
        wrong = 1 - torch.where(sure, chances[:, 0], beliefs[:, AS_WRITTEN])
        doubt = (wrong[:, None] > 0.5 ** torch.arange(1, DOUBTS, device=ids.device)).long().sum(1)
        rival = torch.where(sure, choices[:, 1], choices[:, 0])
        rival = torch.where(beliefs[:, NONE_OF_THESE] > 0.5, UNKNOWN, rival) * (doubt > 0)

        blank = torch.zeros_like(words)
        written = blank.scatter(0, asked, choices[:, 0] * sure)
        common, form = (shapes // math.prod(SHAPES[:digit]) % SHAPES[digit] for digit in (4, 2))
        standing = torch.where(common == 0, 3, common // 4 + 1) * ((form != CORE) & (form != AT))
        doubts = blank.scatter(0, asked, doubt)
        states = blank.scatter(0, asked, sure.long()) + 2 * (doubts + DOUBTS * standing)
        follows = shapes // FOLLOWS % 2
        head = take(where(follows == 0), (1 - follows).cumsum(0) - 1)
        present = (follows == 0) | (take(written, head) == 0)
        replaced = written > 0
        # The classifier is not shown the form of a disguise, so that a disguise alone is no offence.
        looks = (shapes % SHAPES[0] == CAPITALS).long() + 2 * follows
        columns = [torch.where(replaced, written, words), looks, blank.scatter(0, asked, rival), states]

        lengths = per_row(present.long(), tokens.lengths)
        places = take(where(present), unpacking(lengths, lengths.max().clamp(min=1)))
        unresolved = per_row((doubts == DOUBTS - 1).long(), tokens.lengths)
        corrected = take(torch.stack(columns, 1), places)
        return corrected.int(), lengths[:, None].int(), take(tokens.column, places).int(), unresolved[:, None].int()
