"""Made-up German and English data sets, and a BERT of a few thousand weights to go with them."""

import string
from random import Random

import pytest
import torch
from transformers import BertConfig, BertForMaskedLM, BertForSequenceClassification, BertTokenizer

RUDE = ["Idiot", "Trottel", "Versager", "Dummkopf"]
KIND = ["Freund", "Nachbar", "Lehrer", "Kollege"]
FILLERS = ["du", "bist", "ein", "heute", "wieder", "wirklich", "ganz", "hier", "immer", "noch"]
GOOD, BAD = ["wonderful", "charming", "moving"], ["terrible", "boring", "clumsy"]
FILM = ["the", "film", "is", "really", "a", "story", "and", "very", "cast", "quite"]


def sentences(count, seed, fillers=FILLERS, classes=(KIND, RUDE)):
    rng = Random(seed)
    return [
        (" ".join([*rng.sample(fillers, rng.randint(2, 5)), rng.choice(classes[i % 2])]), i % 2) for i in range(count)
    ]


def write_bert(folder, kind=BertForMaskedLM, **config):
    letters = [*string.ascii_letters, *(f"##{letter}" for letter in string.ascii_letters)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *RUDE, *KIND, *FILLERS, *letters]
    BertTokenizer({token: i for i, token in enumerate(tokens)}, do_lower_case=False).save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    kind(BertConfig(vocab_size=len(tokens), initializer_range=0.05, **shape, **config)).save_pretrained(folder)
    return folder


def write_classifier(folder, labels, **config):
    return write_bert(folder, BertForSequenceClassification, id2label=dict(enumerate(labels)), **config)


@pytest.fixture(scope="session")
def paper_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("latin")
    train, test, films = sentences(200, 0), sentences(24, 1), sentences(400, 2, FILM, (BAD, GOOD))
    files = {"birkbeck/missp.dat": [], "rt-polarity/rt-polarity.neg": [], "rt-polarity/rt-polarity.pos": []}
    for rows, hasoc, germeval in (
        (train, "training_data/german_dataset", "training"),
        (test, "test_data_gold/german_data", "test"),
    ):
        files[f"hasoc2019-de/{hasoc}.tsv"] = ["text\ttask_1", *(f"{t}\t{'HOF' if k else 'NOT'}" for t, k in rows)]
        files[f"germeval2018/germeval2018.{germeval}.txt"] = [f"{t}\t{'OFFENSE' if k else 'OTHER'}\tx" for t, k in rows]
    for text, label in films:
        files[f"rt-polarity/rt-polarity.{'pos' if label else 'neg'}"].append(text)
    rng = Random(0)
    for _ in range(400):
        word = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9)))
        at = rng.randrange(1, len(word))
        files["birkbeck/missp.dat"] += [
            f"${word}",
            word[:at] + word[at + 1 :],
            word[:at] + rng.choice("aeiou") + word[at:],
        ]
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines), encoding="utf-8")
    return folder
