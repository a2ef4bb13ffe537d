"""The paper's adversarial NMT (section 3.3): 2-layer LSTMs with Bahdanau attention, decoded by beam search.

Three things let it learn on a CPU. Attention looks only at the next few source characters after the last one read.
The residual connection is a gate that copies the attended character. And a character's embedding, which the encoder,
the decoder and the softmax share, is the sum of vectors for its identity, sound and shape.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..normaliser import CHARACTER, GLYPH, PAD, PINYIN
from .encoder import GLYPH_WIDTH
from .paper_classifier import EMBEDDING_WIDTH
from .paper_lstm import LSTM, BiLSTM, masked

REACH = 10  # source characters that attention sees: the longest syllable, with a space and noise, and the next one
ATTENTION_WIDTH = 32


@dataclass(frozen=True)
class NmtShape:
    width: int = 80  # of each LSTM
    written: int = 3500  # it writes the commonest characters, and copies any
    beam: int = 3
    margin: float = 6.0  # a path that falls this far below the best one's log probability leaves the beam


Affine = tuple[Tensor, Tensor]  # weight, [inputs, outputs], and bias


class Decoder(NamedTuple):
    """The decoder's weights as plain tensors, because only functions of tensors can be exported as a loop."""

    lower: Affine
    upper: Affine
    query: Affine  # its bias is [REACH, attention width]: one for each distance
    align: Tensor  # [attention width, 1]
    mix: Affine
    emit: Affine
    spell: Affine
    vocabulary: Tensor  # [written, embedding width]


class Source(NamedTuple):
    """An encoded batch, padded by REACH. The position just after a row's last character stands for its end."""

    embedded: Tensor  # [rows, length, embedding width]
    values: Tensor  # [rows, length, value width]
    keys: Tensor  # [rows, length, attention width]
    lengths: Tensor  # [rows, 1]


def _apply(layer: Affine, values: Tensor) -> Tensor:
    return torch.matmul(values, layer[0]) + layer[1]


def _pick(values: Tensor, index: Tensor) -> Tensor:
    """Each row's own entries: [rows, n, width] at [rows, k] -> [rows, k, width]."""
    starts = torch.arange(values.size(0), device=values.device).unsqueeze(1) * values.size(1)
    picked = values.reshape(-1, values.size(2)).index_select(0, (starts + index).reshape(-1))
    return picked.reshape(index.size(0), index.size(1), values.size(2))


