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


class Classifier(nn.Module):
    def __init__(self, sizes: tuple[int, int, int], shape: ClassifierShape, labels: int) -> None:
        super().__init__()
        self.shape = shape
        self.character_pairs = nn.Embedding(shape.character_pairs, PAIR_WIDTH)
        nn.init.zeros_(self.character_pairs.weight)
        self.encoder = Encoder(sizes, shape.encoder, PAIR_WIDTH)
        self.detect = Dense(shape.encoder.width, shape.detectors)
        self.head = nn.Linear(shape.detectors, labels)
        self.attribute: nn.Module | None = None

    def fold(self) -> None:
        """Copy the head into a layer that export can quantise: it runs on every token, for the evidence."""
        self.attribute = layer = Dense(self.head.in_features, self.head.out_features)
        layer.load_state_dict(self.head.state_dict())

    def encode(self, tokens: Tokens, neighbours: dict[int, Tensor], pair_dropout: float = 0.0) -> Tensor:
        characters = tokens.ids[:, CHARACTER]
        buckets = pair_bucket(characters, take(characters, neighbours[1][:, 2]), self.shape.character_pairs)
        if pair_dropout:
            buckets = buckets * (torch.rand(buckets.shape, device=buckets.device) > pair_dropout)
        return self.encoder(tokens.ids, neighbours, self.character_pairs(buckets))

    def logits(self, ids: Tensor, dropout: float = 0.0) -> Tensor:
        """For training, where rows of any lengths share a batch and padding the detectors would dominate."""
        tokens = pack(ids)
        found = self.detect(self.encode(tokens, tokens.neighbours(self.shape.encoder.hops), 2 * dropout))
        with torch.no_grad():
            places = unpacking(tokens.lengths, ids.shape[1])
            padded = take(found.index_fill(0, places.new_zeros(1), -1e4), places)
            image = padded[:, :, None].permute(0, 3, 1, 2)  # max_pool2d finds the places far quicker than argmax
            _, columns = nn.functional.max_pool2d(image, (ids.shape[1], 1), return_indices=True)
            strongest = places.gather(1, columns.flatten(1))
        pooled = found.gather(0, strongest).relu() * (strongest > 0)
        return self.head(nn.functional.dropout(pooled, dropout)).float()

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The classifier's outputs, as the repository names them."""
        tokens = pack(ids)
        neighbours = tokens.neighbours((0, *self.shape.encoder.hops))
        found = self.detect(self.encode(tokens, neighbours))
        places = unpacking(tokens.lengths, ids.shape[1])
        filled = (tokens.lengths > 0)[:, None]
        pooled = take(found, torch.maximum(places, places[:, :1])).amax(1).relu()
        # In float64, the order in which a kernel adds, which varies with the batch, cannot reach the result.
        logits = pooled.double() @ self.head.weight.double().T + self.head.bias.double()
        scores = logits.float().sigmoid() * filled
        votes = self.head(found.relu()) if self.attribute is None else self.attribute(found, rectify=True)
        # A detector fires on one character of the phrase that it finds, so its vote is shared with the neighbours.
        near = take(votes, torch.where(neighbours[0] > 0, neighbours[0], neighbours[0][:, 1:2]))
        return scores, take(near.amax(1) + votes / 4, places)
