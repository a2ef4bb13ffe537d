"""The paper's classifiers: TextCNN or BiLSTM, on meaning alone or fused with sound and shape (sections 3.4, 3.5)."""

from functools import reduce
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..normaliser import CHARACTER, GLYPH, PAD, PINYIN
from .encoder import Dense
from .glyph import GlyphCNN
from .packing import take
from .paper_lstm import BiLSTM, masked

Backbone = Literal["textcnn", "bilstm"]
Fusion = Literal["none", "emf", "imf"]

# Section 4.6
EMBEDDING_WIDTH = 128
FILTERS, FILTER_SIZES = 32, (2, 3, 4)
LSTM_WIDTH = 128
LENET_CHANNELS = (6, 16)


class TextCNN(nn.Module):
    width = FILTERS * len(FILTER_SIZES)

    def __init__(self, inputs: int) -> None:
        super().__init__()
        # Every tap of every filter in one product, which export can quantise.
        self.taps = Dense(inputs, FILTERS * sum(FILTER_SIZES))

    def forward(self, values: Tensor, real: Tensor) -> Tensor:
        """[rows, length, inputs] -> [rows, length, width]: each filter on the characters from there on."""
        rows, length = real.shape
        beyond = values.new_zeros(rows, max(FILTER_SIZES) - 1, values.shape[2])
        padded = torch.cat([masked(values, real), beyond], 1)
        taps = iter(self.taps(padded.flatten(0, 1)).reshape(rows, padded.shape[1], -1).split(FILTERS, 2))
        sums = [reduce(torch.add, (next(taps)[:, i : i + length] for i in range(size))) for size in FILTER_SIZES]
        return masked(torch.cat(sums, 2), real)


def backbones_for(backbone: Backbone, fusion: Fusion, modalities: int) -> tuple[nn.ModuleList, nn.Linear]:
    """And their head: the softmax over two classes is a sigmoid of one logit."""
    inputs = [EMBEDDING_WIDTH * modalities] if fusion == "emf" else [EMBEDDING_WIDTH] * modalities
    backbones = [TextCNN(width) if backbone == "textcnn" else BiLSTM(width, LSTM_WIDTH) for width in inputs]
    return nn.ModuleList(backbones), nn.Linear(sum(each.width for each in backbones), 1)


def fused(backbones: nn.ModuleList, embedded: list[Tensor], real: Tensor, dropout: float) -> tuple[Tensor, Tensor]:
    """The backbones' outputs at each position, and their maxima over each row."""
    if dropout:  # of whole vectors
        embedded = [v * functional.dropout(torch.ones_like(v[:, :, :1]), dropout / 4) for v in embedded]
    inputs = embedded if len(embedded) == len(backbones) else [torch.cat(embedded, 2)]
    features = torch.cat([backbone(v, real) for backbone, v in zip(backbones, inputs, strict=True)], 2)
    features = features.relu()  # so that padding, which is zero, never exceeds a row's own maximum
    return features, features.amax(1)


class PaperClassifier(nn.Module):
    def __init__(self, sizes: tuple[int, int, int], backbone: Backbone, fusion: Fusion) -> None:
        super().__init__()
        columns = (CHARACTER,) if fusion == "none" else (CHARACTER, PINYIN, GLYPH)
        self.tables = nn.ModuleList(nn.Embedding(sizes[column], EMBEDDING_WIDTH) for column in columns)
        self.glyph_cnn = None if fusion == "none" else GlyphCNN(EMBEDDING_WIDTH, LENET_CHANNELS)
        self.backbones, self.head = backbones_for(backbone, fusion, len(columns))

    @torch.no_grad()
    def fold_glyphs(self, images: Tensor) -> None:
        """Write the trained g-CNN's vector for each glyph into the table that is served."""
        if self.glyph_cnn is not None:
            vectors = torch.cat([self.glyph_cnn(part) for part in images.split(1024)])
            self.tables[GLYPH].load_state_dict({"weight": vectors})

    def _features(self, ids: Tensor, images: Tensor | None = None, dropout: float = 0.0) -> tuple[Tensor, Tensor]:
        real = ids[:, :, CHARACTER] != PAD
        embedded = [table(ids[:, :, column].long()) for column, table in enumerate(self.tables)]
        if images is not None and self.glyph_cnn is not None:
            glyphs, places = ids[:, :, GLYPH].unique(return_inverse=True)
            # Few distinct batch sizes keep the convolution kernels' cache small.
            embedded[GLYPH] = take(self.glyph_cnn(images[functional.pad(glyphs, (0, -len(glyphs) % 32))]), places)
        return fused(self.backbones, embedded, real, dropout)

    def logits(self, ids: Tensor, images: Tensor, dropout: float) -> Tensor:
        """For training, with the g-CNN reading the glyphs' `images`."""
        return self.head(functional.dropout(self._features(ids, images, dropout)[1], dropout)).float()

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The classifier's outputs, as the repository names them."""
        features, pooled = self._features(ids)
        # In float64, the order in which a kernel adds, which varies with the batch, cannot reach the result.
        logits = functional.linear(*(each.double() for each in (pooled, self.head.weight, self.head.bias)))
        return logits.float().sigmoid() * (ids[:, :1, CHARACTER] != PAD), self.head(features)
