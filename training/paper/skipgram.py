"""Skip-gram vectors for characters and for their pinyin (section 3.4)."""

from itertools import pairwise
from random import Random

import numpy as np
import torch

from ...models.networks.paper_classifier import EMBEDDING_WIDTH
from ...models.normaliser import CHARACTER, PINYIN
from ..run import Run

FILE = "skipgram.npz"
TEXTS = 150_000


def skipgram(run: Run) -> tuple[torch.Tensor, torch.Tensor]:
    """The semantic and the phonetic table, with rows of unit variance. They are trained once for a run folder."""
    if not (file := run.folder / FILE).exists():
        texts = run.materials.texts
        batch = run.normaliser.normalise(Random(0).sample(texts, min(len(texts), TEXTS)))
        ids, sizes = run.normaliser.encode(batch.code_points, batch.bounds), run.alphabet.tables.sizes
        tables = [_train(ids[:, column], batch.bounds, sizes[column]) for column in (CHARACTER, PINYIN)]
        np.savez(partial := file.with_suffix(".partial.npz"), *tables)
        partial.replace(file)
    with np.load(file) as saved:
        semantic, phonetic = (torch.from_numpy(table) for table in saved.values())
    return semantic, phonetic


def _train(ids: np.ndarray, bounds: np.ndarray, size: int) -> np.ndarray:
    from gensim.models import Word2Vec

    tokens = np.arange(size).astype(str).astype(object)
    sentences = [tokens[ids[start:end]].tolist() for start, end in pairwise(bounds)]
    # One worker, because several make the result depend on their timing.
    learnt = Word2Vec(sentences, vector_size=EMBEDDING_WIDTH, sg=1, window=3, min_count=1, epochs=2, workers=1).wv
    table = np.random.default_rng(0).normal(size=(size, EMBEDDING_WIDTH)).astype(np.float32)
    table[np.array(learnt.index_to_key, int)] = learnt.vectors - learnt.vectors.mean(0)
    return table / table.std(1, keepdims=True)
