"""A fixed vector for each core word, from what pretrained models make of the word alone."""

from pathlib import Path

import numpy as np
import torch
from scipy.special import logit
from sklearn.decomposition import PCA
from tqdm import tqdm

from ...models.lexicon import KINDS, LANGUAGES, SPECIAL, Lexicon
from ..metrics import sentence_encoder
from ..peers import Scorer, remembering

BATCH_WORDS = 256
TAUGHT_ZIPF = 10  # a teacher scores the words that are at most this much commoner in the other language


@torch.no_grad()
def _embed(words: list[str]) -> np.ndarray:
    tokenizer, model = sentence_encoder()
    tokens = tokenizer(words)["input_ids"]
    vectors = np.zeros((len(words), model.config.hidden_size), np.float16)
    for length in {*map(len, tokens)}:
        same = [i for i, ids in enumerate(tokens) if len(ids) == length]
        for start in tqdm(range(0, len(same), BATCH_WORDS), desc="word vectors", leave=False, delay=10):
            rows = same[start : start + BATCH_WORDS]
            ids = torch.tensor([tokens[i] for i in rows], device=model.device)
            vectors[rows] = model(input_ids=ids).last_hidden_state.mean(1).cpu().numpy()
    return vectors


def spoken_in(lexicon: Lexicon, lang: str) -> np.ndarray:
    zipfs = lexicon.zipfs[: lexicon.core].astype(int)
    ids = np.flatnonzero(zipfs[:, LANGUAGES.index(lang)] + TAUGHT_ZIPF >= zipfs.max(1))
    return ids[ids >= len(SPECIAL)]


def meanings(lexicon: Lexicon, teachers: dict[str, Scorer], width: int, folder: Path) -> np.ndarray:
    """[core, width]: each teacher's score, the word's kind among the seed terms, its language, then its sense."""
    words = lexicon.words[: lexicon.core]
    abuse = np.zeros((len(words), len(LANGUAGES)))
    for lang, scores in teachers.items():
        ids = spoken_in(lexicon, lang)
        found = logit(scores([words[id].capitalize() for id in ids])[:, 0].clip(1e-4, 1 - 1e-4))
        abuse[ids, LANGUAGES.index(lang)] = (found - np.median(found)) / found.std()
    kinds = 3 * np.eye(len(KINDS))[lexicon.kinds, 1:]
    zipfs = (lexicon.zipfs[: lexicon.core] - 30.0) / 20
    known = np.concatenate([abuse, kinds, zipfs], 1)
    senses = remembering(lambda words: _embed(list(words)), folder / "senses.npz")(words).astype(np.float32)
    senses /= np.linalg.norm(senses, axis=1, keepdims=True)
    reduction = PCA(width - known.shape[1], whiten=True, random_state=0)
    vectors = np.concatenate([known, reduction.fit(senses[len(SPECIAL) : 30_000]).transform(senses)], 1)
    vectors[: len(SPECIAL)] = 0
    return vectors
