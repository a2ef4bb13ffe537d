"""The fusion classifier: meaning, sound and shape into one encoder, then detectors pooled over the comment."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..normaliser import CHARACTER
from .encoder import PAIR_WIDTH, Dense, Encoder, EncoderShape, pair_bucket
from .packing import Tokens, pack, take, unpacking


@dataclass(frozen=True)
class ClassifierShape:
    encoder: EncoderShape = EncoderShape(hops=(1, 2, 4))
    character_pairs: int = 32749  # hash buckets
    detectors: int = 256


def exactly(layer: nn.Linear, input: Tensor) -> Tensor:
    """In float64, the order in which a kernel adds, which varies with the batch, cannot reach the result."""
    return (input.double() @ layer.weight.double().T + layer.bias.double()).float()


class Detectors(nn.Module):
    """What the classifiers share: detectors at each token, and a head on the strongest finding of each."""

    def __init__(self, width: int, detectors: int, labels: int) -> None:
        super().__init__()
        self.detect = Dense(width, detectors)
        self.head = nn.Linear(detectors, labels)
        self.attribute: nn.Module | None = None

    def fold(self) -> None:
        """Copy the head into a layer that export can quantise: it runs on every token, for the evidence."""
        self.attribute = layer = Dense(self.head.in_features, self.head.out_features)
        layer.load_state_dict(self.head.state_dict())

    def find(self, tokens: Tokens, dropout: float = 0.0) -> Tensor:
        """[tokens, detectors]."""
        raise NotImplementedError

    def logits(self, ids: Tensor, dropout: float = 0.0) -> Tensor:
        """For training, where rows of any lengths share a batch and padding the detectors would dominate."""
        tokens = pack(ids)
        found = self.find(tokens, dropout)
        with torch.no_grad():
            places = unpacking(tokens.lengths, ids.shape[1])
            padded = take(found.index_fill(0, places.new_zeros(1), -1e4), places)
            image = padded[:, :, None].permute(0, 3, 1, 2)  # max_pool2d finds the places far quicker than argmax
            _, columns = nn.functional.max_pool2d(image, (ids.shape[1], 1), return_indices=True)
            strongest = places.gather(1, columns.flatten(1))
        pooled = found.gather(0, strongest).relu() * (strongest > 0)
        return self.head(nn.functional.dropout(pooled, dropout)).float()

    def pool(self, found: Tensor, tokens: Tokens, width: int) -> tuple[Tensor, Tensor]:
        """Scores, [rows, labels], and each token's votes, [tokens, labels]."""
        places = unpacking(tokens.lengths, width)
        pooled = take(found, torch.maximum(places, places[:, :1])).amax(1).relu()
        scores = exactly(self.head, pooled).sigmoid() * (tokens.lengths > 0)[:, None]
        return scores, self.head(found.relu()) if self.attribute is None else self.attribute(found, rectify=True)


class Classifier(Detectors):
    def __init__(self, sizes: tuple[int, int, int], shape: ClassifierShape, labels: int) -> None:
        super().__init__(shape.encoder.width, shape.detectors, labels)
        self.shape = shape
        self.character_pairs = nn.Embedding(shape.character_pairs, PAIR_WIDTH)
        nn.init.zeros_(self.character_pairs.weight)
        self.encoder = Encoder(sizes, shape.encoder, PAIR_WIDTH)

    def encode(self, tokens: Tokens, neighbours: dict[int, Tensor], pair_dropout: float = 0.0) -> Tensor:
        characters = tokens.ids[:, CHARACTER]
        buckets = pair_bucket(characters, take(characters, neighbours[1][:, 2]), self.shape.character_pairs)
        if pair_dropout:
            buckets = buckets * (torch.rand(buckets.shape, device=buckets.device) > pair_dropout)
        return self.encoder(tokens.ids, neighbours, self.character_pairs(buckets))

    def find(self, tokens: Tokens, dropout: float = 0.0) -> Tensor:
        return self.detect(self.encode(tokens, tokens.neighbours(self.shape.encoder.hops), 2 * dropout))

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The classifier's outputs, as the repository names them."""
        tokens = pack(ids)
        neighbours = tokens.neighbours((0, *self.shape.encoder.hops))
        scores, votes = self.pool(self.detect(self.encode(tokens, neighbours)), tokens, ids.shape[1])
        # A detector fires on one character of the phrase that it finds, so its vote is shared with the neighbours.
        near = take(votes, torch.where(neighbours[0] > 0, neighbours[0], neighbours[0][:, 1:2]))
        return scores, take(near.amax(1) + votes / 4, unpacking(tokens.lengths, ids.shape[1]))
