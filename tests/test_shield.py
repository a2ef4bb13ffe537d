"""A user's own transformer behind our corrector. The transformers here are tiny, and random but for one word."""

import json

import pytest
import torch
from rig import Topics
from textshield.cli import main
from textshield.models import Moderator
from transformers import AutoModelForSequenceClassification, BertConfig, BertModel, BertTokenizer, DistilBertConfig

VOCABULARY = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "Du",
    "du",
    "Idiot",
    "idiot",
    "gut",
    "größer",
    "你",
    "贱",
    "人",
]
LABELS = {0: "fine", 1: "Toxic", 2: "advert"}
SIZES = {"vocab_size": len(VOCABULARY), "max_position_embeddings": 34, "initializer_range": 1.0, "id2label": LABELS}
BERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def save(folder, config, build=AutoModelForSequenceClassification.from_config):
    torch.manual_seed(0)
    tokenizer = BertTokenizer({word: i for i, word in enumerate(VOCABULARY)}, do_lower_case=False)
    tokenizer.save_pretrained(folder)
    (network := build(config).eval()).save_pretrained(folder)
    return lambda text: network(torch.tensor([tokenizer(text)["input_ids"]])).logits[0].detach()


def export(folder, *flags):
    return main(["export", "--shield", str(folder / "own"), "--model-repo", str(folder / "repo"), *flags])


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shield")
    logits = save(folder / "own", BertConfig(**BERT, **SIZES))
    assert export(folder, "--lang", "de", "--labels", "abuse=toxic,spam=2") == 0
    return folder / "repo", logits


def test_the_classifier_reads_the_corrected_text_with_its_case(german):
    repo, logits = german
    texts = ["Du Idiot", "Du Id1ot", "Du Іdi\u200bot", "du i d i o t", "gut größer"]
    verdicts = Moderator(repo).check(texts, langs=["de"] * 5)
    assert [verdict.corrected for verdict in verdicts] == ["Du Idiot"] * 3 + ["du idiot", "gut größer"]
    for verdict in verdicts:
        wanted = logits(verdict.corrected).softmax(0).tolist()
        assert verdict.scores == pytest.approx({"abuse": wanted[1], "spam": wanted[2]}, abs=2e-4)


def test_other_languages_keep_their_models(german, reference):
    texts = ["你这个溅&人", "you stupid b1tch"]
    for ours, shipped in zip(Moderator(german[0]).check(texts), reference.check(texts), strict=True):
        assert (ours.scores, ours.edits) == (shipped.scores, shipped.edits)


def test_a_text_longer_than_the_classifier_reads_is_judged_whole(german):
    moderator, filler = Moderator(german[0]), "gut " * 300
    plain, ending, empty = moderator.check([filler, filler + "Du Idiot du idiot Du", ""], langs=["de"] * 3)
    assert plain.scores != ending.scores and empty.action == "pass"


def test_the_worker_serves_it_through_triton(real_triton, open_stack, german):
    stack = open_stack(model_repo=german[0])
    stack.triton().wait_ready()
    (worker := stack.worker()).wait_ready()
    topics, texts = Topics(stack), {"short": "Du Id1ot", "long": "gut " * 100}
    for id, text in texts.items():
        topics.write({"id": id, "text": text, "lang": "de"})
    topics.settle(worker)
    served = topics.by_id("verdict")
    for id, verdict in zip(texts, Moderator(german[0]).check(texts.values(), langs=["de"] * 2), strict=True):
        assert served[id]["scores"] == verdict.scores


def test_a_chinese_multi_label_model_of_another_architecture_in_int8(tmp_path):
    config = DistilBertConfig(dim=16, n_layers=1, n_heads=2, hidden_dim=16, **SIZES | {"initializer_range": 0.3})
    config.problem_type = "multi_label_classification"
    logits = save(tmp_path / "own", config)
    assert export(tmp_path, "--lang", "zh", "--labels", "abuse=toxic+advert", "--int8", "--alone") == 0
    chinese, english = Moderator(tmp_path / "repo").check(["你这个溅&人", "this is not Chinese at all, is it"])
    assert chinese.corrected == "你这个贱人"
    assert chinese.scores["abuse"] == pytest.approx(logits("你这个贱人").sigmoid()[1:].max().item(), abs=0.03)
    assert english.action != "pass"


def test_a_wrong_label_or_model_is_named_and_nothing_is_written(tmp_path, capfd):
    def refusal(labels="abuse=toxic"):
        assert export(tmp_path, "--lang", "en", "--labels", labels) == 1
        return capfd.readouterr().err

    save(tmp_path / "own", BertConfig(**BERT, **SIZES))
    assert "no label 'rude'; it has: fine, Toxic, advert" in refusal("abuse=rude")
    save(tmp_path / "own", BertConfig(**BERT, **SIZES), BertModel)
    assert "not a trained sequence classifier" in refusal()
    (tmp_path / "own/code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    remote = {"AutoConfig": "code.Config", "AutoModelForSequenceClassification": "code.Model"}
    (tmp_path / "own/config.json").write_text(json.dumps({"model_type": "own", "auto_map": remote}))
    assert "cannot load the classifier" in refusal()
    assert [path.name for path in tmp_path.iterdir()] == ["own"]