def _attend(decoder: Decoder, keys: Tensor, ends: Tensor, states: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
    """For [rows, n] decoder states: the positions in reach and their log weights, [rows, n, REACH]."""
    reach = decoder.query[1].size(0)
    places = previous.unsqueeze(2) + torch.arange(1, reach + 1, device=previous.device)
    keys = _pick(keys, places.reshape(places.size(0), -1)).reshape(places.size(0), places.size(1), reach, -1)
    energies = torch.matmul(torch.tanh(keys + _apply(decoder.query, states.unsqueeze(2))), decoder.align).squeeze(3)
    return places, torch.log_softmax(energies.float() - 1e4 * (places > ends.unsqueeze(2)).float(), 2)


def _emit(decoder: Decoder, states: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
    """The logit of writing rather than copying, and the vector that chooses what to write."""
    both = torch.cat([states, context], 2)
    outputs = _apply(decoder.emit, torch.cat([torch.relu(_apply(decoder.mix, both)), both], 2))
    return outputs[:, :, :1].float(), outputs[:, :, 1:]


def _step(layer: Affine, inputs: Tensor, state: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    gates = _apply(layer, torch.cat([inputs, state], 2))
    admit, keep, new, show = gates.reshape(gates.size(0), gates.size(1), 4, -1).unbind(2)
    cell = torch.sigmoid(keep) * cell + torch.sigmoid(admit) * torch.tanh(new)
    return torch.sigmoid(show) * torch.tanh(cell), cell


def _select(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The entries of a flat mask that are set, and each entry's place among those. The first one always counts."""
    mask = mask | (torch.arange(mask.size(0), device=mask.device) == 0)
    return mask.nonzero()[:, 0], mask.long().cumsum(0) - 1


@torch.jit.script_if_tracing
def _search(
    layers: tuple[Affine, Affine, Affine, Tensor, Affine, Affine, Affine, Tensor],
    encoded: tuple[Tensor, Tensor, Tensor, Tensor],
    beam: int,
    margin: float,
) -> Tensor:
    """The likeliest path of each row, [rows, steps, 2]: the position read, and the character written or 0 for a copy.

    Only the paths within `margin` of their row's best are computed, packed as one row over the flattened source.
    A finished path keeps its score and the others only fall, so the steps that longer rows add change nothing.
    """
    decoder, source = Decoder(*layers), Source(*encoded)  # tracing strips the names
    rows, device = source.lengths.size(0), source.lengths.device
    embedded, values = source.embedded.flatten(0, 1), source.values.flatten(0, 1)
    keys = source.keys.flatten(0, 1).unsqueeze(0)
    # The beam, [rows, beam]. `slots` says where each path's LSTM states are packed.
    scores = -1e9 * (torch.arange(beam, device=device) > 0).float().expand(rows, beam)
    slots = torch.zeros([rows, beam], dtype=torch.long, device=device)
    starts = slots + torch.arange(rows, device=device).unsqueeze(1) * source.keys.size(1)
    ends, previous, written = starts + source.lengths, starts - 1, slots
    paths = torch.zeros([rows, beam, 2], dtype=torch.long, device=device)  # a first step that is dropped
    lower = torch.zeros([1, 1, decoder.lower[1].size(0) // 4], device=device)
    lower_cell, upper, upper_cell = lower, lower, lower
    going = True
    while going:
        slack = (scores - scores[:, :1] + margin).reshape(-1)
        live, packed = _select(slack > 0)
        state = torch.stack([previous, written, slots, starts, ends], 2).reshape(-1, 5).index_select(0, live)
        at, said, slot, start, end = state.t().unsqueeze(1).unbind(0)  # each [1, live]
        spelt, copied = functional.embedding(said, decoder.vocabulary), functional.embedding(at.clamp(min=0), embedded)
        last = torch.where(said.unsqueeze(2) > 0, spelt, copied * (at >= start).unsqueeze(2).float())
        lower, lower_cell = _step(decoder.lower, last, _pick(lower, slot), _pick(lower_cell, slot))
        # A finished path looks again from the last character, where only the end is in reach.
        places, weights = _attend(decoder, keys, end, lower, torch.minimum(at, end - 1))
        context = torch.matmul(weights.exp().unsqueeze(2), functional.embedding(places, values)).squeeze(2)
        both = torch.cat([lower, context], 2)
        upper, upper_cell = _step(decoder.upper, both, _pick(upper, slot), _pick(upper_cell, slot))
        writing, wanted = _emit(decoder, upper + lower, context)

        ended = (places >= end.unsqueeze(2)).float()
        copies = weights - functional.softplus(writing) * (1 - ended)
        focus, offset = torch.max(weights - 1e4 * ended, 2, keepdim=True)
        focus = focus - functional.softplus(-writing)
        # The softmax over the vocabulary is the dearest layer, and few paths could afford to write.
        affordable = focus.reshape(-1) + slack.index_select(0, live) > 0
        writers, among = _select(affordable)
        spellings = torch.log_softmax(_apply(decoder.spell, wanted.index_select(1, writers)), 2)
        spellings, characters = torch.topk(spellings, min(beam, spellings.size(2)), 2)
        spellings, characters = spellings.index_select(1, among), characters.index_select(1, among)
        writes = focus + spellings - 1e9 * (~affordable).float().reshape(1, -1, 1)

        options = torch.cat([copies, writes], 2).index_select(1, packed).reshape(rows, beam, -1)
        scores = scores - 1e9 * (slack <= 0).float().reshape(rows, beam)
        scores, chosen = torch.topk((scores.unsqueeze(2) + options).reshape(rows, -1), beam, 1)
        parents = torch.div(chosen, options.size(2), rounding_mode="floor")
        slots = packed.reshape(rows, beam).gather(1, parents)
        chosen = (chosen + (slots - parents) * options.size(2)).reshape(-1)
        written = torch.cat([places * 0, characters], 2).reshape(-1).gather(0, chosen).reshape(rows, beam)
        read = torch.cat([places, places.gather(2, offset) + characters * 0], 2).reshape(-1).gather(0, chosen)
        previous = torch.minimum(read.reshape(rows, beam), ends)
        paths = torch.cat([_pick(paths, parents), (previous - starts).unsqueeze(2), written.unsqueeze(2)], 2)
        going = bool((previous[:, :1] < ends[:, :1]).long().sum() > 0)
    return paths[:, 0, 2:].reshape(rows, -1, 2)


class Nmt(nn.Module):
    def __init__(self, sizes: tuple[int, int, int], shape: NmtShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.characters = nn.Embedding(sizes[CHARACTER], EMBEDDING_WIDTH)
        self.sounds = nn.Embedding(sizes[PINYIN], EMBEDDING_WIDTH)
        self.glyphs = nn.Embedding(sizes[GLYPH], GLYPH_WIDTH).requires_grad_(False)
        self.shapes = nn.Linear(GLYPH_WIDTH, EMBEDDING_WIDTH, bias=False)
        self.spellings = nn.Buffer(torch.zeros(min(shape.written, sizes[CHARACTER]), 3, dtype=torch.int32))
        self.priors = nn.Parameter(torch.zeros(len(self.spellings)))

        values = 2 * width + EMBEDDING_WIDTH
        self.first, self.second = BiLSTM(EMBEDDING_WIDTH, width), BiLSTM(2 * width, width)
        self.lower, self.upper = LSTM(EMBEDDING_WIDTH, width), LSTM(width + values, width)
        self.key, self.query = nn.Linear(values, ATTENTION_WIDTH), nn.Linear(width, ATTENTION_WIDTH, bias=False)
        self.distances = nn.Parameter(torch.linspace(1, -1, REACH)[:, None].repeat(1, ATTENTION_WIDTH))
        self.align = nn.Parameter(torch.full((ATTENTION_WIDTH, 1), 0.5))  # so that attention starts on the nearest
        self.mix = nn.Linear(width + values, 2 * width)
        self.emit = nn.Linear(3 * width + values, 1 + EMBEDDING_WIDTH)
        self.vocabulary: Tensor | None = None

    def fold(self) -> None:
        """Embed the characters that it writes once, not for each request."""
        self.vocabulary = self.embed(self.spellings)

    def embed(self, ids: Tensor) -> Tensor:
        characters, sounds, glyphs = ids.long().unbind(-1)
        return (self.characters(characters) + self.sounds(sounds) + self.shapes(self.glyphs(glyphs))) * 0.6

    def _decoder(self) -> Decoder:
        lower, upper = (
            (torch.cat([layer.input.weight, layer.hidden.weight], 1).T, layer.input.bias + layer.hidden.bias)
            for layer in (self.lower, self.upper)
        )
        mix, emit = ((layer.weight.T, layer.bias) for layer in (self.mix, self.emit))
        vocabulary = self.embed(self.spellings) if self.vocabulary is None else self.vocabulary
        spell = (vocabulary.T * 0.25, self.priors)
        return Decoder(lower, upper, (self.query.weight.T, self.distances), self.align, mix, emit, spell, vocabulary)

    def _encode(self, ids: Tensor) -> Source:
        real = ids[:, :, CHARACTER] != PAD
        embedded = masked(self.embed(ids), real)
        states = self.first(embedded, real)
        values = torch.cat([states + self.second(states, real), embedded.to(states.dtype)], 2)
        embedded, values = (functional.pad(each, (0, 0, 0, REACH)) for each in (embedded, values))
        return Source(embedded, values, self.key(values), real.long().sum(1, keepdim=True))

    def log_likelihoods(self, ids: Tensor, positions: Tensor, written: Tensor) -> Tensor:
        """Of each step of the given paths, by teacher forcing; [rows, steps].

        `positions` ascend to each row's length and stay there. `written` is a character id, or 0 for a copy.
        """
        decoder, source = self._decoder(), self._encode(ids)
        spelt = functional.embedding(written, decoder.vocabulary)
        outputs = torch.where(written[:, :, None] > 0, spelt, _pick(source.embedded, positions))
        previous = torch.minimum(functional.pad(positions, (1, -1), value=-1), source.lengths - 1)
        lower = self.lower(functional.pad(outputs, (0, 0, 1, -1)))
        places, weights = _attend(decoder, source.keys, source.lengths, lower, previous)
        context = weights.new_zeros(*previous.shape, source.keys.shape[1]).scatter(2, places, weights.exp())
        context = context @ source.values
        writing, wanted = _emit(decoder, self.upper(torch.cat([lower, context], 2)) + lower, context)

        read = weights.gather(2, (positions - previous - 1).clamp(max=REACH - 1)[:, :, None])[:, :, 0]
        writes = written > 0
        gate = functional.logsigmoid(torch.where(writes, writing[:, :, 0], -writing[:, :, 0]))
        # The softmax over the vocabulary is the dearest layer, and only a written character needs it.
        spelling = functional.cross_entropy(_apply(decoder.spell, wanted[writes]), written[writes], reduction="none")
        return read + gate * (positions < source.lengths) - torch.zeros_like(read).masked_scatter(writes, spelling)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The corrector's outputs, as the repository names them. It has no notion of an unresolved character."""
        source = self._encode(ids)
        positions, written = _search(self._decoder(), source, self.shape.beam, self.shape.margin).unbind(2)
        real = positions < source.lengths
        positions, lengths = positions * real, real.long().sum(1, keepdim=True).int()
        corrected = torch.where(written[:, :, None] > 0, self.spellings[written], _pick(ids, positions))
        return corrected * real[:, :, None], lengths, positions.int(), lengths * 0
