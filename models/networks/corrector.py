"""The one-pass corrector.

The encoder proposes an operation for every character. The speller, which holds the big softmax, runs only where a
replacement or an insertion is proposed. A judge then weighs its best few spellings against leaving the text alone.
All three consult counts of character pairs, which a network this small could not memorise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..normaliser import CHARACTER, PINYIN
from .encoder import CHARACTER_WIDTH, FEATURE_WIDTH, GLYPH_WIDTH, Dense, Encoder, EncoderShape, pair_bucket
from .packing import Tokens, adjacent, pack, per_row, take, unpacking, where

# MERGE drops a token only if the one before it is replaced: the "ha" of "sha", the 乍 of 火乍.
KEEP, DELETE, MERGE, REPLACE = range(4)
INSERT = 4  # a logit of its own, since any kept token may be followed by an insertion
AS_WRITTEN, NONE_OF_THESE, FIRST_CHOICE = range(3)  # the judge's classes
LEVELS = 16  # of a pair's count, on a log scale
CHOICES = 8
PARTS = 64
PROPOSE = 0.15  # the speller runs where a replacement is at least this likely


@dataclass(frozen=True)
class CorrectorShape:
    encoder: EncoderShape = EncoderShape(hops=(1, 0, 2, 1, 0))
    written: int = 3840  # it writes only the first character ids
    speller_width: int = 384
    pair_buckets: int = 1_299_709
    margin: float = 20.0  # in plain text, how much likelier than the text as written a replacement must be
    disguised: float = 0.45  # the margin falls to 1 as this share of a row looks disguised
    deletion: float = 0.7  # how likely a deletion must be


class Spelling(NamedTuple):
    asked: Tensor  # [questions]: slot numbers. Token t has slot 2t, and slot 2t + 1 for an insertion
    logits: Tensor  # [questions, written]
    choices: Tensor  # [questions, CHOICES]
    judgement: Tensor  # [questions, FIRST_CHOICE + CHOICES], logits


class Corrector(nn.Module):
    pair_levels: Tensor  # hashed pair of character ids -> level of its count
    words: Tensor  # pair of pinyin ids -> the commonest two characters with those sounds
    word_levels: Tensor  # and the level of their count
    spellings: Tensor  # written character id -> all three ids

    def __init__(self, sizes: tuple[int, int, int], shape: CorrectorShape) -> None:
        super().__init__()
        self.shape, self.syllables = shape, sizes[PINYIN]
        width, written = shape.encoder.width, min(shape.written, sizes[CHARACTER])
        self.register_buffer("pair_levels", torch.zeros(shape.pair_buckets, dtype=torch.uint8))
        self.register_buffer("words", torch.zeros(self.syllables**2, 2, dtype=torch.int16))
        self.register_buffer("word_levels", torch.zeros(self.syllables**2, dtype=torch.uint8))
        self.register_buffer("spellings", torch.zeros(written, 3, dtype=torch.int32))
        self.levels = nn.Embedding(LEVELS, 4)
        self.flags = nn.Embedding(2, 4)
        self.encoder = Encoder(sizes, shape.encoder, 5 * 4)
        self.operations = Dense(width, 5)
        self.context = Dense(3 * width, shape.speller_width)
        self.hints = Dense(FEATURE_WIDTH + 2 * CHARACTER_WIDTH + 3 * 4, shape.speller_width)
        self.query = Dense(shape.speller_width, FEATURE_WIDTH)
        self.likeness = nn.Parameter(torch.full((FEATURE_WIDTH,), 0.1))
        self.priors = nn.Parameter(torch.zeros(written))
        self.vocabulary: nn.Module | None = None
        self.doubt = Dense(shape.speller_width, FIRST_CHOICE)
        self.evidence = Dense(7 * 4 + 4, 48)
        self.judge = Dense(48, 1)

    def fold(self) -> None:
        """Freeze the softmax's weights, which in training are the input features of the characters."""
        self.vocabulary = layer = Dense(FEATURE_WIDTH, len(self.spellings))
        layer.weight.data, layer.bias.data = self.encoder.features(self.spellings.long()).data, self.priors.data

    def _level(self, first: Tensor, second: Tensor) -> Tensor:
        levels = take(self.pair_levels, pair_bucket(first, second, self.shape.pair_buckets)).long()
        if self.training:  # the counts include the training text itself, which flatters its rarer pairs
            levels = levels * (torch.rand(levels.shape, device=levels.device) > 0.25 * 0.5 ** (levels - 1.0))
        return levels

    def propose(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """States, [tokens, width], and operation logits, [tokens, 5]."""
        neighbours = tokens.neighbours((1, *self.shape.encoder.hops))
        characters, sounds = (take(tokens.ids[:, column], neighbours[1]) for column in (CHARACTER, PINYIN))
        first, second = torch.tensor([[0, 1, 0], [1, 2, 2]], device=sounds.device)
        pairs = self._level(characters.index_select(1, first), characters.index_select(1, second))
        words = take(self.word_levels, sounds[:, :2] * self.syllables + sounds[:, 1:]).long()
        states = self.encoder(tokens.ids, neighbours, self.levels(torch.cat([pairs, words], 1)).flatten(1))
        return states, self.operations(states).float()

    def spell(self, tokens: Tokens, states: Tensor, operations: Tensor, filled: Tensor, asked: Tensor) -> Spelling:
        """`filled` and `asked` are [2 * tokens]: the slots of the draft text, and those whose character is open."""
        draft = where(filled)
        source = draft // 2
        is_open = take(asked, draft)
        questions = where(is_open)
        near = adjacent(take(tokens.row, source), questions)  # [questions, 3], into the draft
        around = take(source, near)
        ids = take(tokens.ids, around)  # [questions, 3, 3]
        own, sounds = ids[:, 1], ids[:, :, PINYIN]
        slots = take(draft, questions)

        pairs = sounds[:, :2] * self.syllables + sounds[:, 1:]
        words = take(self.words, pairs).flatten(1).long()[:, 1:3]  # this character in the word before and after
        features = self.encoder.features(own)
        hints = [features, self.encoder.characters(words), self.levels(take(self.word_levels, pairs).long())]
        hints = torch.cat([hint.flatten(1) for hint in hints] + [self.flags(slots % 2)], 1)
        hidden = self.context(take(states, around).flatten(1)) + self.hints(hints)
        query = self.query(hidden, rectify=True) + self.likeness * features
        if self.vocabulary is None:
            logits = nn.functional.linear(query, self.encoder.features(self.spellings.long()), self.priors)
        else:
            logits = self.vocabulary(query)
        logits = logits.float()
        likelihoods, choices = logits.detach().log_softmax(1).topk(CHOICES)

        # Open neighbours are taken at their best spelling, so that the characters of a word agree.
        beside = take(take(tokens.ids[:, CHARACTER], source).scatter(0, questions, choices[:, 0]), near)
        options = torch.cat([own[:, :1], choices], 1)
        levels = torch.stack([self._level(beside[:, :1], options), self._level(options, beside[:, 2:])], 2)
        levels = self.levels(levels).flatten(2)  # [questions, 1 + CHOICES, 8]
        spelt = take(self.spellings, choices).long()
        same_sound = self.flags((spelt[:, :, PINYIN] == sounds[:, 1:2]).long())
        looks = (self.encoder.glyphs(spelt[:, :, 2]) * features[:, None, -GLYPH_WIDTH:]).mean(2) * 3
        odds = take(operations.detach(), around[:, 1])
        odds = ((odds[:, REPLACE] - odds[:, KEEP]).clamp(-8, 8) / 4)[:, None]
        opened = self.flags(take(is_open, near).long()[:, ::2]).flatten(1)
        shared = torch.cat([levels[:, 0], opened, odds, likelihoods[:, :1].clamp(min=-8) / 2], 1)
        evidence = [levels[:, 1:], same_sound, looks[:, :, None], likelihoods[:, :, None].clamp(min=-8) / 2]
        evidence = torch.cat([*evidence, shared[:, None].expand(-1, CHOICES, -1)], 2).flatten(0, 1)
        support = self.judge(self.evidence(evidence), rectify=True).reshape(-1, CHOICES).float()
        doubt = self.doubt(hidden.detach(), rectify=True).float() / 4
        return Spelling(slots, logits, choices, torch.cat([doubt, likelihoods + support], 1))

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The corrector's outputs, as the repository names them."""
        tokens = pack(ids)
        states, operations = self.propose(tokens)
        chances = operations[:, :INSERT].softmax(1)
        real = tokens.row >= 0
        deleted = (chances[:, DELETE] > self.shape.deletion) & real
        merged = (chances[:, MERGE] + chances[:, DELETE] > 0.5) & (chances[:, MERGE] > 0.2) & real & ~deleted
        kept = ~(deleted | merged)
        inserted = (operations[:, INSERT] > 0) & kept & real
        filled = torch.stack([kept, inserted], 1).flatten()
        asked = torch.stack([(chances[:, REPLACE] > PROPOSE) | ~real, inserted], 1).flatten()
        spelling = self.spell(tokens, states, operations, filled, asked)

        beliefs = spelling.judgement.softmax(1)
        confidence, best = beliefs[:, FIRST_CHOICE:].max(1)
        # One odd character in a long plain text is usually a rare word. Among other odd ones, it is a disguise.
        odd = per_row((chances[:, KEEP] < 0.5).long(), tokens.lengths).float() / tokens.lengths.clamp(min=1).float()
        margins = (self.shape.disguised / (odd + 1e-3)).clamp(1, self.shape.margin)
        margins = take(margins, take(tokens.row, spelling.asked // 2).clamp(min=0))
        bar = torch.where(spelling.asked % 2 == 1, 0.5, margins * beliefs[:, AS_WRITTEN])
        accepted = (confidence > bar) & (spelling.asked > 0)
        chosen = spelling.choices.gather(1, best[:, None])[:, 0] * accepted
        blank = torch.zeros_like(filled, dtype=torch.long)
        written = blank.scatter(0, spelling.asked, chosen)  # for each slot: its new character, or 0
        # The chance that a slot is still wrong, in whole parts, so that a row's sum is exact in any batch.
        wrong = 1 - torch.where(accepted, confidence, beliefs[:, AS_WRITTEN])
        unsure = blank.scatter(0, spelling.asked, (wrong * PARTS).long())

        replaced, added = (written.reshape(-1, 2) > 0).unbind(1)
        head = take(where(kept), kept.long().cumsum(0) - 1)
        absorbed = merged & take(replaced, head) & (take(tokens.row, head) == tokens.row)
        present = torch.stack([~(deleted | absorbed), added], 1)
        slots = where(present.flatten())
        source, characters = slots // 2, take(written, slots)
        corrected = torch.where(
            characters[:, None] > 0, take(self.spellings, characters), take(tokens.ids, source).int()
        )

        lengths = per_row(present.long().sum(1), tokens.lengths)
        places = unpacking(lengths, lengths.max().clamp(min=1))
        unresolved = (per_row(unsure.reshape(-1, 2)[:, 0], tokens.lengths) + PARTS // 3) // PARTS
        positions = take(take(tokens.column, source), places)
        return take(corrected, places), lengths[:, None].int(), positions.int(), unresolved[:, None].int()


class NoCorrector(nn.Module):
    """Passes the text on as it is, for recipes without a corrector."""

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        real = (ids[:, :, CHARACTER] > 0).long()
        lengths = real.sum(1, keepdim=True)
        return ids.clamp(min=0), lengths.int(), (real.cumsum(1) - 1).clamp(min=0).int(), (lengths * 0).int()
