"""The pretrained models that propose words. Each loads at first use."""

from collections.abc import Sequence
from functools import cache, cached_property

import torch
from torch.nn import functional
from transformers import BertForMaskedLM, BertTokenizer

from ..memo import memoised
from ..pretrained import load, sentence_encoder
from .candidates import MASK, Neighbours

MASKED_MODELS = {
    "zh": "google-bert/bert-base-chinese",
    "de": "deepset/gbert-base",
    "en": "google-bert/bert-base-uncased",
}
CONTEXT_CHARACTERS = 120  # on each side of a mask
LIKELIEST = 50
COMMON_WORDS, NEIGHBOURS = 20_000, 5


class MaskedModel:
    """The whole words that a BERT finds likeliest for the MASK in each text."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.fill = memoised(self._fill)

    @cached_property
    def _loaded(self) -> tuple[BertTokenizer, BertForMaskedLM, torch.Tensor]:
        tokenizer = load(BertTokenizer, self._name, do_lower_case=self._name.endswith("uncased"))
        tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        return tokenizer, load(BertForMaskedLM, self._name), torch.tensor([token.isalpha() for token in tokens])

    @torch.no_grad()
    def _fill(self, texts: list[str]) -> list[list[str]]:
        tokenizer, model, whole = self._loaded
        mask = str(tokenizer.mask_token)
        sides = [text.replace(mask, " ").partition(MASK) for text in texts]
        windows = [before[-CONTEXT_CHARACTERS:] + mask + after[:CONTEXT_CHARACTERS] for before, _, after in sides]
        inputs = tokenizer(windows, padding=True, return_tensors="pt")
        states = model.bert(**inputs).last_hidden_state[inputs["input_ids"] == tokenizer.mask_token_id]
        logits = model.cls(states)[:, : len(whole)].masked_fill(~whole, -torch.inf)
        best = logits.topk(min(LIKELIEST, int(whole.sum()))).indices
        return [list(tokenizer.convert_ids_to_tokens(row)) for row in best.tolist()]


def neighbours(lang: str) -> Neighbours:
    """A word's nearest among the language's common words, by the sentence encoder's table of word pieces."""

    @torch.no_grad()
    def embed(words: list[str]) -> torch.Tensor:
        tokenizer, model = sentence_encoder()
        pieces = tokenizer(words, add_special_tokens=False)["input_ids"]
        table = model.get_input_embeddings().weight
        return functional.normalize(torch.stack([table[ids].sum(0) for ids in pieces]))

    @cache
    def common() -> tuple[list[str], torch.Tensor]:
        from wordfreq import top_n_list

        words = [word for word in top_n_list(lang, COMMON_WORDS) if word.isalpha()]
        return words, embed(words)

    @cache
    def nearest(word: str) -> Sequence[str]:
        words, vectors = common()
        best = (vectors @ embed([word])[0]).topk(NEIGHBOURS + 1).indices.tolist()
        return [words[i] for i in best if words[i] != word][:NEIGHBOURS] if word.isalpha() else []

    return nearest
