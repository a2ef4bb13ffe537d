"""The one-pass corrector.

The encoder proposes an operation for every character. The speller, which holds the big softmax, runs only where a
replacement or an insertion is proposed. A judge then weighs its best few spellings against leaving the text alone.
All three consult tables that a network this small could not memorise: counts of character pairs, and families of
characters that share a component.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..normaliser import CHARACTER, GLYPH, LETTERS, PINYIN
from .encoder import (
    CHARACTER_WIDTH,
    FEATURE_WIDTH,
    GLYPH_WIDTH,
    PINYIN_WIDTH,
    Dense,
    Encoder,
    EncoderShape,
    pair_bucket,
)
from .packing import Tokens, adjacent, pack, per_row, take, unpacking, where

# MERGE drops a token only if the one before it is replaced: the "ha" of "sha", the 乍 of 火乍.
KEEP, DELETE, MERGE, REPLACE = range(4)
INSERT = 4  # a logit of its own, since any kept token may be followed by an insertion
AS_WRITTEN, NONE_OF_THESE, FIRST_CHOICE = range(3)  # the judge's classes
LEVELS = 16  # of a pair's count, on a log scale. A pair of a key word has this added
CHOICES = 16
FAMILIES, MEMBERSHIPS, MEMBERS = 2048, 3, 24  # at most: in all, of one character, and in one family. Family 0 is empty
TAIL = 6  # how many dropped tokens after a character the speller reads with it
GATES = [MEMBERSHIPS + 1, 1, 1, 1]  # how far the speller goes by each family and the tail's, letters, sound and shape
PARTS = 64
PROPOSE = 0.1  # the speller runs where a replacement is at least this likely


@dataclass(frozen=True)
class CorrectorShape:
    encoder: EncoderShape = EncoderShape(hops=(1, 0, 2, 1, 0))
    written: int = 3840  # it writes only the first character ids
    speller_width: int = 384
    pair_buckets: int = 1_299_709
    family_buckets: int = 524_287
    margin: float = 100.0  # in plain text, how much likelier than the text as written a replacement must be
    disguised: float = 1.0  # the margin is at most this, divided by the share of a row that looks disguised
    deletion: float = 0.85  # how likely a deletion must be
    absorption: float = 0.5  # and a deletion or merge beside a replaced character


class Spelling(NamedTuple):
    asked: Tensor  # [questions]: slot numbers. Token t has slot 2t, and slot 2t + 1 for an insertion
    logits: Tensor  # [questions, written]
    choices: Tensor  # [questions, CHOICES]
    judgement: Tensor  # [questions, FIRST_CHOICE + CHOICES], logits


class _Questions(NamedTuple):
    """The open slots of a draft, in which the proposed deletions and merges are made."""

    slots: Tensor  # [questions]
    around: Tensor  # [questions, 3]: the tokens behind the slot before, this one and the next
    tail: Tensor  # [questions, TAIL]: the tokens dropped after it: the letters of a syllable, or its other half
    opened: Tensor  # [questions, 2]: whether the slots before and after are questions too
    beside: Tensor  # [questions, 2]: and if so, which


def _questions(tokens: Tokens, filled: Tensor, asked: Tensor) -> _Questions:
    draft = where(filled)
    source, is_open = draft // 2, take(asked, draft)
    questions = where(is_open)
    near = adjacent(take(tokens.row, source), questions)  # [questions, 3], into the draft
    around, sides = take(source, near), near[:, ::2]
    own = around[:, 1:2]
    tail = own + torch.arange(1, TAIL + 1, device=own.device)
    tail = tail * (tail < tokens.row.shape[0])
    ended = take(filled, 2 * tail) | (take(tokens.row, tail) != take(tokens.row, own))
    beside = take(is_open.long().cumsum(0) - 1, sides).clamp(min=0)
    opened = take(is_open, sides) & (sides > 0)
    return _Questions(take(draft, questions), around, tail * (ended.long().cumsum(1) == 0), opened, beside)


class Corrector(nn.Module):
    pair_levels: Tensor  # hashed pair of character ids -> level of its count
    words: Tensor  # pair of pinyin ids -> the commonest two characters with those sounds
    word_levels: Tensor  # and the level of their count
    families: Tensor  # glyph id -> the families of its main components, and last the one that it heads
    members: Tensor  # family -> its commonest written characters
    family_levels: Tensor  # hashed pair of families -> level of the commonest two characters from them
    letters: Tensor  # pinyin id -> how often it has each letter
    spellings: Tensor  # written character id -> all three ids

    def __init__(self, sizes: tuple[int, int, int], shape: CorrectorShape) -> None:
        super().__init__()
        self.shape, self.syllables = shape, sizes[PINYIN]
        width, written = shape.encoder.width, min(shape.written, sizes[CHARACTER])
        self.register_buffer("pair_levels", torch.zeros(shape.pair_buckets, dtype=torch.uint8))
        self.register_buffer("words", torch.zeros(self.syllables**2, 2, dtype=torch.int16))
        self.register_buffer("word_levels", torch.zeros(self.syllables**2, dtype=torch.uint8))
        self.register_buffer("families", torch.zeros(sizes[GLYPH], MEMBERSHIPS, dtype=torch.int16))
        self.register_buffer("members", torch.zeros(FAMILIES, MEMBERS, dtype=torch.int16))
        self.register_buffer("family_levels", torch.zeros(shape.family_buckets, dtype=torch.uint8))
        self.register_buffer("letters", torch.zeros(self.syllables, LETTERS))
        self.register_buffer("spellings", torch.zeros(written, 3, dtype=torch.int32))
        self.levels = nn.Embedding(2 * LEVELS, 4)
        self.flags = nn.Embedding(2, 4)
        self.encoder = Encoder(sizes, shape.encoder, 7 * 4)
        self.operations = Dense(width, 5)
        self.context = Dense(4 * width, shape.speller_width)
        self.hints = Dense(FEATURE_WIDTH + 2 * CHARACTER_WIDTH + 3 * 4, shape.speller_width)
        self.query = Dense(shape.speller_width, FEATURE_WIDTH)
        self.likeness = nn.Parameter(torch.full((FEATURE_WIDTH,), 0.1))
        self.gates = Dense(shape.speller_width, sum(GATES))
        nn.init.constant_(self.gates.bias, 1.0)
        # How well two characters go together is the affinity of their level, less the commonness of each.
        self.affinity = nn.Parameter(torch.arange(2 * LEVELS) % LEVELS * 0.4)
        self.commonness = nn.Parameter(torch.zeros(sizes[CHARACTER]))
        self.priors = nn.Parameter(torch.zeros(written))
        self.vocabulary: nn.Module | None = None
        self.doubt = Dense(shape.speller_width, FIRST_CHOICE)
        self.evidence = Dense(7 * 4 + 9, 48)
        self.judge = Dense(48, 1)

    def fold(self) -> None:
        """Freeze the softmax's weights, which in training are the input features of the characters."""
        self.vocabulary = layer = Dense(FEATURE_WIDTH + LETTERS + 1, len(self.spellings))
        layer.weight.data, layer.bias.data = self._keys().data, self.priors.data

    def _keys(self) -> Tensor:
        """What the speller's query is matched with. The letters let it measure a distance between spellings."""
        letters = take(self.letters, self.spellings[:, PINYIN].long())
        return torch.cat([self.encoder.features(self.spellings.long()), letters, letters.square().sum(1, True) / -2], 1)

    def _level(self, first: Tensor, second: Tensor) -> Tensor:
        levels = take(self.pair_levels, pair_bucket(first, second, self.shape.pair_buckets)).long()
        if self.training:  # the counts include the training text itself, which flatters its rarer pairs
            chance = 0.5 ** (torch.arange(2 * LEVELS, device=levels.device) % LEVELS + 1.0)
            levels = levels * (torch.rand(levels.shape, device=levels.device) > chance[levels])
        return levels

    def propose(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """States, [tokens, width], and operation logits, [tokens, 5]."""
        neighbours = tokens.neighbours((1, *self.shape.encoder.hops))
        characters, sounds = (take(tokens.ids[:, column], neighbours[1]) for column in (CHARACTER, PINYIN))
        first, second = torch.tensor([[0, 1, 0], [1, 2, 2]], device=sounds.device)
        pairs = self._level(characters.index_select(1, first), characters.index_select(1, second))
        words = take(self.word_levels, sounds[:, :2] * self.syllables + sounds[:, 1:]).long()
        families = take(take(self.families[:, 0], tokens.ids[:, GLYPH]).long(), neighbours[1])
        alike = take(self.family_levels, pair_bucket(families[:, :2], families[:, 1:], self.shape.family_buckets))
        levels = self.levels(torch.cat([pairs, words, alike.long()], 1)).flatten(1)
        states = self.encoder(tokens.ids, neighbours, levels)
        return states, self.operations(states).float()

    def _letters(self, characters: Tensor) -> Tensor:
        """How often each letter was typed, and last whether any was. In any order, they find a misspelt syllable."""
        typed = take(self.spellings[:, PINYIN], characters * (characters < self.spellings.shape[0])).long()
        letters = take(self.letters, typed * (typed <= LETTERS)).sum(1)
        return torch.cat([letters, letters.amax(1, keepdim=True).clamp(max=1)], 1)

    def _kin(self, glyphs: Tensor, tail: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
        """The characters that share a component with the one written, or are built on one that follows; and bonuses."""
        families = torch.cat([take(self.families, glyphs), take(self.families, tail)[:, :, -1]], 1).long()
        gates = 3 * torch.cat([gates[:, :MEMBERSHIPS], gates[:, MEMBERSHIPS:].expand(-1, TAIL)], 1)
        kin = take(self.members, families).long()
        return kin.flatten(1), (gates[:, :, None] * (kin > 0)).flatten(1)

    def _fit(self, options: Tensor, beside: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """How well each option goes with the best-fitting option on either side, and the level of that pair.

        `beside` and their log `weights` are [questions, 2, options]. Both results are [questions, options, 2].
        """
        own = options[:, :, None]
        levels = torch.stack([self._level(beside[:, :1], own), self._level(own, beside[:, 1:])], 2)
        fits, best = (take(self.affinity, levels) + (weights - take(self.commonness, beside))[:, None]).max(3)
        return fits - take(self.commonness, options)[:, :, None], levels.gather(3, best[:, :, :, None])[:, :, :, 0]

    def spell(self, tokens: Tokens, states: Tensor, operations: Tensor, filled: Tensor, asked: Tensor) -> Spelling:
        """`filled` and `asked` are [2 * tokens]: the slots of the draft text, and those whose character is open."""
        questions = _questions(tokens, filled, asked)
        ids = take(tokens.ids, questions.around)  # [questions, 3, 3]
        own, sounds, tail = ids[:, 1], ids[:, :, PINYIN], take(tokens.ids, questions.tail)

        pairs = sounds[:, :2] * self.syllables + sounds[:, 1:]
        words = take(self.words, pairs).flatten(1).long()[:, 1:3]  # this character in the word before and after
        features = self.encoder.features(own)
        hints = [features, self.encoder.characters(words), self.levels(take(self.word_levels, pairs).long())]
        hints = torch.cat([hint.flatten(1) for hint in hints] + [self.flags(questions.slots % 2)], 1)
        rest = reduce(torch.add, (take(states, questions.tail) * (questions.tail > 0)[:, :, None]).unbind(1)) / 2
        hidden = self.context(torch.cat([take(states, questions.around).flatten(1), rest], 1)) + self.hints(hints)

        by_kin, by_letters, by_sound, by_shape = self.gates(hidden, rectify=True).float().split(GATES, 1)
        meaning, sound, shape = features.split([CHARACTER_WIDTH, PINYIN_WIDTH, GLYPH_WIDTH], 1)
        alike = torch.cat([meaning, sound * by_sound, shape * by_shape], 1)
        letters = self._letters(torch.cat([own[:, :1], tail[:, :, CHARACTER]], 1))
        query = torch.cat([self.query(hidden, rectify=True) + self.likeness * alike, 2 * by_letters * letters], 1)
        if self.vocabulary is None:
            logits = nn.functional.linear(query, self._keys(), self.priors)
        else:
            logits = self.vocabulary(query)
        kin, bonuses = self._kin(own[:, GLYPH], tail[:, :, GLYPH], by_kin)
        logits = logits.float().scatter_add(1, kin, bonuses)
        likelihoods, choices = logits.detach().log_softmax(1).topk(CHOICES)

        spelt = take(self.spellings, choices).long()
        same_sound = self.flags((spelt[:, :, PINYIN] == sounds[:, 1:2]).long())
        looks = (self.encoder.glyphs(spelt[:, :, GLYPH]) * shape[:, None]).mean(2) * 3
        related = (choices[:, :, None] == kin[:, None, : MEMBERSHIPS * MEMBERS]).float().amax(2)
        signs = torch.cat([same_sound, torch.stack([looks, related], 2)], 2)
        odds = take(operations.detach(), questions.around[:, 1])
        odds = (odds[:, REPLACE] - odds[:, KEEP]).clamp(-8, 8)[:, None]
        written, spellings = self._weigh(questions, ids[:, :, CHARACTER], choices, likelihoods, signs, odds)
        doubt = self.doubt(hidden.detach(), rectify=True).float() / 4
        judgement = torch.cat([doubt[:, :1] + written, doubt[:, 1:], spellings], 1)
        return Spelling(questions.slots, logits, choices, judgement)

    def _weigh(
        self,
        questions: _Questions,
        around: Tensor,
        choices: Tensor,
        likelihoods: Tensor,
        signs: Tensor,
        odds: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The judge's logits for the character as written and for each choice.

        `signs` say how a choice resembles what was written, and `odds` are the encoder's for a replacement.
        """
        # An open neighbour offers all its options, so that the characters of a word are chosen together.
        options = torch.cat([around[:, 1:2], choices], 1)
        weights = torch.cat([-odds.clamp(min=0), likelihoods + odds.clamp(max=0)], 1)
        opened = questions.opened[:, :, None]
        beside = torch.where(opened, take(options, questions.beside), around[:, ::2, None])
        fits, levels = self._fit(options, beside, take(weights, questions.beside) * opened)

        pairs = torch.cat([self.levels(levels).flatten(2), fits.clamp(-8, 8) / 4], 2)  # [questions, 1 + CHOICES, 10]
        likely = likelihoods.clamp(min=-8) / 2
        shared = torch.cat([pairs[:, 0], self.flags(questions.opened.long()).flatten(1), odds / 4, likely[:, :1]], 1)
        evidence = torch.cat([pairs[:, 1:], signs, likely[:, :, None], shared[:, None].expand(-1, CHOICES, -1)], 2)
        support = self.judge(self.evidence(evidence.flatten(0, 1)), rectify=True).reshape(-1, CHOICES).float()
        fit = fits[:, :, 0] + fits[:, :, 1]
        return fit[:, :1], likelihoods + support + fit[:, 1:]

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The corrector's outputs, as the repository names them."""
        tokens = pack(ids)
        states, operations = self.propose(tokens)
        chances = operations[:, :INSERT].softmax(1)
        real = tokens.row >= 0
        deleted = (chances[:, DELETE] > self.shape.deletion) & real
        merged = (chances[:, MERGE] + chances[:, DELETE] > self.shape.absorption) & real & ~deleted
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
        heads, rank = where(kept), kept.long().cumsum(0)
        before, after = take(heads, rank - 1), take(heads, rank * (rank < heads.shape[0]))
        before, after = (take(replaced, head) & (take(tokens.row, head) == tokens.row) for head in (before, after))
        absorbed = merged & (before | (after & (chances[:, DELETE] > chances[:, MERGE])))
        present = torch.stack([~(deleted | absorbed), added], 1)
        slots = where(present.flatten())
        source, characters = slots // 2, take(written, slots)
        corrected = torch.where(
            characters[:, None] > 0, take(self.spellings, characters), take(tokens.ids, source).int()
        )

        lengths = per_row(present.long().sum(1), tokens.lengths)
        places = unpacking(lengths, lengths.max().clamp(min=1))
        unresolved = per_row(unsure.reshape(-1, 2)[:, 0], tokens.lengths).float() / PARTS
        positions = take(take(tokens.column, source), places)
        return take(corrected, places), lengths[:, None].int(), positions.int(), unresolved[:, None]


class NoCorrector(nn.Module):
    """Passes the text on as it is, for recipes without a corrector."""

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        real = (ids[:, :, CHARACTER] > 0).long()
        lengths = real.sum(1, keepdim=True)
        return ids.clamp(min=0), lengths.int(), (real.cumsum(1) - 1).clamp(min=0).int(), (lengths * 0).int()
