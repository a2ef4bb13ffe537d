"""The two papers' measures, and 95% intervals for them. Units of text are characters."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics.bleu import BLEU
from scipy.stats import binomtest, bootstrap, pearsonr

from .bounds import Estimate, f1
from .memo import memoised
from .pretrained import sentence_encoder

RESAMPLES = 1000


def share(hits: Sequence[bool] | np.ndarray) -> Estimate:
    """With Wilson's interval. `bounds.rate` gives the wider, exact one, on which a policy's promises rest."""
    if not len(hits):
        return Estimate(None, None, None, 0)
    test = binomtest(int(np.sum(hits)), len(hits))
    low, high = test.proportion_ci(method="wilson")
    return Estimate(float(test.statistic), float(low), float(high), len(hits))


def _resampled(rows: np.ndarray, statistic: Callable[[np.ndarray], float]) -> Estimate:
    """With the percentile bootstrap's interval."""
    if len(rows) < 2:
        return Estimate(float(statistic(rows)) if len(rows) else None, None, None, len(rows))
    low, high = bootstrap(
        (np.arange(len(rows)),),
        lambda drawn: statistic(rows[drawn]),
        n_resamples=RESAMPLES,
        vectorized=False,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(float(statistic(rows)), float(low), float(high), len(rows))


def mean(values: Sequence[float] | np.ndarray) -> Estimate:
    return _resampled(np.asarray(values, float), np.mean)


def macro_f1(truths: Sequence[int], answers: Sequence[int]) -> Estimate:
    """Over the classes 0 and 1. Any other answer, such as an abstention, misses its row's class."""

    def statistic(rows: np.ndarray) -> float:
        return float(np.mean([f1(*(rows == k).T) or 0 for k in (0, 1)]))

    return _resampled(np.column_stack([truths, answers]), statistic)


def correlation(one: Sequence[float], other: Sequence[float]) -> Estimate:
    """Pearson's, with Fisher's interval."""
    if min(len(set(one)), len(set(other))) < 2:
        return Estimate(None, None, None, len(one))
    found = pearsonr(one, other)
    return Estimate(float(found.statistic), *map(float, found.confidence_interval()), len(one))  # pyright: ignore


def edit_distance(one: str, other: str) -> int:
    return Levenshtein.distance(one, other)


def edit_similarity(one: str, other: str) -> float:
    """One less the edit distance over the longer length."""
    return Levenshtein.normalized_similarity(one, other)


def jaccard(one: Sequence[str], other: Sequence[str]) -> float:
    """Of the two sets of characters, or of words."""
    return len(set(one) & set(other)) / len(union) if (union := {*one, *other}) else 1.0


def wer(texts: Sequence[str], references: Sequence[str]) -> Estimate:
    """All edits over all reference characters."""
    counts = [(edit_distance(text, plain), len(plain)) for text, plain in zip(texts, references, strict=True)]
    return _resampled(np.array(counts), lambda rows: rows[:, 0].sum() / max(rows[:, 1].sum(), 1))


def wer_removed(written: Sequence[str], corrected: Sequence[str], references: Sequence[str]) -> Estimate:
    """The share of the written texts' errors that is gone after correction, less the errors that it adds."""
    triples = zip(written, corrected, references, strict=True)
    counts = [(edit_distance(before, plain), edit_distance(after, plain)) for before, after, plain in triples]
    return _resampled(np.array(counts), lambda rows: (rows[:, 0] - rows[:, 1]).sum() / max(rows[:, 0].sum(), 1))


def bleu(texts: Sequence[str], references: Sequence[str]) -> Estimate:
    """Corpus BLEU-4, from 0 to 1."""
    scorer = BLEU(tokenize="char", effective_order=True)
    scores = [scorer.sentence_score(text, [plain]) for text, plain in zip(texts, references, strict=True)]

    def corpus(rows: np.ndarray) -> float:
        length, reference_length, *counts = rows.sum(0).tolist()
        return BLEU.compute_bleu(counts[:4], counts[4:], length, reference_length).score / 100

    return _resampled(np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores]), corpus)


class SemanticSimilarity:
    """The cosine of two texts' sentence embeddings. The model loads at first use, and each text is embedded once."""

    MAX_TOKENS, BATCH_TEXTS = 128, 32

    def __init__(self) -> None:
        self._vectors = memoised(self._embed)

    def __call__(self, texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
        vectors = self._vectors([*texts, *others])
        return np.array([one @ other for one, other in zip(vectors[: len(texts)], vectors[len(texts) :], strict=True)])

    def _embed(self, texts: list[str]) -> Iterator[np.ndarray]:
        import torch

        from .loop import autocast, device

        tokenizer, model = sentence_encoder()
        limits = {"padding": True, "pad_to_multiple_of": 4, "truncation": True, "max_length": self.MAX_TOKENS}
        for start in range(0, len(texts), self.BATCH_TEXTS):
            inputs = tokenizer(texts[start : start + self.BATCH_TEXTS], return_tensors="pt", **limits).to(device())
            with torch.no_grad(), autocast():
                states = model(**inputs).last_hidden_state.float()
            summed = (states * inputs["attention_mask"][:, :, None]).sum(1)
            yield from torch.nn.functional.normalize(summed).cpu().numpy()
