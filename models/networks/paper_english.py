"""The paper's networks for English (section 5.5). They read words, by meaning and by shape."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .glyph import GlyphCNN
from .nmt import Nmt, NmtShape
from .packing import take
from .paper_classifier import EMBEDDING_WIDTH, LENET_CHANNELS, Backbone, Fusion, backbones_for, fused

LETTER_WIDTH = 24
SPELLING_BUCKETS = 8192
WORD, JOINED, SPELLING = 0, 1, 2  # the columns of the NMT's ids; the spelling's features run to the end


class WordClassifier(nn.Module):
    """A word's glyph vector is a convolution over the g-CNN's vectors for its letters."""

    def __init__(self, words: int, images: Tensor, backbone: Backbone, fusion: Fusion) -> None:
        super().__init__()
        self.meanings = nn.Embedding(words, EMBEDDING_WIDTH)
        nn.init.normal_(self.meanings.weight, std=0.1)
        self.images = nn.Buffer(images)  # of the letters; the first is blank
        self.glyph_cnn = None if fusion == "none" else GlyphCNN(LETTER_WIDTH, LENET_CHANNELS)
        self.compose = None if fusion == "none" else nn.Conv1d(LETTER_WIDTH, EMBEDDING_WIDTH, 3, padding=1)
        self.backbones, self.head = backbones_for(backbone, fusion, 1 if fusion == "none" else 2)

    def forward(self, ids: Tensor, dropout: float = 0.0) -> Tensor:
        """[rows, length, 1 + letters], a word's id and then its letters' -> logits, [rows, 1]."""
        embedded = [self.meanings(ids[:, :, WORD])]
        if self.glyph_cnn and self.compose:
            letters, places = ids[:, :, 1:].flatten(0, 1).unique(dim=0, return_inverse=True)
            real = (letters > 0)[:, None]
            vectors = take(self.glyph_cnn(self.images), letters).transpose(1, 2) * real
            embedded.append(take((self.compose(vectors) * real).amax(2), places.reshape(ids.shape[:2])))
        pooled = fused(self.backbones, embedded, ids[:, :, WORD] > 0, dropout)[1]
        return self.head(functional.dropout(pooled, dropout)).float()


class WordNmt(Nmt):
    """The NMT on words. A word's embedding, for reading and for writing, is its identity plus its spelling.

    A word that spells a known one together with the next word also gets that one's embedding.
    """

    def __init__(self, vocabulary: Tensor, shape: NmtShape) -> None:
        """`vocabulary` holds the ids of every word that it knows."""
        super().__init__((len(vocabulary), SPELLING_BUCKETS, 1), shape)
        self.spellings = nn.Buffer(vocabulary[: shape.written])
        nn.init.normal_(self.characters.weight, std=0.2)
        with torch.no_grad():  # so that it starts by writing the word that is spelt most like the one it reads
            self.emit.weight[1:, -EMBEDDING_WIDTH:] += 2 * torch.eye(EMBEDDING_WIDTH)

    def _own(self, ids: Tensor) -> Tensor:
        features = ids[:, SPELLING:]
        spelt = functional.embedding_bag(features, self.sounds.weight, mode="sum", padding_idx=0)
        return (self.characters(ids[:, WORD]) + spelt / (features > 0).sum(1, keepdim=True).clamp(min=1).sqrt()) * 0.6

    def embed(self, ids: Tensor) -> Tensor:
        flat = ids.flatten(0, -2)
        (joined,) = flat[:, JOINED].nonzero(as_tuple=True)
        embedded = self._own(flat).index_add(0, joined, self._own(self.spellings[flat[joined, JOINED]]))
        return embedded.reshape(*ids.shape[:-1], -1)
